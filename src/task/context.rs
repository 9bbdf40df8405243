//! What the calling thread is to the pools, and what it is doing for them.
//!
//! The context has no destructor, so it can be used while the thread's other locals are being
//! destroyed. It frees its lists as they become empty instead.

use std::cell::RefCell;
use std::mem::ManuallyDrop;
use std::sync::Arc;
use std::task::Waker;

use super::{Awaits, Id, Scheduler, TaskId, TaskInfo, TenantId, ThreadId, Token, WorkloadId};
use crate::sync::thread_local;
use crate::unwind;

/// A run splits off at most this many subtasks. One that submits more is a producer like any other.
const MOST_SUBTASKS: u8 = 32;

/// What a thread is to a pool.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Role {
    #[default]
    Worker,
    /// It runs a task that a waiter must not run on its own stack.
    Spare,
    Driver,
    /// It runs a task outside the pool, by a rejection policy or as a job.
    Guest,
    Timer,
}

/// A pool that has a record of this thread.
#[derive(Clone)]
pub(crate) struct Home {
    pub(crate) pool: Arc<dyn Scheduler>,
    id: Id,
    pub(crate) thread: ThreadId,
    pub(crate) role: Role,
    /// How many of the pool's runs lie below this thread's innermost, and how many hear `shutdown_now`.
    runs: usize,
    stoppable_runs: usize,
}

/// One call of a task's closure, or one poll of its future.
pub(crate) struct Run {
    pub(crate) pool: Id,
    pub(crate) task: TaskId,
    pub(crate) tenant: Option<TenantId>,
    pub(crate) info: Option<Arc<TaskInfo>>,
    /// It hears its pool's `shutdown_now`.
    pub(crate) is_stoppable: bool,
    pub(crate) is_future: bool,
    pub(crate) awaits: Option<Box<Awaits>>,
    pub(crate) subtasks: u8,
    /// It is fetched from the pool on first use.
    pub(crate) token: Option<Arc<Token>>,
}

struct Context {
    /// The pool that started this thread. It stays set after the thread has left that pool.
    started_by: Option<(Id, Role)>,
    homes: Vec<Home>,
    /// The innermost run. Those below it are kept by the calls of [`nested`].
    run: Option<Run>,
    /// The pools that cannot terminate until a call on this thread returns.
    holds: Vec<Id>,
    /// The workload whose line this thread is waking, and the wakers that it has yet to call.
    waking: Option<((Id, WorkloadId), Vec<Waker>)>,
}

impl Context {
    #[inline]
    fn home(&mut self, pool: Id) -> Option<&mut Home> {
        self.homes.iter_mut().find(|it| it.id == pool)
    }

    fn count_run(&mut self, run: &Run, change: isize) {
        if let Some(home) = self.home(run.pool) {
            home.runs = home.runs.wrapping_add_signed(change);
            if run.is_stoppable {
                home.stoppable_runs = home.stoppable_runs.wrapping_add_signed(change);
            }
        }
    }
}

/// `f` must run no users' code.
#[inline(always)]
fn with<R>(f: impl FnOnce(&mut Context) -> R) -> R {
    thread_local! {
        static CONTEXT: ManuallyDrop<RefCell<Context>> = const {
            ManuallyDrop::new(RefCell::new(Context {
                started_by: None,
                homes: Vec::new(),
                run: None,
                holds: Vec::new(),
                waking: None,
            }))
        };
    }
    // Unlike `with`, this is inlined.
    let with = CONTEXT.try_with(|context| f(&mut context.borrow_mut()));
    with.expect("it has no destructor, so it is always there")
}

// The thread.

pub(crate) fn replace_started_by(by: Option<(Id, Role)>) -> Option<(Id, Role)> {
    with(|context| std::mem::replace(&mut context.started_by, by))
}

pub(crate) fn join_pool(pool: Arc<dyn Scheduler>, thread: ThreadId, role: Role) {
    let home = Home {
        id: Id::of(&*pool),
        pool,
        thread,
        role,
        runs: 0,
        stoppable_runs: 0,
    };
    with(|context| context.homes.push(home));
}

pub(crate) fn leave_pool(pool: Id) {
    // The caller has a reference to the pool, so this does not drop it.
    with(|context| {
        context.homes.retain(|it| it.id != pool);
        context.homes.shrink_to_fit();
    });
}

pub(crate) fn homes() -> Vec<Home> {
    with(|context| context.homes.clone())
}

/// This thread's record in `pool`.
#[inline]
pub(crate) fn thread_in(pool: Id) -> Option<(ThreadId, Role)> {
    with(|context| context.home(pool).map(|it| (it.thread, it.role)))
}

/// What `pool` started this thread for, if it did.
pub(crate) fn started_by(pool: Id) -> Option<Role> {
    with(|context| context.started_by).and_then(|(id, role)| (id == pool).then_some(role))
}

/// Whether this is one of the threads that run the tasks of `pool`, or was.
pub(crate) fn is_thread_of(pool: Id) -> bool {
    matches!(started_by(pool), Some(Role::Worker | Role::Spare))
        || matches!(thread_in(pool), Some((_, Role::Driver)))
}

