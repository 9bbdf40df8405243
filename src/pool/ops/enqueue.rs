//! Queuing a task for which there is a place, and making sure of a thread for it.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use super::WorkloadRef;
use super::abort::refuse;
use super::lock::Locked;
use crate::error::SubmitError;
use crate::pool::scheduler::Deque;
use crate::pool::threads::SpawnTicket;
use crate::pool::threads::sizing::Newcomer;
use crate::pool::timer::Chore;
use crate::pool::workload::{Applicant, DEFAULT, Key};
use crate::priority::Priority;
use crate::sync::deadline_after;
use crate::task::{Options, Runnable, Task, Waited, Weight, context};

/// How long a submitter waits for another to get through the spawner, which is users' code and may
/// itself be waiting.
const SPAWNER_PATIENCE: Duration = Duration::from_millis(100);

/// How a task comes to be queued.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Entry {
    /// Straight from a submitter that may block. More like it may follow.
    Blocking,
    /// Straight from a submitter that must not.
    Async,
    /// The same, from one that wants no policy consulted.
    Try,
    /// In the place of a permit.
    Permit,
    /// In the place of an evicted task, which has been granted to it. It can no longer be refused.
    Replacement,
    /// As a `Job`, which its owner gets back if it is refused.
    Job,
}

/// Checks what does not depend on there being room.
pub(super) fn check(pool: &mut Locked<'_>, key: Key, task: &Task) -> Result<(), SubmitError> {
    match task.options().weight() {
        Weight::ONE => {}
        Weight::Units(units) => {
            let limit = pool.workload(key).config().max_concurrency;
            if !(1..=limit.unwrap_or(usize::MAX)).contains(&units) {
                return Err(SubmitError::InvalidWeight);
            }
        }
        // Tasks in deques start without asking the limit, so nothing could keep them out.
        Weight::Exclusive if key == DEFAULT && pool.pool().setup.work_stealing => {
            return Err(SubmitError::InvalidWeight);
        }
        Weight::Exclusive => pool.update(key, |workload, _| workload.expect_exclusive()),
    }
    check_again(pool, task)
}

/// The part of that which a wait in line can outdate. A weight that was valid stays so, as it does
/// for a queued task, if the limit has been lowered since.
pub(super) fn check_again(pool: &mut Locked<'_>, task: &Task) -> Result<(), SubmitError> {
    if !pool.lifecycle.is_open() {
        return Err(SubmitError::ShutDown);
    }
    task.deadline().map_or(Ok(()), |_| pool.start_timer())
}

/// As [`try_enqueue`], but drops a task that is refused.
pub(super) fn enqueue(
    pool: Locked<'_>,
    workload: &WorkloadRef,
    task: Task,
    entry: Entry,
) -> Result<(), SubmitError> {
    try_enqueue(pool, workload, task, entry)
        .or_else(|(task, error)| refuse(workload.lock(), workload, task, SubmitError::Spawn(error)))
}

/// Queues an unqueued task, whether or not there is room. It gives the task back if that needs a
/// thread which cannot start.
pub(super) fn try_enqueue(
    mut pool: Locked<'_>,
    workload: &WorkloadRef,
    mut task: Task,
    entry: Entry,
) -> Result<(), (Task, io::Error)> {
    let (key, permit) = (
        workload.key(),
        matches!(entry, Entry::Permit | Entry::Replacement),
    );
    let granted = (entry == Entry::Replacement).then(|| Applicant::of(task.options()));
    let redeem = |pool: &mut Locked<'_>| {
        if let Some(applicant) = granted {
            pool.update(key, |it, _| it.redeem(applicant));
        }
    };
    let deque = own_deque(&pool, key, &task).filter(|_| entry != Entry::Job);
    if !task.mark_queued(deque.is_some()) {
        pool.update(key, |it, _| it.add_permits(-i64::from(permit)));
        redeem(&mut pool);
        drop(pool);
        return Ok(());
    }
    let ticket = needs_thread(&mut pool, key, task.options()).then(|| pool.count_thread());
    let at_risk = ticket.is_some() || pool.roster.confirmed() == 0;
    let deadline = task.deadline();
    // A queue watches only the deadline at its front, and a deque none.
    let needs_alarm = deadline.is_some() && (deque.is_some() || task.is_unevictable());
    if at_risk || needs_alarm {
        task = Task::Shared(task.into_shared(Some(deque.is_some())));
    }
    match (deadline, task.shared()) {
        (Some(_), Some(task)) if needs_alarm => pool.watch_deadline(key, task),
        (Some(at), _) => pool.request(Chore::Review(key), at),
        (None, _) => {}
    }
    let at_risk = task.shared().filter(|_| at_risk).cloned();
    let more_may_follow = matches!(entry, Entry::Blocking | Entry::Async | Entry::Try)
        && task.options().footprint().is_ordinary();
    pool.scheduler.push(key, task, permit, deque.as_ref());
    redeem(&mut pool);

    if let Some(task) = at_risk {
        drop(pool);
        return secure_thread(workload, task, ticket, entry);
    }
    if more_may_follow {
        lease(&mut pool, key, deque.as_ref());
    }
    Ok(())
}

