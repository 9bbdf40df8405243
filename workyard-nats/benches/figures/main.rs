//! Measures worker processes against one `nats-server`, five times each unless `RUNS` is set.
//!
//! ```sh
//! cargo bench --bench figures -- [scaling] [empty] [redelivered] [memory]
//! ```

#[path = "../../tests/common/mod.rs"]
mod common;
mod latency;

use std::process::Command;
use std::time::{Duration, Instant};
use std::{env, fs};

use async_nats::jetstream::consumer::{PullConsumer, pull};
use async_nats::jetstream::{self, AckKind, Context};
use futures_util::StreamExt;
use workyard::ThreadPoolExecutor;
use workyard_nats::{Message, Queue, Worker};

use common::process::{Process, worker};
use common::server::Server;
use common::{eventually, holds, publish_numbers, soon, stream_config, work_queue};

/// The most unacknowledged messages that each contender for empty jobs may hold.
const BOUND: usize = 64;

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let args = Vec::from_iter(env::args().skip(1).filter(|arg| arg != "--bench"));
    let names = match Vec::from_iter(args.iter().map(String::as_str))[..] {
        ["--contender", name, url] => return contend(name, url).await,
        [] => vec!["scaling", "empty", "redelivered", "memory"],
        ref names => names.to_vec(),
    };
    let runs: usize = env::var("RUNS").map_or(5, |runs| runs.parse().unwrap());
    for name in names {
        let mut ratios = Vec::new();
        for run in 0..runs {
            ratios.push(match name {
                "scaling" => scaling().await,
                "empty" => empty(run).await,
                "redelivered" => redelivered().await,
                "memory" => memory().await,
                _ => panic!("{name:?} is not scaling, empty, redelivered or memory"),
            });
        }
        ratios.sort_by(f64::total_cmp);
        println!(
            "{name}: ratios from {:.2} to {:.2}\n",
            ratios[0],
            ratios[runs - 1]
        );
    }
}

/// The throughput of four workers over that of one, for jobs that sleep 20 ms.
async fn scaling() -> f64 {
    let (one, four) = (
        sleeping_jobs_per_second(1).await,
        sleeping_jobs_per_second(4).await,
    );
    println!("one worker {one:.0} jobs/s, four workers {four:.0} jobs/s");
    four / one
}

/// Times 1,200 jobs for each worker, from the first publish to the last acknowledgement.
async fn sleeping_jobs_per_second(count: u32) -> f64 {
    let server = Server::start().await;
    let jetstream = server.connect().await;
    let mut workers = Vec::new();
    for _ in 0..count {
        workers.push(
            Process::ready(&mut worker(
                &server.url,
                &["--threads", "8", "--delay", "20ms"],
            ))
            .await,
        );
    }
    let stream = jetstream.get_stream("JOBS").await.unwrap();
    let (jobs, start) = (1200 * count, Instant::now());
    publish_numbers(&jetstream, "jobs.hash", jobs.into()).await;
    holds(&stream, 0).await;
    f64::from(jobs) / start.elapsed().as_secs_f64()
}

/// A worker's throughput over that of the fastest bare loop, for jobs that do nothing.
async fn empty(run: usize) -> f64 {
    const CONTENDERS: [&str; 4] = ["worker", "batches", "stream", "double_ack"];
    let mut rates = [0.0; 4];
    for turn in (run..run + 4).map(|turn| turn % 4) {
        rates[turn] = empty_jobs_per_second(CONTENDERS[turn]).await;
    }
    let [worker, bare @ ..] = rates;
    print!("worker {worker:.0} jobs/s");
    for (name, rate) in CONTENDERS[1..].iter().zip(bare) {
        print!(", {name} {rate:.0} ({:.2})", worker / rate);
    }
    println!();
    worker / bare.into_iter().fold(0.0, f64::max)
}

async fn empty_jobs_per_second(contender: &str) -> f64 {
    const JOBS: u32 = 50_000;
    let server = Server::start().await;
    let jetstream = server.connect().await;
    jetstream
        .create_stream(stream_config("DEAD", "dead.JOBS"))
        .await
        .unwrap();
    let stream = jetstream
        .create_stream(work_queue("JOBS", "jobs"))
        .await
        .unwrap();
    publish_numbers(&jetstream, "jobs", JOBS.into()).await;
    let consumer = pull::Config {
        durable_name: Some("workers".into()),
        ..Default::default()
    };
    stream.create_consumer(consumer).await.unwrap();
    let mut this = Command::new(env::current_exe().unwrap());
    let _process = Process::ready(this.args(["--contender", contender, &server.url])).await;
    let start = Instant::now();
    holds(&stream, 0).await;
    f64::from(JOBS) / start.elapsed().as_secs_f64()
}

