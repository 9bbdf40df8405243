//! What the tasks of one batch share: a count, a cancellation, and the thread that waits for them.

use std::collections::VecDeque;
use std::ops::ControlFlow;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use super::unfinished::Unfinished;
use crate::error::SubmitError;
use crate::policy::RejectionPolicy;
use crate::pool::{WorkloadRef, submit};
use crate::sync::{
    AtomicBool, AtomicUsize, CachePadded, Deadline, Event, Listener, Mutex, deadline_after,
    earlier, spin_until,
};
use crate::task::{
    Awaited, Host, Id, Joinable, Members, Options, Runnable, Runs, Source, Task, TaskHandle,
    TaskId, Token, Watcher, context, once_cell,
};
use crate::task_builder::{Choices, TaskBuilder};
use crate::unwind::Panic;

/// How many tasks a batch may have beyond its workload's places before its owner stops to run them.
/// Up to there it runs none in a submit, since they may be waiting for what it does next.
const OVERDRAFT: usize = 256;

pub(super) struct Batch {
    workload: Arc<WorkloadRef>,
    token: Arc<Token>,
    /// The run that made it, if that is in a pool.
    owner: Option<Option<(Id, TaskId)>>,
    /// How many unfinished tasks it may have. `Relaxed`: only the owner uses it, as a cache.
    allowance: AtomicUsize,
    /// Tasks that have been made and have not finished.
    unfinished: CachePadded<AtomicUsize>,
    /// While a caller lets results gather: how many unfinished tasks to wake it at.
    notify_at: AtomicUsize,
    /// The keys of finished tasks, in order, if they have keys.
    finished: CachePadded<Mutex<VecDeque<usize>>>,
    members: CachePadded<Unfinished>,
    /// Its owner has begun to take results one by one. `Relaxed`: the pool's lock orders its uses.
    is_collecting: AtomicBool,
    /// A thread of some pool waits for it. Until then `members` is not kept.
    awaited_inside: AtomicBool,
    kind: Kind,
    /// Where its tasks were written, if they are wrapped in closures of this crate's.
    source: OnceLock<Source>,
    /// When its tasks that have not started expire, and its owner stops waiting.
    deadline: Deadline,
    /// The first panic that no handle delivered, if this is a scope.
    panic: Mutex<Option<Panic>>,
    /// A task that somebody waits for has finished, a task has been queued, or it is cancelled.
    changed: CachePadded<Event>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    /// Part of the calling task's work, if that is one of this pool's.
    Nested,
    /// The same, and it takes its tasks' unheard panics.
    Scope,
    /// The same as `Nested`, and any one task may be all that it needs.
    Race,
    Independent,
}

/// A task's link to its batch.
pub(super) struct Member {
    batch: Arc<Batch>,
    key: Option<usize>,
}

impl Watcher for Member {
    fn takes_panics(&self) -> bool {
        self.batch.kind == Kind::Scope
    }

    fn token(&self) -> Option<&Arc<Token>> {
        Some(&self.batch.token)
    }

    fn source(&self) -> Option<Source> {
        self.batch.source.get().copied()
    }

    fn keep(&self, panic: Panic) -> Option<Panic> {
        let mut first = self.batch.panic.lock();
        if self.takes_panics() && first.is_none() {
            first.replace(panic)
        } else {
            Some(panic)
        }
    }

    /// Reports the key before the place is free, so that a poll after `wait_idle` finds it.
    fn resolved(&self) {
        if let Some(key) = self.key {
            self.batch.finished.lock().push_back(key);
        }
    }

    fn finished(&self) {
        let batch = &self.batch;
        // `SeqCst`, with the load in `is_done`: what the task did comes before its scope's end.
        let left = batch.unfinished.fetch_sub(1, SeqCst) - 1;
        let notify_at = batch.notify_at.load(SeqCst);
        // A pool's thread hears of each end, since that may have been its last way out of a deadlock.
        let is_news = self.key.is_some() || batch.awaited_inside.load(SeqCst);
        if left == 0 || left == notify_at || is_news && left < notify_at {
            batch.changed.notify_all();
        }
    }
}

