//! No task is left beside a sleeping thread, or without a thread.

use workyard::ThreadPoolExecutor;

use crate::harness::{Gate, MOMENT, asleep, check, finish, fixed, race, run_one, settle, started};

/// Returns only if the pool runs two tasks at once.
fn run_two_together(pool: &ThreadPoolExecutor) {
    let (second_ran, first_ran) = (Gate::default(), Gate::default());
    let (wait, report) = (second_ran.waiter(), first_ran.opener());
    pool.execute(move || {
        wait();
        report();
    })
    .unwrap();
    pool.execute(second_ran.opener()).unwrap();
    first_ran.wait();
}

#[test]
fn submit_against_a_new_thread_going_to_sleep() {
    check(3, || {
        let pool = started(fixed(1));
        race();
        run_one(&pool);
        finish(&pool);
    });
}

/// The second submit uses the intake, which the thread closes as it goes to sleep.
#[test]
fn submit_against_a_thread_going_to_sleep() {
    check(3, || {
        let pool = asleep(fixed(1));
        run_one(&pool);
        settle();
        race();
        run_one(&pool);
        run_one(&pool);
        finish(&pool);
    });
}

#[test]
fn submit_against_a_second_sleeper() {
    check(2, || {
        let pool = started(fixed(2));
        race();
        run_two_together(&pool);
        finish(&pool);
    });
}

/// The second submit may see the thread that the first one woke, and so wake nobody.
#[test]
fn submit_against_a_searcher_passing_the_wake_up_on() {
    check(2, || {
        let pool = asleep(fixed(2));
        run_one(&pool);
        settle();
        race();
        run_two_together(&pool);
        finish(&pool);
    });
}

#[test]
fn submit_against_the_last_thread_retiring() {
    check(2, || {
        let pool = started(fixed(1).core_timeout(true).keep_alive(MOMENT));
        race();
        run_one(&pool);
        finish(&pool);
    });
}

/// The thread that is woken for the task may be the one that finds itself surplus.
#[test]
fn submit_against_a_surplus_thread_retiring() {
    check(2, || {
        let pool = asleep(fixed(2));
        pool.reconfigure(|config| (config.core_threads, config.max_threads) = (1, 1))
            .unwrap();
        race();
        run_one(&pool);
        finish(&pool);
    });
}

#[test]
fn deque_push_against_a_thief_going_to_sleep() {
    check(2, || {
        let pool = started(fixed(2).work_stealing(true));
        let (inner, stolen) = (pool.clone(), Gate::default());
        let report = stolen.opener();
        // The owner blocks, so only a thief can run what it has pushed.
        pool.execute(move || {
            run_one(&inner);
            report();
        })
        .unwrap();
        race();
        stolen.wait();
        finish(&pool);
    });
}