/// Acknowledges jobs until the process is killed.
async fn contend(name: &str, url: &str) {
    let jetstream = jetstream::new(async_nats::connect(url).await.unwrap());
    println!("ready");
    if name != "worker" {
        return bare_loop(name, &jetstream).await;
    }
    let pool = ThreadPoolExecutor::builder()
        .core_threads(1)
        .queue_capacity(BOUND - 1)
        .build()
        .unwrap();
    let builder = Worker::builder(&jetstream, "JOBS", "workers").max_in_flight(BOUND);
    let worker = builder.build(&pool, |_| Ok(())).await.unwrap();
    worker.run_until(std::future::pending()).await.unwrap();
}

async fn bare_loop(name: &str, jetstream: &Context) {
    let consumer: PullConsumer = jetstream
        .get_consumer_from_stream("workers", "JOBS")
        .await
        .unwrap();
    let client = jetstream.client();
    let ack = async |message: jetstream::Message| {
        if name == "double_ack" {
            return message.double_ack().await.unwrap();
        }
        // This is the request that a worker sends. It saves `double_ack`'s subscription.
        let subject = message.message.reply.unwrap();
        client.request(subject, AckKind::Ack.into()).await.unwrap();
    };
    if name != "batches" {
        // Half of the bound is prefetched while the other half is being acknowledged.
        let messages = consumer
            .stream()
            .max_messages_per_batch(BOUND / 2)
            .messages()
            .await
            .unwrap();
        return messages
            .for_each_concurrent(BOUND / 2, |message| ack(message.unwrap()))
            .await;
    }
    loop {
        let batch = consumer
            .fetch()
            .max_messages(BOUND)
            .messages()
            .await
            .unwrap();
        batch
            .for_each_concurrent(None, |message| ack(message.unwrap()))
            .await;
    }
}

/// The throughput of redelivered jobs over that of fresh ones, with a round trip of 20 ms. It takes the
/// slower of second and third deliveries, since from the third a worker reads a job's history first.
async fn redelivered() -> f64 {
    let mut rates = [0.0; 3];
    for (earlier, rate) in (0..).zip(&mut rates) {
        *rate = distant_jobs_per_second(earlier).await;
    }
    let [first, second, third] = rates;
    println!("first delivery {first:.0} jobs/s, second {second:.0}, third {third:.0}");
    second.min(third) / first
}

/// Times empty jobs that have each failed `earlier` times on another worker, and are all due.
async fn distant_jobs_per_second(earlier: u64) -> f64 {
    const JOBS: u32 = 500;
    let server = Server::start().await;
    let jetstream = server.connect().await;
    let queue = Queue::builder(&jetstream, "JOBS").create().await.unwrap();
    let stream = jetstream.get_stream("JOBS").await.unwrap();
    publish_numbers(&jetstream, "jobs.JOBS", JOBS.into()).await;
    let pool = ThreadPoolExecutor::builder().core_threads(8);
    let pool = pool.queue_capacity(8).build().unwrap();
    if earlier > 0 {
        let delay = Duration::from_secs(2);
        let failing = queue.worker().backoff(delay, delay);
        let failing = failing.build(&pool, |_| Err("not yet".into())).await;
        let failed = async || (pool.stats().completed == earlier * u64::from(JOBS)).then_some(());
        let failed = eventually("the failures", failed);
        failing.unwrap().run_until(failed).await.unwrap();
        tokio::time::sleep(delay * 3 / 2).await;
    }

    let url = latency::proxy(&server.url, Duration::from_millis(20)).await;
    let distant = jetstream::new(async_nats::connect(url).await.unwrap());
    let handler = move |message: &Message| {
        assert_eq!(message.deliveries(), earlier + 1);
        Ok(())
    };
    let worker = Worker::builder(&distant, "JOBS", "workers").build(&pool, handler);
    let (worker, start, mut time) = (worker.await.unwrap(), Instant::now(), Duration::ZERO);
    let drained = async {
        holds(&stream, 0).await;
        time = start.elapsed();
    };
    worker.run_until(drained).await.unwrap();
    assert_eq!(pool.stats().panicked, 0);
    f64::from(JOBS) / time.as_secs_f64()
}

/// A worker's peak memory with a large backlog, over that with a small one.
async fn memory() -> f64 {
    let (small, large) = (peak_kib(10_000).await, peak_kib(500_000).await);
    println!("backlog of 10,000: {small} KiB, backlog of 500,000: {large} KiB");
    large / small
}

/// The peak resident memory of a worker that starts on this backlog, after 10,000 jobs.
async fn peak_kib(backlog: u64) -> f64 {
    let server = Server::start().await;
    let jetstream = server.connect().await;
    let results = jetstream.client().subscribe("results.hash").await.unwrap();
    jetstream
        .create_stream(work_queue("JOBS", "jobs.hash"))
        .await
        .unwrap();
    publish_numbers(&jetstream, "jobs.hash", backlog).await;
    let worker = Process::ready(&mut worker(
        &server.url,
        &["--threads", "8", "--delay", "1ms"],
    ))
    .await;
    soon("results", results.take(10_000).count()).await;
    let status = fs::read_to_string(format!("/proc/{}/status", worker.id())).unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
    peak.unwrap().trim_end_matches("kB").trim().parse().unwrap()
}
