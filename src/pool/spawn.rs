//! Starting a thread, and what surrounds its life.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use scopeguard::ScopeGuard;

use super::Pool;
use super::core::Ticket;
use super::exits::ExitGuard;
use crate::sync::{AtomicBool, thread};
use crate::task::Trace;
use crate::task::context::{self, Role};
use crate::unwind::{self, event};

/// Starts a worker or a spare through the user's spawner, and has it call `live` with its name.
pub(super) fn spawn(
    pool: &Pool,
    ticket: Ticket,
    live: fn(&Pool, Ticket, &str, Option<&Trace>),
) -> io::Result<()> {
    let name = match ticket.role {
        Role::Spare => format!("{}-spare", pool.name()),
        _ => format!("{}-{}", pool.name(), ticket.number),
    };
    let mut builder = thread::Builder::new().name(name.clone());
    if let Some(bytes) = pool.setup.stack_size {
        builder = builder.stack_size(bytes);
    }
    let is_dropped = Arc::new(AtomicBool::new(false));
    let dropped = Arc::clone(&is_dropped);
    // The thread has been counted. If its body is dropped before it begins, that is taken back.
    let starting = scopeguard::guard(pool.shared(), move |pool| {
        dropped.store(true, SeqCst);
        pool.lock_revoking(None).abandon(ticket);
    });
    let ((guard, key), trace) = (pool.exits.issue(), Trace::outside_spans());
    let body = Box::new(move || {
        inhabit(
            ScopeGuard::into_inner(starting),
            guard,
            ticket.role,
            |pool| live(pool, ticket, &name, trace.as_ref()),
        );
    });
    let spawned = context::holding(pool.id(), || {
        let handle = match &pool.setup.spawner {
            None => builder.spawn(body),
            Some(spawner) => unwind::catch(|| spawner(builder, body)).unwrap_or_else(|panic| {
                Err(io::Error::other(format!("the spawner panicked: {panic}")))
            }),
        };
        let spawned = handle.and_then(|handle| {
            pool.exits.register(key, handle);
            match is_dropped.load(SeqCst) {
                true => Err(io::Error::other("the spawner dropped the thread's body")),
                false => Ok(()),
            }
        });
        spawned
            .inspect_err(|error| event!(WARN, pool = pool.name(), %error, "thread could not start"))
    });
    pool.lock().spawned(ticket, spawned.is_ok());
    pool.changed.notify_all();
    spawned
}

/// The whole life of one of the pool's threads.
pub(super) fn inhabit(pool: Arc<Pool>, guard: ExitGuard, role: Role, live: impl FnOnce(&Pool)) {
    let guest = guard.keep(pool.me.clone());
    let host = context::replace_started_by(Some((pool.id(), role)));
    live(&pool);
    pool.exits.reap();
    // The last reference takes the user's hooks with it.
    unwind::discard(pool);
    if guest.is_some() {
        context::replace_started_by(host);
    }
}

pub(super) fn started(pool: &Pool, thread: &str, trace: Option<&Trace>) {
    Trace::dispatching(trace, || {
        event!(DEBUG, pool = pool.name(), thread, "thread started")
    });
    if let Some(hook) = &pool.setup.on_thread_start {
        unwind::contain("on_thread_start", hook);
    }
}

/// It ends with the release of the thread's hold.
pub(super) fn stopped(pool: &Pool, thread: &str, trace: Option<&Trace>) {
    if let Some(hook) = &pool.setup.on_thread_stop {
        context::holding(pool.id(), || unwind::contain("on_thread_stop", hook));
    }
    Trace::dispatching(trace, || {
        event!(DEBUG, pool = pool.name(), thread, "thread stopped")
    });
    pool.lock().lifecycle().release();
}
