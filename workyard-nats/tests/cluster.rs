//! Three workers on three servers, while workers and leaders are killed. `JOBS` sets the number of
//! jobs:
//!
//! ```sh
//! JOBS=100000 cargo test --release --test cluster -- --nocapture
//! ```

mod common;

use std::collections::{BTreeSet, HashMap};
use std::time::{Duration, Instant};

use async_nats::jetstream::Context;
use async_nats::jetstream::consumer::pull;
use async_nats::jetstream::stream::Config;
use futures_util::StreamExt;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use common::process::{Process, worker};
use common::server::Server;
use common::{eventually, publish_numbers, soon, stream_config};

const STREAM: &str = "STREAM.INFO.JOBS";
const CONSUMER: &str = "CONSUMER.INFO.JOBS.workers";
const RESULTS: &str = "STREAM.INFO.RESULTS";

#[derive(Clone, Copy, Debug)]
enum Victim {
    Worker(usize),
    /// The server that leads what this request describes.
    LeaderOf(&'static str),
}

/// The stream's leader is last, because a short run can end while the stream has none.
const VICTIMS: [Victim; 5] = [
    Victim::Worker(0),
    Victim::Worker(1),
    Victim::Worker(2),
    Victim::LeaderOf(CONSUMER),
    Victim::LeaderOf(STREAM),
];

#[tokio::test]
async fn no_job_is_lost_and_only_those_in_flight_at_a_failure_repeat() {
    let jobs: u64 = std::env::var("JOBS").map_or(6000, |jobs| jobs.parse().unwrap());
    let mut servers = Server::cluster();
    let urls = servers.each_ref().map(|server| &*server.url).join(",");
    for server in &servers {
        server.connect().await;
    }
    let mut jetstream = servers[0].connect().await;
    jetstream.set_timeout(Duration::from_secs(1));
    let results = Config {
        num_replicas: 3,
        ..stream_config("RESULTS", "results.hash")
    };
    eventually("the cluster", async || {
        jetstream.create_stream(&results).await.ok()
    })
    .await;
    jetstream.set_timeout(Duration::from_secs(10));

    let start_worker =
        async || Process::ready(&mut worker(&urls, &["--threads", "8", "--delay", "10ms"])).await;
    // The first worker makes the stream. The jobs are stored before any runs, so job n is message n.
    assert!(start_worker().await.terminate().await.success());
    assert_eq!(ask(&jetstream, STREAM).await["config"]["num_replicas"], 3);
    publish_numbers(&jetstream, "jobs.hash", jobs).await;
    let start = Instant::now();
    let mut workers = [
        start_worker().await,
        start_worker().await,
        start_worker().await,
    ];

    let mut in_flight = BTreeSet::new();
    for (step, victim) in (1..).zip(VICTIMS) {
        shrinks_to(&jetstream, jobs - jobs * step / 10).await;
        let delivered =
            async || number(&ask(&jetstream, CONSUMER).await["delivered"]["stream_seq"]);
        // A job was in flight if it was unacknowledged just before the kill, and delivered by the
        // first time that the consumer answers after it.
        let (unacknowledged, last_delivered);
        match victim {
            Victim::Worker(n) => {
                unacknowledged = stored(&jetstream).await;
                workers[n].kill();
                last_delivered = delivered().await;
                workers[n] = start_worker().await;
            }
            Victim::LeaderOf(what) => {
                let leader = settled_leader(&jetstream, what).await;
                let server = servers
                    .iter_mut()
                    .find(|server| leader == server.name)
                    .unwrap();
                unacknowledged = stored(&jetstream).await;
                server.process.kill();
                last_delivered = delivered().await;
                ask(&jetstream, what).await;
                server.restart();
                settled_leader(&jetstream, what).await;
            }
        }
        let left = unacknowledged.len();
        let caught = Vec::from_iter(
            unacknowledged
                .into_iter()
                .filter(|&job| job <= last_delivered),
        );
        println!(
            "killed {victim:?} with {left} jobs left and {} in flight",
            caught.len()
        );
        in_flight.extend(caught);
    }
    shrinks_to(&jetstream, 0).await;
    for worker in &mut workers {
        assert!(worker.terminate().await.success());
    }
    let time = start.elapsed();

    let runs = count_results(&jetstream).await;
    let runs_of = |job: &u64| {
        runs.get(&hex::encode(Sha256::digest(job.to_string())))
            .copied()
            .unwrap_or(0)
    };
    let lost = Vec::from_iter((1..=jobs).filter(|job| runs_of(job) == 0));
    let repeated = BTreeSet::from_iter((1..=jobs).filter(|job| runs_of(job) > 1));
    println!(
        "{jobs} jobs in {time:.0?}: {} lost, {} repeated, {} in flight at a failure",
        lost.len(),
        repeated.len(),
        in_flight.len()
    );
    assert!(lost.is_empty(), "lost {lost:?}");
    assert_eq!(
        &repeated - &in_flight,
        BTreeSet::new(),
        "these repeated for no failure"
    );
    assert_eq!(
        ask(&jetstream, "STREAM.INFO.DEAD").await["state"]["messages"],
        0
    );
}

async fn ask(jetstream: &Context, what: &'static str) -> Value {
    ask_with(jetstream, what, json!({})).await
}

/// Makes a request of JetStream's API, until a leader answers it.
async fn ask_with(jetstream: &Context, what: &'static str, request: Value) -> Value {
    let mut jetstream = jetstream.clone();
    jetstream.set_timeout(Duration::from_secs(1));
    eventually(what, async || {
        let answer: Value = jetstream.request(what, &request).await.ok()?;
        answer["cluster"]["leader"].is_string().then_some(answer)
    })
    .await
}

fn number(value: &Value) -> u64 {
    value.as_u64().unwrap()
}

/// The leader's name, once both other servers follow it.
async fn settled_leader(jetstream: &Context, what: &'static str) -> Value {
    eventually("the replicas", async || {
        let cluster = &ask(jetstream, what).await["cluster"];
        let current = cluster["replicas"]
            .as_array()?
            .iter()
            .filter(|replica| replica["current"] == true);
        (current.count() == 2).then(|| cluster["leader"].clone())
    })
    .await
}

/// Waits until at most `target` jobs are left, and fails if their number stops falling.
async fn shrinks_to(jetstream: &Context, target: u64) {
    let mut left = u64::MAX;
    while left > target {
        left = eventually(&format!("fewer than {left} jobs"), async || {
            Some(number(&ask(jetstream, STREAM).await["state"]["messages"]))
                .filter(|&now| now < left)
        })
        .await;
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}

/// The jobs that the work queue still holds.
async fn stored(jetstream: &Context) -> Vec<u64> {
    let state = &ask_with(jetstream, STREAM, json!({ "deleted_details": true })).await["state"];
    let deleted = BTreeSet::from_iter(
        state["deleted"]
            .as_array()
            .into_iter()
            .flatten()
            .map(number),
    );
    let range = number(&state["first_seq"])..=number(&state["last_seq"]);
    range.filter(|job| !deleted.contains(job)).collect()
}

async fn count_results(jetstream: &Context) -> HashMap<String, u32> {
    let count = number(&ask(jetstream, RESULTS).await["state"]["messages"]);
    let reader = async || {
        jetstream
            .create_consumer_on_stream(pull::OrderedConfig::default(), "RESULTS")
            .await
            .ok()
    };
    let mut results = eventually("a reader", reader)
        .await
        .messages()
        .await
        .unwrap();
    let mut runs = HashMap::new();
    for _ in 0..count {
        let result = soon("a result", results.next()).await.unwrap().unwrap();
        *runs
            .entry(String::from_utf8_lossy(&result.payload).into())
            .or_default() += 1;
    }
    runs
}
