//! Handlers that hang.

use std::time::Duration;

use workyard::{ThreadPoolExecutor, current};
use workyard_nats::{Builder, Message};

use crate::common::holds;
use crate::fixture::*;
use crate::logs::Logs;

fn with_deadline(builder: Builder) -> Builder {
    builder.run_within(Duration::from_millis(100))
}

#[tokio::test]
async fn the_jobs_of_a_worker_whose_handlers_hang_go_to_another() {
    let broker = Broker::with(impatient_consumer()).await;
    let (stuck, gate) = (pool(2, 4), Gate::closed());
    // These keep any deadline from beginning until the queue is full.
    let mut earlier = Gate::closed();
    for _ in 0..2 {
        let hold = earlier.handler();
        stuck
            .execute(move || _ = hold(&Message::new("", "")))
            .unwrap();
        earlier.next().await;
    }
    broker.publish(6).await;
    // A deadline that the task's options set counts as the worker's own does.
    let builder = (broker.worker().max_attempts(2))
        .task_options(|_, task| task.run_within(Duration::from_millis(100)));
    let worker = run(builder, &stuck, gate.handler()).await;
    has_queued(&stuck, 4).await;
    drop(earlier);
    let _other = run(broker.worker(), &pool(1, 8), |_| Ok(())).await;
    holds(&broker.jobs, 0).await;
    holds(&broker.dead, 0).await;
    worker.stop().await;
    assert_eq!(stuck.stats().active, 2);
}

#[tokio::test]
async fn a_job_that_hangs_uses_its_attempts() {
    let (broker, mut gate) = (Broker::with(impatient_consumer()).await, Gate::closed());
    broker.publish(1).await;
    let builder = with_deadline(broker.worker()).max_attempts(2);
    let _worker = run(builder, &pool(4, 4), gate.handler()).await;
    let letter = broker.only_dead_letter().await;
    assert_eq!(
        header(&letter, "Workyard-Reason"),
        "it ran past its deadline"
    );
    assert_eq!(gate.rest().len(), 2);
}

#[tokio::test]
async fn a_deadline_asks_the_handler_to_stop() {
    let broker = Broker::start().await;
    broker.publish(1).await;
    let pool = pool(1, 4);
    let builder = with_deadline(broker.worker()).max_attempts(1);
    let _worker = run(builder, &pool, |_| Ok(current::sleep(Duration::MAX)?)).await;
    assert_eq!(broker.only_dead_letter().await.payload, "1");
    crate::common::soon("the handler's end", pool.idle()).await;
    assert_eq!(pool.stats().overran, 1);
}

#[tokio::test]
async fn a_worker_with_stuck_threads_pulls_again_once_one_is_free() {
    let (broker, logs) = (Broker::with(impatient_consumer()).await, Logs::capture());
    let pool = ThreadPoolExecutor::builder().core_threads(1);
    let pool = pool.on_stuck(Duration::from_millis(100), |_| {});
    let (pool, mut gate) = (pool.queue_capacity(4).build().unwrap(), Gate::closed());
    let hold = gate.handler();
    pool.execute(move || _ = hold(&Message::new("", "").with_sequence(0)))
        .unwrap();
    assert_eq!(gate.next().await.0, 0);
    broker.publish(3).await;
    let _worker = run(broker.worker().max_attempts(1), &pool, gate.handler()).await;
    logs.line("threads are stuck").await;
    // What is left in the queue is the worker's own test for a free thread.
    has_queued(&pool, 1).await;
    gate.open();
    holds(&broker.jobs, 0).await;
    holds(&broker.dead, 0).await;
    let starts = gate.rest();
    assert!(starts.len() == 3 && starts.iter().all(|start| start.1 > 1));
}
