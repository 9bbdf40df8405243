//! The `worker` example, as a process.

mod common;

use std::time::{Duration, Instant};

use async_nats::Subscriber;
use async_nats::jetstream::Context;
use async_nats::jetstream::consumer::pull;
use async_nats::jetstream::stream::{Config, DiscardPolicy};
use futures_util::StreamExt;

use common::process::{Process, worker};
use common::server::{Server, free_address};
use common::{
    eventually, holds, lose_deliveries, publish_numbers, soon, stream_config, work_queue,
};

const HALF_A_MINUTE: Duration = Duration::from_secs(30);
const HASH_OF_1: &str = "6b86b273ff34fce19d6b804eff5a3f5747ada4eaa22f1d49c01e52ddb7875b4b";

async fn start(args: &[&str]) -> (Server, Context, Subscriber, Process) {
    let server = Server::start().await;
    let jetstream = server.connect().await;
    let results = jetstream.client().subscribe("results.hash").await.unwrap();
    let process = Process::ready(&mut worker(&server.url, args)).await;
    (server, jetstream, results, process)
}

async fn has_delivered(jetstream: &Context, count: usize) {
    let jobs = jetstream.get_stream("JOBS").await.unwrap();
    let pending = async || jobs.consumer_info("workers").await.unwrap().num_ack_pending;
    eventually("deliveries", async || {
        (pending().await == count).then_some(())
    })
    .await;
}

#[tokio::test]
async fn it_hashes_a_body_and_makes_a_dead_letter_of_an_empty_one() {
    let (_server, jetstream, mut results, _process) = start(&[]).await;
    let mut dead = jetstream.client().subscribe("dead.hash").await.unwrap();
    let start = Instant::now();
    jetstream
        .publish("jobs.hash", "".into())
        .await
        .unwrap()
        .await
        .unwrap();
    publish_numbers(&jetstream, "jobs.hash", 1).await;
    assert_eq!(
        soon("a result", results.next()).await.unwrap().payload,
        HASH_OF_1
    );
    let headers = soon("a dead letter", dead.next())
        .await
        .unwrap()
        .headers
        .unwrap();
    assert_eq!(
        headers.get("Workyard-Reason").unwrap().as_str(),
        "the body is empty"
    );
    assert!(start.elapsed() < HALF_A_MINUTE);
}

/// A full stream of nats-server 2.10 calls a second try a duplicate, though it refused the first.
#[tokio::test]
async fn it_keeps_a_job_until_its_result_is_stored() {
    let servers = Server::ready_cluster().await;
    let jetstream = servers[0].connect().await;
    let full = Config {
        max_messages: 1,
        discard: DiscardPolicy::New,
        num_replicas: 3,
        ..stream_config("RESULTS", "results.hash")
    };
    let results = jetstream.create_stream(full).await.unwrap();
    let _process = Process::ready(&mut worker(&servers[0].url, &[])).await;
    publish_numbers(&jetstream, "results.hash", 1).await;
    let tries = jetstream.client().subscribe("results.hash").await.unwrap();
    publish_numbers(&jetstream, "jobs.hash", 1).await;
    soon("three tries", tries.take(3).count()).await;
    results.purge().await.unwrap();
    holds(&jetstream.get_stream("JOBS").await.unwrap(), 0).await;
    let result = results.get_raw_message(2).await.unwrap();
    assert_eq!(result.payload, HASH_OF_1);
}

#[tokio::test]
async fn its_commands_enqueue_a_job_and_list_and_put_back_its_dead_letter() {
    let (server, jetstream, _results, mut process) = start(&[]).await;
    let run = |args: &[&str]| {
        let output = worker(&server.url, args).output().unwrap();
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    };
    assert_eq!(run(&["enqueue", "", "--id", "a"]), "stored as job 1\n");
    assert_eq!(
        run(&["enqueue", "", "--id", "a"]),
        "already stored as job 1\n"
    );
    assert_eq!(run(&["enqueue", ""]), "stored as job 2\n");
    let jobs = jetstream.get_stream("JOBS").await.unwrap();
    holds(&jobs, 0).await;
    process.terminate().await;

    let list = run(&["dead-letters"]);
    let end = r#"Z "jobs.hash" 0 bytes: "the body is empty""#;
    assert!(
        list.starts_with("1 ") && list.matches(end).count() == 2,
        "{list}"
    );
    assert_eq!(run(&["requeue", "2"]), "put back 2\n");
    assert_eq!(
        run(&["requeue", "2"]),
        "worker: there is no dead letter 2\n"
    );
    assert_eq!(run(&["requeue", "all"]), "put back 1\n");
    assert_eq!(run(&["dead-letters"]), "");
    holds(&jobs, 2).await;
}