/// Whether a pool's progress can depend on this thread.
#[inline]
pub(crate) fn is_in_a_pool() -> bool {
    with(|context| !context.homes.is_empty())
}

/// Whether `pool` cannot terminate until a call on this thread returns.
pub(crate) fn is_holding(pool: Id) -> bool {
    with(|context| context.holds.contains(&pool))
}

/// Notes that `pool` cannot terminate during `f`, which must not unwind.
pub(crate) fn holding<R>(pool: Id, f: impl FnOnce() -> R) -> R {
    with(|context| context.holds.push(pool));
    let result = f();
    with(|context| {
        context.holds.pop();
        if context.holds.is_empty() {
            context.holds = Vec::new();
        }
    });
    result
}

/// Wakes a future that has been handed a place in `workload`.
///
/// Its waker may drop it, which hands the place to the next future, and so on down the line. Those
/// wake-ups are left to the outermost call, so that they do not nest.
pub(crate) fn wake_in_line(workload: (Id, WorkloadId), waker: Waker) {
    let outermost = with(|context| match &mut context.waking {
        Some((waking, wakers)) if *waking == workload => {
            wakers.push(waker);
            None
        }
        waking => Some((waking.replace((workload, Vec::new())), waker)),
    });
    let Some((outer, first)) = outermost else {
        return;
    };
    let mut next = Some(first);
    while let Some(waker) = next {
        unwind::wake(waker);
        next = with(|context| context.waking.as_mut()?.1.pop());
    }
    with(|context| context.waking = outer);
}

// Its runs.

/// Sets the innermost run aside during `f`, which must not unwind, so that another can begin.
pub(crate) fn nested<R>(f: impl FnOnce() -> R) -> R {
    let below = with(|context| (context.run.take()).inspect(|run| context.count_run(run, 1)));
    let result = f();
    with(|context| context.run = below.inspect(|run| context.count_run(run, -1)));
    result
}

/// Makes a run the innermost, until `end_run`. The thread must have no other, or have set that aside.
#[inline(always)]
pub(crate) fn begin_run(run: impl FnOnce() -> Run) {
    with(|context| _ = context.run.get_or_insert_with(run));
}

/// Returns the run's `awaits` and `token`, as it has left them.
#[inline(always)]
pub(crate) fn end_run() -> (Option<Box<Awaits>>, Option<Arc<Token>>) {
    let run = with(|context| context.run.take()).expect("a run has begun");
    (run.awaits, run.token)
}

/// The innermost run, and its pool.
pub(crate) fn current_task() -> Option<(Id, TaskId)> {
    with(|context| context.run.as_ref().map(|run| (run.pool, run.task)))
}

#[inline]
pub(crate) fn tenant() -> Option<(TenantId, Option<Arc<TaskInfo>>)> {
    with(|context| {
        context
            .run
            .as_ref()
            .and_then(|run| Some((run.tenant?, run.info.clone())))
    })
}

/// Whether a task that is submitted to this workload now is a subtask of the innermost run.
#[inline]
pub(crate) fn count_subtask(pool: Id, workload: WorkloadId) -> bool {
    with(|context| {
        let is_parent = |run: &&mut Run| (run.pool, run.task.workload) == (pool, workload);
        context.run.as_mut().filter(is_parent).is_some_and(|run| {
            run.subtasks = run.subtasks.saturating_add(1);
            run.subtasks <= MOST_SUBTASKS
        })
    })
}

/// Whether a task of `pool` is anywhere on this thread's stack.
pub(crate) fn is_inside(pool: Id) -> bool {
    with(|context| {
        context.run.as_ref().is_some_and(|run| run.pool == pool)
            || context.home(pool).is_some_and(|home| home.runs > 0)
    })
}

/// The token and the pool of the innermost run.
///
/// A run hears the `shutdown_now` of every pool that has a run on this thread's stack.
pub(crate) fn cancellation() -> Option<(Arc<Token>, Arc<dyn Scheduler>)> {
    let (token, task, is_stoppable, home) = with(|context| {
        let run = context.run.as_ref()?;
        let (token, task, is_stoppable) = (run.token.clone(), run.task, run.is_stoppable);
        Some((token, task, is_stoppable, context.home(run.pool)?.clone()))
    })?;
    let token = token.unwrap_or_else(|| {
        let token = home.pool.token_of(task);
        let is_heard = |it: &Home| it.stoppable_runs > 0 || is_stoppable && it.id == home.id;
        let heard = homes().into_iter().filter(is_heard);
        heard.for_each(|it| it.pool.stop_token().adopt(&token));
        with(|context| Some(context.run.as_mut()?.token.replace(Arc::clone(&token))));
        token
    });
    Some((token, home.pool))
}

/// Calls `f` if this thread is polling a pool's future.
pub(super) fn with_awaits(f: impl FnOnce(&mut Awaits)) {
    let future = |context: &mut Context| {
        let run = context.run.as_mut().filter(|run| run.is_future)?;
        Some(run.awaits.take().unwrap_or_default())
    };
    // The list is taken out for the call, since sweeping it may drop a task.
    if let Some(mut awaits) = with(future) {
        f(&mut awaits);
        with(|context| Some(context.run.as_mut()?.awaits.replace(awaits)));
    }
}
