//! A stream or a consumer that is deleted and made again under a running job.

use async_nats::jetstream::consumer::pull;
use workyard_nats::Message;

use crate::common::{holds, work_queue};
use crate::fixture::*;
use crate::logs::Logs;

async fn remake_with_eight_jobs(broker: &Broker) {
    broker.jetstream.delete_stream("JOBS").await.unwrap();
    let jobs = broker.jetstream.create_stream(work_queue("JOBS", "jobs"));
    let jobs = jobs.await.unwrap();
    jobs.create_consumer(consumer()).await.unwrap();
    broker.publish(8).await;
}

#[tokio::test]
async fn verdicts_on_the_jobs_of_a_deleted_stream_touch_none_of_its_successor() {
    for old_jobs_fail in [false, true] {
        let (broker, logs) = (Broker::start().await, Logs::capture());
        let (mut old, mut new) = (Gate::closed(), Gate::closed());
        broker.publish(4).await;
        let hold = old.handler();
        let handler = move |message: &Message| match hold(message) {
            _ if old_jobs_fail => Err("no".into()),
            result => result,
        };
        let builder = broker.worker().max_in_flight(4);
        let mut worker = run(builder, &pool(4, 0), handler).await;
        for _ in 0..4 {
            old.next().await;
        }
        worker.begin_to_stop();
        remake_with_eight_jobs(&broker).await;
        let pool = pool(8, 8);
        let _successor = run(broker.worker(), &pool, new.handler()).await;
        for _ in 0..8 {
            new.next().await;
        }

        old.open();
        worker.ended().await.unwrap();
        assert_eq!(logs.count("its consumer was deleted"), 4);
        assert_eq!(broker.jobs.get_info().await.unwrap().state.messages, 8);
        new.open();
        holds(&broker.jobs, 0).await;
        assert_eq!(broker.consumer().await.delivered.consumer_sequence, 8);
    }
}

#[tokio::test]
async fn a_worker_whose_stream_is_made_again_runs_all_of_the_new_jobs() {
    let (broker, mut gate) = (Broker::start().await, Gate::closed());
    broker.publish(4).await;
    let _worker = run(broker.worker(), &pool(4, 0), gate.handler()).await;
    for _ in 0..4 {
        gate.next().await;
    }
    remake_with_eight_jobs(&broker).await;
    gate.open();
    holds(&broker.jobs, 0).await;
    let mut starts = gate.rest();
    starts.sort();
    assert_eq!(starts, Vec::from_iter((1..=8).map(|n| (n, 1))));
}

#[tokio::test]
async fn a_consumer_that_is_made_again_under_the_only_job_in_flight_stalls_nothing() {
    let (broker, mut gate) = (Broker::start().await, Gate::closed());
    broker.publish(2).await;
    let builder = broker.worker().max_in_flight(1);
    let _worker = run(builder, &pool(1, 4), gate.handler()).await;
    assert_eq!(gate.next().await, (1, 1));
    broker.jobs.delete_consumer("workers").await.unwrap();
    broker.jobs.create_consumer(consumer()).await.unwrap();
    gate.open();
    holds(&broker.jobs, 0).await;
    assert_eq!(gate.rest(), [(1, 1), (2, 1)]);
}

#[tokio::test]
async fn a_consumer_that_is_only_updated_gets_its_acknowledgement() {
    let (broker, mut gate) = (Broker::start().await, Gate::closed());
    broker.publish(1).await;
    let _worker = run(broker.worker(), &pool(1, 4), gate.handler()).await;
    assert_eq!(gate.next().await, (1, 1));
    let updated = pull::Config {
        max_ack_pending: 7,
        ..consumer()
    };
    broker.jobs.create_consumer(updated).await.unwrap();
    gate.open();
    holds(&broker.jobs, 0).await;
    assert_eq!(gate.rest(), []);
}
