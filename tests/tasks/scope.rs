//! Tasks that borrow. They borrow from the heap, so that a memory checker sees a late use.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicPtr, AtomicUsize, Ordering::SeqCst};
use std::{ptr, thread};

use workyard::{RejectionPolicy, SubmitError, TaskError, ThreadPoolExecutor, current};

use crate::common::*;

/// A count that tasks borrow, freed as soon as it is read.
#[derive(Default)]
struct Borrowed(Box<AtomicUsize>);

impl Borrowed {
    fn touch(&self) {
        self.0.fetch_add(1, SeqCst);
    }

    /// A value whose destructor takes its time and then touches the count.
    fn lingering(&self) -> impl Send {
        on_drop(|| {
            thread::sleep(ms(5));
            self.touch();
        })
    }

    fn into_count(self) -> usize {
        self.0.into_inner()
    }
}

fn message_of<T>(body: impl FnOnce() -> T) -> &'static str {
    let payload = catch_unwind(AssertUnwindSafe(body)).err().expect("a panic");
    payload.downcast_ref::<&str>().unwrap()
}

#[test]
fn a_scoped_task_can_submit_while_it_and_its_waiting_parent_use_up_the_limit() {
    let _watchdog = watchdog();
    let pool = fixed(2, 2);
    let (workload, ran) = (limited(&pool, 2), Counter::new());
    let (inner, task) = (workload.clone(), ran.task());
    let parent = workload.submit(move || {
        inner.scope(|s| {
            s.submit(|| (0..100).for_each(|_| drop(s.submit(&task).unwrap())))
                .unwrap();
        });
    });
    outcome(parent.unwrap()).unwrap();
    assert_eq!(ran.get(), 100);
}

#[test]
fn tasks_may_borrow_mutably_and_return_borrows() {
    let _watchdog = watchdog();
    let (pool, mut numbers) = (fixed(2, 1), vec![1; 64]);
    let first = pool.scope(|scope| {
        let tasks: Vec<_> = numbers
            .chunks_mut(8)
            .map(|chunk| scope.submit(move || (chunk.fill(2), &chunk[0]).1).unwrap())
            .collect();
        tasks
            .into_iter()
            .map(|task| *task.join().unwrap())
            .sum::<i32>()
    });
    assert_eq!((first, numbers), (16, vec![2; 64]));
}

#[test]
fn a_scope_waits_for_tasks_that_its_tasks_submit() {
    let _watchdog = watchdog();
    for (threads, capacity) in [(1, 0), (1, 9), (2, 0), (3, 9)] {
        let (pool, data) = (fixed(threads, capacity), Borrowed::default());
        pool.scope(|scope| {
            for _ in 0..20 {
                scope
                    .submit(|| drop(scope.submit(|| data.touch()).unwrap()))
                    .unwrap();
            }
        });
        assert_eq!(data.into_count(), 20);
    }
}

#[test]
fn a_scope_waits_for_places_under_every_policy() {
    let _watchdog = watchdog();
    for policy in every_policy() {
        let pool = sized(1, 0).rejection_policy(policy).build().unwrap();
        let data = Borrowed::default();
        pool.scope(|scope| (0..100).for_each(|_| drop(scope.submit(|| data.touch()).unwrap())));
        assert_eq!((data.into_count(), pool.stats().saturated), (100, 0));
    }
}

#[test]
fn a_scope_never_returns_early_however_its_last_task_ends() {
    let _watchdog = watchdog();
    let pool = fixed(2, 2);
    for round in 0..1_000 {
        let data = Borrowed::default();
        pool.scope(|scope| {
            let value = on_drop(|| data.touch());
            let task = scope.submit(move || (dawdle(round), value).1).unwrap();
            dawdle(round / 7);
            if round % 2 == 0 {
                task.cancel();
            }
        });
        assert_eq!(data.into_count(), 1);
    }
}

#[test]
fn captures_and_unclaimed_results_are_destroyed_before_the_scope_returns() {
    let _watchdog = watchdog();
    let (pool, data) = (fixed(2, 5), Borrowed::default());
    pool.scope(|scope| {
        scope.submit(owning(data.lingering())).unwrap();
        scope.submit(|| data.lingering()).unwrap();
        let finished = scope.submit(|| data.lingering()).unwrap();
        eventually("it finishes", || finished.is_finished());
    });
    assert_eq!(data.into_count(), 3);
}

#[test]
fn a_handle_dropped_by_another_task_has_its_result_destroyed_in_time() {
    let _watchdog = watchdog();
    let (pool, data) = (fixed(2, 5), Borrowed::default());
    pool.scope(|scope| {
        let inner = scope.submit(|| data.lingering()).unwrap();
        scope.submit(move || inner).unwrap();
    });
    assert_eq!(data.into_count(), 1);
}

