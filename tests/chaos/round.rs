//! One pool, from its building to its end.

use std::ops::RangeInclusive;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed, Ordering::SeqCst};
use std::sync::{Arc, OnceLock, Weak, mpsc};
use std::thread::{self, JoinHandle};
use std::time::Instant;
use std::{io, iter};

use workyard::{Builder, Driver, Stats, ThreadPoolExecutor, Workload};

use crate::audit::{Tally, audit, await_free_places};
use crate::common::{Counter, PATIENCE, block_on, boom, eventually, poll_with, waker};
use crate::fairness::Running;
use crate::ledger::Ledger;
use crate::plan::{Ending, Plan, Scheduler};
use crate::player::Player;
use crate::ticket::{POOL_THREAD, run_by_hand};

/// How many tasks a round has, however fast or slow it is.
const TASKS: RangeInclusive<usize> = 100..=100_000;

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
    fn new(plan: Plan) -> Self {
        let limits = iter::once(None).chain(plan.workloads.iter().map(|c| c.max_concurrency));
        Self {
            ledger: Ledger::new(*TASKS.end()),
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
            plan,
        }
    }

    pub fn field(&self) -> Option<Arc<Field>> {
        self.field.get()?.upgrade()
    }

    /// Now and then uses the pool from a destructor, which deadlocks if a lock is held.
    pub fn call_back(&self) {
        if let Some(field) = (fastrand::u8(..32) == 0).then(|| self.field()).flatten() {
            field.stats();
            field.pool.config();
        }
    }

    pub fn is_over(&self) -> bool {
        let issued = self.ledger.issued();
        issued >= *TASKS.end() || issued >= *TASKS.start() && self.start.elapsed() >= self.plan.time
    }

    /// Shuts the pool down, on the first call.
    pub fn end(&self, pool: &ThreadPoolExecutor) {
        let ending = self.plan.ending;
        if matches!(ending, Ending::Drop | Ending::Rest) || self.ending_begun.swap(true, Relaxed) {
            return;
        }
        if ending != Ending::ShutdownNow {
            pool.shutdown();
        }
        let jobs = if ending == Ending::Shutdown {
            Vec::new()
        } else {
            pool.shutdown_now()
        };
        self.closed.store(true, SeqCst);
        jobs.into_iter()
            .filter(|_| fastrand::bool())
            .for_each(run_by_hand);
    }
}

/// Plays a round on another thread, so that this one can report a hang.
pub fn play(plan: Plan) -> Tally {
    let round = Arc::new(Round::new(plan));
    let (done, tally) = mpsc::channel();
    let referee = thread::spawn({
        let round = Arc::clone(&round);
        move || done.send(referee(&round)).unwrap()
    });
    let tally = tally
        .recv_timeout(2 * PATIENCE)
        .unwrap_or_else(|_| report_hang(round));
    referee.join().unwrap();
    tally
}

fn report_hang(round: Arc<Round>) -> ! {
    let issued = round.ledger.issued();
    // Reading the counters may hang too.
    let (read, stats) = mpsc::channel();
    thread::spawn(move || read.send(round.field().map(|field| field.stats())));
    let stats = stats.recv_timeout(PATIENCE / 10);
    panic!("the round hangs after {issued} tasks: {stats:#?}");
}

fn referee(round: &Arc<Round>) -> Tally {
    let (plan, threads) = (&round.plan, Threads::default());
    let (pool, driver) = build(plan, &threads);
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
            let (round, field) = (Arc::clone(round), Arc::clone(&field));
            thread::spawn(move || Player::play(&round, &field, index))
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
    }
    block_on(terminated);
    assert_eq!(threads.terminations.get(), 1, "calls of `on_terminated`");
    driver.map(JoinHandle::join).transpose().unwrap();
    eventually("every thread exits", || {
        threads.started.get() == threads.exited.get()
    });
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
fn build(plan: &Plan, threads: &Threads) -> (ThreadPoolExecutor, Option<JoinHandle<()>>) {
    let builder = builder(plan, threads.clone());
    if !plan.scheduler.is_driven() {
        return (builder.build().unwrap(), None);
    }
    let (built, pool) = mpsc::channel();
    let pumped = plan.scheduler == Scheduler::Pumped;
    let driver = thread::spawn(move || {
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

fn builder(plan: &Plan, threads: Threads) -> Builder {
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
    let builder = ThreadPoolExecutor::builder()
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
