//! Tasks, hooks, wakers, handlers, spawners and destructors may panic or call back into the pool.

use std::panic::{AssertUnwindSafe, catch_unwind, panic_any, resume_unwind};
use std::sync::{Arc, Mutex, OnceLock};
use std::task::Waker;
use std::thread;

use workyard::{
    Builder, RejectionPolicy, SubmitError, TaskError, ThreadPoolExecutor, WeakExecutor,
};

use crate::common::*;

/// One piece of user code, which the scenarios below plant wherever a pool calls its user.
#[derive(Clone)]
struct Plant {
    action: fn(&ThreadPoolExecutor),
    pool: Arc<OnceLock<WeakExecutor>>,
    calls: Counter,
}

impl Plant {
    fn new(action: fn(&ThreadPoolExecutor)) -> Self {
        Self {
            action,
            pool: Arc::default(),
            calls: Counter::new(),
        }
    }

    /// Runs the action the first time only, since it may itself cause another call.
    fn fire(&self) {
        if self.calls.bump() == 0 {
            (self.action)(&self.pool.get().unwrap().upgrade().unwrap());
        }
    }

    fn call(&self) -> impl Fn() + Send + Sync + use<> {
        let plant = self.clone();
        move || plant.fire()
    }

    fn value(&self) -> impl Send + Sync + use<> {
        on_drop(self.call())
    }

    fn waker(&self) -> Waker {
        waker(self.call())
    }

    /// A waker whose destructor is the planted code.
    fn dying_waker(&self) -> Waker {
        let value = self.value();
        waker(move || _ = &value)
    }

    fn build(&self, builder: Builder) -> ThreadPoolExecutor {
        let pool = builder.build().unwrap();
        self.pool.get_or_init(|| pool.downgrade());
        pool
    }

    /// Runs `steps` on a pool of three places while its only thread is stuck.
    fn while_stuck<T>(&self, steps: impl FnOnce(&ThreadPoolExecutor) -> T) -> ThreadPoolExecutor {
        let pool = self.build(sized(1, 2));
        let gate = occupy(&pool, 1);
        let _kept = steps(&pool);
        gate.open();
        eventually("the planted code is called", || self.calls.get() > 0);
        pool
    }

    /// Runs a task that panics, on a pool with the planted hook.
    fn hooked(
        &self,
        hook: impl FnOnce(Builder, Box<dyn Fn() + Send + Sync>) -> Builder,
    ) -> ThreadPoolExecutor {
        let pool = self.build(hook(sized(1, 2), Box::new(self.call())));
        assert_is!(
            outcome(pool.submit(boom::<()>).unwrap()),
            Err(TaskError::Panicked(_))
        );
        pool
    }
}

/// Calls that between them need every lock, from another thread so that none can be re-entered.
fn call_back(pool: &ThreadPoolExecutor) {
    let calls = || {
        let _ = (
            pool.stats(),
            pool.config(),
            pool.workloads(),
            pool.is_terminated(),
        );
        let _ = poll_once(&mut pool.reserve());
        let _ = poll_once(&mut pool.terminated());
        let _ = pool
            .task()
            .rejection_policy(RejectionPolicy::Abort)
            .submit(|| ())
            .map(|t| t.cancel());
        let _ = pool.schedule(HOUR, || ()).map(|task| task.cancel());
        let _ = pool.workload("probe").build();
        let _ = pool.reconfigure(|_| ());
    };
    thread::scope(|threads| threads.spawn(calls).join().unwrap());
    calls();
}

fn survives(action: fn(&ThreadPoolExecutor), scenario: fn(&Plant) -> ThreadPoolExecutor) {
    let _watchdog = watchdog();
    let plant = Plant::new(action);
    let pool = scenario(&plant);
    eventually("the planted code is called", || plant.calls.get() > 0);
    if !pool.is_shutdown() {
        eventually("every place is free", || free_places(&pool) == 3);
        outcome(block_on(pool.reserve()).unwrap().submit(|| ()).unwrap()).unwrap();
        outcome(pool.schedule(ms(1), || ()).unwrap()).unwrap();
        assert!(
            inside_when_free(&pool).ends_with("-1"),
            "the thread was replaced"
        );
    }
    let stats = finish(&pool);
    assert_eq!((stats.active, stats.queued, stats.threads), (0, 0, 0));
}

