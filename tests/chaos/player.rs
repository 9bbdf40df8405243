//! One submitter: a thread of its own, or a task that makes a move.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use fastrand::Rng;
use workyard::{SubmitError, TaskBuilder, TaskError, TaskHandle, Workload};

use crate::fairness::Progress;
use crate::futures::spawn_survivors;
use crate::ledger::{Fact, Id};
use crate::moves::{MOVES, NESTED_MOVES, index_of};
use crate::plan::{Kind, moment, pick, priority};
use crate::round::{Field, Round};
use crate::ticket::{EXCLUSIVE, Quirk, Receipt, SUBMITTING, Ticket};

const MOST_PENDING: usize = 128;
const MOST_DEPTH: u8 = 3;

pub struct Player<'a> {
    pub round: &'a Arc<Round>,
    pub field: &'a Field,
    pub rng: Rng,
    /// The index of the workload that the current move is for.
    pub target: usize,
    /// The index of the current move.
    origin: u8,
    depth: u8,
    pub progress: Arc<Progress>,
    /// Tasks that will end without help.
    pub pending: Vec<Pending>,
    /// Tasks that only the end of the pool will end.
    pub distant: Vec<Pending>,
}

/// A handle that nobody has read yet.
pub struct Pending {
    pub id: Id,
    pub handle: TaskHandle<Receipt>,
}

impl Pending {
    pub fn join(self, round: &Round) {
        told(round, self.id, self.handle.join());
    }
}

/// Writes down what a handle said.
pub fn told(round: &Round, id: Id, outcome: Result<Receipt, TaskError>) {
    let fact = match outcome {
        Ok(receipt) => {
            assert_eq!(receipt.redeem(), id, "another task's value");
            Fact::ToldValue
        }
        Err(TaskError::Panicked(_)) => Fact::ToldPanicked,
        Err(TaskError::Cancelled) => Fact::ToldCancelled,
        Err(TaskError::Discarded) => Fact::ToldDiscarded,
        Err(TaskError::Expired) => Fact::ToldExpired,
        Err(TaskError::Refused(_)) => Fact::Refused,
        Err(other) => panic!("{id:?}: {other}"),
    };
    round.ledger.note(id, fact);
}

/// Writes down that a call has kept a task from starting.
pub fn note_cancel_won(round: &Round, id: Id) {
    round.ledger.note(id, Fact::CancelWon);
    let is_dropped = round.ledger.facts(id).has(Fact::ClosureDropped);
    assert!(is_dropped, "{id:?}: cancelled, but not dropped");
}

impl<'a> Player<'a> {
    fn new(round: &'a Arc<Round>, field: &'a Field, seed: u64, depth: u8) -> Self {
        let rng = Rng::with_seed(round.plan.seed.rotate_left(32) ^ seed);
        Self {
            round,
            field,
            rng,
            target: 0,
            origin: 0,
            depth,
            progress: Arc::default(),
            pending: Vec::new(),
            distant: Vec::new(),
        }
    }

    /// Makes moves until the round is over, and returns the handles that are left.
    pub fn play(round: &'a Arc<Round>, field: &'a Field, index: u64) -> Vec<Pending> {
        let mut player = Self::new(round, field, index, 0);
        let moves = Vec::from_iter(round.plan.moves.iter().map(|name| index_of(name)));
        let (burst, mut target_threads) = (index_of("burst"), field.pool.stats().target_threads);
        // The last few moves race with the ending, or come after it.
        let mut late_moves = player.rng.u8(1..8);
        while late_moves > 0 {
            player.target = player.rng.usize(..round.books.len());
            let chosen = match round.plan.kind == Kind::Bulk && player.rng.u8(..4) > 0 {
                true => burst,
                false => *player.rng.choice(&moves).unwrap(),
            };
            player.make(chosen);
            if index == 0 && round.plan.keeps_adapting() {
                let before =
                    std::mem::replace(&mut target_threads, field.pool.stats().target_threads);
                round
                    .rises
                    .fetch_add((target_threads > before).into(), Relaxed);
                round
                    .falls
                    .fetch_add((target_threads < before).into(), Relaxed);
            }
            while player.pending.len() > MOST_PENDING {
                player.take_pending().unwrap().join(round);
            }
            if round.is_over() {
                if round.begin_ending() {
                    player.origin = index_of("spawn_with_options");
                    spawn_survivors(&mut player);
                    round.end(&field.pool);
                }
                late_moves -= 1;
            }
        }
        player.pending.into_iter().chain(player.distant).collect()
    }

    /// Makes one move from inside a task. It keeps to the default workload, since a task that waits
    /// for a limited one may deadlock by right.
    pub fn play_nested(parent: &Ticket) {
        let Some(field) = parent.round.field() else {
            return;
        };
        let seed = parent.round.ledger.issued() as u64;
        let mut player = Player::new(&parent.round, &field, seed, parent.depth + 1);
        let chosen = index_of(pick(&mut player.rng, NESTED_MOVES));
        // This may be running inside a submit, which is not that of the tasks that follow.
        let outer = SUBMITTING.take();
        player.make(chosen);
        SUBMITTING.set(outer);
        for pending in player.pending {
            pending.join(&parent.round);
        }
    }

    fn make(&mut self, chosen: u8) {
        self.origin = chosen;
        MOVES[usize::from(chosen)].1(self);
    }

