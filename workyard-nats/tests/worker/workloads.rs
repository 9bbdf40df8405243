//! Tenants, order keys, and the workload's own settings.

use std::time::Duration;

use futures_util::StreamExt;
use workyard::{Growth, ThreadPoolExecutor};

use crate::common::{holds, soon};
use crate::fixture::*;

#[tokio::test]
async fn a_task_gets_its_tenant_from_its_message() {
    let (broker, pool, mut gate) = (Broker::start().await, pool(2, 8), Gate::closed());
    let workload = pool.workload("jobs").max_concurrency_per_tenant(1);
    let workload = workload.build().unwrap();
    for customer in ["noisy", "noisy", "noisy", "quiet"] {
        broker.publish_one(&[("Customer", customer)], "").await;
    }
    let builder = broker
        .worker()
        .task_options(|message, task| task.tenant(message.header("Customer")));
    let _worker = run(builder, &workload, gate.handler()).await;
    let mut running = [gate.next().await, gate.next().await];
    running.sort();
    assert_eq!(running, [(1, 1), (4, 1)]);
    gate.open();
    holds(&broker.jobs, 0).await;
    assert_eq!(gate.rest(), [(2, 1), (3, 1)]);
}

#[tokio::test]
async fn messages_with_one_order_key_run_one_at_a_time_and_in_order() {
    let (broker, pool, mut gate) = (Broker::start().await, pool(4, 8), Gate::closed());
    broker.publish(200).await;
    let builder = broker
        .worker()
        .task_options(|message, task| task.in_order(message.subject()));
    let _worker = run(builder, &pool, gate.handler()).await;
    has_queued(&pool, 11).await;
    gate.open();
    holds(&broker.jobs, 0).await;
    assert_eq!(gate.rest(), Vec::from_iter((1..=200).map(|n| (n, 1))));
}

/// A permit does not count as a waiting task, so a larger pull would pass `max_wait` unchecked.
#[tokio::test]
async fn a_workload_with_a_max_wait_is_fed_one_message_at_a_time() {
    let (broker, pool, mut gate) = (Broker::start().await, pool(1, 100), Gate::opened());
    let workload = pool.workload("jobs").max_wait(Duration::from_millis(1));
    let workload = workload.build().unwrap();
    let mut pulls = broker.pulls().await;
    broker.publish(50).await;
    let _worker = run(broker.worker(), &workload, gate.handler()).await;
    for n in 1..=50 {
        assert_eq!(soon("a pull", pulls.next()).await.unwrap()["batch"], 1);
        assert_eq!(gate.next().await, (n, 1));
    }
}

#[tokio::test]
async fn every_message_runs_once_on_a_pool_that_grows_from_nothing() {
    for growth in [Growth::Adaptive, Growth::QueueFirst, Growth::ThreadsFirst] {
        for capacity in [0, 8] {
            let (broker, mut gate) = (Broker::start().await, Gate::opened());
            let pool = ThreadPoolExecutor::builder()
                .core_threads(0)
                .max_threads(8)
                .queue_capacity(capacity)
                .growth(growth)
                .build()
                .unwrap();
            broker.publish(100).await;
            let worker = run(broker.worker(), &pool, gate.handler()).await;
            holds(&broker.jobs, 0).await;
            worker.stop().await;
            let mut starts = gate.rest();
            starts.sort();
            assert_eq!(starts, Vec::from_iter((1..=100).map(|n| (n, 1))));
        }
    }
}