fn inside_when_free(pool: &ThreadPoolExecutor) -> String {
    let name = || thread::current().name().unwrap().to_owned();
    outcome(block_on(pool.reserve()).unwrap().submit(name).unwrap()).unwrap()
}

/// Makes two tests of each scenario: the planted code panics, or it calls back into the pool.
macro_rules! scenarios {
    ($($scenario:ident),* $(,)?) => {$(
        mod $scenario {
            #[test]
            fn may_panic() {
                super::survives(|_| super::boom(), super::$scenario);
            }

            #[test]
            fn may_call_back() {
                super::survives(super::call_back, super::$scenario);
            }
        }
    )*};
}

scenarios![
    a_task,
    the_destructor_of_a_detached_result,
    the_destructor_of_an_undelivered_panic,
    the_destructor_of_a_cancelled_task,
    the_destructor_of_a_discarded_task,
    the_destructor_of_an_evicted_task,
    the_destructor_of_an_expired_task,
    the_destructor_of_a_refused_task,
    the_destructor_of_a_task_refused_by_shutdown,
    the_destructor_of_a_job,
    the_destructor_of_a_cancelled_timer,
    the_destructor_of_a_timer_at_shutdown,
    the_destructor_of_a_cancelled_series,
    the_destructor_of_a_task_of_a_dropped_group,
    the_destructor_of_a_replaced_policy,
    the_destructor_of_a_policy_edited_away,
    the_destructor_of_the_waker_of_a_handle,
    the_destructor_of_a_replaced_waker_of_a_handle,
    the_destructor_of_a_replaced_waker_in_line,
    the_destructor_of_the_waker_of_a_leaver,
    the_waker_of_a_finished_task,
    the_waker_of_a_cancelled_task,
    the_waker_of_an_expired_task,
    the_waker_of_a_group,
    a_waker_in_line_served_by_a_task,
    a_waker_in_line_served_by_a_permit,
    a_waker_in_line_served_by_an_edit,
    a_waker_in_line_that_times_out,
    a_waker_in_line_at_shutdown,
    the_waker_of_termination,
    the_thread_start_hook,
    the_thread_stop_hook,
    the_before_task_hook,
    the_after_task_hook,
    the_panic_hook,
    the_termination_hook,
    a_rejection_handler,
    a_spawner,
];

/// Runs a step whose user code runs on this thread, which is free to see its panic.
fn on_the_caller<T>(step: impl FnOnce() -> T) {
    let _ = catch_unwind(AssertUnwindSafe(step));
}

fn a_task(plant: &Plant) -> ThreadPoolExecutor {
    plant.while_stuck(|pool| pool.execute(plant.call()).unwrap())
}

fn the_destructor_of_a_detached_result(plant: &Plant) -> ThreadPoolExecutor {
    let result = plant.value();
    plant.while_stuck(|pool| drop(pool.submit(|| result).unwrap()))
}

fn the_destructor_of_an_undelivered_panic(plant: &Plant) -> ThreadPoolExecutor {
    let payload = plant.value();
    plant.while_stuck(|pool| pool.execute(|| resume_unwind(Box::new(payload))).unwrap())
}

fn the_destructor_of_a_cancelled_task(plant: &Plant) -> ThreadPoolExecutor {
    plant.while_stuck(|pool| {
        let task = pool.submit(owning(plant.value())).unwrap();
        assert!(task.cancel());
        assert_is!(ready(task), Err(TaskError::Cancelled));
    })
}

