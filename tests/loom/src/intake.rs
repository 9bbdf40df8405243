//! The intake changes the cost of a submit and never its outcome.
//!
//! A plain submit that starts no thread leaves terms behind, so each setup ends with one. A worker that
//! lies down closes the intake, so a model of that keeps another thread busy.

use loom::thread;
use workyard::{Growth, Priority, SubmitError, ThreadPoolExecutor};

use crate::harness::{
    Gate, MOMENT, Probe, asleep, check, finish, fixed, race, run_one, settle, started,
};

/// Keeps one thread busy until the gate is opened, and lets the others fall asleep.
fn occupy_a_thread(pool: &ThreadPoolExecutor) -> Gate {
    let release = Gate::default();
    pool.execute(release.waiter()).unwrap();
    settle();
    release
}

#[test]
fn a_push_against_a_worker_closing_the_intake() {
    check(3, || {
        let pool = started(fixed(2));
        let release = occupy_a_thread(&pool);
        pool.execute(|| ()).unwrap();
        race();
        run_one(&pool);
        run_one(&pool);
        release.open();
        finish(&pool);
    });
}

/// A push that comes before the terms are revoked is accepted work, and one that comes after it is refused.
#[test]
fn a_push_against_shutdown() {
    check(2, || {
        let (pool, probe) = (asleep(fixed(1)), Probe::default());
        let (submitter, task) = (pool.clone(), probe.task());
        pool.execute(|| ()).unwrap();
        race();
        let submitter = thread::spawn(move || submitter.execute(task));
        pool.shutdown();
        assert!(matches!(pool.execute(|| ()), Err(SubmitError::ShutDown)));
        pool.close();
        let completed = pool.stats().completed;
        let result = submitter.join().unwrap();
        assert!(matches!(result, Ok(()) | Err(SubmitError::ShutDown)));
        assert_eq!(completed, 1 + u64::from(result.is_ok()), "terminated early");
        probe.assert_ran(result.is_ok());
        finish(&pool);
    });
}

#[test]
fn a_push_against_shutdown_now() {
    check(3, || {
        let (pool, probe) = (started(fixed(1)), Probe::default());
        let (release, submitter, task) = (occupy_a_thread(&pool), pool.clone(), probe.task());
        race();
        let submitter = thread::spawn(move || submitter.execute(task));
        let handed_back = pool.shutdown_now().len();
        assert_eq!(handed_back, usize::from(submitter.join().unwrap().is_ok()));
        release.open();
        finish(&pool);
        probe.assert_ran(false);
    });
}

/// The terms were granted at the maximum, where no task calls for a thread. Below it this one does.
#[test]
fn a_push_against_a_thread_retiring() {
    check(2, || {
        let builder = fixed(2).core_threads(1).growth(Growth::ThreadsFirst);
        let pool = builder.keep_alive(MOMENT).build().unwrap();
        let release = occupy_a_thread(&pool);
        pool.execute(|| ()).unwrap();
        pool.execute(|| ()).unwrap();
        race();
        run_one(&pool);
        release.open();
        finish(&pool);
    });
}

#[test]
fn a_push_against_a_lowered_capacity() {
    check(3, || {
        let pool = started(fixed(1).queue_capacity(3));
        let (release, submitter) = (occupy_a_thread(&pool), pool.clone());
        race();
        let submitter = thread::spawn(move || submitter.execute(|| ()).is_ok());
        pool.reconfigure(|config| config.queue_capacity = 1)
            .unwrap();
        let accepted = pool.execute(|| ()).is_ok();
        assert_ne!(accepted, submitter.join().unwrap(), "there is one slot");
        assert_eq!(pool.stats().queued, 1);
        release.open();
        finish(&pool);
    });
}

/// The terms count on both of the free places, and a permit needs one of them.
#[test]
fn a_push_against_a_reservation() {
    check(3, || {
        let pool = started(fixed(1).queue_capacity(2));
        let (release, submitter) = (occupy_a_thread(&pool), pool.clone());
        race();
        let submitter = thread::spawn(move || submitter.execute(|| ()).unwrap());
        let permit = pool.try_reserve().unwrap();
        submitter.join().unwrap();
        assert!(matches!(pool.execute(|| ()), Err(SubmitError::Full)));
        drop(permit);
        release.open();
        finish(&pool);
    });
}

/// The owner blocks, so only a thief can run what it has pushed.
#[test]
fn a_local_task_against_a_thief_going_to_sleep() {
    check(2, || {
        let pool = asleep(fixed(2).work_stealing(true));
        let (inner, stolen) = (pool.clone(), Gate::default());
        let report = stolen.opener();
        pool.execute(move || {
            inner.execute(|| ()).unwrap();
            race();
            run_one(&inner);
            report();
        })
        .unwrap();
        stolen.wait();
        finish(&pool);
    });
}

/// The task is counted out once: by the owner, a thief or the cancel.
#[test]
fn a_local_task_against_a_cancel() {
    check(2, || {
        let pool = asleep(fixed(2).work_stealing(true));
        let inner = pool.clone();
        let parent = pool.submit(move || {
            inner.execute(|| ()).unwrap();
            inner.execute(|| ()).unwrap();
            let child = inner.submit(|| ()).unwrap();
            race();
            child
        });
        let child = parent.unwrap().join().unwrap();
        child.cancel();
        let cancelled = u64::from(child.join().is_err());
        pool.wait_idle();
        let stats = pool.stats();
        assert_eq!(
            (stats.completed, stats.cancelled),
            (4 - cancelled, cancelled)
        );
        finish(&pool);
    });
}

/// Cancelled local tasks must not hide the task in the shared queue, which needs the third thread.
#[test]
fn a_shared_task_against_a_steal_from_a_deque() {
    check(1, || {
        let pool = asleep(fixed(3).work_stealing(true));
        let [release, ran] = <[Gate; 2]>::default();
        let (inner, blocker, report) = (pool.clone(), release.clone(), ran.opener());
        pool.execute(move || {
            let unwanted = [(); 5].map(|()| inner.submit(|| ()).unwrap());
            inner.execute(blocker.waiter()).unwrap();
            assert!(unwanted.iter().all(|task| task.cancel()));
            race();
            let urgent = inner.task().priority(Priority::High);
            urgent.execute(report).unwrap();
            blocker.wait();
        })
        .unwrap();
        ran.wait();
        release.open();
        release.open();
        finish(&pool);
    });
}
