//! What a task takes from its submitter, and what it and the hooks know of it.

use std::cell::Cell;
use std::sync::{Arc, Mutex};

use workyard::{Builder, Canceller, Job, RejectionPolicy, current};

use crate::common::*;
use crate::routes::*;

thread_local!(static REQUEST: Cell<u32> = const { Cell::new(0) });

/// Appends the submitter's request, and then a 7, to the digits that a task sees.
fn carrying() -> Builder {
    let append = |digit: &u32, run: &mut dyn FnMut()| {
        let outer = REQUEST.replace(REQUEST.get() * 10 + digit);
        run();
        REQUEST.set(outer);
    };
    sized(1, 1)
        .context(|| REQUEST.replace(0), append)
        .context(|| 7, append)
}

#[test]
fn contexts_are_captured_from_the_submitter_and_entered_in_order() {
    let _watchdog = watchdog();
    for rig in Rig::each(carrying) {
        REQUEST.set(4);
        assert_eq!(rig.run(&rig.pool, PLAIN, || REQUEST.get()), 47);
    }
}

#[test]
fn a_context_surrounds_every_poll_every_run_and_a_job() {
    let ((pool, driver), seen) = (manual(carrying()), Log::new());
    let log = seen.clone();
    let note = move || log.push(REQUEST.get());
    REQUEST.set(1);
    pool.schedule_at_fixed_rate(ms(10), ms(10), note.clone())
        .unwrap();
    let (timer, same) = (pool.schedule(ms(15), || ()).unwrap(), note.clone());
    REQUEST.set(2);
    let future = async move {
        same();
        timer.await.map(|()| same())
    };
    pool.spawn(future).unwrap();
    driver.advance(ms(20));
    for request in 3..6 {
        REQUEST.set(request);
        let task = pool.task().rejection_policy(RejectionPolicy::CallerRuns);
        task.execute(note.clone()).unwrap();
    }
    pool.shutdown_now().into_iter().for_each(Job::run);
    assert_eq!(seen.entries(), [27, 17, 27, 17, 57, 37, 47]);
}

#[test]
fn a_context_is_dropped_after_the_handle_resolves_however_the_task_ends() {
    let _watchdog = watchdog();
    for ending in [
        "runs",
        "panics",
        "is cancelled",
        "expires",
        "is handed back",
    ] {
        let (slot, seen) = (Arc::new(Mutex::new(None::<Canceller>)), Log::new());
        let (same, log) = (slot.clone(), seen.clone());
        let capture = move || {
            let (slot, log) = (same.clone(), log.clone());
            on_drop(move || log.push(format!("{:?}", slot.lock().unwrap())))
        };
        let (pool, driver) = manual(sized(1, 1).context(capture, |_, run| run()));
        let time = if ending == "expires" { NOW } else { HOUR };
        let task = pool
            .task()
            .finish_within(time)
            .submit(move || (ending == "panics").then(boom::<()>));
        let task = task.unwrap();
        *slot.lock().unwrap() = Some(task.canceller());
        match ending {
            "is cancelled" => _ = task.cancel(),
            "is handed back" => _ = pool.shutdown_now(),
            _ => _ = driver.run_pending(),
        }
        assert_is!(&seen.entries()[..], [it] if it.contains("finished: true"));
    }
}

#[test]
fn no_context_outlives_its_task_and_a_faulty_one_costs_no_run() {
    let (_watchdog, drops) = (watchdog(), Counter::new());
    let builder = || {
        let drops = drops.clone();
        let twice = sized(1, 9).context(move || drops.token(), |_, run| (0..2).for_each(|_| run()));
        twice.context(|| (), |(), _| boom())
    };
    for (before, rig) in Rig::each(builder).enumerate() {
        let runs = Counter::new();
        rig.run(&rig.pool, PLAIN, runs.task());
        rig.pool.shutdown();
        eventually("the context is dropped", || drops.get() == before + 1);
        assert_eq!(runs.get(), 1);
    }
}

#[cfg(feature = "tokio")]
#[test]
fn a_task_sees_the_runtime_of_its_own_submitter() {
    use tokio::runtime::{Builder, Handle};
    let _watchdog = watchdog();
    let runtimes = [(); 2].map(|()| Builder::new_current_thread().build().unwrap());
    for rig in Rig::each(|| sized(1, 9).tokio()) {
        for runtime in [Some(&runtimes[0]), None, Some(&runtimes[1])] {
            let _entered = runtime.map(|it| it.enter());
            let seen = rig.run(&rig.pool, PLAIN, || {
                Handle::try_current().ok().map(|it| it.id())
            });
            assert_eq!(seen, runtime.map(|it| it.handle().id()));
        }
    }
}

#[test]
fn a_task_finds_its_workload_and_leaves_it_as_it_was() {
    let _watchdog = watchdog();
    for rig in Rig::each(|| sized(1, 9).name("pool")) {
        let db = rig.pool.workload("db").build().unwrap();
        for (to, name) in [(&db, "db"), (&*rig.pool, "pool"), (&db, "db")] {
            assert_eq!(
                rig.run(to, PLAIN, || current::workload().unwrap().name().to_owned()),
                name
            );
        }
        assert!(rig.pool.find_workload("db").is_some() && !db.is_shutdown());
    }
    assert!(current::workload().is_none());
}

#[test]
fn hooks_know_how_long_a_task_waited_and_ran() {
    for (_, send) in detached_routes() {
        let times = Log::new();
        let (before, after) = (times.clone(), times.clone());
        let builder = sized(1, 9).before_task(move |it| before.push((it.waited(), it.ran())));
        let (pool, driver) =
            manual(builder.after_task(move |it| after.push((it.waited(), it.ran()))));
        driver.advance(HOUR);
        let _kept = [30, 20].map(|millis| send(&pool, PLAIN, work(millis)).unwrap());
        driver.run_pending();
        let expected = [(0, None), (0, Some(30)), (30, None), (30, Some(20))];
        assert_eq!(
            times.entries(),
            expected.map(|it| (Some(ms(it.0)), it.1.map(ms)))
        );
    }
}

#[test]
fn a_task_that_runs_in_its_caller_has_not_waited() {
    let waits = Log::new();
    let log = waits.clone();
    let builder = sized(1, 0).rejection_policy(RejectionPolicy::CallerRuns);
    let (pool, driver) = manual(builder.after_task(move |it| log.push(it.waited())));
    driver.advance(HOUR);
    queue(&pool, 2);
    assert_eq!(waits.entries(), [Some(NOW)]);
}
