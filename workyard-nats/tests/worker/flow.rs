//! Taking messages and finishing them, when nothing fails.

use std::io::Write;
use std::net::TcpStream;
use std::time::Duration;

use async_nats::jetstream::consumer::pull;
use futures_util::StreamExt;
use tokio::time::sleep;
use workyard::Priority;

use crate::common::{holds, soon};
use crate::fixture::*;

#[tokio::test]
async fn every_message_runs_once_and_in_order() {
    let (broker, pool, mut gate) = (Broker::start().await, pool(1, 8), Gate::opened());
    broker.publish(500).await;
    let worker = run(broker.worker(), &pool, gate.handler()).await;
    holds(&broker.jobs, 0).await;
    worker.stop().await;
    assert_eq!(gate.rest(), Vec::from_iter((1..=500).map(|n| (n, 1))));
    let stats = pool.stats();
    assert_eq!((stats.rejected, stats.saturated), (0, 0));
}

#[tokio::test]
async fn a_worker_takes_no_more_than_its_workload_has_places_for() {
    let (broker, pool, gate) = (Broker::start().await, pool(2, 3), Gate::closed());
    broker.publish(50).await;
    let _full = run(broker.worker(), &pool, gate.handler()).await;
    has_queued(&pool, 3).await;
    let _other = run(broker.worker(), &self::pool(1, 1), |_| Ok(())).await;
    holds(&broker.jobs, 5).await;
    assert_eq!(broker.consumer().await.num_ack_pending, 5);
}

#[tokio::test]
async fn max_in_flight_bounds_a_workload_with_an_unbounded_queue() {
    let (broker, pool, gate) = (Broker::start().await, pool(1, usize::MAX), Gate::closed());
    broker.publish(50).await;
    let _full = run(broker.worker().max_in_flight(4), &pool, gate.handler()).await;
    has_queued(&pool, 3).await;
    let _other = run(broker.worker(), &self::pool(1, 1), |_| Ok(())).await;
    holds(&broker.jobs, 4).await;
    assert_eq!(broker.consumer().await.num_ack_pending, 4);
}

#[tokio::test]
async fn a_job_that_runs_or_is_queued_for_three_ack_waits_is_delivered_once() {
    let ack_wait = Duration::from_secs(2);
    let broker = Broker::with(pull::Config {
        ack_wait,
        ..consumer()
    })
    .await;
    // The spare places keep a pull open, which a redelivery would go to.
    let (pool, mut gate) = (pool(1, 8), Gate::closed());
    broker.publish(2).await;
    let worker = run(broker.worker(), &pool, gate.handler()).await;
    assert_eq!(gate.next().await, (1, 1));
    has_queued(&pool, 1).await;
    sleep(ack_wait * 3).await;
    gate.open();
    holds(&broker.jobs, 0).await;
    worker.stop().await;
    assert_eq!(gate.rest(), [(2, 1)]);
    assert_eq!(broker.consumer().await.delivered.consumer_sequence, 2);
}

#[tokio::test]
async fn an_idle_worker_holds_one_place() {
    let (broker, pool) = (Broker::start().await, pool(1, 9));
    broker.publish(100).await;
    let _worker = run(broker.worker(), &pool, |_| Ok(())).await;
    holds(&broker.jobs, 0).await;
    broker.has_a_waiting_pull().await;
    let free = Vec::from_iter(std::iter::from_fn(|| pool.try_reserve().ok()));
    assert!(free.len() >= 9, "{} places were free", free.len());
}

#[tokio::test]
async fn an_idle_worker_does_not_sit_on_the_last_place() {
    let (broker, pool, mut gate) = (Broker::start().await, pool(1, 0), Gate::opened());
    let mut pulls = broker.pulls().await;
    let _worker = run(broker.worker(), &pool, gate.handler()).await;
    let pull = soon("a pull", pulls.next()).await.unwrap();
    assert_eq!(pull["expires"], 50_000_000);
    drop(soon("the only place", pool.reserve()).await.unwrap());
    broker.publish(1).await;
    assert_eq!(gate.next().await, (1, 1));
}

#[tokio::test]
async fn the_consumers_limits_on_a_pull_are_kept() {
    let limited = pull::Config {
        max_batch: 2,
        max_expires: Duration::from_millis(200),
        max_ack_pending: 3,
        ..consumer()
    };
    let broker = Broker::with(limited).await;
    let _worker = run(broker.worker(), &pool(2, 50), |_| Ok(())).await;
    broker.has_a_waiting_pull().await;
    broker.publish(500).await;
    holds(&broker.jobs, 0).await;
}

#[tokio::test]
async fn a_backlog_of_the_largest_messages_costs_no_connection() {
    let broker = Broker::start().await;
    let client = broker.jetstream.client();
    for _ in 0..100 {
        broker.publish_one(&[], vec![7; client.max_payload()]).await;
    }
    let _worker = run(broker.worker(), &pool(2, 1000), |_| Ok(())).await;
    holds(&broker.jobs, 0).await;
    assert_eq!(
        client
            .statistics()
            .connects
            .load(std::sync::atomic::Ordering::Relaxed),
        1
    );
}

#[tokio::test]
async fn a_task_gets_its_options_from_its_message() {
    let (broker, pool, mut gate) = (Broker::start().await, pool(1, 8), Gate::closed());
    let builder = broker
        .worker()
        .task_options(|message, task| match message.header("Urgent") {
            Some(_) => task.priority(Priority::High),
            None => task,
        });
    let _worker = run(builder, &pool, gate.handler()).await;
    broker.publish(2).await;
    assert_eq!(gate.next().await, (1, 1));
    broker.publish_one(&[("Urgent", "yes")], "3").await;
    has_queued(&pool, 2).await;
    gate.open();
    assert_eq!([gate.next().await, gate.next().await], [(3, 1), (2, 1)]);
}

#[tokio::test]
async fn a_message_with_a_status_in_its_headers_is_a_job() {
    let (broker, mut gate) = (Broker::start().await, Gate::opened());
    // The client has no way to publish a status.
    let mut socket = TcpStream::connect(broker.server.url.trim_start_matches("nats://")).unwrap();
    let lines = "CONNECT {\"headers\":true}\r\nHPUB jobs 16 16\r\nNATS/1.0 408\r\n\r\n\r\n";
    socket.write_all(lines.as_bytes()).unwrap();
    holds(&broker.jobs, 1).await;
    let _worker = run(broker.worker(), &pool(1, 1), gate.handler()).await;
    assert_eq!(gate.next().await, (1, 1));
}
