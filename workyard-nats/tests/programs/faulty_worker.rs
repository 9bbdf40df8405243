//! A worker process for the tests, whose jobs say how they go wrong.
//!
//! Its arguments are the servers' URLs, a directory for its records, `max_attempts`, and the names of
//! the queues to serve. A job's body is its kind, a space and any text. Its header `Job` is its number.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, process, thread};

use futures_util::FutureExt;
use futures_util::future::try_join_all;
use tokio::signal::unix::{SignalKind, signal};
use workyard::{ThreadPoolExecutor, current};
use workyard_nats::{Failure, HandlerError, Message, Worker};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), HandlerError> {
    let args = Vec::from_iter(env::args().skip(1));
    let [urls, records, attempts, queues @ ..] = &args[..] else {
        return Err("usage: faulty-worker URLS DIRECTORY ATTEMPTS QUEUE...".into());
    };
    let (records, attempts) = (PathBuf::from(records), attempts.parse()?);
    let mut terminate = signal(SignalKind::terminate())?;
    let stop = async { _ = terminate.recv().await }.shared();
    let log = File::options()
        .create(true)
        .append(true)
        .open(records.join("log"))?;
    tracing_subscriber::fmt().with_writer(log).init();

    let client = async_nats::connect(Vec::from_iter(urls.split(','))).await?;
    let jetstream = async_nats::jetstream::new(client);
    let mut workers = Vec::new();
    for queue in queues {
        let pool = ThreadPoolExecutor::builder().core_threads(8);
        let records = records.clone();
        let worker = Worker::builder(&jetstream, queue, "workers")
            .max_attempts(attempts)
            .backoff(Duration::from_millis(50), Duration::from_millis(500))
            .run_within(Duration::from_secs(3))
            .stop_within(Duration::from_secs(1))
            .build(&*pool.queue_capacity(8).build()?, move |message| {
                handle(message, &records, attempts)
            })
            .await?;
        workers.push(worker.run_until(stop.clone()));
    }
    try_join_all(workers).await?;
    Ok(())
}

fn handle(message: &Message, records: &Path, attempts: u32) -> Result<(), HandlerError> {
    let job = message.header("Job").ok_or("the job has no number")?;
    let kind = str::from_utf8(message.payload())?.split(' ').next();
    // One write of a short line is whole, and outlives the process.
    let record = |event: &str| -> io::Result<()> {
        let mut events = File::options().append(true).open(records.join("events"))?;
        events.write_all(format!("{job} {event}\n").as_bytes())
    };
    let is_among_first_runs = |count| {
        (0..count).any(|run| File::create_new(records.join(format!("{job}.{run}"))).is_ok())
    };
    let hang = || -> Result<(), HandlerError> {
        record("failed")?;
        loop {
            thread::park();
        }
    };
    thread::sleep(Duration::from_millis(10));
    match kind.unwrap_or_default() {
        "slow" => thread::sleep(Duration::from_millis(100)),
        "aborts" => {
            record("aborted")?;
            process::abort();
        }
        "hangs" => return hang(),
        "hangs-once" if is_among_first_runs(1) => return hang(),
        "panics" => {
            record("failed")?;
            std::panic::resume_unwind(Box::new("it always panics"));
        }
        "is-invalid" => return Err(Failure::permanent("it is invalid").into()),
        "fails" => return record("failed").map(|()| Err("it always fails".into()))?,
        "barely-passes" if is_among_first_runs(attempts - 1) => {
            return record("failed").map(|()| Err("not yet".into()))?;
        }
        _ => {}
    }
    if current::is_cancelled() {
        // A pause of the process took it past its deadline, which the worker may count.
        record("failed")?;
    }
    Ok(record("succeeded")?)
}
