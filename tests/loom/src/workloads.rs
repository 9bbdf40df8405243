//! A workload's tasks are found, whatever the threads were concluding about it meanwhile.

use workyard::Priority;

use crate::harness::{Gate, asleep, check, finish, fixed, race, settle, started};

/// One thread ends the workload's running task while the other finds that the next does not fit.
#[test]
fn a_finish_against_a_thread_that_finds_the_limit_reached() {
    check(2, || {
        let pool = started(fixed(2));
        let serial = pool.workload("serial").max_concurrency(1).build().unwrap();
        let (release, ran) = (Gate::default(), Gate::default());
        serial.execute(release.waiter()).unwrap();
        settle();
        // Or the finisher would go straight back to its workload, whatever the other thread had found.
        pool.execute(|| ()).unwrap();
        serial.execute(ran.opener()).unwrap();
        release.open();
        race();
        ran.wait();
        finish(&pool);
    });
}

/// A task behind one that does not fit wakes nobody, so the cancel that removes that one must.
#[test]
fn submit_against_a_cancel_of_the_heavy_task_ahead() {
    check(2, || {
        let pool = started(fixed(2));
        let limited = pool.workload("limited").max_concurrency(2).build().unwrap();
        let [go, ran, done] = <[Gate; 3]>::default();
        let (inner, wait, report) = (limited.clone(), go.waiter(), done.opener());
        limited
            .execute(move || {
                wait();
                inner.execute(ran.opener()).unwrap();
                ran.wait();
                report();
            })
            .unwrap();
        let heavy = limited.task().weight(2).submit(|| ()).unwrap();
        // After the next cancel there is nothing else to wake a thread for.
        assert!(limited.submit(|| ()).unwrap().cancel());
        settle();
        go.open();
        race();
        assert!(heavy.cancel());
        done.wait();
        finish(&pool);
    });
}

/// The thread drops the first workload from the ready ring when its turn finds it empty.
#[test]
fn submit_against_a_workload_leaving_the_ready_ring() {
    check(3, || {
        let pool = asleep(fixed(1));
        let [first, second] = ["first", "second"].map(|name| pool.workload(name).build().unwrap());
        let ran = Gate::default();
        first.execute(|| ()).unwrap();
        settle();
        second.execute(|| ()).unwrap();
        race();
        first.execute(ran.opener()).unwrap();
        ran.wait();
        finish(&pool);
    });
}

#[test]
fn submit_against_a_change_of_priority() {
    check(2, || {
        let pool = asleep(fixed(1));
        let serial = pool.workload("serial").max_concurrency(1).build().unwrap();
        let editor = serial.clone();
        race();
        let editor = loom::thread::spawn(move || {
            editor
                .reconfigure(|config| config.priority = workyard::Priority::High)
                .unwrap()
        });
        let first = serial.submit(|| ()).unwrap();
        let second = serial.submit(move || first.is_finished()).unwrap();
        assert!(second.join().unwrap(), "overtook");
        editor.join().unwrap();
        finish(&pool);
    });
}

/// Were the heavy task removed first, a thread could start the light one that waits behind it.
#[test]
fn shutdown_now_against_a_thread_that_finds_the_limit_reached() {
    check(2, || {
        let pool = started(fixed(2));
        let limited = pool.workload("limited").max_concurrency(2).build().unwrap();
        let release = Gate::default();
        limited.execute(release.waiter()).unwrap();
        settle();
        let heavy = limited.task().priority(Priority::High).weight(2);
        heavy.execute(|| ()).unwrap();
        limited.execute(|| ()).unwrap();
        race();
        assert_eq!(pool.shutdown_now().len(), 2);
        release.open();
        finish(&pool);
    });
}