#[tokio::test]
async fn a_killed_workers_job_goes_to_another() {
    let (server, jetstream, mut results, mut stuck) = start(&["--delay", "1h"]).await;
    publish_numbers(&jetstream, "jobs.hash", 1).await;
    has_delivered(&jetstream, 1).await;
    stuck.kill();
    let start = Instant::now();
    let _other = Process::ready(&mut worker(&server.url, &[])).await;
    assert_eq!(
        soon("a result", results.next()).await.unwrap().payload,
        HASH_OF_1
    );
    assert!(start.elapsed() < HALF_A_MINUTE);
}

#[tokio::test]
async fn a_job_that_runs_or_is_queued_for_three_ack_waits_goes_to_no_other_worker() {
    let server = Server::start().await;
    let jetstream = server.connect().await;
    let jobs = jetstream.create_stream(work_queue("JOBS", "jobs.hash"));
    let jobs = jobs.await.unwrap();
    let consumer = pull::Config {
        durable_name: Some("workers".into()),
        ack_wait: Duration::from_secs(2),
        ..Default::default()
    };
    jobs.create_consumer(consumer).await.unwrap();
    let slow = ["--threads", "1", "--delay", "6s"];
    let _slow = Process::ready(&mut worker(&server.url, &slow)).await;
    publish_numbers(&jetstream, "jobs.hash", 2).await;
    has_delivered(&jetstream, 2).await;
    let _idle = Process::ready(&mut worker(&server.url, &[])).await;
    holds(&jobs, 0).await;
    let delivered = jobs.consumer_info("workers").await.unwrap().delivered;
    assert_eq!(delivered.consumer_sequence, 2);
}

/// This needs a process of its own, because a suspect holds up every worker in its process.
#[tokio::test]
async fn a_suspect_that_never_ends_is_acquitted_and_lets_other_jobs_start() {
    let (server, jetstream, _results, mut first) = start(&[]).await;
    first.terminate().await;
    publish_numbers(&jetstream, "jobs.hash", 1).await;
    lose_deliveries(&jetstream.get_stream("JOBS").await.unwrap(), 2).await;
    let _hung = Process::ready(&mut worker(&server.url, &["--delay", "1h"])).await;
    let ledger = jetstream.get_stream("JOBS_ATTEMPTS").await.unwrap();
    for crashes in [1, 0] {
        eventually("the suspect's history", async || {
            let last = ledger.get_info().await.ok()?.state.last_sequence;
            let entry = ledger.get_raw_message(last).await.ok()?;
            let history: serde_json::Value = serde_json::from_slice(&entry.payload).unwrap();
            let is_its = entry
                .subject
                .starts_with("workyard.attempts.JOBS.workers.1.");
            (is_its && history["crashes"] == crashes).then_some(())
        })
        .await;
    }
    publish_numbers(&jetstream, "jobs.hash", 1).await;
    has_delivered(&jetstream, 2).await;
}

#[tokio::test]
async fn sigterm_drains_it_and_it_exits_with_0() {
    let (_server, jetstream, mut results, mut process) =
        start(&["--threads", "2", "--delay", "500ms"]).await;
    publish_numbers(&jetstream, "jobs.hash", 1000).await;
    soon("a result", results.next()).await;
    assert_eq!(process.terminate().await.code(), Some(0));
    let left = jetstream
        .get_stream("JOBS")
        .await
        .unwrap()
        .cached_info()
        .state
        .messages;
    results.drain().await.unwrap();
    let done = 1 + soon("the results", results.count()).await as u64;
    assert!(left > 0 && left + done == 1000, "{left} left, {done} done");
}

#[tokio::test]
async fn a_bad_start_gets_a_clear_error() {
    let without_jetstream = Server::start_with(&[]).await;
    let nobody = format!("nats://{}", free_address());
    for (url, args, text) in [
        (&*nobody, &[][..], &*format!("cannot connect to {nobody}")),
        ("nats://[", &[], "cannot connect to nats://["),
        (&without_jetstream.url, &[], "-js"),
        (&nobody, &["--threads", "0"], "--threads"),
        (&nobody, &["--delay", "soon"], "--delay"),
        (&nobody, &["--fast"], "--fast"),
        (&nobody, &["enqueue"], "takes one argument"),
        (&nobody, &["requeue", "some"], "not a number"),
        (&nobody, &["dead-letters", "--id", "1"], "--id"),
    ] {
        let output = worker(url, args).output().unwrap();
        let stderr = String::from_utf8_lossy(&output.stderr);
        let error = stderr.lines().find(|line| line.starts_with("worker: "));
        assert!(
            !output.status.success() && error.is_some_and(|error| error.contains(text)),
            "{stderr}"
        );
    }
}