fn the_destructor_of_a_discarded_task(plant: &Plant) -> ThreadPoolExecutor {
    plant.while_stuck(|pool| {
        queue(pool, 2);
        let task = pool.task().rejection_policy(RejectionPolicy::Discard);
        assert_is!(
            ready(task.submit(owning(plant.value())).unwrap()),
            Err(TaskError::Discarded)
        );
    })
}

fn the_destructor_of_an_evicted_task(plant: &Plant) -> ThreadPoolExecutor {
    plant.while_stuck(|pool| {
        pool.execute(owning(plant.value())).unwrap();
        queue(pool, 1);
        pool.task()
            .rejection_policy(RejectionPolicy::DiscardOldest)
            .execute(|| ())
            .unwrap();
        assert_eq!(pool.stats().queued, 2);
    })
}

fn the_destructor_of_an_expired_task(plant: &Plant) -> ThreadPoolExecutor {
    plant.while_stuck(|pool| {
        let task = pool
            .task()
            .start_within(ms(5))
            .submit(owning(plant.value()));
        assert_is!(outcome(task.unwrap()), Err(TaskError::Expired));
    })
}

fn the_destructor_of_a_refused_task(plant: &Plant) -> ThreadPoolExecutor {
    plant.while_stuck(|pool| {
        queue(pool, 2);
        on_the_caller(|| pool.execute(owning(plant.value())));
    })
}

fn the_destructor_of_a_task_refused_by_shutdown(plant: &Plant) -> ThreadPoolExecutor {
    plant.while_stuck(|pool| {
        let permit = pool.try_reserve().unwrap();
        pool.shutdown();
        on_the_caller(|| permit.execute(owning(plant.value())));
    })
}

fn the_destructor_of_a_job(plant: &Plant) -> ThreadPoolExecutor {
    plant.while_stuck(|pool| {
        let task = pool.submit(owning(plant.value())).unwrap();
        drop(pool.shutdown_now());
        assert_is!(ready(task), Err(TaskError::Cancelled));
    })
}

fn the_destructor_of_a_cancelled_timer(plant: &Plant) -> ThreadPoolExecutor {
    plant.while_stuck(|pool| assert!(pool.schedule(HOUR, owning(plant.value())).unwrap().cancel()))
}

fn the_destructor_of_a_timer_at_shutdown(plant: &Plant) -> ThreadPoolExecutor {
    plant.while_stuck(|pool| {
        let first = pool.schedule(HOUR, owning(plant.value())).unwrap();
        let second = pool.schedule(HOUR, || ()).unwrap();
        pool.shutdown();
        assert_is!(outcome(first), Err(TaskError::Cancelled));
        assert_is!(outcome(second), Err(TaskError::Cancelled));
    })
}

fn the_destructor_of_a_cancelled_series(plant: &Plant) -> ThreadPoolExecutor {
    let value = plant.value();
    plant.while_stuck(|pool| {
        pool.schedule_at_fixed_rate(HOUR, HOUR, move || _ = &value)
            .unwrap()
            .cancel();
    })
}

fn the_destructor_of_a_task_of_a_dropped_group(plant: &Plant) -> ThreadPoolExecutor {
    plant.while_stuck(|pool| {
        let mut group = pool.group();
        group.submit(owning(plant.value())).unwrap();
    })
}

fn planted_policy(plant: &Plant) -> RejectionPolicy {
    let value = plant.value();
    RejectionPolicy::custom(move |_, _| {
        _ = &value;
        Ok(())
    })
}

fn the_destructor_of_a_replaced_policy(plant: &Plant) -> ThreadPoolExecutor {
    plant.while_stuck(|pool| {
        pool.set_rejection_policy(planted_policy(plant));
        on_the_caller(|| pool.set_rejection_policy(RejectionPolicy::Abort));
    })
}

fn the_destructor_of_a_policy_edited_away(plant: &Plant) -> ThreadPoolExecutor {
    plant.while_stuck(|pool| {
        pool.set_rejection_policy(planted_policy(plant));
        on_the_caller(|| {
            pool.reconfigure(|config| config.rejection_policy = RejectionPolicy::Abort)
        });
    })
}