#[test]
fn a_scope_whose_body_panics_waits_and_then_resumes_that_panic() {
    let _watchdog = watchdog();
    let (pool, data) = (fixed(1, 5), Borrowed::default());
    let message = message_of(|| {
        pool.scope(|scope| {
            scope
                .submit(|| resume_unwind(Box::new("task")))
                .map(|_: workyard::ScopedHandle<()>| ())
                .unwrap();
            (0..3).for_each(|_| drop(scope.submit(owning(data.lingering())).unwrap()));
            resume_unwind(Box::new("body"));
        })
    });
    assert_eq!((message, data.into_count()), ("body", 3));
}

#[test]
fn the_first_unjoined_panic_is_resumed_after_every_task_has_ended() {
    let _watchdog = watchdog();
    let (pool, data) = (fixed(1, 5), Borrowed::default());
    let throw = |message: &'static str| move || -> () { resume_unwind(Box::new(message)) };
    let message = message_of(|| {
        pool.scope(|scope| {
            let joined = scope.submit(throw("joined")).unwrap().join();
            assert_is!(joined, Err(TaskError::Panicked(_)));
            scope.submit(throw("first")).unwrap();
            scope.submit(throw("second")).unwrap();
            scope.submit(owning(data.lingering())).unwrap();
        })
    });
    assert_eq!((message, data.into_count()), ("first", 1));
}

#[test]
fn a_panic_whose_handle_is_dropped_afterwards_is_resumed() {
    let _watchdog = watchdog();
    let pool = fixed(1, 0);
    let message = message_of(|| {
        pool.scope(|scope| {
            let task = scope.submit(boom::<()>).unwrap();
            eventually("it finishes", || task.is_finished());
        })
    });
    assert_eq!(message, "boom");
}

#[test]
fn destructors_that_panic_do_not_let_a_scope_return_early_or_hang() {
    let _watchdog = watchdog();
    let (pool, data) = (fixed(1, 5), Borrowed::default());
    let gate = occupy(&pool, 1);
    let _ = catch_unwind(AssertUnwindSafe(|| {
        pool.scope(|scope| {
            scope
                .submit(|| (on_drop(boom::<()>), data.lingering()))
                .unwrap();
            let doomed = scope
                .submit(owning((on_drop(boom::<()>), data.lingering())))
                .unwrap();
            scope.submit(owning(data.lingering())).unwrap();
            gate.open();
            doomed.cancel();
        })
    }));
    assert_eq!(data.into_count(), 3);
}

#[test]
fn a_cancelled_task_leaves_nothing_in_the_queue_that_borrows() {
    let _watchdog = watchdog();
    let (pool, data) = (fixed(1, 5), Borrowed::default());
    let gate = occupy(&pool, 1);
    pool.scope(|scope| {
        let task = scope.submit(owning(data.lingering())).unwrap();
        assert!(task.cancel() && task.is_finished());
        assert_is!(task.join(), Err(TaskError::Cancelled));
    });
    assert_eq!(data.into_count(), 1);
    gate.open();
    assert_eq!(finish(&pool).completed, 1);
}

#[test]
fn shutdown_now_cancels_scoped_tasks_in_place_and_the_scope_waits_for_that() {
    let _watchdog = watchdog();
    let (pool, data) = (fixed(1, 5), Borrowed::default());
    let gate = occupy(&pool, 1);
    pool.execute(|| ()).unwrap();
    thread::scope(|threads| {
        let stopper = pool.scope(|scope| {
            (0..3).for_each(|_| drop(scope.submit(owning(data.lingering())).unwrap()));
            threads.spawn(|| pool.shutdown_now())
        });
        assert_eq!(data.0.load(SeqCst), 3);
        assert_eq!(stopper.join().unwrap().len(), 1);
    });
    gate.open();
    assert_eq!(finish(&pool).completed, 1);
}

#[test]
fn a_scope_that_races_shutdown_now_destroys_every_closure() {
    let _watchdog = watchdog();
    for round in 0..100 {
        let pool = fixed(2, 2);
        race(2, |racer| {
            if racer == 0 {
                dawdle(round);
                return assert!(pool.shutdown_now().is_empty());
            }
            let data = Borrowed::default();
            pool.scope(|s| (0..20).for_each(|_| drop(s.submit(owning(on_drop(|| data.touch()))))));
            assert_eq!(data.into_count(), 20);
        });
        finish(&pool);
    }
}

#[test]
fn a_scoped_task_is_never_evicted() {
    let _watchdog = watchdog();
    let pool = sized(1, 2)
        .rejection_policy(RejectionPolicy::DiscardOldest)
        .build()
        .unwrap();
    let (gate, log) = (occupy(&pool, 1), Log::new());
    pool.scope(|scope| {
        scope.submit(log.task("scoped")).unwrap();
        pool.execute(log.task("evicted")).unwrap();
        pool.execute(log.task("newest")).unwrap();
        gate.open();
    });
    finish(&pool);
    assert_eq!(log.entries(), ["scoped", "newest"]);
}

