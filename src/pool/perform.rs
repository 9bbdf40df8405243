//! Carrying out the core's actions, with no lock held.

use super::core::{Action, Look};
use super::report::{log, publish, report_stuck};
use super::search::search;
use super::{Pool, worker};
use crate::task::context;
use crate::unwind::{self, event};

pub(super) fn perform(pool: &Pool, mut actions: Vec<Action>) {
    // Threads are woken first, because users' code among the rest may wait for them.
    actions.retain(|action| match action {
        Action::Wake(waker) => {
            unwind::contain("waker", || waker.wake_by_ref());
            false
        }
        _ => true,
    });
    let is_hold = |it: &Action| {
        matches!(
            it,
            Action::Abort(..) | Action::Spawn(_) | Action::ReportStuck(_)
        )
    };
    // For the same reason, whatever lets others go on comes before the destructors.
    actions.sort_by_key(|it| {
        !matches!(
            it,
            Action::Spawn(_) | Action::WakeInLine(..) | Action::Cancel(_)
        )
    });
    let has_holds = actions.iter().any(is_hold);
    let all = || actions.into_iter().for_each(|it| perform_one(pool, it));
    if has_holds {
        context::holding(pool.id(), all)
    } else {
        all()
    }
}

fn perform_one(pool: &Pool, action: Action) {
    match action {
        Action::Wake(waker) => unwind::wake(waker),
        Action::WakeInLine(id, waker) => context::wake_in_line((pool.id(), id), waker),
        Action::Abort(id, task, error) => {
            task.abort(error);
            pool.lock().forget(id);
        }
        Action::Cancel(token) => _ = token.cancel(),
        Action::Drop(value) => unwind::discard(value),
        // The core has heard of a failure, and tries again.
        Action::Spawn(ticket) => _ = worker::launch(pool, ticket),
        Action::Search(suspect) => search(pool, suspect),
        Action::Sample(looks) => sample(pool, looks),
        Action::ReportStuck(sighting) => {
            report_stuck(pool, *sighting);
            pool.lock().lifecycle().release();
        }
        Action::Log(event) => log(pool, *event),
        Action::TellWatchers => pool.changed.notify_all(),
        Action::Publish => publish(pool),
        Action::Terminate => terminate(pool),
    }
}

fn sample(pool: &Pool, mut looks: Vec<Look>) {
    let (mut sensors, now) = (pool.sensors.lock(), pool.now());
    let cores = sensors.cores(now);
    for look in &mut looks {
        look.is_runnable = look.vitals.as_ref().and_then(|it| it.is_runnable());
    }
    let lacks_states = looks.iter().any(|it| it.is_runnable.is_none());
    let used = lacks_states.then(|| sensors.cores_used(now)).flatten();
    drop(sensors);
    pool.lock_revoking(None).adapt(&looks, cores, used);
}

fn terminate(pool: &Pool) {
    context::holding(pool.id(), || {
        publish(pool);
        let hook = pool.setup.on_terminated.lock().take();
        hook.map(|hook| unwind::contain("on_terminated", hook));
        event!(DEBUG, pool = pool.name(), "terminated");
    });
    let mut core = pool.lock();
    core.lifecycle().terminate();
    core.wake_timer();
    drop(core);
    pool.changed.notify_all();
}
