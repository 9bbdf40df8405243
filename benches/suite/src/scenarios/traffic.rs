//! Offers tasks on a schedule that ignores what becomes of them.

use std::ops::Range;
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use super::executor::Executor;
use super::trace::{Record, Trace};

/// The driver sleeps at least this long, and then offers all that is due.
const TICK: Duration = Duration::from_micros(500);

/// What a task may depend on.
#[derive(Clone, Copy)]
pub struct Turn {
    /// When it starts, in seconds from the start of the run.
    pub now: f64,
    /// Uniform from 0 to 1.
    pub luck: f64,
}

pub type Work = Arc<dyn Fn(Turn) + Send + Sync>;

/// Poisson arrivals. Times are in seconds from the start of the run.
pub struct Stream {
    pub during: Range<f64>,
    /// Tasks a second.
    rate: f64,
    /// Each task comes from one of these, at random.
    senders: Range<usize>,
    work: Work,
}

impl Stream {
    /// Its tasks all come from sender 0.
    pub fn new(during: Range<f64>, rate: f64, work: impl Fn(Turn) + Send + Sync + 'static) -> Self {
        Self {
            during,
            rate,
            senders: 0..1,
            work: Arc::new(work),
        }
    }

    pub fn at_once(at: f64, tasks: usize, work: impl Fn(Turn) + Send + Sync + 'static) -> Self {
        const MOMENT: f64 = 1e-6;
        Self::new(at..at + MOMENT, tasks as f64 / MOMENT, work)
    }

    pub fn sent_by(self, senders: Range<usize>) -> Self {
        Self { senders, ..self }
    }
}

/// Every executor gets the same arrivals. Tasks that start after `end` do no work, so
/// that a long queue is soon empty.
pub fn drive(mut executor: Box<dyn Executor>, streams: &[Stream], end: f64) -> Trace {
    let (arrivals, (done, ended)) = (arrivals(streams), mpsc::channel());
    let (mut records, start) = (Vec::with_capacity(arrivals.len()), Instant::now());
    let clock = move || start.elapsed().as_secs_f64();
    for (index, (due, sender, luck, stream)) in arrivals.into_iter().enumerate() {
        if let Ok(early) = Duration::try_from_secs_f64(due - clock()) {
            thread::sleep(early.max(TICK));
        }
        let (work, done) = (Arc::clone(&stream.work), done.clone());
        let task = move || {
            let now = clock();
            if now < end {
                work(Turn { now, luck });
            }
            done.send((index, now..clock()))
                .expect("the driver listens");
        };
        let offered = clock();
        let accepted = executor.offer(sender, Box::new(task));
        let record = Record {
            sender,
            due,
            offered,
            ran: None,
        };
        records.push((record, accepted));
    }
    drop(done);
    for (index, ran) in ended {
        records[index].0.ran = Some(ran);
    }
    let checked = records.into_iter().map(|(record, accepted)| {
        assert_eq!(
            record.ran.is_some(),
            accepted,
            "accepted tasks run, and no others"
        );
        record
    });
    checked.collect()
}

/// Each task's time, sender, luck and stream, in order of time.
fn arrivals(streams: &[Stream]) -> Vec<(f64, usize, f64, &Stream)> {
    let (mut random, mut all) = (fastrand::Rng::with_seed(1), Vec::new());
    for stream in streams {
        // Sorted uniform times are Poisson arrivals with a known count.
        let length = stream.during.end - stream.during.start;
        for _ in 0..(stream.rate * length).round() as usize {
            let due = stream.during.start + length * random.f64();
            all.push((
                due,
                random.usize(stream.senders.clone()),
                random.f64(),
                stream,
            ));
        }
    }
    all.sort_by(|a, b| a.0.total_cmp(&b.0));
    all
}
