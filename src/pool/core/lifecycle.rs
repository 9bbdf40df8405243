//! From open to terminated.
//!
//! A pool terminates when it is closed, has no task, and has no *hold*. Each thread is a hold, and
//! so is a call that runs or drops a task that has no place. Only something that has a task or a
//! hold can add a task to a closed pool.

/// Forward only.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Stage {
    #[default]
    Open,
    /// Refuses new tasks and finishes accepted ones.
    Closed,
    /// Some thread is running `on_terminated`.
    Ending,
    Terminated,
}

#[derive(Default)]
pub(crate) struct Lifecycle {
    stage: Stage,
    /// `shutdown_now` has been called.
    is_stopped: bool,
    holds: usize,
    /// How many wait for the next moment at which there is no task.
    watchers: usize,
    /// How many such moments have been waited for and have come.
    idle_moments: u64,
    /// The sleeping threads have been told that a closed pool has no task left.
    drained: bool,
}

/// What follows from a look at the pool's tasks.
#[derive(Debug, Default, PartialEq)]
#[must_use]
pub(super) struct Review {
    pub(super) tell_watchers: bool,
    pub(super) dismiss_threads: bool,
    /// The caller is to run `on_terminated`, and then call [`Lifecycle::terminate`].
    pub(super) end: bool,
}

impl Lifecycle {
    pub(crate) fn stage(&self) -> Stage {
        self.stage
    }

    pub(crate) fn is_open(&self) -> bool {
        self.stage == Stage::Open
    }

    pub(crate) fn is_stopped(&self) -> bool {
        self.is_stopped
    }

    pub(super) fn stop(&mut self) {
        self.is_stopped = true;
        self.drained = false;
    }

    /// Returns whether this was the first call.
    pub(super) fn close(&mut self) -> bool {
        let first = self.is_open();
        self.stage = self.stage.max(Stage::Closed);
        first
    }

    pub(crate) fn terminate(&mut self) {
        self.stage = Stage::Terminated;
    }

    pub(crate) fn holds(&self) -> usize {
        self.holds
    }

    pub(crate) fn hold(&mut self) {
        self.holds += 1;
    }

    pub(crate) fn release(&mut self) {
        self.holds -= 1;
        // A driver leaves only when its own hold is the last.
        self.drained &= self.holds != 1;
    }

    /// Returns the number to give to [`has_been_idle`](Self::has_been_idle).
    pub(crate) fn watch(&mut self) -> u64 {
        self.watchers += 1;
        self.idle_moments
    }

    /// Undoes [`watch`](Self::watch), unless its moment has come.
    pub(crate) fn unwatch(&mut self, since: u64) {
        self.watchers -= usize::from(!self.has_been_idle(since));
    }

    pub(crate) fn has_been_idle(&self, since: u64) -> bool {
        self.idle_moments > since
    }

    /// Whether [`review`](Self::review) could have anything to say.
    pub(super) fn wants_review(&self) -> bool {
        self.watchers > 0 || self.stage == Stage::Closed
    }

    /// Must follow each change while it [`wants_review`](Self::wants_review).
    pub(super) fn review(&mut self, idle: bool) -> Review {
        let drained = idle && self.stage == Stage::Closed;
        let review = Review {
            tell_watchers: idle && self.watchers > 0,
            dismiss_threads: drained && !self.drained,
            end: drained && self.holds == 0,
        };
        self.drained = drained;
        if idle {
            self.watchers = 0;
        }
        self.idle_moments += u64::from(review.tell_watchers);
        if review.end {
            self.stage = Stage::Ending;
        }
        review
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_ends_once_when_closed_idle_and_not_held() {
        let mut lifecycle = Lifecycle::default();
        assert!(!lifecycle.review(true).end);
        lifecycle.hold();
        assert!(lifecycle.close() && !lifecycle.close());
        assert!(!lifecycle.review(true).end);
        lifecycle.release();
        assert!(!lifecycle.review(false).end);
        assert!(lifecycle.review(true).end);
        assert_eq!(lifecycle.review(true), Review::default());
    }

    #[test]
    fn reviews_end_when_the_last_watcher_gives_up() {
        let mut lifecycle = Lifecycle::default();
        let served = lifecycle.watch();
        _ = lifecycle.review(true);
        let (first, second) = (lifecycle.watch(), lifecycle.watch());
        lifecycle.unwatch(served);
        lifecycle.unwatch(first);
        assert!(lifecycle.wants_review());
        lifecycle.unwatch(second);
        assert!(!lifecycle.wants_review());
    }

    #[test]
    fn an_idle_moment_counts_even_if_work_has_arrived_since() {
        let mut lifecycle = Lifecycle::default();
        let since = lifecycle.watch();
        assert!(!lifecycle.review(false).tell_watchers && !lifecycle.has_been_idle(since));
        assert!(lifecycle.review(true).tell_watchers);
        _ = lifecycle.review(false);
        assert!(lifecycle.has_been_idle(since));
    }
}
