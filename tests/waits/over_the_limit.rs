//! A chain of waits that can never fit its workload's limit gets an error instead of a hang.

use workyard::{TaskError, Workload};

use crate::common::*;

#[test]
fn a_serial_task_that_joins_its_own_child_gets_an_error() {
    for threads in [1, 4] {
        let (pool, runs) = (fixed(threads, 8), Counter::new());
        let serial = limited(&pool, 1);
        let (same, child) = (serial.clone(), runs.task());
        let parent = serial.submit(move || same.submit(child).unwrap().join());
        assert_is!(outcome(parent.unwrap()), Ok(Err(TaskError::Deadlocked)));
        assert_eq!(outcome(serial.submit(|| 7).unwrap()).unwrap(), 7);
        finish(&pool);
        assert_eq!(runs.get(), 0);
    }
}

#[test]
fn an_exclusive_task_that_joins_its_own_child_gets_an_error() {
    let pool = fixed(4, 8);
    let same = pool.clone();
    let parent = pool
        .task()
        .exclusive()
        .submit(move || same.submit(|| ()).unwrap().join());
    assert_is!(outcome(parent.unwrap()), Ok(Err(TaskError::Deadlocked)));
}

#[test]
fn only_the_task_that_takes_a_chain_over_the_limit_fails() {
    /// How many descendants ran.
    fn descend(workload: Workload) -> usize {
        let same = workload.clone();
        match workload.submit(move || descend(same)).unwrap().join() {
            Ok(below) => below + 1,
            Err(TaskError::Deadlocked) => 0,
            Err(other) => panic!("{other:?}"),
        }
    }
    for threads in [1, 4] {
        let workload = limited(&fixed(threads, 8), 3);
        let same = workload.clone();
        assert_eq!(
            outcome(workload.submit(move || descend(same)).unwrap()).unwrap(),
            2
        );
    }
}

#[test]
fn a_chain_that_returns_to_a_serial_workload_through_another_pool_gets_an_error() {
    let (serial, other) = (limited(&fixed(2, 8), 1), fixed(1, 8));
    let same = serial.clone();
    let middle = move || same.submit(|| ()).unwrap().join();
    let parent = serial.submit(move || other.submit(middle).unwrap().join().unwrap());
    assert_is!(outcome(parent.unwrap()), Ok(Err(TaskError::Deadlocked)));
}

#[test]
fn a_batch_in_its_own_serial_workload_reports_each_task() {
    let serial = limited(&fixed(2, 8), 1);
    let same = serial.clone();
    let results = outcome(serial.submit(move || same.invoke_all([|| (); 2])).unwrap()).unwrap();
    assert_is!(
        results.as_slice(),
        [Err(TaskError::Deadlocked), Err(TaskError::Deadlocked)]
    );
}

#[test]
fn a_scope_panics_if_an_unjoined_task_can_never_fit() {
    let (serial, runs) = (limited(&fixed(2, 8), 1), Counter::new());
    let (same, child) = (serial.clone(), runs.task());
    let parent = serial.submit(move || same.scope(|s| drop(s.submit(child).unwrap())));
    assert_is!(outcome(parent.unwrap()), Err(TaskError::Panicked(_)));
    assert_eq!(runs.get(), 0);
}