/// Leaves `future` pending with the only copy of `waker`.
fn parked<F: Future + Unpin>(mut future: F, waker: Waker) -> F {
    assert!(poll_with(&mut future, &waker).is_pending());
    future
}

fn the_destructor_of_the_waker_of_a_handle(plant: &Plant) -> ThreadPoolExecutor {
    plant.while_stuck(|pool| parked(pool.submit(|| ()).unwrap(), plant.dying_waker()))
}

fn the_destructor_of_a_replaced_waker_of_a_handle(plant: &Plant) -> ThreadPoolExecutor {
    plant.while_stuck(|pool| {
        let mut task = parked(pool.submit(|| ()).unwrap(), plant.dying_waker());
        on_the_caller(|| poll_once(&mut task));
    })
}

fn the_destructor_of_a_replaced_waker_in_line(plant: &Plant) -> ThreadPoolExecutor {
    plant.while_stuck(|pool| {
        queue(pool, 2);
        let mut waiter = parked(pool.reserve(), plant.dying_waker());
        on_the_caller(|| poll_once(&mut waiter));
    })
}

fn the_destructor_of_the_waker_of_a_leaver(plant: &Plant) -> ThreadPoolExecutor {
    plant.while_stuck(|pool| {
        queue(pool, 2);
        on_the_caller(|| drop(parked(pool.reserve(), plant.dying_waker())));
    })
}

fn the_waker_of_a_finished_task(plant: &Plant) -> ThreadPoolExecutor {
    plant.while_stuck(|pool| parked(pool.submit(|| ()).unwrap(), plant.waker()))
}

fn the_waker_of_a_cancelled_task(plant: &Plant) -> ThreadPoolExecutor {
    plant.while_stuck(|pool| assert!(parked(pool.submit(|| ()).unwrap(), plant.waker()).cancel()))
}

/// Waits for a future that the timer resolves, starting over if that came before its first poll.
fn until_timed_out<F: Future + Unpin>(plant: &Plant, make: impl Fn() -> F) {
    loop {
        let mut future = make();
        if poll_with(&mut future, &plant.waker()).is_pending() {
            return eventually("the time runs out", || plant.calls.get() > 0);
        }
    }
}

fn the_waker_of_an_expired_task(plant: &Plant) -> ThreadPoolExecutor {
    plant.while_stuck(|pool| {
        until_timed_out(plant, || {
            pool.task().start_within(ms(5)).submit(|| ()).unwrap()
        });
    })
}

fn the_waker_of_a_group(plant: &Plant) -> ThreadPoolExecutor {
    plant.while_stuck(|pool| {
        let mut group = pool.group();
        group.submit(|| ()).unwrap();
        parked(
            Box::pin(async move { group.join_next_async().await }),
            plant.waker(),
        )
    })
}

fn a_waker_in_line_served_by_a_task(plant: &Plant) -> ThreadPoolExecutor {
    plant.while_stuck(|pool| (queue(pool, 2), parked(pool.reserve(), plant.waker())))
}

fn a_waker_in_line_served_by_a_permit(plant: &Plant) -> ThreadPoolExecutor {
    plant.while_stuck(|pool| {
        let permits = (pool.try_reserve(), pool.try_reserve());
        let waiter = parked(pool.reserve(), plant.waker());
        drop(permits);
        drop(ready(waiter).unwrap());
    })
}

/// Checks that the planted waker, first in line, does not keep `release` from the next waiter.
fn ahead_in_line(plant: &Plant, release: fn(&ThreadPoolExecutor)) -> ThreadPoolExecutor {
    plant.while_stuck(|pool| {
        queue(pool, 2);
        let (_first, mut second) = (parked(pool.reserve(), plant.waker()), pool.reserve());
        let wakes = pending(&mut second);
        release(pool);
        assert_eq!(wakes.get(), 1);
    })
}

