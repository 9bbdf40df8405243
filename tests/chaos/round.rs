//! One pool, from its building to its end.

use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed, Ordering::SeqCst};
use std::sync::{Arc, Mutex, OnceLock, Weak, mpsc};
use std::task::Waker;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};
use std::{io, iter};

use crossbeam_channel::{Receiver, Sender};
use workyard::{Builder, Driver, Job, RunningTask, Stats, ThreadPoolExecutor, Workload};

use crate::audit::{audit, await_free_places, check_tenants};
use crate::common::{Counter, PATIENCE, block_on, boom, eventually, poll_with, waker};
use crate::context;
use crate::courier::{self, Errand};
use crate::fairness::Running;
use crate::ledger::Ledger;
use crate::plan::{Ending, Kind, Plan, Scheduler, moment};
use crate::player::Player;
use crate::running::on_stuck;
use crate::ticket::{POOL_THREAD, run_by_hand};
use crate::totals::Totals;

/// How many tasks a round has, however slow it is.
const FEWEST_TASKS: usize = 100;
/// The ledger has room for this many more than the plan's, for the moves around the ending.
const LATE_TASKS: usize = 4096;

/// What players and tasks share. It does not keep the pool open.
pub struct Round {
    pub plan: Plan,
    pub ledger: Ledger,
    /// By workload, the default one first.
    pub books: Vec<Books>,
    pub field: OnceLock<Weak<Field>>,
    start: Instant,
    ending_begun: AtomicBool,
    /// Whether a shutdown has returned.
    pub closed: AtomicBool,
    courier: Sender<Errand>,
    /// The futures that wait for `closed`.
    pub survivors: Mutex<Vec<Waker>>,
    pub has_stuck_task: AtomicBool,
    pub reported_stuck: Mutex<Vec<RunningTask>>,
    /// Values that the pool's context has captured, and those of them that have been dropped.
    pub captures: AtomicU64,
    pub captures_dropped: AtomicU64,
    /// Times that the pool was seen to aim for more threads, and for fewer.
    pub rises: AtomicU64,
    pub falls: AtomicU64,
}

/// What the players know of one workload.
#[derive(Default)]
pub struct Books {
    /// Reconfiguring never goes above it.
    pub highest_limit: Option<usize>,
    pub running_weight: AtomicUsize,
    pub running: Running,
    /// Runs of a series, which have no entry in the ledger.
    pub ticks: AtomicU64,
    /// A series has had a `start_within`.
    pub may_lose_runs: AtomicBool,
    /// Times that a player got `SubmitError::Full`.
    pub full: AtomicU64,
}

/// The only clones of the pool and its workloads.
pub struct Field {
    pub pool: ThreadPoolExecutor,
    named: Vec<Workload>,
}

impl Field {
    pub fn workload(&self, index: usize) -> &Workload {
        index
            .checked_sub(1)
            .map_or(&self.pool, |named| &self.named[named])
    }

    fn stats(&self) -> Vec<Stats> {
        iter::once(self.pool.stats())
            .chain(self.named.iter().map(Workload::stats))
            .collect()
    }
}

impl Round {
    fn new(plan: Plan, courier: Sender<Errand>) -> Self {
        let limits = iter::once(None).chain(plan.workloads.iter().map(|c| c.max_concurrency));
        Self {
            ledger: Ledger::new(plan.tasks + LATE_TASKS),
            start: Instant::now(),
            books: limits
                .map(|highest_limit| Books {
                    highest_limit,
                    ..Books::default()
                })
                .collect(),
            field: OnceLock::new(),
            ending_begun: AtomicBool::new(false),
            closed: AtomicBool::new(false),
            courier,
            survivors: Mutex::default(),
            has_stuck_task: AtomicBool::new(false),
            reported_stuck: Mutex::default(),
            captures: AtomicU64::new(0),
            captures_dropped: AtomicU64::new(0),
            rises: AtomicU64::new(0),
            falls: AtomicU64::new(0),
            plan,
        }
    }

