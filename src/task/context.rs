//! What the calling thread is to the pools, and what it is doing for them.
//!
//! Each run of a task is a *frame*. Frames stack up when one task runs inside another, of any pool.
//! The context has no destructor, so it can be used while the thread's other locals are being
//! destroyed. It frees its lists as they become empty instead.

use std::any::Any;
use std::cell::RefCell;
use std::mem::{self, ManuallyDrop};
use std::sync::Arc;
use std::task::Waker;

use super::activity::{Activity, Recorder, Run};
use super::cancellation::{Caller, Signal};
use super::holdings::{Holdings, Resource};
pub(crate) use super::holdings::{PoolId, WorkloadId};
use super::wait::Awaits;
use super::{Footprint, Id, Runnable, Task, TaskInfo, Weight};
use crate::sync::{Deadline, thread_local};
use crate::unwind;

/// What a pool started a thread for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    Worker,
    /// It runs a task that a waiter must not run on its own stack.
    Spare,
    /// A worker or a spare that the pool no longer counts.
    Retired,
    Timer,
}

struct Frame {
    pool: PoolId,
    caller: Caller,
    /// The workload that counts the task as running.
    running: Option<usize>,
    /// What the task holds there, if it has options.
    footprint: Option<Footprint>,
}

impl Frame {
    fn held(&self) -> impl Iterator<Item = (Resource, Weight)> + use<> {
        let (task, pool) = (self.caller.task.as_deref(), self.pool);
        let token = task.and_then(Runnable::token);
        let footprint = self.footprint.unwrap_or_default();
        let in_workload = self.running.into_iter().flat_map(move |key| {
            let (workload, task) = (WorkloadId { pool, key }, footprint);
            [
                Some((Resource::Workload(workload), task.weight)),
                (task.tenant).map(|tag| (Resource::Tenant(workload, tag), Weight::ONE)),
                (task.order).map(|tag| (Resource::Turn(workload, tag), Weight::ONE)),
            ]
        });
        let own = [
            task.map(|task| (Resource::Task(Id::of(task)), Weight::ONE)),
            token.map(|token| (Resource::Batch(Id::of(&**token)), Weight::ONE)),
        ];
        own.into_iter().chain(in_workload).flatten()
    }
}

struct Context {
    /// The pool that started this thread.
    home: Option<(PoolId, Role)>,
    /// This thread's deque in that pool.
    deque: Option<Box<dyn Any>>,
    /// The pools whose driver this thread owns.
    driven: Vec<PoolId>,
    frames: Vec<Frame>,
    /// It shows the frames to other threads, and so many pools are looking.
    recorder: Option<(Recorder, usize)>,
    /// What the first `indexed` frames hold. It is kept from one wait to the next, so that a wait
    /// costs no more on a deep stack. The top frame can change, so it is there only during a wait.
    holdings: Holdings,
    indexed: usize,
    /// The pools that cannot terminate until a call on this thread returns.
    holds: Vec<PoolId>,
    /// The workload whose line this thread is waking, and the wakers that it has yet to call.
    waking: Option<(WorkloadId, Vec<Waker>)>,
    /// How many of its waits for a place in a row have ended without one, to break a deadlock.
    overdrafts: usize,
    /// What the innermost future that it is polling awaits.
    awaits: Option<Awaits>,
    stack: Stack,
}

impl Context {
    const fn new() -> Self {
        Self {
            home: None,
            deque: None,
            driven: Vec::new(),
            frames: Vec::new(),
            recorder: None,
            holdings: Holdings::new(),
            indexed: 0,
            holds: Vec::new(),
            waking: None,
            overdrafts: 0,
            awaits: None,
            stack: Stack {
                size: 0,
                extensions: 0,
            },
        }
    }

    #[inline]
    fn unindex_top(&mut self) {
        if self.indexed > 0 && self.indexed == self.frames.len() {
            self.indexed -= 1;
            let held = self.frames[self.indexed].held();
            held.for_each(|(resource, _)| self.holdings.remove(resource));
        }
    }

    fn current_run(&self) -> Option<Run> {
        self.recorder.as_ref()?.0.slot(self.frames.len())?.current()
    }

    fn caller(&self) -> Option<Caller> {
        let caller = self.frames.last()?.caller.clone();
        Some(Caller {
            run: self.current_run(),
            ..caller
        })
    }

    /// The top frame's run is over, though the frame may still hold its task.
    #[inline(always)]
    fn end_run(&mut self) -> Option<&mut Frame> {
        if let Some(slot) = self
            .recorder
            .as_ref()
            .and_then(|it| it.0.slot(self.frames.len()))
        {
            slot.end();
        }
        let frame = self.frames.last_mut()?;
        frame.running = None;
        Some(frame)
    }

    /// The pools that count this thread among theirs.
    fn pools(&self) -> impl Iterator<Item = PoolId> {
        let counted = |&(_, role): &_| matches!(role, Role::Worker | Role::Spare);
        let home = self.home.filter(counted).map(|(pool, _)| pool);
        self.driven.iter().copied().chain(home)
    }
}

