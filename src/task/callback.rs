//! A closure that is called when a run is asked to stop.

use std::cell::Cell;
use std::fmt;
use std::sync::{Arc, Weak};
use std::task::{Wake, Waker};

use parking_lot::ReentrantMutex;

use super::{AlarmId, Scheduler, Token};
use crate::unwind;

struct Callback {
    /// The lock is held while the closure runs. It is reentrant, because that may drop its own guard.
    slot: ReentrantMutex<Cell<Option<Closure>>>,
    run: Weak<Token>,
}

type Closure = Box<dyn FnOnce() + Send>;

impl Wake for Callback {
    fn wake(self: Arc<Self>) {
        // A guard may outlive its run, which then can no longer be asked to stop.
        if self.run.upgrade().is_some_and(|it| !it.has_ended()) {
            let slot = self.slot.lock();
            slot.take().map(|f| unwind::contain("on_cancel", f));
        }
    }
}

/// Keeps the closure of [`on_cancel`](crate::current::on_cancel) registered.
///
/// Dropping it waits for the closure if that is running. Afterwards it is not running and never will.
///
/// # Examples
///
/// ```
/// # use workyard::*;
/// # let pool = ThreadPoolExecutor::builder().build()?;
/// let task = pool.submit(|| {
///     let guard: CancelGuard = current::on_cancel(|| unreachable!());
///     drop(guard);
///     "the call has returned"
/// })?;
/// assert_eq!(task.join()?, "the call has returned");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use = "dropping the guard withdraws the closure"]
pub struct CancelGuard(Option<Registration>);

struct Registration {
    callback: Arc<Callback>,
    token: Arc<Token>,
    key: usize,
    pool: Weak<dyn Scheduler>,
    alarm: Option<AlarmId>,
}

impl CancelGuard {
    /// `run` is the token and the pool of the current run, if there is one.
    pub(crate) fn new(run: Option<(Arc<Token>, Arc<dyn Scheduler>)>, f: Closure) -> Self {
        Self(run.map(|(token, pool)| {
            let callback = Arc::new(Callback {
                slot: ReentrantMutex::new(Cell::new(Some(f))),
                run: Arc::downgrade(&token),
            });
            let waker = Waker::from(Arc::clone(&callback));
            let key = token.wake_on_cancel(waker.clone());
            let alarm = token.stop_by().map(|at| pool.wake_at(at, waker.clone()));
            if token.is_cancelled(|| pool.now()) {
                waker.wake();
            }
            let pool = Arc::downgrade(&pool);
            Registration {
                callback,
                token,
                key,
                pool,
                alarm,
            }
        }))
    }
}

impl Drop for CancelGuard {
    fn drop(&mut self) {
        let Some(it) = self.0.take() else { return };
        it.token.forget(it.key);
        if let Some(pool) = it.pool.upgrade() {
            it.alarm.inspect(|&alarm| pool.withdraw_alarm(alarm));
            // A run may hear of a request before the thread that is to call the closure does.
            if it.token.is_cancelled(|| pool.now()) {
                Arc::clone(&it.callback).wake();
            }
        }
        let withdrawn = it.callback.slot.lock().take();
        drop(withdrawn);
    }
}

impl fmt::Debug for CancelGuard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CancelGuard").finish_non_exhaustive()
    }
}