impl Batch {
    /// Returns the batch of a builder's tasks, and their options. `Duration::MAX` is no time limit.
    pub(super) fn new(tasks: TaskBuilder<'_>, kind: Kind, time: Duration) -> (Arc<Self>, Choices) {
        let (workload, mut choices) = tasks.into_choices();
        // Tasks that make up one job share a deadline.
        if let Some(time) = choices.within.finish.filter(|_| kind != Kind::Independent) {
            choices.options.edit().finish_by = workload.pool().deadline_after(time);
        }
        let deadline = (time < Duration::MAX)
            .then(|| workload.pool().deadline_after(time))
            .flatten();
        // A batch in another pool is not cancelled with its parent, but its tasks know the deadline.
        let parent = (kind != Kind::Independent)
            .then(context::cancellation)
            .flatten()
            .map(|it| it.0);
        let due_by = earlier(deadline, parent.as_ref().and_then(|it| it.due_by()));
        let parent = parent.filter(|_| context::is_inside(workload.pool().id()));
        let token = Token::new(parent.as_ref().and_then(|it| it.stop_by()), due_by);
        parent.inspect(|it| it.adopt(&token));
        let inside = context::is_in_a_pool();
        let batch = Arc::new(Self {
            workload: workload.into_owned(),
            token,
            owner: inside.then(context::current_task),
            allowance: AtomicUsize::new(OVERDRAFT),
            unfinished: CachePadded::default(),
            notify_at: AtomicUsize::new(usize::MAX),
            finished: CachePadded::default(),
            members: CachePadded::default(),
            is_collecting: AtomicBool::new(false),
            awaited_inside: AtomicBool::new(inside),
            kind,
            source: OnceLock::new(),
            deadline,
            panic: Mutex::default(),
            changed: CachePadded::default(),
        });
        (batch, choices)
    }

    pub(super) fn workload(&self) -> &Arc<WorkloadRef> {
        &self.workload
    }

    /// When its owner stops waiting. That is in real time, whatever the pool's clock.
    pub(super) fn deadline(&self) -> Deadline {
        deadline_after(self.deadline? - self.workload.pool().now())
    }

    pub(super) fn is_overdue(&self) -> bool {
        self.deadline
            .is_some_and(|at| at <= self.workload.pool().now())
    }

    /// Where its owner may run one of its tasks, if it needs only some of them.
    pub(super) fn runs_any(&self) -> Runs {
        if self.deadline.is_some() {
            // A driver has no spare threads to turn to.
            return match self.workload.is_driven() && self.workload.on_own_thread() {
                true => Runs::Never,
                false => Runs::OnlyAside,
            };
        }
        // With one thread, no other task could finish first.
        match self.kind == Kind::Race && self.workload.max_threads() > 1 {
            true => Runs::Aside,
            false => Runs::Inline,
        }
    }

    /// Says that its tasks, which are all of one type, only wrap closures like this one.
    pub(super) fn wraps<F>(&self, closure: &F) {
        self.source.get_or_init(|| Source::of_value(closure));
    }

