//! Adaptive growth beside fixed sizes and pools that start a thread for every waiting task.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use workyard::{Growth, ThreadPoolExecutor};

use crate::executor::{Blocking, Executor, Pool, QUEUE};
use crate::load::{Stream, Turn, Work, drive};
use crate::neighbour::Neighbour;
use crate::plot::Timelines;
use crate::report::{Figure, Row};
use crate::trace::Trace;
use crate::work::{Server, compute, sleep};
use crate::{cores, side_by_side};

const MAX_THREADS: usize = 512;
/// The offered load, as a multiple of what the machine could do at best.
const OVERLOAD: f64 = 1.5;

/// One kind of work.
#[derive(Clone)]
struct Phase {
    name: &'static str,
    work: Work,
    /// Tasks a second at best.
    capacity: f64,
    /// The fixed sizes to try, besides one thread a core.
    sizes: [usize; 2],
}

#[derive(Clone, Copy, PartialEq)]
enum Entrant {
    Adaptive,
    ThreadsFirst,
    SpawnBlocking,
    OneForEachCore,
    Fixed(usize),
}

/// Seconds of each phase: first those that do not count, then those that do.
#[derive(Clone, Copy)]
struct Timing(f64, f64);

/// Where the threads run.
#[derive(Clone, Copy)]
struct Machine {
    cores: usize,
    on_thread_start: fn(),
}

/// What an entrant did in a phase.
#[derive(Clone, Copy)]
struct Outcome {
    throughput: f64,
    most_running: usize,
    /// The 99th percentile of how late the driver was.
    lag: f64,
}

pub fn phases() -> Vec<Row> {
    compare(&four_phases(), Machine::whole())
}

pub fn neighbour() -> Vec<Row> {
    let _neighbour = Neighbour::start().expect("this program can start itself");
    compare(&[mixed(cores())], Machine::whole())
}

/// Only the workers are pinned, so the process still reports every core.
pub fn pinned() -> Vec<Row> {
    let on_thread_start = || {
        let first = core_affinity::get_core_ids().and_then(|ids| ids.first().copied());
        // A thread that a worker has started sees only that worker's core, which is the same.
        assert!(
            first.is_some_and(core_affinity::set_for_current),
            "cannot pin a thread"
        );
    };
    compare(
        &[mixed(1)],
        Machine {
            cores: 1,
            on_thread_start,
        },
    )
}

pub fn mutex() -> Vec<Row> {
    let phase = || {
        let mutex = Mutex::new(());
        Phase {
            name: "2 ms behind one mutex",
            work: Arc::new(move |_| {
                let _guard = mutex.lock();
                sleep(2.0);
            }),
            capacity: 500.0,
            sizes: [1, 8],
        }
    };
    compare_sleeping(phase, Timing(3.0, 2.0))
}

pub fn long() -> Vec<Row> {
    let phase = || Phase {
        name: "2 to 4 s of sleep",
        work: Arc::new(|turn| sleep(2000.0 + 2000.0 * turn.luck)),
        capacity: MAX_THREADS as f64 / 3.0,
        sizes: [128, MAX_THREADS],
    };
    compare_sleeping(phase, Timing(6.0, 6.0))
}

/// Every thread of the core is stuck, and tasks keep coming.
pub fn stall() -> Vec<Row> {
    let builder = ThreadPoolExecutor::builder()
        .core_threads(cores())
        .max_threads(MAX_THREADS);
    let pool = builder
        .growth(Growth::Adaptive)
        .build()
        .expect("the sizes are valid");
    let stream = Stream {
        during: 0.0..2.0,
        rate: 500.0,
        senders: 0..1,
        work: Arc::new(|turn| sleep(2000.0 - 1000.0 * turn.now)),
    };
    let trace = drive(Box::new(Pool(pool)), &[stream]);
    let has_grown = |millis: &u32| trace.most_running(&(0.0..f64::from(*millis) / 1e3)) > cores();
    let first = (1..2000).find(has_grown).map_or(f64::NAN, f64::from);
    let running = trace.most_running(&(0.0..1.99)) as f64;
    vec![Row {
        case: "no task ends".into(),
        entrant: Entrant::Adaptive.name(),
        figures: vec![
            Figure::lower_is_better("First new thread, ms", first),
            Figure::higher_is_better("Threads after 2 s", running),
        ],
    }]
}

