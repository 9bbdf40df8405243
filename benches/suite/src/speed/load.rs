//! The loads that any pool can be put under. Every result is a cost in nanoseconds a task.

use std::hint::black_box;
use std::sync::Barrier;
use std::thread;
use std::time::{Duration, Instant};

use cpu_time::ProcessTime;

use super::pool::Pool;
use super::tally;

/// Steps of [`work`] that take about a microsecond. It is a count and not a time so that a
/// preempted task still has all of its work to do.
pub const MICROSECOND: u64 = 660;

/// How many empty tasks are submitted before the wait for them.
pub const BATCH: u64 = 50_000;

/// A chain of multiplications that the compiler cannot shorten.
#[inline(never)]
pub fn work(number: u64, steps: u64) {
    black_box((0..steps).fold(number, |x, _| {
        (x ^ (x >> 29)).wrapping_mul(0x9e37_79b9_7f4a_7c15)
    }));
    tally::add(number);
}

#[derive(Clone, Copy)]
pub enum Load {
    /// Empty tasks from this many producers. Each captures one word, its number.
    Execute(u64),
    /// 1,000 submits, then their joins.
    SubmitBatch,
    /// Submit and join, one at a time.
    RoundTrip,
    /// Tasks that compute for this many microseconds.
    Work(u64),
    /// A task every 500 µs: the median time from before the submit until the task starts.
    TrickleStart,
    /// The same: CPU time of the whole process, the sleeping producer included.
    TrickleCpu,
}

impl Load {
    pub fn run(self, pool: &impl Pool) -> f64 {
        match self {
            Self::Execute(1) => cost(BATCH, |tasks| {
                execute(pool, 1..=tasks);
                tally::wait(tasks);
            }),
            Self::Execute(producers) => timed_cost(BATCH.max(10_000 * producers), |tasks| {
                contend(pool, producers, tasks)
            }),
            Self::SubmitBatch => cost(1000, |tasks| {
                let joins: Vec<_> = (0..tasks).map(|n| pool.post_joinable(move || n)).collect();
                joins
                    .into_iter()
                    .zip(0..)
                    .for_each(|(join, n)| assert_eq!(join(), n));
            }),
            Self::RoundTrip => cost(100, |tasks| {
                (0..tasks).for_each(|n| assert_eq!(pool.post_joinable(move || n)(), n));
            }),
            Self::Work(micros) => cost(5000, |tasks| {
                (1..=tasks).for_each(|n| pool.post(move || work(n, micros * MICROSECOND)));
                tally::wait(tasks);
            }),
            Self::TrickleStart => trickle(pool).start,
            Self::TrickleCpu => trickle(pool).cpu,
        }
    }
}

pub fn execute(pool: &impl Pool, numbers: impl Iterator<Item = u64>) {
    numbers.for_each(|n| pool.post(move || tally::add(n)));
}

/// Times from the first producer's start to the last task's end.
fn contend(pool: &impl Pool, producers: u64, tasks: u64) -> Duration {
    let ready = &Barrier::new(producers as usize);
    let start = thread::scope(|scope| {
        let produce = |first| {
            scope.spawn(move || {
                ready.wait();
                let start = Instant::now();
                execute(pool, (first..=tasks).step_by(producers as usize));
                start
            })
        };
        let producers: Vec<_> = (1..=producers).map(produce).collect();
        producers
            .into_iter()
            .map(|producer| producer.join().unwrap())
            .min()
    });
    tally::wait(tasks);
    start.unwrap().elapsed()
}

struct Trickle {
    start: f64,
    cpu: f64,
}

fn trickle(pool: &impl Pool) -> Trickle {
    const TASKS: usize = 50;
    // Nobody waits on the channel while tasks run, so a send wakes no thread.
    let (sender, receiver) = crossbeam_channel::bounded(TASKS);
    let cpu = ProcessTime::now();
    for _ in 0..TASKS {
        let sender = sender.clone();
        let submitted = Instant::now();
        pool.post(move || sender.send(submitted.elapsed()).unwrap());
        thread::sleep(Duration::from_micros(500));
    }
    let mut delays: Vec<_> = receiver.iter().take(TASKS).collect();
    let cpu = cpu.elapsed();
    delays.sort();
    Trickle {
        start: delays[TASKS / 2].as_nanos() as f64,
        cpu: cpu.as_nanos() as f64 / TASKS as f64,
    }
}

pub fn time(f: impl FnOnce()) -> Duration {
    let start = Instant::now();
    f();
    start.elapsed()
}

/// Runs a tenth of a batch to warm up, then whole batches for at least 20 ms.
pub fn cost(tasks: u64, mut batch: impl FnMut(u64)) -> f64 {
    timed_cost(tasks, |tasks| time(|| batch(tasks)))
}

/// [`cost`] for a batch that times itself, to leave its setup out.
pub fn timed_cost(tasks: u64, mut batch: impl FnMut(u64) -> Duration) -> f64 {
    batch(tasks / 10);
    let (start, mut spent, mut done) = (Instant::now(), Duration::ZERO, 0);
    while done == 0 || start.elapsed() < Duration::from_millis(20) {
        spent += batch(tasks);
        done += tasks;
    }
    spent.as_nanos() as f64 / done as f64
}
