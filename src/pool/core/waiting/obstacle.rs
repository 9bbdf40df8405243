//! What keeps a queued task from starting, other than the lack of a thread.

use crate::pool::core::queue::{Flag, Loan, Phase, Queue};
use crate::sync::Instant;
use crate::task::{EntryId, Weight};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Obstacle {
    /// This task has the turn of its order key.
    Key(EntryId),
    Tenant,
    Limit,
    /// This task is to start first, in a serial lane or because one of the two is exclusive.
    Ahead(EntryId),
}

pub(crate) fn obstacle(
    queue: &Queue,
    entry: EntryId,
    loan: Loan,
    now: Instant,
) -> Option<Obstacle> {
    if queue[entry].phase() == Phase::Local {
        return None;
    }
    if let Some(turn) = queue
        .key(entry)
        .and_then(|it| queue.turn_of(it))
        .filter(|&it| it != entry)
    {
        return Some(Obstacle::Key(turn));
    }
    if loan.is_none() && queue.tenant(entry).room() == 0 {
        return Some(Obstacle::Tenant);
    }
    let (limit, weight) = (queue.limit(), queue.weight(entry));
    if !limit.applies() {
        return None;
    }
    if limit.room_for(weight) == 0 {
        return Some(Obstacle::Limit);
    }
    let keeps_turn = is_strict(queue, entry) || limit.has_exclusive_before(queue[entry].serial());
    let first = queue.peek(now).filter(|&it| keeps_turn && it != entry);
    first.map(Obstacle::Ahead)
}

/// Whether an obstacle gives way to a task that a blocked thread must stack on top of another task.
///
/// Whatever runs there must be something that the task below cannot end without, or it could come to
/// wait for that task or for what that holds. Between two ordinary tasks the queue's order is no such
/// need. It only keeps an exclusive task between them from starving.
pub(super) fn gives_way(queue: &Queue, entry: EntryId, obstacle: Obstacle) -> bool {
    matches!(obstacle, Obstacle::Ahead(it) if !is_strict(queue, entry) && !is_strict(queue, it))
}

/// Whether a task never starts out of turn, for any reason.
pub(super) fn is_strict(queue: &Queue, entry: EntryId) -> bool {
    queue.limit().is_serial() || queue.weight(entry) == Weight::Exclusive
}

/// The part of its tenant's limit that a task needs and can borrow from one of its `ancestors`, which
/// are running tasks of its workload that cannot go on without it, the nearest first.
pub(super) fn loan_from(queue: &Queue, entry: EntryId, ancestors: &[EntryId]) -> Loan {
    if queue.tenant(entry).room() > 0 {
        return None;
    }
    let parent = ancestors
        .iter()
        .find(|&&it| queue[it].tenant() == queue[entry].tenant())?;
    (!queue[*parent].is(Flag::Lends)).then(|| queue.id_of(*parent))
}

/// Whether a task could not start even if only its `ancestors` were running.
pub(super) fn is_doomed(queue: &Queue, entry: EntryId, ancestors: &[EntryId]) -> bool {
    let weights = Vec::from_iter(ancestors.iter().map(|&it| queue.weight(it)));
    let turn = queue.key(entry).and_then(|it| queue.turn_of(it));
    turn.is_some_and(|it| ancestors.contains(&it))
        || !queue.limit().fits_beside(queue.weight(entry), &weights)
}
