//! A broker that goes away, or takes the consumer away.

use std::time::Duration;

use async_nats::connection::State;
use async_nats::jetstream::consumer::pull;
use tokio::time::sleep;
use workyard_nats::Error;

use crate::common::{eventually, holds};
use crate::fixture::*;

#[tokio::test]
async fn a_job_that_ends_while_the_server_is_down_is_acknowledged_later() {
    let (mut broker, mut gate) = (Broker::start().await, Gate::closed());
    broker.publish(1).await;
    let worker = run(broker.worker(), &pool(1, 4), gate.handler()).await;
    assert_eq!(gate.next().await, (1, 1));
    // After SIGKILL the server could have forgotten the delivery, and would then repeat it.
    broker.server.process.terminate().await;
    broker.is(State::Disconnected).await;
    gate.open();
    broker.server.restart();
    broker.is(State::Connected).await;
    holds(&broker.jobs, 0).await;
    broker.publish(1).await;
    assert_eq!(gate.next().await, (2, 1));
    worker.stop().await;
}

#[tokio::test]
async fn jobs_that_are_held_through_a_long_outage_run_once() {
    for end_during_outage in [false, true] {
        let mut broker = Broker::with(impatient_consumer()).await;
        let (pool, mut gate) = (pool(4, 200), Gate::closed());
        broker.publish(100).await;
        let worker = run(broker.worker(), &pool, gate.handler()).await;
        has_queued(&pool, 96).await;
        broker.server.process.terminate().await;
        broker.is(State::Disconnected).await;
        if end_during_outage {
            gate.open();
        }
        sleep(impatient_consumer().ack_wait + Duration::from_millis(500)).await;
        broker.server.restart();
        broker.is(State::Connected).await;
        // Redeliveries come before a new job.
        broker.publish(1).await;
        eventually("the new job's delivery", async || {
            (broker.consumer().await.delivered.stream_sequence == 101).then_some(())
        })
        .await;
        gate.open();
        holds(&broker.jobs, 0).await;
        worker.stop().await;
        let mut runs = Vec::from_iter(gate.rest().into_iter().map(|(sequence, _)| sequence));
        runs.sort();
        assert_eq!(runs, Vec::from_iter(1..=101));
    }
}

#[tokio::test]
async fn a_server_that_is_killed_during_the_only_job_in_flight_stalls_nothing() {
    let mut broker = Broker::with(impatient_consumer()).await;
    let mut gate = Gate::closed();
    broker.publish(1).await;
    let _worker = run(
        broker.worker().max_in_flight(1),
        &pool(1, 4),
        gate.handler(),
    )
    .await;
    assert_eq!(gate.next().await, (1, 1));
    broker.server.process.kill();
    broker.is(State::Disconnected).await;
    broker.server.restart();
    broker.is(State::Connected).await;
    gate.open();
    broker.publish(1).await;
    holds(&broker.jobs, 0).await;
    assert_eq!(gate.next().await.0, 2);
}

#[tokio::test]
async fn a_message_that_comes_after_its_pull_was_given_up_still_runs() {
    // With one pending acknowledgement allowed, no pull can get message 2 before the server stalls.
    let broker = Broker::with(pull::Config {
        max_ack_pending: 1,
        ..consumer()
    })
    .await;
    let (pool, mut gate) = (pool(1, 0), Gate::closed());
    broker.publish(2).await;
    let _worker = run(broker.worker(), &pool, gate.handler()).await;
    assert_eq!(gate.next().await, (1, 1));
    eventually("the worker to wait for a place", async || {
        (pool.stats().waiters == 1).then_some(())
    })
    .await;
    broker.server.process.suspend();
    gate.open();
    // The worker takes the only place for its next pull, and frees it when it gives that up.
    let place = crate::common::soon("the place", pool.reserve())
        .await
        .unwrap();
    broker.server.process.resume();
    holds(&broker.jobs, 1).await;
    assert_eq!(gate.rest(), []);
    drop(place);
    assert_eq!(gate.next().await, (2, 1));
}

#[tokio::test]
async fn a_worker_can_stop_while_the_server_is_down() {
    let (mut broker, mut gate) = (Broker::start().await, Gate::closed());
    broker.publish(3).await;
    let worker = run(broker.worker(), &pool(1, 4), gate.handler()).await;
    gate.next().await;
    broker.server.process.kill();
    gate.open();
    worker.stop().await;
}

#[tokio::test]
async fn a_pool_that_shuts_down_while_the_server_is_down_stops_its_worker() {
    let (mut broker, pool) = (Broker::start().await, pool(1, 0));
    let worker = run(broker.worker(), &pool, |_| Ok(())).await;
    broker.server.process.kill();
    broker.is(State::Disconnected).await;
    drop(crate::common::soon("the place", pool.reserve()).await);
    pool.shutdown();
    worker.ended().await.unwrap();
}

#[tokio::test]
async fn a_deleted_consumer_ends_the_worker_with_an_error() {
    let broker = Broker::start().await;
    let worker = run(broker.worker(), &pool(1, 1), |_| Ok(())).await;
    broker.has_a_waiting_pull().await;
    broker.jobs.delete_consumer("workers").await.unwrap();
    assert!(matches!(
        worker.ended().await,
        Err(Error::NoConsumer { .. })
    ));
}

#[tokio::test]
async fn a_stream_that_is_deleted_under_a_running_job_ends_the_worker_with_an_error() {
    let (broker, mut gate) = (Broker::start().await, Gate::closed());
    broker.publish(1).await;
    let worker = run(
        broker.worker().max_in_flight(1),
        &pool(1, 0),
        gate.handler(),
    )
    .await;
    gate.next().await;
    broker.jetstream.delete_stream("JOBS").await.unwrap();
    gate.open();
    assert!(matches!(worker.ended().await, Err(Error::NoStream { .. })));
}

#[tokio::test]
async fn a_closed_client_ends_the_worker_with_an_error() {
    let broker = Broker::start().await;
    let worker = run(broker.worker(), &pool(1, 1), |_| Ok(())).await;
    broker.has_a_waiting_pull().await;
    broker.jetstream.client().drain().await.unwrap();
    assert!(matches!(worker.ended().await, Err(Error::Closed)));
}