/// What [`stack`](super::stack) knows of the thread.
#[derive(Clone, Copy)]
pub(super) struct Stack {
    /// The most that has been seen free on the thread's own stack.
    pub(super) size: usize,
    /// How many fresh stacks are in use.
    pub(super) extensions: usize,
}

/// `f` must run no users' code.
#[inline(always)]
fn with<R>(f: impl FnOnce(&mut Context) -> R) -> R {
    thread_local! {
        static CONTEXT: ManuallyDrop<RefCell<Context>> =
            const { ManuallyDrop::new(RefCell::new(Context::new())) };
    }
    let with = CONTEXT.try_with(|context| f(&mut context.borrow_mut()));
    with.expect("it has no destructor, so it is always there")
}

fn pop<T>(list: &mut Vec<T>) -> Option<T> {
    let last = list.pop();
    if list.is_empty() {
        *list = Vec::new();
    }
    last
}

pub(crate) fn set_role(pool: PoolId, role: Role) {
    with(|context| context.home = Some((pool, role)));
}

/// What this thread is to `pool`, if that started it.
#[inline]
pub(crate) fn role_in(pool: PoolId) -> Option<Role> {
    with(|context| context.home).and_then(|(home, role)| (home == pool).then_some(role))
}

pub(crate) fn set_deque(deque: Option<Box<dyn Any>>) {
    let _old = with(|context| mem::replace(&mut context.deque, deque));
}

/// Lends `f` this thread's deque in `pool`, if it has one. `f` must run no users' code.
#[inline]
pub(crate) fn with_deque<D: Any, R>(pool: PoolId, f: impl FnOnce(Option<&D>) -> R) -> R {
    with(|context| {
        let at_home = context.home.is_some_and(|(home, _)| home == pool);
        let deque = context.deque.as_deref().filter(|_| at_home);
        f(deque.and_then(<dyn Any>::downcast_ref))
    })
}

/// Has this thread show what it runs, until each call has had its `stop_recording`.
pub(crate) fn start_recording() -> Arc<Activity> {
    with(|context| {
        let (recorder, pools) = context.recorder.get_or_insert_with(|| (Recorder::new(), 0));
        *pools += 1;
        Arc::clone(recorder.activity())
    })
}

pub(crate) fn stop_recording() {
    with(|context| {
        context.recorder.take_if(|(_, pools)| {
            *pools -= 1;
            *pools == 0
        });
    });
}

pub(crate) fn start_driving(pool: PoolId) {
    with(|context| context.driven.push(pool));
}

pub(crate) fn stop_driving(pool: PoolId) {
    with(|context| {
        context.driven.retain(|&driven| driven != pool);
        context.driven.shrink_to_fit();
    });
}

/// Whether this is one of the threads that run the tasks of `pool`.
#[inline]
pub(crate) fn is_thread_of(pool: PoolId) -> bool {
    with(|context| {
        let started = |(home, role)| home == pool && role != Role::Timer;
        context.home.is_some_and(started) || context.driven.contains(&pool)
    })
}

/// Whether a pool's progress can depend on this thread.
#[inline]
pub(crate) fn is_in_a_pool() -> bool {
    with(|context| {
        context.home.is_some() || !context.driven.is_empty() || !context.frames.is_empty()
    })
}

/// Whether a task of `pool` is anywhere on this thread's stack.
pub(crate) fn is_inside(pool: PoolId) -> bool {
    with(|context| context.frames.iter().rev().any(|frame| frame.pool == pool))
}

/// Whether `pool` counts this thread as busy with a task.
pub(crate) fn is_busy_in(pool: PoolId) -> bool {
    let busy = |frame: &Frame| frame.pool == pool && frame.running.is_some();
    with(|context| context.frames.iter().rev().any(busy))
}

pub(crate) fn depth() -> usize {
    with(|context| context.frames.len())
}

/// Whether `pool` cannot terminate until a call on this thread returns.
pub(crate) fn is_holding(pool: PoolId) -> bool {
    with(|context| context.holds.contains(&pool))
}

/// Notes that `pool` cannot terminate during `f`, which must not unwind.
pub(crate) fn holding<R>(pool: PoolId, f: impl FnOnce() -> R) -> R {
    with(|context| context.holds.push(pool));
    let result = f();
    with(|context| pop(&mut context.holds));
    result
}

