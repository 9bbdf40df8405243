//! A task that races a shutdown is refused or has one outcome, and the pool terminates.

use std::time::Duration;

use loom::thread;
use workyard::{SubmitError, TaskError, TaskHandle, ThreadPoolExecutor};

use crate::harness::{Gate, Probe, asleep, block_on, check, finish, fixed, race};

fn submit_meanwhile(
    pool: &ThreadPoolExecutor,
    probe: &Probe,
) -> impl FnOnce() -> Option<TaskHandle<()>> + use<> {
    let (pool, task) = (pool.clone(), probe.task());
    let submitter = thread::spawn(move || pool.submit(task));
    || match submitter.join().unwrap() {
        Ok(handle) => Some(handle),
        Err(SubmitError::ShutDown) => None,
        Err(other) => panic!("refused with {other:?}"),
    }
}

fn submit_against_close(pool: ThreadPoolExecutor) {
    let probe = Probe::default();
    race();
    let accepted = submit_meanwhile(&pool, &probe);
    pool.close();
    let completed = pool.stats().completed;
    let handle = accepted();
    assert_eq!(completed, u64::from(handle.is_some()), "terminated early");
    probe.assert_ran(handle.is_some());
    assert!(handle.is_none_or(|handle| handle.join().is_ok()));
    finish(&pool);
}

#[test]
fn submit_against_shutdown() {
    check(2, || submit_against_close(asleep(fixed(1))));
}

#[test]
fn the_first_threads_start_against_shutdown() {
    check(2, || submit_against_close(fixed(1).build().unwrap()));
}

#[test]
fn submit_against_shutdown_now() {
    check(2, || {
        let (pool, probe) = (asleep(fixed(1)), Probe::default());
        race();
        let accepted = submit_meanwhile(&pool, &probe);
        let handed_back = pool.shutdown_now().len();
        let outcome = accepted().map(TaskHandle::join);
        match outcome {
            None | Some(Ok(())) => assert_eq!(handed_back, 0),
            Some(Err(TaskError::Cancelled)) => assert!(handed_back <= 1),
            Some(Err(other)) => panic!("ended with {other:?}"),
        }
        finish(&pool);
        probe.assert_ran(matches!(outcome, Some(Ok(()))));
    });
}

#[test]
fn wait_idle_against_the_last_task() {
    check(3, || {
        let (pool, probe) = (asleep(fixed(1)), Probe::default());
        pool.execute(probe.task()).unwrap();
        race();
        pool.wait_idle();
        probe.assert_ran(true);
        finish(&pool);
    });
}

/// Whichever of the two terminates the pool stops the timer, which must not forget its task.
#[test]
fn shutdown_with_a_scheduled_task_against_the_last_task() {
    check(2, || {
        let pool = asleep(fixed(1));
        let scheduled = pool.schedule(Duration::from_secs(60), || ()).unwrap();
        pool.execute(|| ()).unwrap();
        race();
        pool.shutdown();
        assert!(matches!(scheduled.join(), Err(TaskError::Cancelled)));
        finish(&pool);
    });
}

/// Shutdown may find the task among the alarms, in the queue or running.
#[test]
fn a_task_falling_due_against_shutdown() {
    check(2, || {
        let (pool, probe) = (asleep(fixed(1)), Probe::default());
        race();
        let scheduled = pool.schedule(Duration::ZERO, probe.task()).unwrap();
        pool.shutdown();
        block_on(pool.terminated(), &Gate::default());
        assert!(scheduled.is_finished(), "terminated early");
        probe.assert_ran(true);
        finish(&pool);
    });
}

/// Giving a place back to a closed pool must not start a thread.
#[test]
fn a_second_shutdown_against_a_permit_being_dropped() {
    check(2, || {
        let pool = fixed(1).build().unwrap();
        let permit = pool.try_reserve().unwrap();
        pool.close();
        race();
        let holder = thread::spawn(move || drop(permit));
        pool.shutdown();
        holder.join().unwrap();
        finish(&pool);
        assert_eq!(pool.stats().largest_threads, 0);
    });
}
