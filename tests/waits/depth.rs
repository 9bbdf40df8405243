//! The pool's own nesting never overflows a stack, however long a chain is.

use std::sync::mpsc::{self, Sender};
use std::thread;

use workyard::{RejectionPolicy, SubmitError, ThreadPoolExecutor, Workload};

use crate::common::*;

const LENGTH: usize = 100_000;
/// A level of scopes takes about 10 KiB in a debug build, so this fills [`STACK`] a hundred times.
const SCOPES: usize = 20_000;
const STACK: usize = 2 << 20;

/// 80% of the depth that [`submit_next`] reaches on [`STACK`] in a debug build of 0.1.0, on x86-64.
const DEPTH_THAT_FITS: usize = 196;

/// Runs `body` in a child process, so that an abort fails only this test, on a plain thread with a
/// stack of [`STACK`].
fn in_child_process(body: impl FnOnce() + Send + 'static) {
    in_own_process(|| {
        let _watchdog = watchdog();
        let thread = thread::Builder::new().stack_size(STACK).spawn(body);
        thread.unwrap().join().unwrap();
    });
}

fn one_thread(capacity: usize, policy: RejectionPolicy) -> ThreadPoolExecutor {
    let builder = sized(1, capacity).stack_size(STACK);
    builder.rejection_policy(policy).build().unwrap()
}

/// Runs `chain` on a pool's thread, with or without stealing.
fn on_pool_threads(length: usize, capacity: usize, chain: fn(&Workload) -> usize) {
    in_child_process(move || {
        for stealing in [false, true] {
            let pool = sized(1, capacity).work_stealing(stealing).build().unwrap();
            let same = pool.clone();
            assert_eq!(
                pool.submit(move || chain(&same)).unwrap().join().unwrap(),
                length
            );
            finish(&pool);
        }
    });
}

/// Runs `chain` on a plain thread, which waits for a pool of two threads.
fn on_a_plain_thread(length: usize, capacity: usize, chain: fn(&Workload) -> usize) {
    in_child_process(move || {
        let pool = fixed(2, capacity);
        assert_eq!(chain(&pool), length);
        finish(&pool);
    });
}

/// Runs `chain` on a plain thread that drives the pool, and so runs the tasks itself.
fn on_a_driver(length: usize, capacity: usize, chain: fn(&Workload) -> usize) {
    in_child_process(move || {
        let (pool, _driver) = sized(1, capacity).build_driven().unwrap();
        assert_eq!(chain(&pool), length);
    });
}

fn join_the_one_before(pool: &Workload) -> usize {
    let first = pool.submit(|| 1).unwrap();
    let last = (1..LENGTH).fold(first, |before, _| {
        pool.submit(move || before.join().unwrap() + 1).unwrap()
    });
    last.join().unwrap()
}

fn join_a_child(pool: &Workload) -> usize {
    fn descend(pool: Workload, left: usize) -> usize {
        if left == 0 {
            return 0;
        }
        let same = pool.clone();
        let child = pool.submit(move || descend(same, left - 1));
        child.unwrap().join().unwrap() + 1
    }
    descend(pool.clone(), LENGTH)
}

fn descend_scopes(pool: &Workload, left: usize, at_each_level: fn(&Workload)) -> usize {
    at_each_level(pool);
    let mut depth = 0;
    if left > 0 {
        let child = || depth = descend_scopes(pool, left - 1, at_each_level) + 1;
        pool.scope(|s| drop(s.submit(child).unwrap()));
    }
    depth
}

fn nest_scopes(pool: &Workload) -> usize {
    descend_scopes(pool, SCOPES, |_| ())
}

#[test]
fn joins_of_earlier_tasks_end_on_a_pool_thread() {
    on_pool_threads(LENGTH, LENGTH, join_the_one_before);
}

#[test]
fn joins_of_earlier_tasks_end_from_a_plain_thread() {
    on_a_plain_thread(LENGTH, LENGTH, join_the_one_before);
}

#[test]
fn joins_of_earlier_tasks_end_on_a_driver() {
    on_a_driver(LENGTH, LENGTH, join_the_one_before);
}

#[test]
fn joins_of_children_end_on_a_pool_thread() {
    on_pool_threads(LENGTH, LENGTH, join_a_child);
}

#[test]
fn joins_of_children_end_from_a_plain_thread() {
    on_a_plain_thread(LENGTH, LENGTH, join_a_child);
}

#[test]
fn joins_of_children_end_on_a_driver() {
    on_a_driver(LENGTH, LENGTH, join_a_child);
}

#[test]
fn nested_scopes_end_on_a_pool_thread() {
    on_pool_threads(SCOPES, 4, nest_scopes);
}

#[test]
fn nested_scopes_end_from_a_plain_thread() {
    on_a_plain_thread(SCOPES, 4, nest_scopes);
}

#[test]
fn nested_scopes_end_on_a_driver() {
    on_a_driver(SCOPES, 4, nest_scopes);
}

/// A winner cancels its batch, which must not make each scope look at all those around it again.
#[test]
fn nested_scopes_end_with_a_race_at_every_level() {
    on_a_driver(SCOPES, 4, |pool| {
        descend_scopes(pool, SCOPES, |pool| {
            pool.invoke_any([|| Ok::<_, ()>(())]).unwrap()
        })
    });
}

