//! The loop of a worker or a spare: under one hold of the lock it ends a task and takes the next, and
//! then it runs that.

use std::sync::Arc;
use std::time::Duration;
use std::{io, mem};

use super::Pool;
use super::core::{Identity, Step, Ticket};
use super::run::run;
use super::sensors::Vitals;
use super::spawn::{spawn, started, stopped};
use crate::sync::{Parker, spin_until, thread};
use crate::task::context::{self, Role};
use crate::task::{ThreadId, Trace, stack};

/// The longest spin.
const SPIN: Duration = Duration::from_micros(40);
/// The pause between a spinner's looks while tasks come in a stream. Each look takes cache lines
/// away from a submitter, and a pause lets tasks gather.
const STREAM_GAP: Duration = Duration::from_nanos(1000);
/// The pause while they come singly, as from a submitter that waits for each.
const SINGLE_GAP: Duration = Duration::from_nanos(50);

/// Starts a thread that has been counted.
pub(super) fn launch(pool: &Pool, ticket: Ticket) -> io::Result<()> {
    spawn(pool, ticket, live)
}

fn live(pool: &Pool, ticket: Ticket, name: &str, trace: Option<&Trace>) {
    stack::measure();
    let (parker, vitals) = (Parker::new(), Vitals::of_this_thread());
    let identity = Identity {
        name: thread::current().name().map(Arc::from),
        waker: Some(parker.waker()),
        vitals: Some(Arc::clone(&vitals)),
    };
    context::join_pool(pool.shared(), ticket.thread, ticket.role);
    pool.lock().identify(ticket, identity);
    started(pool, name, trace);
    // A spawner may have called this inside a task of another pool.
    context::nested(|| work(pool, ticket.thread, ticket.role, &parker, &vitals));
    stopped(pool, name, trace);
}

fn work(pool: &Pool, thread: ThreadId, role: Role, parker: &Parker, vitals: &Vitals) {
    let mut streak = 0;
    // The lock is declared last, and so is released before the last task is dropped.
    let mut spent = None;
    let mut core = pool.lock();
    loop {
        let step = match role {
            Role::Spare => core.next_errand(thread),
            _ => core.next(thread),
        };
        if let Step::Retire = step {
            context::leave_pool(pool.id());
            // The terms may have counted on this thread.
            return core.revoke(None);
        }
        core.unlock();
        drop(spent.take());
        match step {
            Step::Run(started) => {
                streak += 1;
                (core, spent) = run(pool, thread, started, vitals);
                continue;
            }
            Step::Spin => {
                let gap = if mem::take(&mut streak) > 1 {
                    STREAM_GAP
                } else {
                    SINGLE_GAP
                };
                spin_until(SPIN, gap, || pool.intake.has_tasks() || parker.is_woken());
                parker.take_wake_up();
            }
            Step::Park(until) => _ = parker.park(until),
            Step::Look | Step::Retire => {}
        }
        core = pool.lock();
    }
}
