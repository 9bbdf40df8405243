//! The body of every task: it writes in the ledger, checks its workload's limit, and may panic.

use std::cell::Cell;
use std::panic::resume_unwind;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::Duration;

use workyard::{Job, current};

use crate::common::{boom, on_drop};
use crate::context;
use crate::ledger::{Fact, Id};
use crate::listener::Listener;
use crate::player::Player;
use crate::round::Round;

/// The weight that stands for `exclusive`. It is more than all other tasks can add up to.
pub const EXCLUSIVE: u8 = 100;

thread_local! {
    /// Whether the pool runs its tasks on this thread.
    pub static POOL_THREAD: Cell<bool> = const { Cell::new(false) };
    /// The task that this thread is submitting under a policy.
    pub static SUBMITTING: Cell<Option<Id>> = const { Cell::new(None) };
    /// Whether the next task to start on this thread is a `Job`.
    static BY_HAND: Cell<bool> = const { Cell::new(false) };
}

pub fn is_run_by_hand() -> bool {
    BY_HAND.get()
}

pub fn run_by_hand(job: Job) {
    BY_HAND.set(true);
    job.run();
    BY_HAND.set(false);
}

/// What a task does besides keeping the books. Two panics at once would abort, so it is one thing.
#[derive(Clone, Copy, PartialEq)]
pub enum Quirk {
    None,
    Yields,
    Sleeps,
    /// It holds an `on_cancel` guard for a moment.
    Listens,
    /// It makes a move of its own.
    Nests,
    Panics,
    PayloadPanicsOnDrop,
    ClosurePanicsOnDrop,
    ResultPanicsOnDrop,
}

/// Small enough for `execute` to store inline.
pub struct Ticket {
    pub round: Arc<Round>,
    pub id: Id,
    pub workload: u8,
    pub weight: u8,
    /// How many tasks lie between it and a player's own thread.
    pub depth: u8,
    pub quirk: Quirk,
}

impl Ticket {
    pub fn task(self) -> impl FnOnce() -> Receipt + Send {
        move || self.run()
    }

    pub fn run(mut self) -> Receipt {
        let quirk = std::mem::replace(&mut self.quirk, Quirk::None);
        let (round, id, by_hand) = (&self.round, self.id, BY_HAND.take());
        let submitting = SUBMITTING.get() == Some(id);
        round.ledger.note(id, Fact::Started);
        context::check(&self);
        if by_hand || submitting {
            round.ledger.note(id, Fact::StartedOutside);
        } else {
            assert!(POOL_THREAD.get(), "{id:?} runs on a stranger's thread");
        }
        if by_hand && !submitting {
            round.ledger.note(id, Fact::HandedBack);
        }
        let _weight = (!by_hand).then(|| self.weigh_in());
        match quirk {
            Quirk::Yields => thread::yield_now(),
            Quirk::Sleeps => drop(current::sleep(Duration::from_micros(50))),
            Quirk::Listens => {
                let listener = Listener::new(&self, || ());
                _ = current::sleep(Duration::from_micros(fastrand::u64(..20)));
                listener.finish();
            }
            Quirk::Nests => Player::play_nested(&self),
            Quirk::Panics | Quirk::PayloadPanicsOnDrop => {
                round.ledger.note(id, Fact::Panicked);
                resume_unwind(Box::new(self.receipt(quirk == Quirk::PayloadPanicsOnDrop)));
            }
            _ => {}
        }
        round.ledger.note(id, Fact::Returned);
        self.receipt(quirk == Quirk::ResultPanicsOnDrop)
    }

    /// A run of a series, other than its last.
    pub fn tick(&self) {
        context::check(self);
        // A run that `shutdown_now` handed back is in no counter.
        if BY_HAND.take() {
            return;
        }
        let _weight = self.weigh_in();
        assert!(
            POOL_THREAD.get(),
            "{:?} runs on a stranger's thread",
            self.id
        );
        self.round.books[usize::from(self.workload)]
            .ticks
            .fetch_add(1, Relaxed);
    }

    /// One poll of a future, for as long as the guard lives.
    pub fn poll(&self) -> Option<impl Sized> {
        context::check(self);
        (!is_run_by_hand()).then(|| {
            assert!(
                POOL_THREAD.get(),
                "{:?} is polled on a stranger's thread",
                self.id
            );
            self.weigh_in()
        })
    }

    /// For a task that has no handle. Only its submitter could pass a cancellation on to it.
    pub fn run_detached(self) {
        // Asking takes the pool's lock.
        let hears = self.round.now_and_then(1) && current::is_cancelled();
        let is_spared = !hears || self.depth > 0 || self.round.may_stop_any_task();
        assert!(is_spared, "{:?} hears another task's cancellation", self.id);
        self.run().redeem();
    }

    /// Counts this task's weight as running until the guard is dropped.
    fn weigh_in(&self) -> impl Sized {
        let books = &self.round.books[usize::from(self.workload)];
        let weight = usize::from(self.weight);
        books.highest_limit.map(|limit| {
            let others = books.running_weight.fetch_add(weight, Relaxed);
            let fits = others == 0 || others + weight <= limit;
            assert!(
                fits,
                "{:?} of weight {weight} runs beside {others}: limit {limit}",
                self.id
            );
            on_drop(move || _ = books.running_weight.fetch_sub(weight, Relaxed))
        })
    }

    fn receipt(&self, panics_on_drop: bool) -> Receipt {
        Receipt {
            round: Arc::clone(&self.round),
            id: self.id,
            panics_on_drop,
        }
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.round.ledger.note(self.id, Fact::ClosureDropped);
        self.round.call_back();
        if self.quirk == Quirk::ClosurePanicsOnDrop && !thread::panicking() {
            boom::<()>();
        }
    }
}

/// A task's result, or the payload of its panic.
pub struct Receipt {
    round: Arc<Round>,
    id: Id,
    panics_on_drop: bool,
}

impl Receipt {
    /// Drops it without a panic, and says whose it was.
    pub fn redeem(mut self) -> Id {
        self.panics_on_drop = false;
        self.id
    }
}

impl Drop for Receipt {
    fn drop(&mut self) {
        self.round.ledger.note(self.id, Fact::ResultDropped);
        self.round.call_back();
        if self.panics_on_drop && !thread::panicking() {
            boom::<()>();
        }
    }
}