/// The calling thread's deque, if the task is to go there.
fn own_deque(pool: &Locked<'_>, key: Key, task: &Task) -> Option<Arc<Deque>> {
    let stays_local = pool.pool().setup.work_stealing
        && key == DEFAULT
        && task.may_stay_local()
        && !pool.scheduler.workloads().is_divided()
        && pool.workload(key).level_of(task.options()) == Priority::Normal;
    stays_local.then(|| context::with_deque(pool.pool().id(), |deque| deque.cloned()))?
}

fn needs_thread(pool: &mut Locked<'_>, key: Key, options: &Options) -> bool {
    let (threads, sizes) = (pool.roster.threads(), *pool.roster.sizes());
    if threads >= sizes.max || pool.pool().setup.driven {
        return false;
    }
    pool.scheduler.collect();
    let newcomer = Newcomer {
        before: pool.scheduler.workloads().load(key),
        after: pool.update(key, |workload, outbox| workload.load(Some(options), outbox)),
        urgent: pool.workload(key).level_of(options) == Priority::High,
    };
    let (target, total) = (
        pool.roster.target().get(),
        pool.scheduler.workloads().total(),
    );
    sizes.should_spawn(threads, target, total, Some(newcomer))
}

/// Lets the workload's next tasks, or the next that go to `deque`, do without the pool's lock.
pub(super) fn lease(pool: &mut Locked<'_>, key: Key, deque: Option<&Arc<Deque>>) {
    let (threads, sizes) = (pool.roster.threads(), *pool.roster.sizes());
    if !pool.lifecycle.is_open() || threads > sizes.max {
        return;
    }
    let target = pool.roster.target().get();
    match deque {
        Some(deque) if threads == target => {
            pool.scheduler.recall_deque(deque);
            pool.scheduler.lease_deque(deque, threads);
        }
        Some(_) => {}
        None => {
            let urgent = pool.workload(key).config().priority == Priority::High;
            let review = pool.timer.time_of(Chore::Review(key));
            (pool.scheduler).lease(
                key,
                sizes.headroom(threads, target, urgent),
                threads,
                review,
            );
        }
    }
}

/// Starts the thread that a queued task called for, or waits for the pool's first. If that fails,
/// and the task has no room without it, it takes the task out of the queue again.
#[cold]
fn secure_thread(
    workload: &WorkloadRef,
    task: Arc<dyn Runnable>,
    ticket: Option<SpawnTicket>,
    entry: Entry,
) -> Result<(), (Task, io::Error)> {
    let (key, launch) = (workload.key(), workload.pool().launch.worker);
    let ticket =
        ticket.or_else(|| (entry == Entry::Blocking).then(|| await_first_thread(workload))?);
    let Some(Err(error)) = ticket.map(|ticket| launch(workload.pool(), ticket)) else {
        return Ok(());
    };
    let mut pool = workload.lock();
    let (threads, tasks) = (
        pool.roster.confirmed(),
        pool.scheduler.workloads().load(key).tasks,
    );
    let capacity = pool.workload(key).config().queue_capacity;
    let has_room = threads > 0 && tasks <= capacity.saturating_add(threads);
    // A future that is queued again after a poll has started, so it is too late to refuse it.
    let is_accepted = entry == Entry::Replacement || task.state().has_paused();
    if has_room || is_accepted || !task.state().unqueue() {
        drop(pool);
        return Ok(());
    }
    let waited = if task.state().is_local() {
        Waited::InDeque
    } else {
        Waited::InQueue
    };
    pool.update(key, |it, outbox| {
        it.forget(&*task, waited, entry == Entry::Job, outbox)
    });
    drop(pool);
    Err((Task::Shared(task), error))
}

/// Somebody else is starting the pool's first thread. Returns a ticket to try again if they fail.
fn await_first_thread(workload: &WorkloadRef) -> Option<SpawnTicket> {
    let (pool, patience) = (workload.pool(), deadline_after(SPAWNER_PATIENCE));
    let is_known = || {
        let roster = &pool.state.lock().roster;
        roster.confirmed() > 0 || roster.threads() == 0
    };
    while pool.changed.wait_until(patience, is_known) {
        let mut pool = workload.lock();
        if pool.roster.confirmed() > 0 || pool.scheduler.is_idle() {
            break;
        }
        if pool.roster.threads() == 0 {
            return Some(pool.count_thread());
        }
    }
    None
}
