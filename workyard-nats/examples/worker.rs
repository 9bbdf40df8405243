//! Hashes the messages of a work queue. Run as many as you need, against `nats-server -js`.
//!
//! ```sh
//! cargo run --release --example worker -- --server URL [--threads N] [--delay TIME]
//! ```
//!
//! For each message on `jobs.hash` it waits TIME, and publishes the body's SHA-256 to
//! `results.hash`. An empty body fails, and ends on `dead.hash`. SIGTERM or Ctrl-C drains it.
//! For a cluster, URL may list several servers, with commas between them.

use std::process::ExitCode;
use std::time::{Duration, Instant};
use std::{io, thread};

use async_nats::header::{HeaderMap, NATS_MESSAGE_ID};
use async_nats::jetstream::context::GetStreamByNameErrorKind;
use async_nats::jetstream::stream::{self, RetentionPolicy};
use async_nats::jetstream::{self, Context, consumer};
use sha2::{Digest, Sha256};
use tokio::runtime::Handle;
use tokio::time::{sleep, timeout};
use workyard::ThreadPoolExecutor;
use workyard_nats::{HandlerError as Error, Message, Worker};

const USAGE: &str = "usage: worker --server URL [--threads N] [--delay TIME]";

const JOBS: &str = "jobs.hash";
const RESULTS: &str = "results.hash";
const DEAD: &str = "dead.hash";

struct Args {
    server: String,
    threads: usize,
    delay: Duration,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    tracing_subscriber::fmt()
        .with_max_level(tracing::Level::WARN)
        .with_writer(io::stderr)
        .init();
    let mut args = pico_args::Arguments::from_env();
    if args.contains(["-h", "--help"]) {
        println!("{USAGE}");
        return ExitCode::SUCCESS;
    }
    let (error, code) = match parse(args) {
        Err(error) => (format!("{error}\n{USAGE}"), 2),
        Ok(args) => match run(args).await {
            Ok(()) => return ExitCode::SUCCESS,
            Err(error) => (error.to_string(), 1),
        },
    };
    eprintln!("worker: {error}");
    ExitCode::from(code)
}

fn parse(mut args: pico_args::Arguments) -> Result<Args, Error> {
    let parsed = Args {
        server: args.value_from_str("--server")?,
        threads: match args
            .opt_value_from_str("--threads")
            .map_err(|error| format!("--threads: {error}"))?
        {
            Some(0) => return Err("--threads is 0: use at least 1".into()),
            Some(threads) => threads,
            None => thread::available_parallelism()?.get(),
        },
        delay: args
            .opt_value_from_fn("--delay", humantime::parse_duration)
            .map_err(|error| format!("--delay: {error}"))?
            .unwrap_or_default(),
    };
    match args.finish().first() {
        Some(extra) => Err(format!("unexpected argument {extra:?}").into()),
        None => Ok(parsed),
    }
}

async fn run(
    Args {
        server,
        threads,
        delay,
    }: Args,
) -> Result<(), Error> {
    let stop = stop_signal()?;
    // A short queue keeps the threads busy, and leaves the backlog to other workers.
    let pool = ThreadPoolExecutor::builder()
        .name("hash")
        .core_threads(threads)
        .queue_capacity(threads)
        .build()?;

    let urls = Vec::from_iter(server.split(','));
    let client = timeout(Duration::from_secs(10), async_nats::connect(urls))
        .await
        .map_err(|_| format!("cannot connect to {server}: no NATS server answered"))?
        .map_err(|error| format!("cannot connect to {server}: {error}"))?;
    let jetstream = jetstream::new(client);
    let results = set_up(&jetstream).await.map_err(|error| {
        format!("cannot set up JetStream at {server} (the server needs -js): {error}")
    })?;

    let runtime = Handle::current();
    let hash = move |message: &Message| {
        if message.payload().is_empty() {
            return Err("the body is empty".into());
        }
        thread::sleep(delay);
        runtime.block_on(results.publish(hex::encode(Sha256::digest(message.payload()))))
    };
    let worker = Worker::builder(&jetstream, "JOBS", "workers")
        .dead_letter_subject(DEAD)
        .backoff(Duration::from_millis(250), Duration::from_secs(5))
        .build(&pool, hash)
        .await?;
    println!("waiting for jobs on {JOBS}");
    Ok(worker.run_until(stop).await?)
}

/// Makes the streams and the consumer that are missing.
async fn set_up(jetstream: &Context) -> Result<Results, Error> {
    let num_replicas = jetstream
        .client()
        .server_info()
        .connect_urls
        .len()
        .clamp(1, 3);
    let stream = |name: &str, subject: &str, retention| stream::Config {
        name: name.into(),
        subjects: vec![subject.into()],
        retention,
        num_replicas,
        ..Default::default()
    };
    let jobs = jetstream
        .get_or_create_stream(stream("JOBS", JOBS, RetentionPolicy::WorkQueue))
        .await?;
    let workers = consumer::pull::Config {
        durable_name: Some("workers".into()),
        // This is how long the jobs of a killed worker wait. It does not limit how long a job runs.
        ack_wait: Duration::from_secs(10),
        // A job that waits for its retry counts against this, and each worker has its own bound.
        max_ack_pending: -1,
        ..Default::default()
    };
    jobs.get_or_create_consumer("workers", workers).await?;
    if !is_stored(jetstream, DEAD).await? {
        jetstream
            .create_stream(stream("DEAD", DEAD, RetentionPolicy::Limits))
            .await?;
    }
    Ok(Results {
        jetstream: jetstream.clone(),
        stored: is_stored(jetstream, RESULTS).await?,
    })
}

async fn is_stored(jetstream: &Context, subject: &str) -> Result<bool, Error> {
    match jetstream.stream_by_subject(subject).await {
        Ok(_) => Ok(true),
        Err(error) if error.kind() == GetStreamByNameErrorKind::NotFound => Ok(false),
        Err(error) => Err(error.into()),
    }
}

struct Results {
    jetstream: Context,
    /// Whether a stream stored the results when the worker started. If not, only those who are
    /// subscribed get them.
    stored: bool,
}

impl Results {
    /// Returns once the result is as safe as it can be, because the job is acknowledged next.
    async fn publish(&self, hash: String) -> Result<(), Error> {
        let client = self.jetstream.client();
        if !self.stored {
            client.publish(RESULTS, hash.into()).await?;
            return Ok(timeout(Duration::from_secs(20), client.flush()).await??);
        }
        // An election should not cost the job an attempt, so this tries for longer than one takes.
        // The id lets the stream drop a second copy from the same run.
        let headers = HeaderMap::from_iter([(NATS_MESSAGE_ID, client.new_inbox().parse()?)]);
        let start = Instant::now();
        loop {
            let stored = async {
                let body = hash.clone().into();
                self.jetstream
                    .publish_with_headers(RESULTS, headers.clone(), body)
                    .await?
                    .await
            };
            match stored.await {
                Ok(_) => return Ok(()),
                Err(error) if start.elapsed() > Duration::from_secs(20) => return Err(error.into()),
                Err(_) => sleep(Duration::from_millis(100)).await,
            }
        }
    }
}

/// Listens from now on, so that a signal during the set-up is not fatal.
#[cfg(unix)]
fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};

    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

#[cfg(not(unix))]
fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    Ok(async { _ = tokio::signal::ctrl_c().await })
}