    /// Starts a thread whose name tells the panic hook which round has failed.
    fn spawn<T: Send + 'static>(
        self: &Arc<Self>,
        role: &str,
        work: impl FnOnce(&Arc<Self>) -> T + Send + 'static,
    ) -> JoinHandle<T> {
        let (round, name) = (Arc::clone(self), format!("{}-{role}", self.plan.seed));
        thread::Builder::new()
            .name(name)
            .spawn(move || work(&round))
            .unwrap()
    }

    pub fn send(&self, errand: Errand) {
        self.courier.send(errand).unwrap();
    }

    pub fn field(&self) -> Option<Arc<Field>> {
        self.field.get()?.upgrade()
    }

    /// How many times rarer than usual a task does something slow.
    pub fn calm(&self) -> u16 {
        if self.plan.kind == Kind::Bulk { 32 } else { 1 }
    }

    /// True once in so many times, and more seldom in a calm round.
    pub fn now_and_then(&self, one_in: u16) -> bool {
        fastrand::u16(..one_in * self.calm()) == 0
    }

    /// Now and then uses the pool from a destructor, which deadlocks if a lock is held.
    pub fn call_back(&self) {
        if let Some(field) = self.now_and_then(32).then(|| self.field()).flatten() {
            field.stats();
            field.pool.config();
        }
    }

    pub fn is_over(&self) -> bool {
        let issued = self.ledger.issued();
        issued >= self.plan.tasks
            || issued >= FEWEST_TASKS && self.start.elapsed() >= self.plan.time_for(issued)
    }

    /// Returns true to the one player that is to call `end`.
    pub fn begin_ending(&self) -> bool {
        !matches!(self.plan.ending, Ending::Drop | Ending::Rest)
            && !self.ending_begun.swap(true, Relaxed)
    }

    /// Whether a task that nobody has a handle to may have been asked to stop.
    pub fn may_stop_any_task(&self) -> bool {
        self.plan.stops_any_task || self.ending_begun.load(Relaxed)
    }

    pub fn end(&self, pool: &ThreadPoolExecutor) {
        let ending = self.plan.ending;
        if matches!(ending, Ending::Shutdown | Ending::Both) {
            pool.shutdown();
        }
        let jobs = match ending {
            Ending::Shutdown => Vec::new(),
            Ending::Drain => drain(pool, 16 * moment(&mut fastrand::Rng::new())),
            _ => pool.shutdown_now(),
        };
        self.closed.store(true, SeqCst);
        if ending == Ending::Shutdown {
            let survivors = std::mem::take(&mut *self.survivors.lock().unwrap());
            survivors.into_iter().for_each(Waker::wake);
        }
        jobs.into_iter()
            .filter(|_| fastrand::bool())
            .for_each(run_by_hand);
    }
}

fn drain(pool: &ThreadPoolExecutor, time: Duration) -> Vec<Job> {
    let start = Instant::now();
    let jobs = match fastrand::bool() {
        true => pool.drain(time),
        false => block_on(pool.drain_async(time)),
    };
    let is_done = jobs.is_empty() && pool.is_terminated();
    assert!(
        is_done || start.elapsed() >= time,
        "the drain gave up early"
    );
    jobs
}

/// Plays a round on another thread, so that this one can report a hang.
pub fn play(plan: Plan) -> Totals {
    let (courier, errands) = crossbeam_channel::unbounded();
    let round = Arc::new(Round::new(plan, courier));
    let (done, totals) = mpsc::channel();
    let referee = round.spawn("referee", move |round| {
        done.send(referee(round, errands)).unwrap()
    });
    let totals = totals
        .recv_timeout(2 * PATIENCE)
        .unwrap_or_else(|_| round.spawn("watchdog", report_hang).join().unwrap());
    referee.join().unwrap();
    totals
}

fn report_hang(round: &Arc<Round>) -> Totals {
    let issued = round.ledger.issued();
    // Reading the counters may hang too.
    let (read, stats) = mpsc::channel();
    round.spawn("reader", move |round| {
        _ = read.send(
            round
                .field()
                .map(|field| (field.stats(), field.pool.running())),
        );
    });
    let stats = stats.recv_timeout(PATIENCE / 10);
    panic!("the round hangs after {issued} tasks: {stats:?}");
}

