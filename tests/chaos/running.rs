//! Moves with tasks that run until they are asked to stop, and the ways to ask.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed, Ordering::SeqCst};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use workyard::{RunningTask, TaskHandle, current};

use crate::common::{PATIENCE, ms};
use crate::ledger::{Fact, Id};
use crate::listener::Listener;
use crate::plan::moment;
use crate::player::{Player, told};
use crate::round::Round;
use crate::ticket::{POOL_THREAD, Quirk, Receipt, Ticket, is_run_by_hand};

/// The name of the tasks that only `on_stuck` is sure to stop.
const STUCK: &str = "stuck";

/// It sleeps, or blocks where only `on_cancel` can reach it.
fn await_stop(ticket: &Ticket) {
    let is_woken = if ticket.quirk == Quirk::Listens || fastrand::bool() {
        current::sleep(PATIENCE).is_err()
    } else {
        let (wake, woken) = mpsc::channel();
        let listener = Listener::new(ticket, move || _ = wake.send(()));
        let is_woken = woken.recv_timeout(PATIENCE).is_ok();
        listener.finish();
        is_woken
    };
    let (id, stopped) = (ticket.id, is_woken && current::is_cancelled());
    assert!(stopped, "{id:?} was never asked to stop");
}

/// Submits a task that keeps `waiting` true until it is asked to stop. It never runs in its caller.
fn submit_endless(
    player: &mut Player<'_>,
    name: &str,
    tenant: Option<&str>,
    waiting: Arc<AtomicBool>,
) -> Option<(Id, TaskHandle<Receipt>)> {
    let mut ticket = player.harmless_ticket()?;
    let mut task = player.options(&mut ticket).name(name);
    if let Some(tenant) = tenant {
        // Children would be the tenant's too.
        (task, ticket.quirk) = (task.named_tenant(tenant), Quirk::None);
    }
    player.offer(ticket, |ticket| {
        Ok(task.try_submit(move || {
            if !is_run_by_hand() {
                waiting.store(true, SeqCst);
                await_stop(&ticket);
                waiting.store(false, SeqCst);
            }
            ticket.run()
        })?)
    })
}

pub fn find_and_stop(player: &mut Player<'_>) -> Option<()> {
    let (name, waiting) = (format!("{:?}", thread::current().id()), Arc::default());
    let (id, mut handle) = submit_endless(player, &name, None, Arc::clone(&waiting))?;
    let (mut found, mut pause) = (None, moment(&mut player.rng));
    let outcome = loop {
        let was_waiting = waiting.load(SeqCst);
        let mut running = player.field.pool.running();
        running.retain(|task| task.info().name() == Some(&name));
        assert!(running.len() <= 1, "{id:?} is listed twice: {running:?}");
        let is_listed = !running.is_empty() || !was_waiting || !waiting.load(SeqCst);
        assert!(is_listed, "{id:?} runs and is not listed");
        found = running.pop().inspect(RunningTask::cancel).or(found);
        match handle.join_timeout(pause) {
            Ok(outcome) => break outcome,
            Err(timeout) => (handle, pause) = (timeout.into_handle(), ms(2).min(2 * pause)),
        }
    };
    told(player.round, id, outcome);
    // Its thread has gone on to other tasks, which must not hear this.
    found?.cancel();
    Some(())
}

/// One call reaches a tenant's only task, wherever that is.
pub fn stop_by_tenant(player: &mut Player<'_>) -> Option<()> {
    let (name, waiting) = (format!("{:?}", thread::current().id()), Arc::default());
    let (id, handle) = submit_endless(player, "endless", Some(&name), Arc::clone(&waiting))?;
    if player.rng.bool() {
        thread::sleep(moment(&mut player.rng));
    }
    let was_waiting = waiting.load(SeqCst);
    let mut tenants = player.workload().tenants();
    tenants.retain(|tenant| tenant.name.as_ref() == Some(&name));
    if was_waiting && waiting.load(SeqCst) {
        let is_listed = matches!(&tenants[..], [it] if (it.queued, it.active) == (0, 1));
        assert!(is_listed, "{id:?} runs, and its tenant is {tenants:?}");
    }
    let counts = [(); 2].map(|()| player.workload().cancel_tenant(&name));
    assert!(
        matches!(counts, [0 | 1, 0]),
        "{id:?} is counted as {counts:?}"
    );
    told(player.round, id, handle.join());
    Some(())
}

pub fn list(player: &mut Player<'_>) -> Option<()> {
    let running = player.field.pool.running();
    let is_sorted = running.is_sorted_by(|one, next| one.elapsed() >= next.elapsed());
    assert!(is_sorted, "the longest is not first: {running:?}");
    for task in &running {
        assert!(!task.origin().is_empty(), "{task:?}");
        if player.round.plan.stops_any_task && player.rng.bool() {
            task.cancel();
        }
    }
    Some(())
}

pub fn overrun(player: &mut Player<'_>) -> Option<()> {
    let (mut ticket, time) = (player.ticket()?, moment(&mut player.rng));
    let task = match player.rng.bool() {
        true => player.options(&mut ticket).run_within(time),
        false => player.options(&mut ticket).finish_within(time),
    };
    player.round.ledger.note_again(ticket.id, Fact::TimeLimited);
    let accepted = player.offer(ticket, |ticket| {
        task.submit(move || {
            let start = Instant::now();
            await_stop(&ticket);
            // Something else may have stopped it sooner.
            if start.elapsed() >= time {
                ticket.round.ledger.note(ticket.id, Fact::Overran);
            }
            ticket.run()
        })
    });
    player.keep(accepted);
    Some(())
}

/// It costs a thread 20 ms or more, so a round does it once.
pub fn get_stuck(player: &mut Player<'_>) -> Option<()> {
    player.round.plan.stuck_after?;
    (!player.round.has_stuck_task.swap(true, Relaxed)).then_some(())?;
    let accepted = submit_endless(player, STUCK, None, Arc::default());
    player.keep(accepted);
    Some(())
}

pub fn on_stuck(round: &Round, after: Duration, task: &RunningTask) {
    assert!(!POOL_THREAD.get(), "`on_stuck` runs on a worker");
    assert!(task.elapsed() >= after, "{task:?} is reported early");
    let mut reported = round.reported_stuck.lock().unwrap();
    assert!(!reported.contains(task), "{task:?} is reported twice");
    reported.push(task.clone());
    drop(reported);
    round.call_back();
    if round.plan.stops_any_task || task.info().name() == Some(STUCK) {
        task.cancel();
    }
}
