//! A broker with a queue, and a handler that a test can watch and hold up.

use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use async_nats::HeaderMap;
use async_nats::connection::State;
use async_nats::jetstream::Context;
use async_nats::jetstream::consumer::{self, pull};
use async_nats::jetstream::message::StreamMessage;
use async_nats::jetstream::stream::Stream;
use futures_util::stream::{BoxStream, StreamExt};
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;
use workyard::{ThreadPoolExecutor, Workload, current};
use workyard_nats::{Builder, Error, HandlerError, Message, Worker};

use crate::common::server::Server;
use crate::common::{
    PATIENCE, eventually, holds, publish_numbers, soon, stream_config, work_queue,
};

pub const BACKOFF: Duration = Duration::from_millis(50);

pub struct Broker {
    pub server: Server,
    pub jetstream: Context,
    pub jobs: Stream,
    pub dead: Stream,
}

/// A consumer whose acknowledgement wait outlasts any test, so that it hides no missing verdict.
pub fn consumer() -> pull::Config {
    pull::Config {
        durable_name: Some("workers".into()),
        ack_wait: PATIENCE * 10,
        ..Default::default()
    }
}

impl Broker {
    pub async fn start() -> Self {
        Self::with(consumer()).await
    }

    pub async fn with(consumer: pull::Config) -> Self {
        let server = Server::start().await;
        let jetstream = server.connect().await;
        Self::on(server, jetstream, consumer).await
    }

    pub async fn on(server: Server, jetstream: Context, consumer: pull::Config) -> Self {
        let jobs = jetstream
            .create_stream(work_queue("JOBS", "jobs"))
            .await
            .unwrap();
        let dead = jetstream
            .create_stream(stream_config("DEAD", "dead.JOBS"))
            .await
            .unwrap();
        jobs.create_consumer(consumer).await.unwrap();
        Self {
            server,
            jetstream,
            jobs,
            dead,
        }
    }

    pub fn worker(&self) -> Builder {
        Worker::builder(&self.jetstream, "JOBS", "workers").backoff(BACKOFF, BACKOFF * 4)
    }

    pub async fn publish(&self, count: u64) {
        publish_numbers(&self.jetstream, "jobs", count).await;
    }

    pub async fn publish_one(&self, headers: &[(&str, &str)], body: impl Into<Vec<u8>>) {
        let mut map = HeaderMap::new();
        for &(name, value) in headers {
            map.append(name, value);
        }
        let sent = self
            .jetstream
            .publish_with_headers("jobs", map, body.into().into());
        sent.await.unwrap().await.unwrap();
    }

    pub async fn consumer(&self) -> consumer::Info {
        self.jobs.consumer_info("workers").await.unwrap()
    }

    pub async fn has_no_waiting_pull(&self) {
        eventually("the last pull to end", async || {
            (self.consumer().await.num_waiting == 0).then_some(())
        })
        .await;
    }

    pub async fn is(&self, state: State) {
        let client = self.jetstream.client();
        eventually("the connection", async || {
            (client.connection_state() == state).then_some(())
        })
        .await;
    }

    /// The request of each pull from now on.
    pub async fn pulls(&self) -> BoxStream<'static, serde_json::Value> {
        let client = self.jetstream.client();
        let pulls = client.subscribe("$JS.API.CONSUMER.MSG.NEXT.>").await;
        let parse = |pull: async_nats::Message| serde_json::from_slice(&pull.payload).unwrap();
        pulls.unwrap().map(parse).boxed()
    }

    pub async fn has_a_waiting_pull(&self) {
        eventually("a pull", async || {
            (self.consumer().await.num_waiting > 0).then_some(())
        })
        .await;
    }

    /// Waits until every job is acknowledged, and returns the one dead letter.
    pub async fn only_dead_letter(&self) -> StreamMessage {
        holds(&self.jobs, 0).await;
        assert_eq!(self.dead.get_info().await.unwrap().state.messages, 1);
        self.dead.get_raw_message(1).await.unwrap()
    }
}

/// Whether the server is at least this new.
pub fn is_at_least(jetstream: &Context, minor: i64) -> bool {
    jetstream.client().is_server_compatible(2, minor, 0)
}

/// A consumer that soon delivers again what it has not heard of.
pub fn impatient_consumer() -> pull::Config {
    pull::Config {
        ack_wait: Duration::from_secs(2),
        ..consumer()
    }
}

pub fn header<'a>(letter: &'a StreamMessage, name: &str) -> &'a str {
    letter.headers.get(name).expect(name).as_str()
}

pub fn pool(threads: usize, queue_capacity: usize) -> ThreadPoolExecutor {
    ThreadPoolExecutor::builder()
        .core_threads(threads)
        .queue_capacity(queue_capacity)
        .build()
        .unwrap()
}

pub async fn has_queued(workload: &Workload, tasks: usize) {
    eventually("queued tasks", async || {
        (workload.stats().queued == tasks).then_some(())
    })
    .await;
}

pub struct Running {
    stop: Option<oneshot::Sender<()>>,
    pub task: JoinHandle<Result<(), Error>>,
}

pub async fn run(
    builder: Builder,
    workload: &Workload,
    handler: impl Fn(&Message) -> Result<(), HandlerError> + Send + Sync + 'static,
) -> Running {
    let worker = builder.build(workload, handler).await.unwrap();
    let (stop, stopped) = oneshot::channel();
    Running {
        stop: Some(stop),
        task: tokio::spawn(worker.run_until(async { _ = stopped.await })),
    }
}

impl Running {
    pub fn begin_to_stop(&mut self) {
        self.stop = None;
    }

    pub async fn ended(self) -> Result<(), Error> {
        soon("the worker to end", self.task).await.unwrap()
    }

    pub async fn stop(mut self) {
        self.begin_to_stop();
        self.ended().await.unwrap();
    }
}

/// Records each start of its handlers, as the message's sequence and deliveries, and holds them
/// until it is opened or dropped. A handler then fails if its task was cancelled.
pub struct Gate {
    open: Arc<(Mutex<bool>, Condvar)>,
    record: mpsc::UnboundedSender<(u64, u64)>,
    starts: mpsc::UnboundedReceiver<(u64, u64)>,
}

impl Gate {
    pub fn closed() -> Self {
        let (record, starts) = mpsc::unbounded_channel();
        Self {
            open: Arc::default(),
            record,
            starts,
        }
    }

    pub fn opened() -> Self {
        let gate = Self::closed();
        gate.open();
        gate
    }

    pub fn handler(&self) -> impl Fn(&Message) -> Result<(), HandlerError> + use<> {
        let (open, record) = (self.open.clone(), self.record.clone());
        move |message| {
            record.send((message.sequence(), message.deliveries()))?;
            drop(open.1.wait_while(open.0.lock().unwrap(), |open| !*open));
            Ok(current::sleep(Duration::ZERO)?)
        }
    }

    pub fn open(&self) {
        *self.open.0.lock().unwrap() = true;
        self.open.1.notify_all();
    }

    pub async fn next(&mut self) -> (u64, u64) {
        soon("a handler to start", self.starts.recv())
            .await
            .unwrap()
    }

    /// The starts so far that `next` has not given.
    pub fn rest(&mut self) -> Vec<(u64, u64)> {
        std::iter::from_fn(|| self.starts.try_recv().ok()).collect()
    }
}

impl Drop for Gate {
    fn drop(&mut self) {
        self.open();
    }
}
