//! Stopping the worker, or the pool under it.

use std::collections::BTreeSet;
use std::time::Duration;

use async_nats::jetstream::consumer::pull;
use workyard::ThreadPoolExecutor;

use crate::common::holds;
use crate::fixture::*;

/// A worker that runs message 1, has 2 and 3 queued, and has room to pull more.
async fn busy(broker: &Broker) -> (ThreadPoolExecutor, Gate, Running) {
    let (pool, mut gate) = (pool(1, 8), Gate::closed());
    broker.publish(3).await;
    let worker = run(broker.worker().max_attempts(1), &pool, gate.handler()).await;
    assert_eq!(gate.next().await, (1, 1));
    has_queued(&pool, 2).await;
    broker.has_a_waiting_pull().await;
    (pool, gate, worker)
}

/// What a new worker gets, until the stream holds `left` messages.
async fn taken_over(broker: &Broker, left: u64) -> Vec<(u64, u64)> {
    // The old worker gives messages back as its last pull expires. A pull that began with that one
    // would expire just as they are due, which nats-server 2.9 mishandles.
    broker.has_no_waiting_pull().await;
    let mut gate = Gate::opened();
    let worker = run(broker.worker(), &pool(1, 8), gate.handler()).await;
    holds(&broker.jobs, left).await;
    worker.stop().await;
    let mut starts = gate.rest();
    starts.sort();
    starts
}

#[tokio::test]
async fn stopping_gives_back_what_has_not_started_and_finishes_the_rest() {
    let broker = Broker::start().await;
    let (pool, mut gate, mut worker) = busy(&broker).await;
    worker.begin_to_stop();
    has_queued(&pool, 0).await;
    assert_eq!(taken_over(&broker, 1).await, [(2, 2), (3, 2)]);
    assert!(!worker.task.is_finished());
    gate.open();
    worker.ended().await.unwrap();
    assert_eq!(broker.jobs.get_info().await.unwrap().state.messages, 0);
    holds(&broker.dead, 0).await;
    assert_eq!(gate.rest(), []);
    assert!(!pool.is_shutdown());
}

#[tokio::test]
async fn a_limit_on_stopping_gives_back_a_running_job_with_its_attempts() {
    let (broker, pool, mut gate) = (Broker::start().await, pool(1, 8), Gate::closed());
    broker.publish(2).await;
    let builder = broker.worker().max_attempts(1);
    let worker = run(builder.stop_within(BACKOFF), &pool, gate.handler()).await;
    assert_eq!(gate.next().await, (1, 1));
    has_queued(&pool, 1).await;
    worker.stop().await;
    assert_eq!(pool.stats().active, 1);
    assert_eq!(taken_over(&broker, 0).await, [(1, 2), (2, 2)]);
    holds(&broker.dead, 0).await;
}

#[tokio::test]
async fn a_limit_on_stopping_holds_with_a_hung_handler_and_a_silent_server() {
    let (broker, pool, mut gate) = (Broker::start().await, pool(1, 8), Gate::closed());
    broker.publish(2).await;
    let worker = run(broker.worker().stop_within(BACKOFF), &pool, gate.handler()).await;
    gate.next().await;
    broker.server.process.suspend();
    worker.stop().await;
    broker.server.process.resume();
    holds(&broker.jobs, 2).await;
}

#[tokio::test]
async fn a_pool_that_shuts_down_stops_its_worker() {
    let broker = Broker::start().await;
    let (pool, gate, worker) = busy(&broker).await;
    pool.shutdown();
    assert_eq!(taken_over(&broker, 1).await, [(2, 2), (3, 2)]);
    gate.open();
    worker.ended().await.unwrap();
    holds(&broker.jobs, 0).await;
}

#[tokio::test]
async fn shutdown_now_gives_everything_back_and_makes_no_dead_letter() {
    for keep_jobs in [false, true] {
        let broker = Broker::start().await;
        let (pool, mut gate, worker) = busy(&broker).await;
        let mut jobs = pool.shutdown_now();
        jobs.retain(|_| keep_jobs);
        gate.open();
        worker.ended().await.unwrap();
        jobs.into_iter().for_each(workyard::Job::run);
        assert_eq!(gate.rest(), []);
        assert_eq!(taken_over(&broker, 0).await, [(1, 2), (2, 2), (3, 2)]);
    }
}

#[tokio::test]
async fn dropping_a_running_worker_cancels_its_tasks_and_loses_nothing() {
    let broker = Broker::with(pull::Config {
        ack_wait: Duration::from_secs(2),
        ..consumer()
    })
    .await;
    let (pool, mut gate, worker) = busy(&broker).await;
    worker.task.abort();
    has_queued(&pool, 0).await;
    gate.open();
    let starts = taken_over(&broker, 0).await.into_iter();
    assert_eq!(
        BTreeSet::from_iter(starts.map(|(sequence, _)| sequence)),
        [1, 2, 3].into()
    );
    assert_eq!(gate.rest(), []);
}

#[tokio::test]
async fn a_worker_at_its_max_in_flight_notices_that_the_pool_shuts_down() {
    let (broker, pool, mut gate) = (Broker::start().await, pool(1, 8), Gate::closed());
    broker.publish(2).await;
    let worker = run(broker.worker().max_in_flight(2), &pool, gate.handler()).await;
    assert_eq!(gate.next().await, (1, 1));
    has_queued(&pool, 1).await;
    pool.shutdown();
    assert_eq!(taken_over(&broker, 1).await, [(2, 2)]);
    gate.open();
    worker.ended().await.unwrap();
}