#[test]
fn a_task_that_cannot_be_submitted_is_destroyed_at_once() {
    let _watchdog = watchdog();
    let (spawns, data) = (Spawns::new(), Borrowed::default());
    let pool = spawns.install(sized(1, 1)).build().unwrap();
    spawns.fail(true);
    pool.scope(|scope| {
        assert_is!(
            scope.submit(owning(data.lingering())),
            Err(SubmitError::Spawn(_))
        );
        pool.shutdown();
        assert_is!(
            scope.submit(owning(data.lingering())),
            Err(SubmitError::ShutDown)
        );
    });
    assert_eq!(data.into_count(), 2);
}

#[test]
fn forgetting_a_handle_only_leaks() {
    let _watchdog = watchdog();
    let (pool, data) = (fixed(1, 1), Borrowed::default());
    let late_drops = Counter::new();
    // Keeps the leak reachable, so that a leak checker reports only real ones.
    static FORGOTTEN: AtomicPtr<()> = AtomicPtr::new(ptr::null_mut());
    pool.scope(|scope| {
        let task = scope.submit(|| (drop(data.lingering()), late_drops.token()));
        FORGOTTEN.store(Box::into_raw(Box::new(task.unwrap())).cast(), SeqCst);
    });
    let at_return = late_drops.get();
    assert_eq!(data.into_count(), 1);
    finish(&pool);
    drop(pool);
    assert_eq!(late_drops.get(), at_return);
}

fn nest(pool: &ThreadPoolExecutor, depth: u32, leaves: &Borrowed) {
    if depth == 0 {
        return leaves.touch();
    }
    pool.scope(|scope| {
        (0..3).for_each(|_| drop(scope.submit(|| nest(pool, depth - 1, leaves)).unwrap()));
    });
}

#[test]
fn scopes_nest_on_any_pool() {
    let _watchdog = watchdog();
    for stealing in [false, true] {
        for (threads, capacity) in [(1, 0), (1, 1), (1, 100), (2, 0), (3, 2), (3, 100)] {
            let pool = sized(threads, capacity)
                .work_stealing(stealing)
                .build()
                .unwrap();
            let leaves = Borrowed::default();
            nest(&pool, 4, &leaves);
            assert_eq!(leaves.into_count(), 81);
            finish(&pool);
        }
    }
}

#[test]
fn a_scope_in_a_task_runs_only_its_own_tasks() {
    let _watchdog = watchdog();
    inside(&fixed(1, 5), |pool| {
        let (stranger, data) = (pool.submit(|| ()).unwrap(), Borrowed::default());
        nest(pool, 2, &data);
        assert!(!stranger.is_finished());
        assert_eq!(data.into_count(), 9);
    });
}

#[test]
fn a_scope_in_a_task_runs_a_task_that_another_thread_adds_late() {
    let _watchdog = watchdog();
    inside(&fixed(2, 5), |pool| {
        let (started, child) = (Gate::new(), Gate::new());
        pool.scope(|scope| {
            let parent = || {
                started.meet(2);
                steadily("the owner has time to fall asleep", || {
                    child.arrivals() == 0
                });
                scope.submit(|| child.meet(2)).unwrap();
                child.meet(2);
            };
            scope.submit(parent).unwrap();
            started.meet(2);
        });
    });
}

#[test]
fn a_scope_in_a_task_keeps_working_through_a_graceful_shutdown() {
    let _watchdog = watchdog();
    for threads in [1, 3] {
        inside(&fixed(threads, 2), |pool| {
            pool.shutdown();
            let leaves = Borrowed::default();
            nest(pool, 3, &leaves);
            assert_eq!(leaves.into_count(), 27);
        });
    }
}

#[test]
fn cancelling_a_task_reaches_through_nested_scopes() {
    let _watchdog = watchdog();
    for (threads, capacity) in [(1, 0), (1, 5), (3, 5)] {
        let (pool, started) = (fixed(threads, capacity), Gate::new());
        let (inner, leaf) = (pool.clone(), until_cancelled(&started));
        let parent = pool.submit(move || {
            inner.scope(|outer| {
                drop(outer.submit(|| inner.scope(|scope| drop(scope.submit(leaf)))))
            });
        });
        let parent = parent.unwrap();
        started.await_arrivals(1);
        parent.cancel();
        outcome(parent).unwrap();
    }
}

#[test]
fn cancelling_a_scoped_task_does_not_cancel_the_task_that_owns_the_scope() {
    let _watchdog = watchdog();
    inside(&fixed(2, 1), |pool| {
        let started = Gate::new();
        pool.scope(|scope| {
            let child = scope.submit(until_cancelled(&started)).unwrap();
            started.await_arrivals(1);
            assert!(!child.cancel());
            assert!(!scope.submit(current::is_cancelled).unwrap().join().unwrap());
        });
        assert!(!current::is_cancelled());
    });
}

#[test]
fn borrowing_batches_destroy_every_closure_and_result_before_they_return() {
    let _watchdog = watchdog();
    let (pool, data) = (fixed(2, 8), Borrowed::default());
    let tasks = Vec::from_iter((0..6).map(|n| {
        let value = data.lingering();
        move || if n == 2 { Err(n) } else { Ok(value) }
    }));
    assert!(pool.try_invoke_all(tasks).is_err());
    assert_eq!(data.into_count(), 6);
}