/// Runs `f`, which must not unwind, in a new frame for tasks of the pool that owns `signal`.
///
/// They hear whatever pools the frames below them hear, and their own if `heeds_stop`.
pub(crate) fn in_frame<R>(signal: &Arc<Signal>, heeds_stop: bool, f: impl FnOnce() -> R) -> R {
    with(|context| {
        let below = context.frames.last().map(|frame| &frame.caller.signals);
        let heard = || below.into_iter().flat_map(|signals| signals.iter());
        let adds = heeds_stop && !heard().any(|heard| Arc::ptr_eq(heard, signal));
        let signals = match below {
            Some(signals) if !adds => Arc::clone(signals),
            _ => heard().chain(adds.then_some(signal)).cloned().collect(),
        };
        context.frames.push(Frame {
            pool: Id::of(&**signal),
            caller: Caller {
                signals,
                task: None,
                run: None,
                stop_by: None,
            },
            running: None,
            footprint: None,
        });
        if let Some((recorder, _)) = &mut context.recorder {
            recorder.enter(context.frames.len(), Id::of(&**signal));
        }
    });
    let result = f();
    let _frame = with(|context| {
        let frame = pop(&mut context.frames);
        context.unindex_top();
        if let Some((recorder, _)) = &mut context.recorder {
            recorder.leave(context.frames.len());
        }
        frame
    });
    result
}

/// Begins a run of a task of workload `key` in the top frame. `set_finished` must follow, and if the
/// task has a handle, `clear_task`.
#[inline(always)]
pub(crate) fn set_task(task: &Task, key: usize, has_place: bool, name: Option<&TaskInfo>) {
    with(move |context| {
        if let Some(slot) = context
            .recorder
            .as_ref()
            .and_then(|it| it.0.slot(context.frames.len()))
        {
            slot.begin(key, task.source(), name);
        }
        let Some(frame) = context.frames.last_mut() else {
            return;
        };
        frame.running = has_place.then_some(key);
        (frame.footprint, frame.caller.stop_by) = (None, None);
        if let Some(task) = task.shared() {
            frame.caller.task = Some(Arc::clone(task));
        }
    });
}

/// Follows `set_task`, for a task that has options.
pub(crate) fn set_options(footprint: Footprint, stop_by: Deadline) {
    with(|context| {
        if let Some(frame) = context.frames.last_mut() {
            (frame.footprint, frame.caller.stop_by) = (Some(footprint), stop_by);
        }
    });
}

#[inline]
pub(crate) fn clear_task() {
    let _task = with(|context| context.end_run()?.caller.task.take());
}

/// The top frame's task is about to give its place back.
#[inline(always)]
pub(crate) fn set_finished() {
    with(|context| _ = context.end_run());
}

/// Whether the top frame's task runs in a place of its workload.
pub(super) fn holds_place() -> bool {
    with(|context| {
        context
            .frames
            .last()
            .is_some_and(|frame| frame.running.is_some())
    })
}

pub(crate) fn current_run() -> Option<Run> {
    with(|context| context.current_run())
}

pub(super) fn caller() -> Option<Caller> {
    with(|context| context.caller())
}

/// The running task, if it belongs to `pool`.
pub(crate) fn caller_in(pool: PoolId) -> Option<Caller> {
    with(|context| {
        context.frames.last().filter(|frame| frame.pool == pool)?;
        context.caller()
    })
}

pub(super) fn is_cancelled() -> bool {
    caller().is_some_and(|caller| caller.is_cancelled())
}

/// Takes all that this thread holds, for the time of a wait.
pub(super) fn suspend() -> Holdings {
    with(|context| {
        let mut holdings = mem::take(&mut context.holdings);
        for (depth, frame) in context.frames.iter().enumerate().skip(context.indexed) {
            frame.held().for_each(|held| holdings.add(held, depth));
        }
        let threads = (context.pools()).map(|pool| (Resource::Threads(pool), Weight::ONE));
        threads.for_each(|held| holdings.add(held, 0));
        context.indexed = context.frames.len();
        holdings
    })
}

pub(super) fn resume(mut holdings: Holdings) {
    with(|context| {
        (context.pools()).for_each(|pool| holdings.remove(Resource::Threads(pool)));
        context.holdings = holdings;
        context.unindex_top();
    });
}

/// Wakes a future that has been handed a place in `workload`.
///
/// Its waker may drop it, which hands the place to the next future, and so on down the line. Those
/// wake-ups are left to the outermost call, so that they do not nest.
pub(crate) fn wake_in_line(workload: WorkloadId, waker: Waker) {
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

/// Runs `poll`, which must not unwind, and adds to `awaits` the tasks that it finds pending.
#[inline]
pub(super) fn polling<R>(awaits: Awaits, poll: impl FnOnce() -> R) -> (R, Awaits) {
    let outer = with(|context| context.awaits.replace(awaits));
    let result = poll();
    let awaits = with(|context| mem::replace(&mut context.awaits, outer));
    (result, awaits.unwrap_or_default())
}

/// Calls `f`, which must run no users' code, if this thread is polling a pool's future.
pub(super) fn with_awaits(f: impl FnOnce(&mut Awaits)) {
    with(|context| context.awaits.as_mut().map(f));
}

pub(super) fn overdrafts() -> usize {
    with(|context| context.overdrafts)
}

pub(super) fn set_overdrafts(count: usize) {
    with(|context| context.overdrafts = count);
}

pub(super) fn with_stack<R>(f: impl FnOnce(&mut Stack) -> R) -> R {
    with(|context| f(&mut context.stack))
}