fn a_waker_in_line_served_by_an_edit(plant: &Plant) -> ThreadPoolExecutor {
    ahead_in_line(plant, |pool| {
        for capacity in [4, 2] {
            pool.reconfigure(|config| config.queue_capacity = capacity)
                .unwrap();
        }
    })
}

fn a_waker_in_line_at_shutdown(plant: &Plant) -> ThreadPoolExecutor {
    ahead_in_line(plant, ThreadPoolExecutor::shutdown)
}

fn a_waker_in_line_that_times_out(plant: &Plant) -> ThreadPoolExecutor {
    plant.while_stuck(|pool| {
        queue(pool, 2);
        pool.set_rejection_policy(RejectionPolicy::Block(ms(5)));
        until_timed_out(plant, || Box::pin(pool.submit_async(|| ())));
    })
}

fn the_waker_of_termination(plant: &Plant) -> ThreadPoolExecutor {
    plant.while_stuck(|pool| (parked(pool.terminated(), plant.waker()), pool.shutdown()))
}

fn the_thread_start_hook(plant: &Plant) -> ThreadPoolExecutor {
    plant.hooked(|builder, call| builder.on_thread_start(call))
}

fn the_thread_stop_hook(plant: &Plant) -> ThreadPoolExecutor {
    let pool = plant.hooked(|builder, call| builder.on_thread_stop(call));
    pool.shutdown();
    pool
}

fn the_before_task_hook(plant: &Plant) -> ThreadPoolExecutor {
    plant.hooked(|builder, call| builder.before_task(move |_| call()))
}

fn the_after_task_hook(plant: &Plant) -> ThreadPoolExecutor {
    plant.hooked(|builder, call| builder.after_task(move |_| call()))
}

fn the_panic_hook(plant: &Plant) -> ThreadPoolExecutor {
    plant.hooked(|builder, call| builder.on_panic(move |_, _| call()))
}

fn the_termination_hook(plant: &Plant) -> ThreadPoolExecutor {
    let pool = plant.hooked(|builder, call| builder.on_terminated(call));
    pool.shutdown();
    pool
}

fn a_rejection_handler(plant: &Plant) -> ThreadPoolExecutor {
    let call = plant.call();
    plant.while_stuck(|pool| {
        queue(pool, 2);
        let policy = RejectionPolicy::custom(move |_, _| {
            call();
            Ok(())
        });
        on_the_caller(|| pool.task().rejection_policy(policy).submit(|| ()));
    })
}

fn a_spawner(plant: &Plant) -> ThreadPoolExecutor {
    let call = plant.call();
    // The name stands in for the first thread's, whose number a failed spawn may have used up.
    let pool = plant.build(sized(1, 2).spawner(move |thread, body| {
        call();
        thread.name("any-1".into()).spawn(body)
    }));
    assert_is!(pool.execute(|| ()), Ok(()) | Err(SubmitError::Spawn(_)));
    pool
}

#[test]
fn a_panic_reaches_the_handle_with_its_message_and_its_payload() {
    let _watchdog = watchdog();
    let pool = fixed(1, 0);
    let caught = |task: fn()| match pool.submit(task).unwrap().join() {
        Err(TaskError::Panicked(panic)) => panic,
        other => panic!("{other:?}"),
    };
    assert_eq!(caught(|| panic!("plain")).message(), Some("plain"));
    assert_eq!(
        caught(|| panic_any(format!("n = {}", 1))).message(),
        Some("n = 1")
    );
    let odd = caught(|| panic_any(7_u8));
    assert_eq!(odd.message(), None);
    let payload = catch_unwind(AssertUnwindSafe(|| odd.resume())).unwrap_err();
    assert_eq!(payload.downcast_ref(), Some(&7_u8));
}

#[test]
fn a_payload_whose_destructor_throws_another_like_it_costs_no_thread() {
    let _watchdog = watchdog();
    struct Hydra;
    impl Drop for Hydra {
        fn drop(&mut self) {
            resume_unwind(Box::new(Hydra));
        }
    }
    let pool = fixed(1, 2);
    let first = inside(&pool, |_| thread_id());
    pool.execute(|| drop(Hydra)).unwrap();
    assert_eq!(inside(&pool, |_| thread_id()), first);
}