fn referee(round: &Arc<Round>, errands: Receiver<Errand>) -> Totals {
    let (plan, threads) = (&round.plan, Threads::default());
    let courier = round.spawn("courier", move |round| courier::run(round, &errands));
    let (pool, driver) = build(round, &threads);
    let named = plan.workloads.iter().enumerate().map(|(index, config)| {
        let workload = pool.workload(format!("w{index}")).build().unwrap();
        workload.reconfigure(|old| *old = config.clone()).unwrap();
        workload
    });
    let named = named.collect();
    let terminated = pool.terminated();
    let field = Arc::new(Field { pool, named });
    for (index, limit) in (0..round.books.len()).zip(plan.tenant_limits) {
        (field.workload(index))
            .reconfigure(|config| config.max_concurrency_per_tenant = limit)
            .unwrap();
    }
    round.field.set(Arc::downgrade(&field)).unwrap();

    let players: Vec<_> = (0..plan.players as u64)
        .map(|index| {
            let field = Arc::clone(&field);
            round.spawn("player", move |round| Player::play(round, &field, index))
        })
        .collect();
    let field = (plan.ending != Ending::Drop).then_some(field);
    let unread: Vec<_> = players
        .into_iter()
        .flat_map(|player| player.join().unwrap())
        .collect();

    if let Some(field) = &field {
        if plan.ending == Ending::Rest {
            await_free_places(round, field);
        }
        field.pool.close();
        assert_eq!(
            threads.started.get(),
            threads.exited.get(),
            "a thread outlives `close`"
        );
        check_tenants(round, field);
    }
    block_on(terminated);
    assert_eq!(threads.terminations.get(), 1, "calls of `on_terminated`");
    driver.map(JoinHandle::join).transpose().unwrap();
    eventually("every thread exits", || {
        threads.started.get() == threads.exited.get()
    });
    round.send(Errand::Stop);
    courier.join().unwrap();
    for pending in unread {
        let (id, facts) = (pending.id, round.ledger.facts(pending.id));
        assert!(
            pending.handle.is_finished(),
            "{id:?} is unresolved after termination: {facts:?}"
        );
        pending.join(round);
    }
    audit(round, field.map(|field| field.stats()).as_deref())
}

/// Counts of what the pool did with threads and hooks.
#[derive(Clone, Default)]
struct Threads {
    started: Counter,
    exited: Counter,
    terminations: Counter,
}

/// The pool, and the thread that drives it if it is a driven one.
fn build(round: &Arc<Round>, threads: &Threads) -> (ThreadPoolExecutor, Option<JoinHandle<()>>) {
    let (plan, builder) = (&round.plan, builder(round, threads.clone()));
    if !plan.scheduler.is_driven() {
        return (builder.build().unwrap(), None);
    }
    let (built, pool) = mpsc::channel();
    let pumped = plan.scheduler == Scheduler::Pumped;
    let driver = round.spawn("driver", move |_| {
        POOL_THREAD.set(true);
        let (pool, driver) = builder.build_driven().unwrap();
        let terminated = pool.terminated();
        built.send(pool).unwrap();
        if pumped {
            pump(&driver, terminated)
        } else {
            driver.run()
        }
    });
    (pool.recv().unwrap(), Some(driver))
}

/// An event loop that runs tasks only when it is told of some, so a lost callback hangs the round.
fn pump(driver: &Driver, mut terminated: impl Future + Unpin) {
    let (ring, bell) = crossbeam_channel::bounded(1);
    let ring = move || _ = ring.try_send(());
    driver.on_work(ring.clone());
    let waker = waker(ring);
    loop {
        driver.run_pending();
        if poll_with(&mut terminated, &waker).is_ready() {
            return;
        }
        bell.recv().unwrap();
    }
}

fn builder(round: &Arc<Round>, threads: Threads) -> Builder {
    let plan = &round.plan;
    let (panics, failing_spawns) = (plan.panics, plan.failing_spawns);
    let hook = move |one_in| {
        if panics && fastrand::u32(..one_in) == 0 {
            boom::<()>();
        }
    };
    let Threads {
        started,
        exited,
        terminations,
    } = threads;
    let mut builder = ThreadPoolExecutor::builder()
        .name(plan.seed.to_string())
        .config(plan.config.clone())
        .work_stealing(plan.scheduler == Scheduler::Stealing)
        .on_terminated(move || {
            terminations.bump();
            hook(2);
        })
        .spawner(move |thread, work| {
            if failing_spawns && fastrand::u8(..3) == 0 {
                return Err(io::Error::other("injected"));
            }
            started.bump();
            let exit = exited.token();
            thread.spawn(move || {
                let _exit = exit;
                POOL_THREAD.set(true);
                work();
            })
        });
    if plan.has_context {
        builder = context::add_to(builder, round);
    }
    if let Some(after) = plan.stuck_after {
        let round = Arc::clone(round);
        builder = builder.on_stuck(after, move |task| {
            on_stuck(&round, after, task);
            hook(4);
        });
    }
    if !panics {
        return builder;
    }
    builder
        .on_thread_start(move || hook(4))
        .on_thread_stop(move || hook(4))
        .before_task(move |_| hook(64))
        .after_task(move |_| hook(64))
        .on_panic(move |_, _| hook(4))
}
