//! A pool's one thread, when that is the user's own.
//!
//! It is counted like a worker. Between calls it is among the sleepers, and waking it calls the
//! user's callback, so submitters need not know the difference.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::task::{Wake, Waker};
use std::time::Duration;

use super::core::{Identity, Step};
use super::lock::Locked;
use super::run::run_nested;
use super::{Pool, shutdown, spawn};
use crate::sync::{AtomicBool, Instant, Mutex, thread};
use crate::task::context::{self, Role};
use crate::task::{ThreadId, Trace};
use crate::unwind;

type Callback = Arc<dyn Fn() + Send + Sync>;

struct Notifier {
    thread: thread::Thread,
    callback: Mutex<Option<Callback>>,
    /// It has been woken since the driver last ran, so the callback need not be called again.
    notified: AtomicBool,
}

impl Wake for Notifier {
    fn wake(self: Arc<Self>) {
        self.thread.unpark();
        if self.notified.swap(true, SeqCst) {
            return;
        }
        let callback = self.callback.lock().clone();
        callback.map(|callback| unwind::contain("on_work", &*callback));
    }
}

/// The driver's side of a driven pool. It stays on the thread that made it.
pub(crate) struct DriverLoop {
    pool: Arc<Pool>,
    notifier: Arc<Notifier>,
    thread: ThreadId,
    /// False while it runs tasks, and once it has left the pool.
    is_resting: Cell<bool>,
}

impl DriverLoop {
    pub(crate) fn new(pool: Arc<Pool>) -> Self {
        let notifier = Arc::new(Notifier {
            thread: thread::current(),
            callback: Mutex::new(None),
            notified: AtomicBool::new(false),
        });
        let identity = Identity {
            name: thread::current().name().map(Arc::from),
            waker: Some(Arc::clone(&notifier).into()),
            vitals: None,
        };
        let mut core = pool.lock();
        let ticket = core.add_thread(Role::Driver);
        core.identify(ticket, identity);
        core.spawned(ticket, true);
        drop(core);
        context::join_pool(pool.clone(), ticket.thread, Role::Driver);
        spawn::started(&pool, pool.name(), Trace::outside_spans().as_ref());
        let driver = Self {
            pool,
            notifier,
            thread: ticket.thread,
            is_resting: Cell::new(false),
        };
        driver.rest(driver.pool.lock());
        driver
    }

    pub(crate) fn pool(&self) -> &Arc<Pool> {
        &self.pool
    }

    pub(crate) fn on_work(&self, callback: Callback) {
        let old = self.notifier.callback.lock().replace(callback);
        drop(old);
        if self.notifier.notified.swap(false, SeqCst) {
            Waker::from(Arc::clone(&self.notifier)).wake();
        }
    }

    /// Runs what is queued now. From inside one of its tasks it runs nothing.
    pub(crate) fn run_pending(&self) -> usize {
        if context::is_inside(self.pool.id()) || !self.is_resting.replace(false) {
            return 0;
        }
        self.pool.step_clock(Instant::START);
        let (mut round, mut ran) = (self.pool.lock().begin_round(self.thread), 0);
        loop {
            let mut core = self.pool.lock();
            match core.next_in_round(self.thread, &mut round) {
                Step::Run(started) => {
                    drop(core);
                    run_nested(&self.pool, self.thread, started);
                    ran += 1;
                }
                Step::Look => {}
                _ if core.is_finished() => break self.leave(core),
                _ => break self.rest(core),
            }
        }
        ran
    }

    pub(crate) fn advance(&self, time: Duration) -> usize {
        /// Tasks that never stop submitting more are left to go on after the clock has moved.
        const MOST_ROUNDS: usize = 100_000;
        assert!(
            self.pool.setup.manual_clock,
            "`advance` needs a pool that was built with `manual_clock`"
        );
        let (end, mut ran) = (self.pool.now() + time, 0);
        let has_work = || self.is_resting.get() && !self.pool.lock().is_asleep(self.thread);
        loop {
            // A task's sleep may take the clock past the end.
            for _ in 0..MOST_ROUNDS {
                ran += self.run_pending();
                // Those tasks may have scheduled others that are due already.
                self.pool.step_clock(Instant::START);
                if !has_work() || self.pool.now() > end {
                    break;
                }
            }
            if !self.pool.step_clock(end) {
                return ran;
            }
        }
    }

    /// Runs tasks until the pool is shut down and has none left.
    pub(crate) fn run(&self) {
        let sleeps_on = || {
            let mut core = self.pool.lock();
            core.is_asleep(self.thread) && !core.is_finished()
        };
        self.run_pending();
        while self.is_resting.get() && !context::is_inside(self.pool.id()) {
            while sleeps_on() {
                thread::park();
            }
            self.run_pending();
        }
    }

    /// Shuts the pool down now, and leaves it.
    pub(crate) fn abandon(&self) {
        drop(shutdown::shutdown_now(&self.pool));
        if !context::is_inside(self.pool.id()) && self.is_resting.replace(false) {
            self.leave(self.pool.lock());
        }
    }

    fn rest(&self, mut core: Locked<'_>) {
        self.notifier.notified.store(false, SeqCst);
        core.end_round(self.thread);
        self.is_resting.set(true);
    }

    fn leave(&self, mut core: Locked<'_>) {
        core.remove_thread(self.thread);
        context::leave_pool(self.pool.id());
        drop(core);
        spawn::stopped(
            &self.pool,
            self.pool.name(),
            Trace::outside_spans().as_ref(),
        );
    }
}