/// The four phases, equally long for every entrant.
pub fn timelines() -> Timelines {
    let (phases, timing) = (four_phases(), Entrant::Adaptive.timing());
    let trace = |it: Entrant| (it.name(), run(it, &phases, timing, Machine::whole()));
    Timelines {
        phases: phases.iter().map(|it| it.name).collect(),
        phase_length: timing.0 + timing.1,
        traces: Entrant::SHOWN.map(trace).into(),
    }
}

fn four_phases() -> [Phase; 4] {
    let (cores, server) = (cores(), Server::new(12));
    let sleeping = Phase {
        name: "0.3 ms of CPU, 15 ms of sleep",
        work: Arc::new(|_| {
            compute(0.3);
            sleep(15.0);
        }),
        capacity: (cores as f64 / 0.0003).min(MAX_THREADS as f64 / 0.0153),
        sizes: [75 * cores, 150 * cores],
    };
    let computing = Phase {
        name: "3 ms of CPU",
        work: Arc::new(|_| compute(3.0)),
        capacity: cores as f64 / 0.003,
        sizes: [2 * cores, 8 * cores],
    };
    let server = Phase {
        name: "6 ms in a server that admits 12",
        work: Arc::new(move |_| server.call(6.0)),
        capacity: 12.0 / 0.006,
        sizes: [12, 24],
    };
    [sleeping, computing, server, mixed(cores)]
}

fn mixed(cores: usize) -> Phase {
    let sleeps = AtomicBool::new(false);
    Phase {
        name: "2 ms of CPU or 30 ms of sleep",
        // The two kinds take turns, so that every window has the same mix.
        work: Arc::new(move |_| match sleeps.fetch_xor(true, Relaxed) {
            true => sleep(30.0),
            false => compute(2.0),
        }),
        capacity: (cores as f64 / 0.001).min(MAX_THREADS as f64 / 0.016),
        sizes: [24 * cores, 64 * cores],
    }
}

/// Takes the entrants through the phases, one entrant after another.
fn compare(phases: &[Phase], machine: Machine) -> Vec<Row> {
    let measure = |it: Entrant, phases: &[Phase]| measure(it, phases, it.timing(), machine);
    let shown = Entrant::SHOWN.map(|entrant| measure(entrant, phases));
    let rows_of = |(index, phase): (usize, &Phase)| {
        let fixed = |size| measure(Entrant::Fixed(size), &phases[index..=index])[0];
        let shown = shown.iter().map(|outcomes| outcomes[index]);
        rows(
            phase.name,
            &Vec::from_iter(shown.chain(phase.sizes.map(fixed))),
        )
    };
    phases.iter().enumerate().flat_map(rows_of).collect()
}

/// The same for one phase that uses no CPU, with all entrants at once.
fn compare_sleeping(phase: fn() -> Phase, timing: Timing) -> Vec<Row> {
    let entrants = Entrant::SHOWN
        .into_iter()
        .chain(phase().sizes.map(Entrant::Fixed));
    let outcomes = side_by_side(entrants, |it| {
        measure(it, &[phase()], timing, Machine::whole())[0]
    });
    rows(phase().name, &outcomes)
}