/// Every join here is a deadlock to break, so finding one must not take longer as the stacks grow.
#[test]
fn joins_of_children_end_between_two_pools() {
    const LENGTH: usize = 4_000;
    fn descend(next: Workload, other: Workload, left: usize) -> usize {
        if left == 0 {
            return 0;
        }
        let same = next.clone();
        let child = next.submit(move || descend(other, same, left - 1));
        child.unwrap().join().unwrap() + 1
    }
    in_child_process(|| {
        let pools = [fixed(1, LENGTH), fixed(1, LENGTH)];
        let [first, second] = pools.each_ref().map(|pool| Workload::clone(pool));
        assert_eq!(descend(first, second, LENGTH), LENGTH);
    });
}

/// Each task submits the next. The last one, or the one that is refused, reports to `end`.
fn submit_next(pool: Workload, left: usize, end: Sender<Result<(), SubmitError>>) {
    if left == 0 {
        return end.send(Ok(())).unwrap();
    }
    let (same, report) = (pool.clone(), end.clone());
    if let Err(error) = pool.execute(move || submit_next(same, left - 1, end)) {
        report.send(Err(error)).unwrap();
    }
}

enum Start {
    /// In the task that holds the pool's only place.
    PoolThread,
    /// On a plain thread, with the pool's only place free.
    PlainThread,
    /// On a plain thread, while a permit holds the pool's only place.
    PlainThreadWithNoPlace,
}

fn chain_of_submits(
    policy: RejectionPolicy,
    start: Start,
    length: usize,
) -> Result<(), SubmitError> {
    let (pool, (end, ended)) = (one_thread(0, policy), mpsc::channel());
    let same = Workload::clone(&pool);
    let chain = move || submit_next(same, length, end);
    match start {
        Start::PoolThread => pool.execute(chain).unwrap(),
        Start::PlainThread => chain(),
        Start::PlainThreadWithNoPlace => {
            let _only_place = pool.try_reserve().unwrap();
            chain();
        }
    }
    let end = ended.recv().expect("the chain reports its end");
    finish(&pool);
    end
}

fn ends_or_is_refused(policy: RejectionPolicy, start: Start) {
    in_child_process(move || {
        assert_is!(
            chain_of_submits(policy, start, LENGTH),
            Ok(()) | Err(SubmitError::Full)
        );
    });
}

#[test]
fn submits_under_block_end_on_a_pool_thread() {
    ends_or_is_refused(RejectionPolicy::Block(HOUR), Start::PoolThread);
}

#[test]
fn submits_under_block_end_from_a_plain_thread() {
    ends_or_is_refused(RejectionPolicy::Block(HOUR), Start::PlainThread);
}

#[test]
fn submits_under_caller_runs_end_on_a_pool_thread() {
    ends_or_is_refused(RejectionPolicy::CallerRuns, Start::PoolThread);
}

#[test]
fn submits_under_caller_runs_end_on_a_plain_thread() {
    ends_or_is_refused(RejectionPolicy::CallerRuns, Start::PlainThreadWithNoPlace);
}

#[test]
fn a_caller_runs_depth_that_fits_the_stack_is_not_refused() {
    in_child_process(|| {
        for start in [Start::PoolThread, Start::PlainThreadWithNoPlace] {
            chain_of_submits(RejectionPolicy::CallerRuns, start, DEPTH_THAT_FITS).unwrap();
        }
    });
}

#[cfg(target_os = "linux")]
#[test]
fn a_stack_that_cannot_be_extended_fails_only_the_nested_task_and_costs_no_place() {
    use std::hint::black_box;

    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    use workyard::TaskError;

    /// A fresh stack is twice as large, and so does not fit in as much again.
    const LARGE_STACK: usize = 32 << 20;

    /// Calls `body` with most of a large stack in use.
    fn deep_down<T>(top: usize, body: impl FnOnce() -> T) -> T {
        let filler = black_box([0_u8; 1 << 16]);
        let result = match top.saturating_sub(filler.as_ptr().addr()) < LARGE_STACK / 4 * 3 {
            true => deep_down(top, body),
            false => body(),
        };
        black_box(&filler);
        result
    }

    fn address_space() -> u64 {
        let status = std::fs::read_to_string("/proc/self/status").unwrap();
        let mut words = status.split_whitespace().skip_while(|&it| it != "VmSize:");
        words.nth(1).unwrap().parse::<u64>().unwrap() * 1024
    }

    in_child_process(|| {
        let pool = sized(1, 2).stack_size(LARGE_STACK).build().unwrap();
        let (lane, ran) = (limited(&pool, 1), Counter::new());
        let places = || Vec::from_iter(std::iter::from_fn(|| lane.try_reserve().ok())).len();
        let join_deep_down = || {
            let (lane, child) = (lane.clone(), ran.task());
            inside(&pool, move |_| {
                let top = std::ptr::from_ref(&lane).addr();
                deep_down(top, || lane.submit(child).unwrap().join())
            })
        };
        let (places_before, usual) = (places(), getrlimit(Resource::As));
        // The worker maps its own stack and its heap before the limit is set.
        inside(&pool, |_| ());

        let current = Some(address_space() + LARGE_STACK as u64);
        setrlimit(Resource::As, Rlimit { current, ..usual }).unwrap();
        let refused = join_deep_down();
        setrlimit(Resource::As, usual).unwrap();

        assert_is!(refused, Err(TaskError::Refused(SubmitError::Spawn(_))));
        assert_eq!((ran.get(), places()), (0, places_before));
        assert_is!(join_deep_down(), Ok(()));
        assert_eq!(ran.get(), 1);
        finish(&pool);
    });
}