#[test]
fn a_task_still_runs_when_the_hooks_around_it_panic() {
    let _watchdog = watchdog();
    let pool = sized(1, 0)
        .before_task(|_| boom())
        .after_task(|_| boom())
        .build()
        .unwrap();
    assert_eq!(pool.submit(|| 7).unwrap().join().unwrap(), 7);
    assert_eq!(finish(&pool).panicked, 0);
}

#[test]
fn any_hook_may_close_its_own_pool() {
    let _watchdog = watchdog();
    type Hook = fn(Builder, Box<dyn Fn() + Send + Sync>) -> Builder;
    let hooks: [Hook; 5] = [
        |builder, call| builder.on_thread_start(call),
        |builder, call| builder.on_thread_stop(call),
        |builder, call| builder.on_terminated(call),
        |builder, call| builder.before_task(move |_| call()),
        |builder, call| builder.after_task(move |_| call()),
    ];
    for hook in hooks {
        let plant = Plant::new(ThreadPoolExecutor::close);
        finish(&plant.hooked(hook));
        assert_eq!(plant.calls.get(), 1);
    }
}

#[test]
fn the_termination_hook_may_close_a_pool_that_never_had_a_thread() {
    let _watchdog = watchdog();
    let plant = Plant::new(ThreadPoolExecutor::close);
    finish(&plant.build(sized(1, 0).on_terminated(plant.call())));
    assert_eq!(plant.calls.get(), 1);
}

#[test]
fn a_destructor_on_the_timer_thread_may_close_the_pool() {
    let _watchdog = watchdog();
    let plant = Plant::new(ThreadPoolExecutor::close);
    let pool = plant.build(sized(1, 2));
    let gate = occupy(&pool, 1);
    pool.task()
        .start_within(ms(20))
        .execute(owning(plant.value()))
        .unwrap();
    eventually("the pool shuts down", || pool.is_shutdown());
    gate.open();
    finish(&pool);
}

#[test]
fn a_chain_of_destructors_that_cancel_each_other_ends() {
    let _watchdog = watchdog();
    let pool = fixed(1, 100);
    let gate = occupy(&pool, 1);
    let first = pool.submit(|| ()).unwrap();
    let last = (1..100).fold(first, |next, _| {
        pool.submit(owning(next.cancel_on_drop())).unwrap()
    });
    assert!(last.cancel());
    assert_eq!(free_places(&pool), 100);
    gate.open();
}

#[test]
fn a_thread_that_is_unwinding_may_use_the_pool() {
    let _watchdog = watchdog();
    let (pool, ran) = (fixed(1, 1), Counter::new());
    let (inner, child) = (pool.clone(), ran.task());
    let task = pool.submit(move || {
        let _cleanup = on_drop(|| inner.submit(child).unwrap().join().unwrap());
        boom::<()>();
    });
    assert_is!(outcome(task.unwrap()), Err(TaskError::Panicked(_)));
    assert_eq!((ran.get(), pool.stats().panicked), (1, 1));
}

#[test]
fn wakers_that_each_drop_their_future_pass_a_place_down_the_line_without_nesting() {
    let _watchdog = watchdog();
    let (pool, log) = (fixed(1, 0), Log::new());
    let permit = pool.try_reserve().unwrap();
    for _ in 0..3 {
        let slot = Arc::new(Mutex::new(None));
        let (own, log) = (slot.clone(), log.clone());
        let drops_it = waker(move || {
            log.push("woken");
            let future = own.lock().unwrap().take();
            drop(future);
            log.push("dropped");
        });
        let mut future = pool.reserve();
        assert!(poll_with(&mut future, &drops_it).is_pending());
        *slot.lock().unwrap() = Some(future);
    }
    drop(permit);
    assert_eq!(log.entries(), ["woken", "dropped"].repeat(3));
    assert_eq!(free_places(&pool), 1);
}
