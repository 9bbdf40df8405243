//! A pool's one thread, when that is the user's own.
//!
//! It is counted like a worker. Between calls it is among the sleepers, and waking it calls the
//! user's callback, so submitters need not know the difference.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::task::{Wake, Waker};

use super::lock::{Locked, lock};
use super::run::{Mode, run};
use super::watch::Visible;
use super::{shutdown, spawn};
use crate::pool::scheduler::Status;
use crate::pool::workload::DEFAULT;
use crate::pool::{Pool, State};
use crate::sync::{AtomicBool, Mutex, park_until, thread};
use crate::task::{Trace, context, stack};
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
    /// `None` while it runs tasks, and once it has left the pool.
    parked: Cell<Option<Status>>,
    _visible: Visible,
}

impl DriverLoop {
    pub(crate) fn new(pool: Arc<Pool>) -> Self {
        let mut state = lock(&pool);
        let ticket = state.roster.add();
        state.roster.confirm(ticket.key);
        state.lifecycle.hold();
        state.scheduler.workloads_mut().touch(DEFAULT);
        drop(state);
        context::start_driving(pool.id());
        spawn::started(&pool, pool.name(), Trace::outside_spans().as_ref());
        let notifier = Arc::new(Notifier {
            thread: thread::current(),
            callback: Mutex::new(None),
            notified: AtomicBool::new(false),
        });
        let driver = Self {
            _visible: Visible::new(&pool),
            pool,
            notifier,
            parked: Cell::new(None),
        };
        driver.park(lock(&driver.pool));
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
        let Some(mut status) = self.parked.take() else {
            return 0;
        };
        let mut pool = lock(&self.pool);
        pool.idle.activate(&mut status);
        pool.scheduler.recall_all();
        pool.scheduler.workloads_mut().hold_back(true);
        // A join or a cancel lets newcomers into the queues, so the count is a bound too.
        let pending = pool.scheduler.workloads().total().tasks;
        drop(pool);
        let ran = stack::with_room(|| {
            context::in_frame(&self.pool.signal, true, || {
                let runs = std::iter::from_fn(|| self.run_next());
                runs.filter(|&ran| ran).take(pending).count()
            })
        });

        let mut pool = lock(&self.pool);
        pool.scheduler.workloads_mut().hold_back(false);
        match is_finished(&self.pool, &pool) {
            true => self.leave(pool),
            false => self.park(pool),
        }
        ran
    }

    /// Returns whether the next task ran, if there is one.
    fn run_next(&self) -> Option<bool> {
        let mut pool = lock(&self.pool);
        let mut task = None;
        let key = pool.scheduler.start_next(&mut task)?;
        let telemetry = Arc::clone(pool.workload(key).telemetry());
        drop(pool);
        Some(run(
            &self.pool,
            key,
            &mut task,
            &telemetry,
            Mode::Worker,
            &mut (),
        ))
    }

    /// Runs tasks until the pool is shut down and has none left.
    pub(crate) fn run(&self) {
        loop {
            self.run_pending();
            let Some(status) = self.parked.get() else {
                return;
            };
            let sleeps_on = || {
                let state = self.pool.state.lock();
                state.idle.is_asleep(status) && !is_finished(&self.pool, &state)
            };
            while sleeps_on() {
                park_until(None);
            }
        }
    }

    /// Shuts the pool down now, and leaves it.
    pub(crate) fn abandon(&self) {
        drop(shutdown::shutdown_now(&self.pool));
        if let Some(mut status) = self.parked.take() {
            let mut pool = lock(&self.pool);
            pool.idle.activate(&mut status);
            self.leave(pool);
        }
    }

    fn park(&self, mut pool: Locked<'_>) {
        let mut status = Status::Working;
        self.notifier.notified.store(false, SeqCst);
        pool.idle
            .park(&mut status, Arc::clone(&self.notifier).into());
        self.parked.set(Some(status));
    }

    fn leave(&self, mut pool: Locked<'_>) {
        pool.roster.retire();
        pool.scheduler.workloads_mut().touch(DEFAULT);
        drop(pool);
        spawn::stopped(
            &self.pool,
            self.pool.name(),
            Trace::outside_spans().as_ref(),
        );
        context::stop_driving(self.pool.id());
        lock(&self.pool).lifecycle.release();
    }
}

/// Whether no task can come any more. Until `shutdown_now`, whoever else has a hold may be running a
/// task that starts a batch.
fn is_finished(pool: &Pool, state: &State) -> bool {
    let is_last = pool.signal.is_stopped() || state.lifecycle.holds() == 1;
    !state.lifecycle.is_open() && is_last && state.scheduler.is_idle()
}
