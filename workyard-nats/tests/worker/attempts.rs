//! A job's attempts are used by its own failures, and by nothing else.

use std::collections::HashSet;
use std::sync::Mutex;

use async_nats::jetstream::consumer::pull;
use async_nats::jetstream::stream::Config;
use workyard_nats::Message;

use crate::common::{PATIENCE, holds, lose_deliveries, stream_config};
use crate::fixture::*;
use crate::logs::Logs;

#[tokio::test]
async fn clean_restarts_leave_queued_jobs_all_of_their_attempts() {
    let broker = Broker::with(impatient_consumer()).await;
    let (busy, gate) = (pool(1, 50), Gate::closed());
    let hold = gate.handler();
    busy.execute(move || _ = hold(&Message::new("", "")))
        .unwrap();
    broker.publish(50).await;
    for _ in 0..6 {
        let worker = run(broker.worker().max_attempts(2), &busy, |_| Ok(())).await;
        has_queued(&busy, 50).await;
        worker.stop().await;
    }
    let failed = Mutex::new(HashSet::new());
    let fail_once = move |message: &Message| {
        assert!(message.deliveries() > 6);
        match failed.lock().unwrap().insert(message.sequence()) {
            true => Err("once".into()),
            false => Ok(()),
        }
    };
    let _worker = run(broker.worker().max_attempts(2), &pool(2, 8), fail_once).await;
    holds(&broker.jobs, 0).await;
    holds(&broker.dead, 0).await;
    let ledger = broker.jetstream.get_stream("JOBS_ATTEMPTS").await.unwrap();
    holds(&ledger, 0).await;
}

#[tokio::test]
async fn failures_add_up_over_workers() {
    // A job whose wait ran out on a busy machine would run on two workers at once.
    let consumer = pull::Config {
        ack_wait: PATIENCE / 3,
        ..consumer()
    };
    let (broker, mut gate) = (Broker::with(consumer).await, Gate::opened());
    broker.publish(20).await;
    let mut workers = Vec::new();
    for _ in 0..3 {
        let record = gate.handler();
        let fail = move |message: &Message| record(message).and(Err("no".into()));
        workers.push(run(broker.worker().max_attempts(4), &pool(1, 2), fail).await);
    }
    holds(&broker.jobs, 0).await;
    holds(&broker.dead, 20).await;
    let starts = gate.rest();
    for job in 1..=20 {
        let runs = starts.iter().filter(|start| start.0 == job).count();
        // If a retry is due as a pull expires, nats-server 2.9 delivers its newest job as new again.
        let firsts = starts.iter().filter(|&&start| start == (job, 1)).count();
        let began_anew = firsts > 1 && !is_at_least(&broker.jetstream, 10);
        assert!(runs == 4 || began_anew && runs > 4, "{starts:?}");
    }
    let ledger = broker.jetstream.get_stream("JOBS_ATTEMPTS").await.unwrap();
    holds(&ledger, 0).await;
}

#[tokio::test]
async fn a_ledger_that_is_deleted_is_made_again() {
    let broker = Broker::with(impatient_consumer()).await;
    let fail = |_: &Message| Err("no".into());
    let _worker = run(broker.worker().max_attempts(3), &pool(1, 8), fail).await;
    let deleted = broker.jetstream.delete_stream("JOBS_ATTEMPTS").await;
    assert!(deleted.unwrap().success);
    broker.publish(1).await;
    let letter = broker.only_dead_letter().await;
    assert_eq!(header(&letter, "Workyard-Deliveries"), "3");
}

/// A stream that refuses every entry stands for one that is between leaders.
#[tokio::test]
async fn a_worker_that_starts_while_its_ledger_is_away_blames_no_job() {
    let (broker, logs) = (Broker::with(impatient_consumer()).await, Logs::capture());
    let ledger = |max_message_size| Config {
        max_message_size,
        max_messages_per_subject: 1,
        ..stream_config("JOBS_ATTEMPTS", "workyard.attempts.JOBS.>")
    };
    broker.jetstream.create_stream(ledger(1)).await.unwrap();
    broker.publish(1).await;
    lose_deliveries(&broker.jobs, 1).await;
    let mut gate = Gate::opened();
    let record = gate.handler();
    let fail = move |message: &Message| record(message).and(Err("no".into()));
    let _worker = run(broker.worker().max_attempts(2), &pool(1, 8), fail).await;
    logs.line("attempts cannot be recorded").await;
    logs.line("reason=\"no\"").await;
    broker.jetstream.update_stream(ledger(-1)).await.unwrap();
    broker.only_dead_letter().await;
    assert_eq!(gate.rest().len(), 2);
}

#[tokio::test]
async fn without_a_ledger_the_worker_warns_and_counts_deliveries() {
    for (lost, runs) in [(0, 2), (21, 1), (22, 0)] {
        let (broker, logs) = (Broker::with(impatient_consumer()).await, Logs::capture());
        let namesake = stream_config("JOBS_ATTEMPTS", "other");
        broker.jetstream.create_stream(namesake).await.unwrap();
        broker.publish(1).await;
        lose_deliveries(&broker.jobs, lost).await;
        let mut gate = Gate::opened();
        let record = gate.handler();
        let fail = move |message: &Message| record(message).and(Err("no".into()));
        let _worker = run(broker.worker().max_attempts(2), &pool(1, 8), fail).await;
        let warning = logs.line("attempts cannot be recorded").await;
        assert!(warning.contains("does not store"), "{warning}");
        assert_eq!(broker.only_dead_letter().await.payload, "1");
        assert_eq!(gate.rest().len(), runs);
    }
}
