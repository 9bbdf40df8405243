//! The timer's thread. It starts on first use, runs no task, and stops when the pool terminates.
//!
//! A task's alarm is set only while the task is unclaimed, and removed after it is claimed. So no
//! alarm outlives its task.

use std::io;
use std::sync::Arc;

use super::abort::{claim_run, count};
use super::adapt::Sampler;
use super::lock::{Locked, lock};
use super::report::publish;
use super::run::expire;
use super::spawn::inhabit;
use super::watch::report_stuck;
use crate::error::TaskError;
use crate::pool::Pool;
use crate::pool::lifecycle::Phase;
use crate::pool::timer::{Alarm, Chore};
use crate::pool::workload::{Applicant, Key};
use crate::sync::{Instant, park_until, thread};
use crate::task::context::Role;
use crate::unwind;

pub(super) fn launch(pool: &Arc<Pool>) -> io::Result<thread::Thread> {
    let ((guard, key), own) = (pool.exits.issue(), Arc::clone(pool));
    let handle = thread::Builder::new()
        .name(format!("{}-timer", pool.name()))
        .spawn(move || inhabit(own, guard, Role::Timer, keep_time))?;
    let thread = handle.thread().clone();
    pool.exits.register(key, handle);
    Ok(thread)
}

fn keep_time(pool: &Arc<Pool>) {
    let mut sampler = Sampler::default();
    loop {
        let mut state = lock(pool);
        if state.lifecycle.phase() >= Phase::Ending {
            let rest = state.timer.take_all();
            drop(state);
            return rest.into_iter().for_each(unwind::discard);
        }
        match state.timer.pop(Instant::now()) {
            Ok(alarm) => ring(state, alarm, &mut sampler),
            Err(next) => {
                // A destructor or a waker may park, and so use up a wake-up that is meant for this.
                let effects = state.unlock_deferring();
                if effects.is_empty() {
                    park_until(next);
                }
                effects.apply(pool);
            }
        }
    }
}

fn ring(mut pool: Locked<'_>, alarm: Alarm, sampler: &mut Sampler) {
    match alarm {
        Alarm::Due(key, task) => {
            let due = task.options().take_alarm().zip(task.options().lateness());
            if let Some(at) = due.and_then(|((at, _), late)| at.checked_add(late.limit)) {
                let alarm = pool.timer.insert(at, Alarm::Expire(key, Arc::clone(&task)));
                task.options().set_alarm(alarm);
            }
            pool.scheduler.recall(key);
            pool.find_room(key, Applicant::of(task.options()));
            pool.update(key, |workload, _| workload.line_up(&task));
        }
        // Whoever has claimed the task is about to remove this alarm, and its workload may go then.
        Alarm::Expire(_, task) if !task.state().is_unclaimed() => pool.discard(Some(task)),
        Alarm::Expire(key, task) => {
            pool.scheduler.recall(key);
            match claim_run(&mut pool, key, &*task, task.options().cadence().is_some()) {
                true => expire(pool, key, task),
                false => pool.discard(Some(task)),
            }
        }
        Alarm::Wake(waker) => pool.unlock_holding(|| unwind::wake(waker)),
        Alarm::Chore(Chore::Review(key)) => review(pool, key),
        Alarm::Chore(Chore::Watch) => report_stuck(pool),
        // Releasing the lock tries again.
        Alarm::Chore(Chore::Respawn) => {}
        Alarm::Chore(Chore::Sample) => sampler.sample(pool),
        Alarm::Chore(Chore::Tick) => {
            // The next task under a new lease then counts as a change, and asks for the next tick.
            pool.scheduler.recall_all();
            let shared = pool.pool();
            drop(pool);
            publish(shared);
        }
    }
}

/// Expires the tasks at the front of a workload's queues, and takes back the places that lapsed.
fn review(mut pool: Locked<'_>, key: Key) {
    pool.scheduler.recall(key);
    pool.scheduler.workloads_mut().admit_held_back();
    let overdue = pool.update(key, |workload, outbox| {
        workload.lapse_grants(outbox);
        workload.take_overdue(Instant::now(), outbox)
    });
    if !overdue.is_empty() {
        (overdue.iter()).for_each(|task| count(&mut pool, key, task, &TaskError::Expired));
        pool.unlock_holding(|| {
            (overdue.into_iter()).for_each(|task| task.abort(TaskError::Expired))
        });
    }
}
