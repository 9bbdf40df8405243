//! Three example workers on three servers, while workers and leaders are killed.

use std::collections::{BTreeSet, HashMap};
use std::time::{Duration, Instant};

use async_nats::jetstream::Context;
use async_nats::jetstream::consumer::pull;
use async_nats::jetstream::stream::Config;
use futures_util::StreamExt;
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::common::cluster::{ask, ask_with, number, rejoin, settled_leader};
use crate::common::process::{Process, worker};
use crate::common::server::Server;
use crate::common::{eventually, publish_numbers, soon, stream_config};

const STREAM: &str = "STREAM.INFO.JOBS";
const CONSUMER: &str = "CONSUMER.INFO.JOBS.workers";
const RESULTS: &str = "STREAM.INFO.RESULTS";

/// Three workers, each with eight threads and a queue of eight.
const PLACES: u64 = 3 * (8 + 8);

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
    let mut servers = Server::ready_cluster().await;
    let urls = servers.each_ref().map(|server| &*server.url).join(",");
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

    let mut failures = Vec::new();
    for (step, victim) in (1..).zip(VICTIMS) {
        shrinks_to(&jetstream, jobs - jobs * step / 10).await;
        let mut kill = async |process: &mut Process| {
            let failure = Failure::cause(&jetstream, process).await;
            let left = failure.unacknowledged.len();
            println!("killed {victim:?} with {left} jobs left");
            failures.push(failure);
        };
        match victim {
            Victim::Worker(n) => {
                kill(&mut workers[n]).await;
                workers[n] = start_worker().await;
            }
            Victim::LeaderOf(what) => {
                let leader = settled_leader(&jetstream, what).await;
                let server = servers
                    .iter_mut()
                    .find(|server| leader == server.name)
                    .unwrap();
                kill(&mut server.process).await;
                ask(&jetstream, what).await;
                rejoin(server, &jetstream, &[STREAM, CONSUMER, RESULTS], kill).await;
            }
        }
    }
    shrinks_to(&jetstream, 0).await;
    for worker in &mut workers {
        assert!(worker.terminate().await.success());
    }
    let time = start.elapsed();

    let finished = finished_jobs(&jetstream, jobs).await;
    let mut lost = BTreeSet::from_iter(1..=jobs);
    let repeated = BTreeSet::from_iter(finished.iter().copied().filter(|job| !lost.remove(job)));
    let in_flight = BTreeSet::from_iter(failures.iter().flat_map(|it| it.in_flight(&finished)));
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

/// What the broker held on either side of a kill.
struct Failure {
    /// The jobs that were unacknowledged just before it.
    unacknowledged: Vec<u64>,
    /// How many results were stored when the cluster first answered after it.
    results: usize,
}

impl Failure {
    async fn cause(jetstream: &Context, victim: &mut Process) -> Self {
        let unacknowledged = stored(jetstream).await;
        victim.kill();
        ask(jetstream, CONSUMER).await;
        let results = number(&ask(jetstream, RESULTS).await["state"]["messages"]);
        Self {
            unacknowledged,
            results: results as usize,
        }
    }

    /// The unacknowledged jobs that can have reached a worker. The consumer cannot say which did,
    /// because a new leader has forgotten the old one's last deliveries. But jobs are delivered in
    /// order, and each that is newer than every result holds a place.
    fn in_flight(&self, finished: &[u64]) -> impl Iterator<Item = u64> {
        let last = finished[..self.results].iter().max().unwrap() + PLACES;
        let unacknowledged = self.unacknowledged.iter().copied();
        unacknowledged.filter(move |&job| job <= last)
    }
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

/// The job of each result, in the order in which they were stored.
async fn finished_jobs(jetstream: &Context, jobs: u64) -> Vec<u64> {
    let hash = |job: u64| hex::encode(Sha256::digest(job.to_string())).into_bytes();
    let by_hash: HashMap<_, _> = (1..=jobs).map(|job| (hash(job), job)).collect();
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
    let mut finished = Vec::new();
    for _ in 0..count {
        let result = soon("a result", results.next()).await.unwrap().unwrap();
        finished.push(by_hash[&result.payload[..]]);
    }
    finished
}
