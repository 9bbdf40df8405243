//! The pool adds no deadlock and no stack overflow to a program whose waits have no cycle.
//!
//! Random programs run on real pools. Each must end, with every accepted task run once. A failure
//! prints the program and its seed. The seed fixes the program but not the threads' timing.
//!
//! To cover a new feature, add its data to [`program`], its choice to [`generate`], and its call to
//! [`interpret`] or [`pools`]. If it makes one task wait for another, tell [`graph`].
//!
//! | Variable | Meaning | Default |
//! |---|---|---|
//! | `WORKYARD_PROGRAMS` | How many programs run | 1,000 |
//! | `WORKYARD_SEED` | The seed of the first program; each later one adds 1 | 1 |
//!
//! ```sh
//! WORKYARD_PROGRAMS=100000 cargo test --release --test waits random -- --nocapture
//! ```

#[path = "../common/mod.rs"]
mod common;
#[path = "../model/settings.rs"]
mod settings;

mod bystanders;
mod check;
mod depth;
mod generate;
mod graph;
mod hedging;
mod interpret;
mod nesting;
mod over_the_limit;
mod pools;
mod program;
mod two_pools;

use std::sync::OnceLock;

use common::{Counter, race};

/// Programs mostly sleep, so several run at once. That also varies their timing.
const RUNNERS: usize = 4;

#[test]
fn random_programs_with_no_cycle_of_waits_end() {
    let programs = settings::number("WORKYARD_PROGRAMS").unwrap_or(1000) as usize;
    let (taken, tasks, failure) = (Counter::new(), Counter::new(), OnceLock::new());
    race(RUNNERS, |_| {
        while failure.get().is_none() {
            let index = taken.bump();
            if index >= programs {
                break;
            }
            let seed = settings::seed().wrapping_add(index as u64);
            let program = generate::program(seed);
            match check::run(&program) {
                Ok(ran) => (0..ran).for_each(|_| _ = tasks.bump()),
                Err(why) => {
                    let again = format!("WORKYARD_SEED={seed} WORKYARD_PROGRAMS=1");
                    _ = failure.set(format!("{again}: {why}\n{program}"));
                }
            }
        }
    });
    if let Some(failure) = failure.get() {
        panic!("{failure}");
    }
    let tasks = tasks.get();
    assert!(
        programs < 100 || tasks > 5 * programs,
        "only {tasks} tasks ran"
    );
    println!("{programs} programs ended, and ran {tasks} tasks");
}
