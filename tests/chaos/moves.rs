//! What a player can do. To cover a new feature, write a move and list it here.

use std::hint::black_box;
use std::ops::ControlFlow;
use std::pin::pin;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Poll, Waker};

use workyard::SubmitError;

use crate::common::{HOUR, block_on, boom, poll_with, waker};
use crate::courier::Errand;
use crate::fairness::Tags;
use crate::ledger::Fact;
use crate::plan::{self, Ending, Kind, moment};
use crate::player::{Pending, Player, note_cancel_won, told};
use crate::round::Round;
use crate::ticket::Quirk;
use crate::{batches, fairness, futures, reload, running};

/// It returns `None` if it found nothing to do, or was refused.
pub type Move = fn(&mut Player<'_>) -> Option<()>;

pub const MOVES: &[(&str, Move)] = &[
    ("submit", submit),
    ("flood", flood),
    ("burst", burst),
    ("try_submit", try_submit),
    ("submit_sleepers", submit_sleepers),
    ("submit_with_options", submit_with_options),
    ("execute_with_options", execute_with_options),
    ("submit_async", submit_async),
    ("try_reserve", try_reserve),
    ("reserve", reserve),
    ("give_up_waiting", give_up_waiting),
    ("join", join),
    ("join_timeout", join_timeout),
    ("await", await_handle),
    ("poll", poll),
    ("cancel", cancel),
    ("submit_and_cancel", submit_and_cancel),
    ("cancel_from_afar", cancel_from_afar),
    ("drop_handle", drop_handle),
    ("reconfigure", reconfigure),
    ("apply", reload::apply),
    ("set_max_wait", set_max_wait),
    ("schedule_with_options", schedule_with_options),
    ("schedule_series_with_options", schedule_series_with_options),
    ("schedule", schedule),
    ("schedule_until", schedule_until),
    ("schedule_series", schedule_series),
    ("submit_tagged", fairness::submit),
    ("flood_tagged", fairness::flood),
    ("submit_tagged_with_options", fairness::submit_with_options),
    ("submit_tagged_with_permit", fairness::submit_with_permit),
    ("reconfigure_fairness", fairness::reconfigure),
    ("reserve_threads_briefly", fairness::reserve_threads_briefly),
    ("cancel_tenant", fairness::cancel_tenant),
    ("list_tenants", fairness::list_tenants),
    ("scope", batches::scope),
    ("group", batches::group),
    ("invoke_all", batches::invoke_all),
    ("try_invoke_all", batches::try_invoke_all),
    ("invoke_any", batches::invoke_any),
    ("map", batches::map),
    ("scope_with_options", batches::scope_with_options),
    ("poll_group", batches::poll_group),
    ("invoke_all_timeout", batches::invoke_all_timeout),
    ("invoke_any_timeout", batches::invoke_any_timeout),
    ("spawn", futures::spawn),
    ("spawn_with_options", futures::spawn_with_options),
    ("spawn_and_cancel", futures::spawn_and_cancel),
    ("list_running", running::list),
    ("find_and_stop", running::find_and_stop),
    ("stop_by_tenant", running::stop_by_tenant),
    ("overrun", running::overrun),
    ("get_stuck", running::get_stuck),
];

/// The moves that a task may make: those that cannot wait for the thread that they are on.
pub const NESTED_MOVES: [&str; 22] = [
    "submit",
    "flood",
    "try_submit",
    "submit_with_options",
    "submit_and_cancel",
    "try_reserve",
    "submit_tagged",
    "flood_tagged",
    "cancel_tenant",
    "list_tenants",
    "scope",
    "scope_with_options",
    "invoke_all",
    "try_invoke_all",
    "invoke_all_timeout",
    "invoke_any_timeout",
    "map",
    "spawn",
    "spawn_with_options",
    "spawn_and_cancel",
    "list_running",
    "overrun",
];

pub fn index_of(name: &str) -> u8 {
    MOVES.iter().position(|(known, _)| *known == name).unwrap() as u8
}

fn submit(player: &mut Player<'_>) -> Option<()> {
    let workload = player.workload();
    for _ in 0..player.rng.u8(1..16) {
        let ticket = player.ticket()?;
        let accepted = player.offer(ticket, |ticket| workload.submit(ticket.task()));
        player.keep(accepted);
    }
    Some(())
}

fn flood(player: &mut Player<'_>) -> Option<()> {
    let count = player.rng.u16(1..64);
    execute_many(player, count)
}

/// Counts to `count`, but gives up soon after the round is over, since each task may wait in line.
fn while_in_time(round: &Round, count: u16) -> impl Iterator<Item = u16> {
    (0..count).take_while(|done| done % 64 < 63 || !round.is_over())
}

fn execute_many(player: &mut Player<'_>, count: u16) -> Option<()> {
    let workload = player.workload();
    for _ in while_in_time(player.round, count) {
        let ticket = player.ticket()?;
        player.offer(ticket, |ticket| {
            workload.execute(move || ticket.run_detached())
        });
    }
    Some(())
}

/// It has a priority, a tenant that nobody cancels, or a deadline that it never reaches.
fn execute_with_one_option(player: &mut Player<'_>) -> Option<()> {
    let (task, ticket) = (player.workload().task(), player.ticket()?);
    let task = match player.rng.u8(..8) {
        0 => task.finish_within(HOUR),
        // A task that waits for others while it holds a part of a limit may deadlock by right.
        tenant @ 1..3 if ticket.quirk != Quirk::Nests => task.tenant(tenant),
        _ => task.priority(plan::priority(&mut player.rng)),
    };
    player.round.ledger.note(ticket.id, Fact::HasOptions);
    player.offer(ticket, |ticket| task.execute(move || ticket.run_detached()));
    Some(())
}

/// Submits a long run of tasks and waits for the last, so that a roomy queue seldom fills.
fn burst(player: &mut Player<'_>) -> Option<()> {
    let most = if player.round.plan.kind == Kind::Bulk {
        2048
    } else {
        128
    };
    let (workload, count) = (player.workload(), player.rng.u16(1..most));
    let with_handles = if player.rng.u8(..8) == 0 { count } else { 1 };
    let mut rest = while_in_time(player.round, count - with_handles);
    match player.rng.u8(..16) {
        0 => rest.try_for_each(|_| fairness::execute(player)),
        1..5 => rest.try_for_each(|_| execute_with_one_option(player)),
        _ => execute_many(player, count - with_handles),
    };
    let handles = Vec::from_iter(while_in_time(player.round, with_handles).filter_map(|_| {
        let ticket = player.ticket()?;
        player.offer(ticket, |ticket| workload.submit(ticket.task()))
    }));
    for (id, handle) in handles.into_iter().rev() {
        told(player.round, id, handle.join());
    }
    Some(())
}

/// A closure that comes back is whole, and can be submitted again.
fn try_submit(player: &mut Player<'_>) -> Option<()> {
    for _ in 0..player.rng.u8(1..16) {
        let mut ticket = player.harmless_ticket()?;
        let tags = Tags::new(player, &mut ticket);
        let (id, first) = (ticket.id, tags.apply(player.options(&mut ticket)));
        let second = tags.apply(player.workload().task());
        let may_retry = ticket.weight == 1 && player.rng.bool();
        let accepted = match first.try_submit(tags.task(ticket)) {
            Ok(handle) => player.answered(id, Ok(handle)),
            Err(refused) => {
                let facts = player.round.ledger.facts(id);
                assert!(!facts.has(Fact::ClosureDropped), "{id:?}: {facts:?}");
                let is_full = matches!(refused.error(), SubmitError::Full);
                assert_eq!(refused.overload().is_some(), is_full, "{id:?}: {refused}");
                if may_retry {
                    player.granted::<()>(Err(refused.error().clone()));
                    player.offer_as(id, || second.submit(refused.into_inner()))
                } else {
                    player.answered(id, Err(refused.into()))
                }
            }
        };
        player.keep(accepted);
    }
    Some(())
}

fn submit_sleepers(player: &mut Player<'_>) -> Option<()> {
    let workload = player.workload();
    for _ in 0..player.rng.u8(1..8) {
        let (ticket, time) = (player.ticket()?, moment(&mut player.rng));
        let accepted = player.offer(ticket, |ticket| {
            workload.submit(move || {
                std::thread::sleep(time);
                ticket.run()
            })
        });
        player.keep(accepted);
    }
    Some(())
}

fn submit_with_options(player: &mut Player<'_>) -> Option<()> {
    let mut ticket = player.ticket()?;
    let task = player
        .options(&mut ticket)
        .rejection_policy(plan::policy(&mut player.rng));
    let accepted = player.offer(ticket, |ticket| task.submit(ticket.task()));
    player.keep(accepted);
    Some(())
}

fn execute_with_options(player: &mut Player<'_>) -> Option<()> {
    let mut ticket = player.ticket()?;
    let task = player.options(&mut ticket);
    let too_big_to_inline = [player.rng.u64(..); 8];
    player.offer(ticket, |ticket| {
        task.execute(move || {
            black_box(too_big_to_inline);
            ticket.run().redeem();
        })
    })?;
    Some(())
}

fn submit_async(player: &mut Player<'_>) -> Option<()> {
    let mut ticket = player.ticket()?;
    let task = player.options(&mut ticket);
    let accepted = player.offer(ticket, |ticket| block_on(task.submit_async(ticket.task())));
    player.keep(accepted);
    Some(())
}

fn try_reserve(player: &mut Player<'_>) -> Option<()> {
    let permit = player.granted(player.workload().try_reserve())?;
    use_permit(player, permit)
}

fn reserve(player: &mut Player<'_>) -> Option<()> {
    let permit = player.granted(block_on(player.workload().reserve()))?;
    use_permit(player, permit)
}

fn use_permit(player: &mut Player<'_>, permit: workyard::Permit) -> Option<()> {
    let ticket = (player.rng.u8(..4) > 0).then(|| player.ticket())??;
    let accepted = player.offer(ticket, |ticket| permit.submit(ticket.task()));
    player.keep(accepted);
    Some(())
}

/// Leaves the line while a place is on its way, or has just been handed over.
fn give_up_waiting(player: &mut Player<'_>) -> Option<()> {
    let mut waiters: Vec<_> = (0..6).map(|_| player.workload().reserve()).collect();
    let poll = |waiter| poll_with(waiter, &rude_waker(player));
    // The permits that some got go to those that wait.
    drop(waiters.iter_mut().map(poll).collect::<Vec<_>>());
    player.rng.shuffle(&mut waiters);
    Some(())
}

/// A waker that uses the pool, and panics if the round has panics.
fn rude_waker(player: &Player<'_>) -> Waker {
    let round = player.round.clone();
    waker(move || {
        round.call_back();
        if round.plan.panics && !std::thread::panicking() {
            boom::<()>();
        }
    })
}

fn join(player: &mut Player<'_>) -> Option<()> {
    player.take_pending()?.join(player.round);
    Some(())
}

fn join_timeout(player: &mut Player<'_>) -> Option<()> {
    let Pending { id, handle } = player.take_pending()?;
    match handle.join_timeout(moment(&mut player.rng)) {
        Ok(outcome) => told(player.round, id, outcome),
        Err(timeout) => player.keep(Some((id, timeout.into_handle()))),
    }
    Some(())
}

fn await_handle(player: &mut Player<'_>) -> Option<()> {
    let Pending { id, handle } = player.take_pending()?;
    told(player.round, id, block_on(pin!(handle)));
    Some(())
}

fn poll(player: &mut Player<'_>) -> Option<()> {
    let mut pending = player.pending.pop()?;
    match poll_with(&mut pending.handle, &rude_waker(player)) {
        Poll::Ready(outcome) => told(player.round, pending.id, outcome),
        Poll::Pending => player.pending.push(pending),
    }
    Some(())
}

fn cancel(player: &mut Player<'_>) -> Option<()> {
    let pending = player.rng.choice(&player.pending)?;
    try_cancel(player, pending);
    Some(())
}

fn submit_and_cancel(player: &mut Player<'_>) -> Option<()> {
    let before = player.pending.len();
    submit(player);
    player.pending[before..]
        .iter()
        .rev()
        .for_each(|pending| try_cancel(player, pending));
    Some(())
}

pub fn try_cancel(player: &Player<'_>, Pending { id, handle }: &Pending) {
    if handle.cancel() {
        note_cancel_won(player.round, *id);
        assert!(handle.is_finished(), "{id:?}: cancelled, but not resolved");
    }
}

/// Another thread cancels a task while this one joins it, drops its handle or cancels it too.
fn cancel_from_afar(player: &mut Player<'_>) -> Option<()> {
    let pending = player.pending.pop()?;
    player
        .round
        .send(Errand::Cancel(pending.id, pending.handle.canceller()));
    match player.rng.u8(..3) {
        0 => pending.join(player.round),
        1 => drop(pending),
        _ => {
            try_cancel(player, &pending);
            player.pending.push(pending);
        }
    }
    Some(())
}

fn drop_handle(player: &mut Player<'_>) -> Option<()> {
    let handle = player.take_pending()?.handle;
    drop(if player.rng.bool() {
        handle.cancel_on_drop()
    } else {
        handle
    });
    Some(())
}

fn reconfigure(player: &mut Player<'_>) -> Option<()> {
    let (workload, rng) = (player.workload(), &mut player.rng);
    if rng.bool() {
        workload.set_rejection_policy(plan::policy(rng));
    } else if player.target == 0 {
        let (pool, config) = (
            &player.field.pool,
            plan::config(rng, player.round.plan.scheduler, player.round.plan.kind),
        );
        fairness::unless_overbooked(pool.reconfigure(|old| *old = config))?;
        if rng.bool() {
            pool.prestart_core_threads().ok()?;
        }
    } else {
        let limit = player.round.books[player.target]
            .highest_limit
            .map(|top| rng.usize(1..=top));
        let mut new = plan::workload_config(rng, limit, player.round.plan.kind);
        workload
            .reconfigure(|old| {
                new.max_concurrency_per_tenant = old.max_concurrency_per_tenant;
                *old = new;
            })
            .unwrap();
    }
    Some(())
}

fn set_max_wait(player: &mut Player<'_>) -> Option<()> {
    let time = plan::max_wait(&mut player.rng, player.round.plan.kind);
    player
        .workload()
        .reconfigure(|config| config.max_wait = time)
        .unwrap();
    Some(())
}

fn schedule_with_options(player: &mut Player<'_>) -> Option<()> {
    let mut ticket = player.ticket()?;
    let tags = Tags::scheduled(player, &mut ticket);
    let task = tags.apply(player.options(&mut ticket));
    let (id, delay, mut retries) = (ticket.id, moment(&mut player.rng), 0..player.rng.u8(..4));
    let answer = if retries.is_empty() {
        task.schedule(delay, tags.task(ticket))
    } else {
        let mut ticket = Some(ticket);
        task.schedule_until(delay, move || {
            if retries.next().is_some() {
                tags.tick(ticket.as_ref().unwrap());
                return ControlFlow::Continue(delay);
            }
            ControlFlow::Break(tags.run(ticket.take().expect("a run after the last")))
        })
    };
    let accepted = player.answered(id, answer);
    player.keep(accepted);
    Some(())
}

fn schedule_series_with_options(player: &mut Player<'_>) -> Option<()> {
    let mut ticket = player.ticket()?;
    let tags = Tags::scheduled(player, &mut ticket);
    let mut task = tags.apply(player.add_lasting_options(player.workload().task(), &mut ticket));
    if player.round.plan.late_series {
        player.round.books[player.target]
            .may_lose_runs
            .store(true, Relaxed);
        task = task.start_within(moment(&mut player.rng));
    }
    let (id, period) = (ticket.id, moment(&mut player.rng));
    let answer = match player.rng.bool() {
        true => task.schedule_at_fixed_rate(period, period, move || tags.tick(&ticket)),
        false => task.schedule_with_fixed_delay(period, period, move || tags.tick(&ticket)),
    };
    let (_, mut series) = player.answered(id, answer)?;
    series.join_timeout(2 * period);
    series.canceller().cancel();
    if player.rng.bool() {
        _ = series.join();
    }
    Some(())
}

fn schedule(player: &mut Player<'_>) -> Option<()> {
    let (workload, ticket) = (player.workload(), player.ticket()?);
    let distant = player.rng.u8(..8) == 0;
    let delay = if distant {
        HOUR
    } else {
        moment(&mut player.rng)
    };
    let (id, handle) = player.answered(ticket.id, workload.schedule(delay, ticket.task()))?;
    let list = if distant {
        &mut player.distant
    } else {
        &mut player.pending
    };
    list.push(Pending { id, handle });
    Some(())
}

fn schedule_until(player: &mut Player<'_>) -> Option<()> {
    let (workload, ticket) = (player.workload(), player.ticket()?);
    let (id, delay, mut retries) = (ticket.id, moment(&mut player.rng), 0..player.rng.u8(..4));
    let mut ticket = Some(ticket);
    let answer = workload.schedule_until(delay, move || {
        if retries.next().is_some() {
            ticket.as_ref().unwrap().tick();
            return ControlFlow::Continue(delay);
        }
        ControlFlow::Break(ticket.take().expect("a run after the last").run())
    });
    let accepted = player.answered(id, answer);
    player.keep(accepted);
    Some(())
}

/// Starts a series, and stops it after some other work or, seldom, leaves that to the shutdown.
fn schedule_series(player: &mut Player<'_>) -> Option<()> {
    let (workload, ticket) = (player.workload(), player.ticket()?);
    let (id, period) = (ticket.id, moment(&mut player.rng));
    let answer = if player.rng.bool() {
        workload.schedule_at_fixed_rate(period, period, move || ticket.tick())
    } else {
        workload.schedule_with_fixed_delay(period, period, move || ticket.tick())
    };
    let (_, series) = player.answered(id, answer)?;
    submit(player);
    if !player.round.is_over() || player.round.plan.ending == Ending::Rest {
        series.cancel();
    }
    Some(())
}