    /// Makes a task of this batch. It counts as unfinished until it has run or been aborted.
    pub(super) fn cell<'a, T: Send + 'a>(
        self: &Arc<Self>,
        f: impl FnOnce() -> T + Send + 'a,
        key: Option<usize>,
    ) -> Arc<dyn Joinable<T> + 'a> {
        self.unfinished.fetch_add(1, SeqCst);
        let batch = Arc::clone(self);
        once_cell(f, Member { batch, key })
    }

    pub(super) fn pair<T>(
        &self,
        cell: Arc<dyn Joinable<T>>,
        mut options: Options,
    ) -> (Task, TaskHandle<T>) {
        if self
            .deadline
            .is_some_and(|at| options.start_by().is_none_or(|own| at <= own))
        {
            let details = options.edit();
            (details.start_by, details.times_out) = (self.deadline, true);
        }
        TaskHandle::pair(cell, options, self.workload.clone())
    }

    /// Submits one of its tasks, to meet `policy` or else the workload's own.
    pub(super) fn submit(
        self: &Arc<Self>,
        task: Task,
        policy: Option<RejectionPolicy>,
    ) -> Result<(), SubmitError> {
        let cell = self.awaited_inside.load(Relaxed).then(|| cell_of(&task));
        submit::submit(&self.workload, task, policy)?;
        cell.into_iter().for_each(|cell| self.note(cell));
        Ok(())
    }

    /// Submits one of its tasks, waiting for a place or, on a pool thread, going without.
    pub(super) fn submit_pinned(self: &Arc<Self>, task: Task) -> Result<(), SubmitError> {
        let cell = self.awaited_inside.load(Relaxed).then(|| cell_of(&task));
        let mut listener = Listener::default();
        let submitted = submit::submit_pinned(&self.workload, task, |waker| {
            self.changed.listen(&mut listener, waker);
            self.is_cancelled()
        });
        self.changed.forget(&mut listener);
        submitted?;
        if let Some(cell) = cell {
            self.note(cell);
            self.work_off_overdraft();
        }
        Ok(())
    }

    /// Keeps the owner from queuing without bound. It has to wait for the batch in any case, so it may
    /// run the oldest tasks. Any other submitter may be what they wait for, and goes on at once.
    fn work_off_overdraft(self: &Arc<Self>) {
        let is_within = || self.unfinished.load(SeqCst) <= self.allowance.load(Relaxed);
        if is_within() || self.owner != Some(context::current_task()) {
            return;
        }
        let (places, _) = self.workload.room();
        (self.allowance).store(places.saturating_add(OVERDRAFT), Relaxed);
        self.wait(self.runs_any(), self.deadline(), || {
            (is_within() || self.is_cancelled()).then_some(())
        });
    }

    /// For an owner that waits for any result on a pool's thread, to which the batch may have moved
    /// with its `tasks`.
    pub(super) fn move_inside(&self, tasks: impl Iterator<Item = Arc<dyn Runnable>>) {
        self.is_collecting.store(true, Relaxed);
        if !self.awaited_inside.swap(true, SeqCst) {
            self.members.replace(tasks.collect());
        }
    }

    fn note(&self, task: Arc<dyn Runnable>) {
        self.members.push(task);
        self.changed.notify_all();
    }

    /// Blocks until `answer` has one, or else returns `None` at the deadline. `runs` says where the
    /// waiter may start the batch's tasks.
    pub(super) fn wait<R>(
        self: &Arc<Self>,
        runs: Runs,
        deadline: Deadline,
        mut answer: impl FnMut() -> Option<R>,
    ) -> Option<R> {
        const SPIN: Duration = Duration::from_micros(8);
        const SPIN_GAP: Duration = Duration::from_nanos(500);
        let mut early = answer();
        if early.is_none() && !self.workload.on_own_thread() {
            spin_until(SPIN, SPIN_GAP, || {
                early = answer();
                early.is_some()
            });
        }
        if early.is_some() {
            return early;
        }

        let mut listener = Listener::default();
        let awaited = Awaited::Batch(self.clone());
        self.workload.wait(awaited, runs, deadline, &mut |waker| {
            self.changed.listen(&mut listener, waker);
            early = answer();
            early.is_some()
        });
        self.changed.forget(&mut listener);
        early
    }

    /// Gives most of the unfinished tasks a moment to finish, so that a caller who is faster than
    /// they are is woken once for many results instead of once for each.
    pub(super) fn let_gather(&self) {
        const MOMENT: Duration = Duration::from_micros(500);
        const WORTHWHILE: usize = 4;
        let few = self.unfinished.load(SeqCst) / 4;
        if few < WORTHWHILE || context::is_in_a_pool() {
            return;
        }
        self.notify_at.store(few, SeqCst);
        self.changed.wait_until(deadline_after(MOMENT), || {
            self.unfinished.load(SeqCst) <= few
        });
        self.notify_at.store(usize::MAX, SeqCst);
    }

    pub(super) fn has_finished(&self) -> bool {
        !self.finished.lock().is_empty()
    }

    pub(super) fn changed(&self) -> &Event {
        &self.changed
    }

    pub(super) fn next_finished(&self) -> Option<usize> {
        self.finished.lock().pop_front()
    }

    /// Takes back the report of a task that has just been refused, so that refusals do not pile up.
    pub(super) fn forget_key(&self, key: usize) {
        let mut finished = self.finished.lock();
        if let Some(index) = finished.iter().rposition(|&finished| finished == key) {
            finished.remove(index);
        }
    }

    pub(super) fn is_done(&self) -> bool {
        self.unfinished.load(SeqCst) == 0
    }

    /// Keeps its queued tasks from starting, and asks the running ones to stop. Returns whether this
    /// was the first call.
    pub(super) fn cancel(&self) -> bool {
        let first = self.token.cancel();
        if first {
            self.changed.notify_all();
        }
        first
    }

    pub(super) fn is_cancelled(&self) -> bool {
        self.token.is_cancelled(|| self.workload.pool().now())
    }

    /// Ends its part: forgets its tasks, which refer back to it, and returns the unheard panic.
    pub(super) fn close(&self) -> Option<Panic> {
        self.members.replace(VecDeque::new());
        self.panic.lock().take()
    }
}

impl Members for Batch {
    fn unfinished(&self) -> usize {
        self.unfinished.load(SeqCst)
    }

    fn has_result(&self) -> bool {
        self.is_collecting.load(Relaxed) && self.has_finished()
    }

    fn visit(&self, visit: &mut dyn FnMut(&dyn Runnable) -> ControlFlow<()>) {
        self.members.visit(visit);
    }
}

fn cell_of(task: &Task) -> Arc<dyn Runnable> {
    Arc::clone(task.work.shared().expect("a task of a batch has a handle"))
}
