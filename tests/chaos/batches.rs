//! The moves that submit many tasks at once.

use std::collections::HashMap;
use std::iter;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use workyard::{TaskBuilder, TaskError};

use crate::common::{block_on, boom};
use crate::fairness::Tags;
use crate::ledger::{Fact, Id};
use crate::plan::{moment, priority};
use crate::player::{Player, note_cancel_won, told};
use crate::ticket::{Receipt, Ticket};

fn tickets(player: &mut Player<'_>) -> (Vec<Id>, Vec<Ticket>) {
    let count = player.rng.usize(..32);
    let tickets = iter::from_fn(|| player.harmless_ticket()).take(count);
    tickets.map(|ticket| (ticket.id, ticket)).unzip()
}

/// Tasks of which about one in `one_in` gives `Err`.
fn fallible(
    player: &mut Player<'_>,
    tickets: Vec<Ticket>,
    one_in: u8,
) -> Vec<impl FnOnce() -> Result<Receipt, Receipt> + Send + use<>> {
    let task = |ticket: Ticket| {
        let wrap = if player.rng.u8(..one_in) == 0 {
            Err
        } else {
            Ok
        };
        move || wrap(ticket.run())
    };
    tickets.into_iter().map(task).collect()
}

/// What makes it sound for a task to borrow.
fn assert_destroyed(player: &Player<'_>, ids: &[Id]) {
    for &id in ids {
        let facts = player.round.ledger.facts(id);
        let no_result = facts.has(Fact::Started) == facts.has(Fact::ResultDropped);
        assert!(
            facts.has(Fact::ClosureDropped) && no_result,
            "{id:?} outlives its batch: {facts:?}"
        );
    }
}

fn told_in_batch(player: &Player<'_>, id: Id, outcome: Result<Receipt, TaskError>) {
    assert!(
        !matches!(outcome, Err(TaskError::Discarded)),
        "{id:?} was evicted from a batch"
    );
    told(player.round, id, outcome);
}

/// Options for every task of a batch.
fn template<'a>(player: &mut Player<'a>) -> TaskBuilder<'a> {
    let (task, rng) = (player.workload().task(), &mut player.rng);
    match rng.u8(..4) {
        0 => task.priority(priority(rng)),
        1 => task.start_within(moment(rng)),
        _ => task.name("batch"),
    }
}

pub fn scope(player: &mut Player<'_>) -> Option<()> {
    run_scope(player, false)
}

pub fn scope_with_options(player: &mut Player<'_>) -> Option<()> {
    run_scope(player, true)
}

fn run_scope(player: &mut Player<'_>, has_options: bool) -> Option<()> {
    let template = if has_options {
        template(player)
    } else {
        player.workload().task()
    };
    let (mut ids, borrowed_runs) = (Vec::new(), &AtomicUsize::new(0));
    let scope = AssertUnwindSafe(|| {
        template.scope(|scope| {
            let mut handles = Vec::new();
            for _ in 0..player.rng.u8(..32) {
                let Some(mut ticket) = player.ticket() else {
                    break;
                };
                let (id, tags) = (
                    ticket.id,
                    has_options.then(|| Tags::new(player, &mut ticket)),
                );
                ids.push(id);
                let builder = tags
                    .as_ref()
                    .map(|tags| tags.apply(player.add_options(scope.task(), &mut ticket)));
                let task = move || {
                    borrowed_runs.fetch_add(1, Relaxed);
                    match tags {
                        Some(tags) => tags.run(ticket),
                        None => ticket.run(),
                    }
                };
                let answer = match builder {
                    Some(builder) => builder.submit(task),
                    None => scope.submit(task),
                };
                handles.extend(player.answered(id, answer));
            }
            for (id, handle) in handles {
                match player.rng.u8(..8) {
                    0 if handle.cancel() => player.round.ledger.note(id, Fact::CancelWon),
                    1..4 => told_in_batch(player, id, handle.join()),
                    _ => {}
                }
            }
            if player.round.plan.panics && player.rng.u8(..8) == 0 {
                boom::<()>();
            }
        });
    });
    if let Some(Ok(receipt)) = catch_unwind(scope)
        .err()
        .map(|panic| panic.downcast::<Receipt>())
    {
        receipt.redeem();
    }
    assert_destroyed(player, &ids);
    let started = ids
        .iter()
        .filter(|id| player.round.ledger.facts(**id).has(Fact::Started));
    assert_eq!(borrowed_runs.load(Relaxed), started.count());
    Some(())
}

