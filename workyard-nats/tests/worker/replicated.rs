//! What only a cluster gets wrong.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use async_nats::jetstream::Context;
use async_nats::jetstream::stream::{Config, DiscardPolicy};
use futures_util::StreamExt;
use tokio::sync::mpsc;
use workyard_nats::{Error, Message, NewJob, Queue};

use crate::common::cluster::settled_leader;
use crate::common::server::Server;
use crate::common::{holds, soon, stream_config};
use crate::fixture::*;
use crate::logs::Logs;

async fn create_queue(jetstream: &Context) -> Queue {
    let queue = Queue::builder(jetstream, "JOBS")
        .subject("jobs.>")
        .replicas(3);
    queue
        .ack_wait(Duration::from_secs(2))
        .create()
        .await
        .unwrap()
}

#[tokio::test]
async fn a_full_stream_is_never_taken_to_have_stored_a_duplicate() {
    let (servers, logs) = (Server::ready_cluster().await, Logs::capture());
    let jetstream = servers[0].connect().await;
    let small = Config {
        max_messages: 1,
        discard: DiscardPolicy::New,
        num_replicas: 3,
        ..stream_config("DEAD", "dead.*")
    };
    let dead = jetstream.create_stream(small).await.unwrap();
    let filler = Queue::builder(&jetstream, "DEAD").subject("dead.filler");
    let filler = filler.existing().unwrap();
    filler.enqueue("").await.unwrap();
    for _ in 0..2 {
        let refused = filler.enqueue(NewJob::new("").id("same")).await;
        assert!(
            matches!(refused, Err(Error::NotStored { .. })),
            "{refused:?}"
        );
    }

    let queue = create_queue(&jetstream).await;
    queue
        .enqueue(NewJob::new("body").subject("jobs.a"))
        .await
        .unwrap();
    let fail = |_: &Message| Err("no".into());
    let _worker = run(queue.worker().max_attempts(1), &pool(1, 8), fail).await;
    logs.lines(3, "a dead letter was not stored").await;
    let jobs = jetstream.get_stream("JOBS").await.unwrap();
    holds(&jobs, 1).await;
    // This stands for a worker that found room just before the stream filled.
    let stored_at = SystemTime::from(jobs.get_raw_message(1).await.unwrap().time);
    let nanos = stored_at.duration_since(UNIX_EPOCH).unwrap().as_nanos();
    let namesake = NewJob::new("").id(format!("JOBS.workers.1.{nanos}"));
    filler.enqueue(namesake).await.unwrap_err();
    dead.purge().await.unwrap();
    holds(&jobs, 0).await;
    let letter = dead.get_last_raw_message_by_subject("dead.JOBS").await;
    assert_eq!(letter.unwrap().payload, "body");
}

#[tokio::test]
async fn no_letter_is_sent_that_a_replicated_stream_would_refuse() {
    let servers = Server::ready_cluster().await;
    let jetstream = servers[0].connect().await;
    for (name, max_messages, max_bytes) in [("FEW", 10, -1), ("SMALL", -1, 100_000)] {
        let (logs, subject) = (Logs::capture(), format!("dead.{name}"));
        let limited = Config {
            max_messages,
            max_bytes,
            discard: DiscardPolicy::New,
            num_replicas: 3,
            ..stream_config(&format!("{name}_DEAD"), &subject)
        };
        let dead = jetstream.create_stream(limited).await.unwrap();
        let queue = Queue::builder(&jetstream, name).replicas(3);
        let queue = queue.create().await.unwrap();
        for _ in 0..12 {
            queue.enqueue(vec![7; 10_000]).await.unwrap();
        }
        let mut sent = jetstream.client().subscribe(subject).await.unwrap();
        let builder = queue.worker().max_attempts(1).max_in_flight(1);
        let worker = run(builder, &pool(1, 8), |_| Err("no".into())).await;
        logs.lines(3, "a dead letter was not stored").await;
        worker.stop().await;
        holds(&dead, 9).await;
        holds(&jetstream.get_stream(name).await.unwrap(), 3).await;
        sent.drain().await.unwrap();
        assert_eq!(soon("the letters", sent.count()).await, 9);
    }
}

#[tokio::test]
async fn a_subject_with_an_at_sign_reaches_a_worker_that_is_not_on_the_leader() {
    let servers = Server::ready_cluster().await;
    let jetstream = servers[0].connect().await;
    let queue = create_queue(&jetstream).await;
    let leader = settled_leader(&jetstream, "CONSUMER.INFO.JOBS.workers").await;
    let follower = servers.iter().find(|server| leader != server.name).unwrap();
    let distant = Queue::builder(&follower.connect().await, "JOBS");
    let (record, mut subjects) = mpsc::unbounded_channel();
    let handler = move |message: &Message| Ok(record.send(message.subject().to_owned())?);
    let _worker = run(distant.existing().unwrap().worker(), &pool(1, 8), handler).await;
    for subject in ["jobs.ada@example.com", "jobs.a@b@c", "jobs.a@", "jobs.@.b"] {
        queue
            .enqueue(NewJob::new("").subject(subject))
            .await
            .unwrap();
        assert_eq!(soon(subject, subjects.recv()).await.unwrap(), subject);
        holds(&jetstream.get_stream("JOBS").await.unwrap(), 0).await;
    }
}
