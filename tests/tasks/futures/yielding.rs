//! A future that wakes itself goes to the back of its queue, and keeps nothing else from running.

use std::future::poll_fn;
use std::task::Poll;

use workyard::{Priority, TaskError, TaskHandle, ThreadPoolExecutor, Workload};

use crate::common::*;

/// How many futures yield on one thread: one is alone, and four take turns.
const CROWDS: [usize; 2] = [1, 4];

/// Futures that yield for ever. Dropping this cancels them, so a test that fails still ends.
struct Yielders {
    handles: Vec<TaskHandle<()>>,
    polls: Vec<Counter>,
    drops: Counter,
}

impl Yielders {
    fn on(workload: &Workload, count: usize) -> Self {
        let polls = Vec::from_iter((0..count).map(|_| Counter::new()));
        let drops = Counter::new();
        let spawn = |polls: &Counter| {
            let (polls, token) = (polls.clone(), drops.token());
            let future = poll_fn(move |cx| {
                let _owned = &token;
                polls.bump();
                cx.waker().wake_by_ref();
                Poll::Pending
            });
            workload.spawn(future).unwrap()
        };
        Self {
            handles: polls.iter().map(spawn).collect(),
            polls,
            drops,
        }
    }

    /// Returns once each has been polled a few times more, and so the short cuts are in use.
    #[track_caller]
    fn await_rounds(&self) {
        for polls in &self.polls {
            let before = polls.get();
            eventually("each is polled", || polls.get() > before + 3);
        }
    }
}

impl Drop for Yielders {
    fn drop(&mut self) {
        self.handles.iter().for_each(|it| _ = it.cancel());
    }
}

/// Runs `test` on pools of one thread, with each crowd, with and without deques.
fn among_yielders(test: impl Fn(&ThreadPoolExecutor, &mut Yielders)) {
    let _watchdog = watchdog();
    for (count, work_stealing) in CROWDS.into_iter().flat_map(|it| [(it, false), (it, true)]) {
        let pool = sized(1, 16).work_stealing(work_stealing).build().unwrap();
        let mut yielders = Yielders::on(&pool, count);
        yielders.await_rounds();
        test(&pool, &mut yielders);
    }
}

#[test]
fn every_kind_of_task_gets_in() {
    among_yielders(|pool, yielders| {
        let (other, lane) = (pool.workload("other").build().unwrap(), limited(pool, 1));
        let kinds: [&dyn Fn() -> TaskHandle<()>; 9] = [
            &|| pool.submit(|| ()).unwrap(),
            &|| pool.spawn(yield_now()).unwrap(),
            &|| other.submit(|| ()).unwrap(),
            &|| lane.submit(|| ()).unwrap(),
            &|| pool.task().priority(Priority::High).submit(|| ()).unwrap(),
            &|| pool.task().tenant(1).submit(|| ()).unwrap(),
            &|| pool.task().in_order(1).submit(|| ()).unwrap(),
            &|| pool.schedule(ms(1), || ()).unwrap(),
            &|| inside(pool, |pool| pool.submit(|| ()).unwrap()),
        ];
        // The second of a kind finds the terms that the first has left.
        for submit in kinds.into_iter().flat_map(|it| [it, it]) {
            yielders.await_rounds();
            outcome(submit()).unwrap();
        }
    });
}

#[test]
fn a_low_task_gets_in_once_the_workload_that_yields_is_low_too() {
    among_yielders(|pool, yielders| {
        let other = pool.workload("other").priority(Priority::Low);
        let other = other.build().unwrap();
        let task = other.submit(|| ()).unwrap();
        yielders.await_rounds();
        assert!(!task.is_finished());
        Workload::reconfigure(pool, |it| it.priority = Priority::Low).unwrap();
        outcome(task).unwrap();
    });
}

#[test]
fn the_counts_stay_exact_and_a_cancel_ends_each() {
    among_yielders(|pool, yielders| {
        let count = yielders.handles.len();
        join_all(queue(pool, 5));
        for left in (1..=count).rev() {
            yielders.await_rounds();
            let stats = pool.stats();
            assert_eq!((stats.active + stats.queued, stats.suspended), (left, 0));
            yielders.await_rounds();
            let (handle, _) = (yielders.handles.pop().unwrap(), yielders.polls.pop());
            assert!(!handle.cancel());
            assert_is!(outcome(handle), Err(TaskError::Cancelled));
            assert_eq!(yielders.drops.get(), count - left + 1);
        }
        let stats = finish(pool);
        assert_eq!((stats.completed, stats.cancelled), (5, count as u64));
    });
}

#[test]
fn shutdown_now_ends_them_all() {
    among_yielders(|pool, yielders| {
        assert!(pool.shutdown_now().is_empty());
        assert_eq!(finish(pool).cancelled, yielders.handles.len() as u64);
        assert_eq!(yielders.drops.get(), yielders.handles.len());
    });
}

#[test]
fn a_smaller_pool_or_a_new_limit_takes_effect() {
    let _watchdog = watchdog();
    for (count, shrinks) in [(2, false), (2, true), (6, false), (6, true)] {
        let pool = fixed(2, 16);
        let workload = pool.workload("yielding").build().unwrap();
        let yielders = Yielders::on(&workload, count);
        yielders.await_rounds();
        if shrinks {
            resize(&pool, 1, 1);
            await_stats(&pool, |stats| stats.threads == 1);
        } else {
            (workload.reconfigure(|it| it.max_concurrency = Some(1))).unwrap();
            await_stats(&pool, |stats| stats.active <= 1);
        }
        yielders.await_rounds();
        assert!(pool.stats().active <= 1);
    }
}

/// Every task has a deadline, so the queue watches only its front, until a future moves to the back.
#[test]
fn a_deadline_behind_a_future_that_has_swapped_expires() {
    let _watchdog = watchdog();
    for time in [ms(50), ms(500), ms(5000)] {
        let (pool, blocked) = (fixed(1, 9), Gate::new());
        let (gate, task) = (occupy(&pool, 1), || pool.task().start_within(time));
        task().spawn(yield_now()).unwrap();
        let blocker = task().submit(blocked.task()).unwrap();
        task().execute(|| ()).unwrap();
        // That empties the intake.
        pool.stats();
        gate.open();
        eventually("it starts or expires", || {
            blocked.arrivals() == 1 || blocker.is_finished()
        });
        if blocked.arrivals() == 1 {
            let late = task().submit(|| ()).unwrap();
            let ended = late.join_timeout(PATIENCE / 2);
            blocked.open();
            assert_is!(ended.expect("it ends in time"), Err(TaskError::Expired));
            return;
        }
    }
    panic!("the thread never got to the second task in time");
}