pub fn group(player: &mut Player<'_>) -> Option<()> {
    let mut group = player.workload().group();
    let accepted = (tickets(player).1.into_iter())
        .filter_map(|ticket| player.offer(ticket, |ticket| group.submit(ticket.task())))
        .count();
    match player.rng.u8(..8) {
        0 => return None,
        1 => group.cancel_all(),
        _ => {}
    }
    let next = || match player.rng.bool() {
        true => group.join_next(),
        false => block_on(group.join_next_async()),
    };
    assert_eq!(iter::from_fn(next).count(), accepted, "results of a group");
    Some(())
}

/// Each result comes once, under its own task's id, however the group is asked for it.
pub fn poll_group(player: &mut Player<'_>) -> Option<()> {
    let (mut group, mut members) = (template(player).group(), HashMap::new());
    for mut ticket in tickets(player).1 {
        let tags = Tags::new(player, &mut ticket);
        let task = tags.apply(player.add_options(group.task(), &mut ticket));
        let accepted = player.offer(ticket, |ticket| task.submit(tags.task(ticket)));
        members.extend(accepted.map(|(id, member)| (member, id)));
    }
    for (&member, &id) in &members {
        if player.rng.u8(..4) == 0 && group.cancel(member) {
            note_cancel_won(player.round, id);
        }
    }
    while !members.is_empty() {
        assert_eq!(group.len(), members.len());
        let next = match player.rng.u8(..4) {
            0 => group.try_join_next_with_id(),
            1 => group.join_next_timeout_with_id(moment(&mut player.rng)),
            2 => Some(group.join_next_with_id().unwrap()),
            _ => Some(block_on(group.join_next_async_with_id()).unwrap()),
        };
        if let Some((member, outcome)) = next {
            told(player.round, members.remove(&member).unwrap(), outcome);
            assert!(!group.cancel(member), "a joined task was cancelled");
        }
    }
    assert!(group.join_next().is_none());
    Some(())
}

pub fn invoke_all_timeout(player: &mut Player<'_>) -> Option<()> {
    let ((ids, tickets), time) = (tickets(player), 8 * moment(&mut player.rng));
    let outcomes = template(player).invoke_all_timeout(tickets.into_iter().map(Ticket::task), time);
    assert_eq!(outcomes.len(), ids.len());
    for (id, outcome) in iter::zip(ids, outcomes) {
        // Neither of these says whether the task had been accepted.
        if !matches!(outcome, Err(TaskError::TimedOut | TaskError::Refused(_))) {
            told_in_batch(player, id, outcome);
        }
    }
    Some(())
}

pub fn invoke_any_timeout(player: &mut Player<'_>) -> Option<()> {
    let ((ids, tickets), time) = (tickets(player), 8 * moment(&mut player.rng));
    let winner = template(player)
        .invoke_any_timeout(fallible(player, tickets, 2), time)
        .ok()?;
    assert!(ids.contains(&winner.redeem()));
    Some(())
}

pub fn invoke_all(player: &mut Player<'_>) -> Option<()> {
    let (ids, tickets) = tickets(player);
    let outcomes = player
        .workload()
        .invoke_all(tickets.into_iter().map(Ticket::task));
    assert_eq!(outcomes.len(), ids.len());
    iter::zip(&ids, outcomes).for_each(|(id, outcome)| told_in_batch(player, *id, outcome));
    assert_destroyed(player, &ids);
    Some(())
}

pub fn try_invoke_all(player: &mut Player<'_>) -> Option<()> {
    let (ids, tickets) = tickets(player);
    if let Ok(receipts) = player
        .workload()
        .try_invoke_all(fallible(player, tickets, 32))
    {
        assert!(
            receipts
                .into_iter()
                .map(Receipt::redeem)
                .eq(ids.iter().copied())
        );
    }
    assert_destroyed(player, &ids);
    Some(())
}

pub fn invoke_any(player: &mut Player<'_>) -> Option<()> {
    let (ids, tickets) = tickets(player);
    let winner = player
        .workload()
        .invoke_any(fallible(player, tickets, 2))
        .ok()?;
    assert!(ids.contains(&winner.redeem()));
    Some(())
}

pub fn map(player: &mut Player<'_>) -> Option<()> {
    let (ids, tickets) = tickets(player);
    let wanted = player.rng.usize(..=4 * ids.len());
    if player.rng.bool() {
        let outcomes = player.workload().map(tickets, Ticket::run).take(wanted);
        iter::zip(ids, outcomes).for_each(|(id, outcome)| told_in_batch(player, id, outcome));
    } else {
        for receipt in player
            .workload()
            .map_unordered(tickets, Ticket::run)
            .take(wanted)
            .flatten()
        {
            player.round.ledger.note(receipt.redeem(), Fact::ToldValue);
        }
    }
    Some(())
}
