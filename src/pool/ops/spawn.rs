//! Starting a thread, and what surrounds its life.

use std::io;
use std::sync::Arc;

use super::lock::lock;
use super::watch::Visible;
use crate::pool::Pool;
use crate::pool::threads::ExitGuard;
use crate::sync::thread;
use crate::task::Trace;
use crate::task::context::{self, Role};
use crate::unwind::{self, event};

/// Starts a thread that runs tasks, through the user's spawner. `begin` is called on it first, and
/// `work` between the thread hooks. If the thread never starts, both are dropped.
pub(super) fn spawn<T: 'static>(
    pool: &Arc<Pool>,
    name: String,
    role: Role,
    begin: impl FnOnce() -> T + Send + 'static,
    work: fn(&Arc<Pool>, T),
) -> io::Result<()> {
    let mut builder = thread::Builder::new().name(name.clone());
    if let Some(bytes) = pool.setup.stack_size {
        builder = builder.stack_size(bytes);
    }
    let ((guard, key), own, trace) = (pool.exits.issue(), Arc::clone(pool), Trace::outside_spans());
    let body = Box::new(move || {
        inhabit(own, guard, role, |pool| {
            let begun = begin();
            started(pool, &name, trace.as_ref());
            let visible = Visible::new(pool);
            work(pool, begun);
            drop(visible);
            context::set_role(pool.id(), Role::Retired);
            stopped(pool, &name, trace.as_ref());
            lock(pool).lifecycle.release();
        });
    });
    let handle = match &pool.setup.spawner {
        None => builder.spawn(body),
        Some(spawner) => unwind::catch(|| spawner(builder, body)).unwrap_or_else(|panic| {
            Err(io::Error::other(format!("the spawner panicked: {panic}")))
        }),
    };
    pool.exits.register(key, handle?);
    Ok(())
}

/// The whole life of one of the pool's threads.
pub(super) fn inhabit(
    pool: Arc<Pool>,
    guard: ExitGuard,
    role: Role,
    live: impl FnOnce(&Arc<Pool>),
) {
    guard.keep(Arc::clone(&pool.signal));
    context::set_role(pool.id(), role);
    live(&pool);
    pool.exits.reap();
    // The last reference takes the user's hooks with it.
    unwind::discard(pool);
}

pub(super) fn started(pool: &Pool, thread: &str, trace: Option<&Trace>) {
    Trace::dispatching(trace, || {
        event!(DEBUG, pool = pool.name(), thread, "thread started")
    });
    if let Some(hook) = &pool.setup.on_thread_start {
        unwind::contain("on_thread_start", hook);
    }
}

pub(super) fn stopped(pool: &Pool, thread: &str, trace: Option<&Trace>) {
    if let Some(hook) = &pool.setup.on_thread_stop {
        unwind::contain("on_thread_stop", hook);
    }
    Trace::dispatching(trace, || {
        event!(DEBUG, pool = pool.name(), thread, "thread stopped")
    });
}
