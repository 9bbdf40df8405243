//! What the task hooks can tell of a run.

use workyard::*;

use crate::common::*;

/// A pool of one thread whose hooks log where each named task runs.
fn locating() -> (ThreadPoolExecutor, Log<&'static str>) {
    let log = Log::new();
    let hook = |log: Log<_>| {
        move |task: &TaskInfo| match (task.name(), task.runs_in_caller(), task.runs_in_waiter()) {
            (None, ..) => {}
            (_, false, false) => log.push("pool"),
            (_, true, false) => log.push("caller"),
            (_, false, true) => log.push("waiter"),
            (_, true, true) => log.push("both"),
        }
    };
    let builder = sized(1, 1).before_task(hook(log.clone()));
    (builder.after_task(hook(log.clone())).build().unwrap(), log)
}

#[test]
fn both_hooks_can_tell_whose_stack_a_task_runs_on() {
    let _watchdog = watchdog();
    fn named(pool: &ThreadPoolExecutor) -> TaskHandle<()> {
        let task = pool.task().rejection_policy(RejectionPolicy::CallerRuns);
        task.name("watched").submit(|| ()).unwrap()
    }
    let check = |expected: &str, run: fn(&ThreadPoolExecutor)| {
        let (pool, log) = locating();
        run(&pool);
        finish(&pool);
        assert_eq!(log.entries(), [expected; 2]);
    };
    check("pool", |pool| drop(named(pool)));
    check("waiter", |pool| {
        inside(pool, |pool| named(pool).join().unwrap());
    });
    check("caller", |pool| {
        let _places = [pool.try_reserve(), pool.try_reserve()];
        named(pool);
    });
    check("caller", |pool| {
        let gate = occupy(pool, 1);
        named(pool);
        pool.shutdown_now().into_iter().for_each(Job::run);
        gate.open();
    });
    // A spare thread is in the middle of nothing.
    check("pool", |pool| {
        inside(pool, |pool| {
            pool.task()
                .name("watched")
                .invoke_all_timeout([|| ()], HOUR);
        });
    });
}

#[test]
fn the_after_hook_can_tell_how_each_run_ended() {
    let _watchdog = watchdog();
    let (ends, started) = (Log::new(), Gate::new());
    let log = ends.clone();
    let pool = sized(1, 5).after_task(move |task| {
        log.push(match task.panic() {
            Some(panic) => panic.to_string(),
            None if current::is_cancelled() => "stopped".to_owned(),
            None => "returned".to_owned(),
        });
    });
    let pool = pool.build().unwrap();
    pool.execute(boom).unwrap();
    pool.execute(|| ()).unwrap();
    let panicked = pool.submit(boom::<()>).unwrap();
    let stopped = pool.submit(until_cancelled(&started)).unwrap();
    started.await_arrivals(1);
    stopped.cancel();
    finish(&pool);
    assert_eq!(ends.entries(), ["boom", "returned", "boom", "stopped"]);
    assert_is!(outcome(panicked), Err(TaskError::Panicked(panic)) if panic.clone().into_payload().is::<&str>());
}
