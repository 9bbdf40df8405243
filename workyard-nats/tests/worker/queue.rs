//! Making a queue, and enqueueing.

use std::time::Duration;

use async_nats::jetstream::stream::{DiscardPolicy, RetentionPolicy};
use futures_util::StreamExt;
use futures_util::future::try_join_all;
use workyard_nats::{Error, Message, NewJob, Queue, QueueBuilder};

use crate::common::server::Server;
use crate::common::{holds, soon, stream_config};
use crate::fixture::*;

fn says<T: std::fmt::Debug>(result: Result<T, Error>, text: &str) {
    let error = result.unwrap_err().to_string();
    assert!(error.contains(text), "{error:?} lacks {text:?}");
}

#[tokio::test]
async fn making_a_queue_is_safe_to_repeat_even_at_the_same_time() {
    let server = Server::start().await;
    let jetstream = server.connect().await;
    let builder = Queue::builder(&jetstream, "MAIL");
    let made = try_join_all((0..4).map(|_| builder.clone().create())).await;
    assert_eq!(made.unwrap()[0].enqueue("a").await.unwrap().sequence, 1);
    let queue = builder
        .ack_wait(Duration::from_secs(1))
        .create()
        .await
        .unwrap();

    let jobs = jetstream.get_stream("MAIL").await.unwrap();
    let (config, state) = (&jobs.cached_info().config, &jobs.cached_info().state);
    assert_eq!(
        (config.retention, config.discard),
        (RetentionPolicy::WorkQueue, DiscardPolicy::New)
    );
    assert_eq!(state.messages, 1);
    let consumer = jobs.consumer_info("workers").await.unwrap().config;
    assert_eq!(
        (consumer.ack_wait.as_secs(), consumer.max_ack_pending),
        (30, -1)
    );

    let mut gate = Gate::opened();
    let _worker = run(queue.worker(), &pool(1, 1), gate.handler()).await;
    assert_eq!(gate.next().await, (1, 1));
    holds(&jobs, 0).await;
}

#[tokio::test]
async fn every_call_can_be_made_from_a_spawned_task() {
    let server = Server::start().await;
    let jetstream = server.connect().await;
    let calls = tokio::spawn(async move {
        let queue = Queue::builder(&jetstream, "MAIL").create().await?;
        queue.enqueue("a").await?;
        let (pool, dead_letters) = (pool(1, 1), queue.dead_letters().await?);
        let worker = queue.worker().max_attempts(1);
        let worker = worker.build(&pool, |_| Err("no".into())).await?;
        let is_dead = async {
            while dead_letters.get(1).await.is_err() {
                tokio::time::sleep(BACKOFF).await;
            }
        };
        worker.run_until(is_dead).await?;
        let letter = dead_letters.list().next().await.unwrap()?;
        dead_letters.requeue(&letter).await?;
        Ok::<_, Error>(queue.enqueue("b").await?.sequence)
    });
    assert_eq!(soon("the calls", calls).await.unwrap().unwrap(), 3);
}

#[tokio::test]
async fn a_job_with_an_id_is_stored_once() {
    let server = Server::start().await;
    let queue = Queue::builder(&server.connect().await, "MAIL")
        .create()
        .await
        .unwrap();
    let mut answers = Vec::new();
    for job in [
        NewJob::new("a").id("1"),
        NewJob::new("b").id("1"),
        "a".into(),
        "a".into(),
    ] {
        let stored = queue.enqueue(job).await.unwrap();
        answers.push((stored.sequence, stored.duplicate));
    }
    assert_eq!(answers, [(1, false), (1, true), (2, false), (3, false)]);
}

#[tokio::test]
async fn the_largest_job_that_a_queue_takes_can_die_and_be_put_back() {
    let server = Server::start().await;
    let jetstream = server.connect().await;
    let queue = Queue::builder(&jetstream, "MAIL").create().await.unwrap();
    let largest = jetstream.client().max_payload() - 8192;
    says(queue.enqueue(vec![7; largest + 1]).await, "max_payload");
    queue.enqueue(vec![7; largest]).await.unwrap();
    let fail = |_: &Message| Err("long ".repeat(1000).into());
    let _worker = run(queue.worker().max_attempts(1), &pool(1, 4), fail).await;
    let dead = jetstream.get_stream("MAIL_DEAD").await.unwrap();
    let dead_letters = queue.dead_letters().await.unwrap();
    for number in [1, 2] {
        holds(&dead, 1).await;
        let letter = dead_letters.get(number).await.unwrap();
        assert_eq!(letter.message().payload().len(), largest);
        dead_letters.requeue(&letter).await.unwrap();
    }
}

#[tokio::test]
async fn a_job_that_cannot_be_stored_gets_an_error_that_says_why() {
    let server = Server::start().await;
    let jetstream = server.connect().await;
    let builder = Queue::builder(&jetstream, "MAIL").subject("mail.*");
    let job = || NewJob::new("").subject("mail.a");
    says(
        builder.clone().existing().unwrap().enqueue(job()).await,
        "no stream",
    );
    let queue = builder.create().await.unwrap();
    for (job, text) in [
        (NewJob::new(""), "no wildcard"),
        (job().subject("mail.a b"), "white space"),
        (job().subject("dead.MAIL"), "not the queue's"),
        (job().id(" "), "blank"),
        (job().id("a\r\nNats-Rollup: all"), "line break"),
        (job().header("To", "a\nb"), "line break"),
        (job().header("To: a", "b"), "needs a name"),
        (job().header("", "b"), "needs a name"),
    ] {
        says(queue.enqueue(job).await, text);
    }
    assert_eq!(queue.enqueue(job()).await.unwrap().sequence, 1);
}

#[tokio::test]
async fn a_queue_that_cannot_work_is_refused() {
    let broker = Broker::start().await;
    let other = stream_config("OTHER", "taken");
    broker.jetstream.create_stream(other).await.unwrap();
    let named = |name| Queue::builder(&broker.jetstream, name);
    let cases: [(QueueBuilder, _); 11] = [
        (named("a.b"), "cannot name a stream"),
        (named("A").consumer(""), "cannot name a consumer"),
        (named("A").subject("a.>.b"), "is no subject"),
        (named("A").subject(">"), "covers its dead-letter subject"),
        (named("A").dead_letter_subject("dead.*"), "no wildcard"),
        (named("A").replicas(0), "replicas"),
        (named("A").replicas(3), "replicas"),
        (named("A").ack_wait(Duration::ZERO), "ack_wait"),
        (named("A").subject("taken"), "overlap"),
        (named("JOBS"), "does not store \"jobs.JOBS\""),
        (
            named("JOBS").subject("jobs").consumer("second"),
            "refused to make the consumer",
        ),
    ];
    for (builder, text) in cases {
        says(builder.create().await, text);
    }
}
