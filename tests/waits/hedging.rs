//! `invoke_any` in a task returns with the winner, even if a loser ignores its cancellation.

use std::thread;

use crate::common::*;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Attempt {
    Fast,
    Slow,
}
use Attempt::{Fast, Slow};

fn fast_wins(threads: usize, attempts: [Attempt; 2]) {
    let (pool, gate) = (fixed(threads, 8), Gate::new());
    pool.prestart_core_threads().unwrap();
    let attempts = attempts.map(|attempt| {
        let stall = gate.task();
        move || {
            match attempt {
                // The pause gives the caller time to start the slow attempt, if it is going to.
                Fast => thread::sleep(ms(30)),
                Slow => stall(),
            }
            Ok::<_, ()>(attempt)
        }
    });
    let winner = inside(&pool, move |pool| pool.invoke_any(attempts).unwrap());
    assert_eq!(winner, Fast);
    gate.open();
    assert_eq!(
        finish(&pool).panicked,
        0,
        "the slow attempt gave up at its gate"
    );
}

#[test]
fn a_fast_first_attempt_wins_with_one_thread_to_spare() {
    fast_wins(2, [Fast, Slow]);
}

#[test]
fn a_fast_second_attempt_wins_with_one_thread_to_spare() {
    fast_wins(2, [Slow, Fast]);
}

#[test]
fn the_fast_attempt_wins_in_either_order_with_a_thread_for_each() {
    fast_wins(3, [Fast, Slow]);
    fast_wins(3, [Slow, Fast]);
}

#[test]
fn attempts_run_even_with_no_thread_to_spare() {
    for capacity in [0, 8] {
        let attempts = [Err(1), Err(2), Ok(3)].map(|result| move || result);
        let winner = inside(&fixed(1, capacity), move |pool| pool.invoke_any(attempts));
        assert_eq!(winner.unwrap(), 3);
    }
}