/// `outcomes` are those of [`Entrant::SHOWN`], and then of the other fixed sizes.
fn rows(case: &str, outcomes: &[Outcome]) -> Vec<Row> {
    let fixed = &outcomes[Entrant::SHOWN.len() - 1..];
    let best = fixed
        .iter()
        .max_by(|a, b| a.throughput.total_cmp(&b.throughput));
    let best = best.expect("there are fixed sizes");
    let row = |(entrant, it): (String, &Outcome)| Row {
        case: case.into(),
        entrant,
        figures: vec![
            Figure::higher_is_better("Tasks a second", it.throughput),
            Figure::higher_is_better("% of best fixed", 100.0 * it.throughput / best.throughput),
            Figure::lower_is_better("Most at once", it.most_running as f64),
            Figure::lower_is_better("Driver's lag, p99 ms", it.lag),
        ],
    };
    let shown = Entrant::SHOWN.map(Entrant::name).into_iter().zip(outcomes);
    shown
        .chain([("best fixed size".into(), best)])
        .map(row)
        .collect()
}

fn measure(entrant: Entrant, phases: &[Phase], timing: Timing, machine: Machine) -> Vec<Outcome> {
    let trace = run(entrant, phases, timing, machine);
    let outcome = |window| Outcome {
        throughput: trace.throughput(&window),
        most_running: trace.most_running(&window),
        lag: trace.p99(&window, |it| Some(it.offered - it.due)),
    };
    (0..phases.len())
        .map(|index| outcome(timing.window(index)))
        .collect()
}

fn run(entrant: Entrant, phases: &[Phase], timing: Timing, machine: Machine) -> Trace {
    // A task does the work of the phase in which it starts, so a queue does not delay a change.
    let (all, length) = (phases.to_vec(), timing.0 + timing.1);
    let work: Work = Arc::new(move |turn: Turn| {
        (all[((turn.now / length) as usize).min(all.len() - 1)].work)(turn);
    });
    let streams = phases.iter().enumerate().map(|(index, phase)| Stream {
        during: index as f64 * length..timing.window(index).end,
        rate: OVERLOAD * phase.capacity,
        senders: 0..1,
        work: Arc::clone(&work),
    });
    drive(entrant.build(machine), &Vec::from_iter(streams))
}

impl Entrant {
    /// The one of fixed size is last.
    const SHOWN: [Self; 4] = [
        Self::Adaptive,
        Self::ThreadsFirst,
        Self::SpawnBlocking,
        Self::OneForEachCore,
    ];

    fn name(self) -> String {
        match self {
            Self::Adaptive => "Adaptive".into(),
            Self::ThreadsFirst => "ThreadsFirst".into(),
            Self::SpawnBlocking => "spawn_blocking".into(),
            Self::OneForEachCore => "one thread a core".into(),
            Self::Fixed(size) => format!("{size} threads"),
        }
    }

    fn timing(self) -> Timing {
        match self {
            Self::Adaptive => Timing(3.0, 2.0),
            Self::ThreadsFirst | Self::SpawnBlocking => Timing(1.5, 1.0),
            Self::OneForEachCore | Self::Fixed(_) => Timing(0.25, 0.75),
        }
    }

    fn build(self, machine: Machine) -> Box<dyn Executor> {
        let (core, max, growth) = match self {
            Self::Adaptive => (1, MAX_THREADS, Growth::Adaptive),
            Self::ThreadsFirst => (1, MAX_THREADS, Growth::ThreadsFirst),
            Self::OneForEachCore => (machine.cores, machine.cores, Growth::QueueFirst),
            Self::Fixed(size) => (
                size.min(MAX_THREADS),
                size.min(MAX_THREADS),
                Growth::QueueFirst,
            ),
            Self::SpawnBlocking => {
                return Box::new(Blocking::new(MAX_THREADS, QUEUE, machine.on_thread_start));
            }
        };
        let builder = ThreadPoolExecutor::builder()
            .core_threads(core)
            .max_threads(max);
        let builder = builder
            .growth(growth)
            .on_thread_start(machine.on_thread_start);
        Box::new(Pool::start(builder))
    }
}

impl Timing {
    /// The part of a phase that counts.
    fn window(self, phase: usize) -> Range<f64> {
        let end = (phase + 1) as f64 * (self.0 + self.1);
        end - self.1..end
    }
}

impl Machine {
    fn whole() -> Self {
        Self {
            cores: cores(),
            on_thread_start: || (),
        }
    }
}