    pub fn workload(&self) -> &'a Workload {
        self.field.workload(self.target)
    }

    /// A new task of weight 1, unless the round has had all of its tasks.
    pub fn ticket(&mut self) -> Option<Ticket> {
        let plan = &self.round.plan;
        let quirk = match self.rng.u16(..1024 * self.round.calm()) {
            0 => Quirk::Yields,
            1 => Quirk::Sleeps,
            2..32 if plan.nesting && self.target == 0 && self.depth < MOST_DEPTH => Quirk::Nests,
            32..48 if plan.panics => Quirk::Panics,
            48..56 if plan.panics => Quirk::PayloadPanicsOnDrop,
            56..72 if plan.panics => Quirk::ClosurePanicsOnDrop,
            72..88 if plan.panics => Quirk::ResultPanicsOnDrop,
            88..104 => Quirk::Listens,
            _ => Quirk::None,
        };
        Some(Ticket {
            id: self.round.ledger.issue(self.target, self.origin)?,
            round: Arc::clone(self.round),
            workload: self.target as u8,
            weight: 1,
            depth: self.depth,
            quirk,
        })
    }

    /// A ticket that is safe to drop on this thread, and whose result is too.
    pub fn harmless_ticket(&mut self) -> Option<Ticket> {
        let mut ticket = self.ticket()?;
        if matches!(
            ticket.quirk,
            Quirk::ClosurePanicsOnDrop | Quirk::ResultPanicsOnDrop
        ) {
            ticket.quirk = Quirk::None;
        }
        Some(ticket)
    }

    /// Random options for `ticket`'s task.
    pub fn options(&mut self, ticket: &mut Ticket) -> TaskBuilder<'a> {
        self.add_options(self.workload().task(), ticket)
    }

    pub fn add_options<'b, In>(
        &mut self,
        task: TaskBuilder<'b, In>,
        ticket: &mut Ticket,
    ) -> TaskBuilder<'b, In> {
        let task = self.add_lasting_options(task, ticket);
        match self.rng.u8(..8) {
            0 | 1 => task.start_within(moment(&mut self.rng)),
            2 => {
                self.round.ledger.note_again(ticket.id, Fact::TimeLimited);
                task.finish_within(4 * moment(&mut self.rng))
            }
            _ => task,
        }
    }

    /// Options under which nothing expires.
    pub fn add_lasting_options<'b, In>(
        &mut self,
        mut task: TaskBuilder<'b, In>,
        ticket: &mut Ticket,
    ) -> TaskBuilder<'b, In> {
        let rng = &mut self.rng;
        if rng.bool() {
            self.round.ledger.note_again(ticket.id, Fact::HasOptions);
            task = task.priority(priority(rng));
        }
        if rng.u8(..4) == 0 {
            self.round.ledger.note(ticket.id, Fact::TimeLimited);
            task = task.run_within(moment(rng));
            if ticket.quirk == Quirk::None && rng.bool() {
                ticket.quirk = Quirk::Listens;
            }
        }
        if rng.u8(..4) == 0 {
            task = task.prefer_fairness();
        }
        let limit = self.round.books[self.target].highest_limit;
        // A task that ends at once would seldom be caught running beside another.
        if limit.is_some() && rng.bool() {
            ticket.quirk = Quirk::Sleeps;
        }
        match limit {
            Some(_) if rng.u8(..8) == 0 => {
                ticket.weight = EXCLUSIVE;
                task.exclusive()
            }
            Some(limit) => {
                ticket.weight = rng.u8(1..=limit as u8);
                task.weight(ticket.weight.into())
            }
            None => task,
        }
    }

    /// Calls `submit` with a ticket under a policy, and writes down the answer.
    pub fn offer<T>(
        &mut self,
        ticket: Ticket,
        submit: impl FnOnce(Ticket) -> Result<T, SubmitError>,
    ) -> Option<(Id, T)> {
        self.offer_as(ticket.id, || submit(ticket))
    }

    /// The same, for a `submit` that has the ticket already.
    pub fn offer_as<T>(
        &mut self,
        id: Id,
        submit: impl FnOnce() -> Result<T, SubmitError>,
    ) -> Option<(Id, T)> {
        let closed = self.round.closed.load(SeqCst);
        let outer = SUBMITTING.replace(Some(id));
        let answer = submit();
        SUBMITTING.set(outer);
        assert!(
            !closed || answer.is_err(),
            "{id:?} was accepted after shutdown"
        );
        self.answered(id, answer)
    }

    /// Writes down what a submit said.
    pub fn answered<T>(&self, id: Id, answer: Result<T, SubmitError>) -> Option<(Id, T)> {
        let accepted = self.granted(answer);
        self.round.ledger.note(
            id,
            if accepted.is_some() {
                Fact::Accepted
            } else {
                Fact::Refused
            },
        );
        Some((id, accepted?))
    }

    /// Counts a refusal for want of room.
    pub fn granted<T>(&self, answer: Result<T, SubmitError>) -> Option<T> {
        match &answer {
            Err(SubmitError::Full) => _ = self.round.books[self.target].full.fetch_add(1, Relaxed),
            Err(SubmitError::Spawn(_)) => assert!(self.round.plan.failing_spawns),
            _ => {}
        }
        answer.ok()
    }

    pub fn keep(&mut self, accepted: Option<(Id, TaskHandle<Receipt>)>) {
        self.pending
            .extend(accepted.map(|(id, handle)| Pending { id, handle }));
    }

    pub fn take_pending(&mut self) -> Option<Pending> {
        let index = self.rng.choice(0..self.pending.len())?;
        Some(self.pending.swap_remove(index))
    }
}
