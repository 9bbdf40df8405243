//! Hashes the messages of a work queue. Run as many as you need, against `nats-server -js`.
//!
//! ```sh
//! cargo run --release --example worker -- --server URL [--threads N] [--delay TIME] [COMMAND]
//! ```
//!
//! For each message on `jobs.hash` it waits TIME, and publishes the body's SHA-256 to
//! `results.hash`. An empty body fails, and ends on `dead.hash`. SIGTERM or Ctrl-C drains it.
//! For a cluster, URL may list several servers, with commas between them.
//!
//! A COMMAND does one thing in place of that: `enqueue BODY [--id ID]` adds a job, `dead-letters`
//! lists those that were given up, and `requeue NUMBER` or `requeue all` puts them back.

use std::io::Write;
use std::process::ExitCode;
use std::time::{Duration, Instant};
use std::{io, thread};

use async_nats::header::{HeaderMap, NATS_MESSAGE_ID};
use async_nats::jetstream::context::GetStreamByNameErrorKind;
use async_nats::jetstream::{self, Context};
use futures_util::TryStreamExt;
use sha2::{Digest, Sha256};
use tokio::runtime::Handle;
use tokio::time::{sleep, timeout};
use workyard::ThreadPoolExecutor;
use workyard_nats::{DeadLetters, HandlerError as Error, Message, NewJob, Queue};

const USAGE: &str = "usage: worker --server URL [--threads N] [--delay TIME] [COMMAND]
commands: enqueue BODY [--id ID] | dead-letters | requeue NUMBER | requeue all";

const JOBS: &str = "jobs.hash";
const RESULTS: &str = "results.hash";
const DEAD: &str = "dead.hash";

struct Args {
    server: String,
    threads: usize,
    delay: Duration,
    command: Command,
}

enum Command {
    Work,
    Enqueue(NewJob),
    DeadLetters,
    Requeue(u64),
    RequeueAll,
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
    Ok(Args {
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
        command: parse_command(args)?,
    })
}

fn parse_command(mut args: pico_args::Arguments) -> Result<Command, Error> {
    let id: Option<String> = args.opt_value_from_str("--id")?;
    let words = args.finish();
    let words = words.iter().map(|word| word.to_str());
    let words = Option::<Vec<_>>::from_iter(words).ok_or("an argument is not UTF-8")?;
    Ok(match (&words[..], id) {
        (["enqueue", body], Some(id)) => Command::Enqueue(NewJob::new(*body).id(id)),
        (["enqueue", body], None) => Command::Enqueue(NewJob::new(*body)),
        (_, Some(_)) => return Err("--id belongs to enqueue BODY".into()),
        ([], _) => Command::Work,
        (["dead-letters"], _) => Command::DeadLetters,
        (["requeue", "all"], _) => Command::RequeueAll,
        (["requeue", number], _) => Command::Requeue(
            (number.parse()).map_err(|_| format!("requeue: {number:?} is not a number"))?,
        ),
        ([word @ ("enqueue" | "requeue"), ..], _) => {
            return Err(format!("{word} takes one argument").into());
        }
        (["dead-letters", extra, ..] | [extra, ..], _) => {
            return Err(format!("unexpected argument {extra:?}").into());
        }
    })
}

async fn run(args: Args) -> Result<(), Error> {
    let server = &args.server;
    match args.command {
        Command::Work => work(server, args.threads, args.delay).await?,
        Command::Enqueue(job) => {
            let stored = set_up(&connect(server).await?).await?.enqueue(job).await?;
            let already = if stored.duplicate { "already " } else { "" };
            println!("{already}stored as job {}", stored.sequence);
        }
        Command::DeadLetters => {
            let dead_letters = dead_letters(server).await?;
            let mut letters = dead_letters.list();
            while let Some(letter) = letters.try_next().await? {
                writeln!(
                    io::stdout(),
                    "{} {} {:?} {} bytes: {:?}",
                    letter.number(),
                    humantime::format_rfc3339_seconds(letter.time()),
                    letter.message().subject(),
                    letter.message().payload().len(),
                    letter.reason(),
                )?;
            }
        }
        Command::Requeue(number) => {
            let dead_letters = dead_letters(server).await?;
            dead_letters
                .requeue(&dead_letters.get(number).await?)
                .await?;
            println!("put back {number}");
        }
        Command::RequeueAll => {
            let dead_letters = dead_letters(server).await?;
            let mut letters = dead_letters.list();
            while let Some(letter) = letters.try_next().await? {
                if letter.is_whole() {
                    dead_letters.requeue(&letter).await?;
                    writeln!(io::stdout(), "put back {}", letter.number())?;
                } else {
                    writeln!(io::stdout(), "left {}, which has no body", letter.number())?;
                }
            }
        }
    }
    Ok(())
}

async fn work(server: &str, threads: usize, delay: Duration) -> Result<(), Error> {
    let stop = stop_signal()?;
    // A short queue keeps the threads busy, and leaves the backlog to other workers.
    let pool = ThreadPoolExecutor::builder()
        .name("hash")
        .core_threads(threads)
        .queue_capacity(threads)
        .build()?;

    let jetstream = connect(server).await?;
    let queue = set_up(&jetstream).await?;
    let results = Results {
        stored: is_stored(&jetstream, RESULTS).await?,
        jetstream,
    };

    let runtime = Handle::current();
    let hash = move |message: &Message| {
        if message.payload().is_empty() {
            return Err("the body is empty".into());
        }
        thread::sleep(delay);
        runtime.block_on(results.publish(hex::encode(Sha256::digest(message.payload()))))
    };
    let worker = queue
        .worker()
        .backoff(Duration::from_millis(250), Duration::from_secs(5))
        .build(&pool, hash)
        .await?;
    println!("waiting for jobs on {JOBS}");
    Ok(worker.run_until(stop).await?)
}

async fn connect(server: &str) -> Result<Context, Error> {
    let urls = Vec::from_iter(server.split(','));
    let client = timeout(Duration::from_secs(10), async_nats::connect(urls))
        .await
        .map_err(|_| format!("cannot connect to {server}: no NATS server answered"))?
        .map_err(|error| format!("cannot connect to {server}: {error}"))?;
    Ok(jetstream::new(client))
}

async fn set_up(jetstream: &Context) -> Result<Queue, Error> {
    let queue = Queue::builder(jetstream, "JOBS")
        .subject(JOBS)
        .dead_letter_subject(DEAD)
        .dead_letter_stream("DEAD")
        .ack_wait(Duration::from_secs(10));
    Ok(queue.create().await?)
}

async fn dead_letters(server: &str) -> Result<DeadLetters, Error> {
    Ok(DeadLetters::open(&connect(server).await?, DEAD).await?)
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
            let error: Error = match stored.await {
                // nats-server 2.10 says this of a first copy that it has yet to store, and may never.
                Ok(ack) if ack.sequence == 0 => "the result is not stored yet".into(),
                Ok(_) => return Ok(()),
                Err(error) => error.into(),
            };
            if start.elapsed() > Duration::from_secs(20) {
                return Err(error);
            }
            sleep(Duration::from_millis(100)).await;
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
