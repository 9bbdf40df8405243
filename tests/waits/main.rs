//! The pool adds no deadlock and no stack overflow to a program whose waits have no cycle.
//!
//! Random programs run on real pools. Each must end, with every accepted task run once, every lane
//! and key in order and entered by one task at a time, and `Deadlocked` only where the program asks
//! for it. A failure prints the program and its seed. The seed fixes the program but not the
//! threads' timing.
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

mod blame;
mod bystanders;
mod check;
mod depth;
mod generate;
mod graph;
mod hedging;
mod holders;
mod interpret;
mod nesting;
mod over_the_limit;
mod passing_a_limit;
mod places;
mod polling;
mod pools;
mod program;
mod turns;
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

#[test]
fn the_generator_makes_each_of_the_rarer_shapes() {
    use program::{Batch, Policy, Program, Scheduler, Step, Task};

    type Shape = fn(&Program, &Task, &Step) -> bool;
    let shapes: [(&str, Shape); 8] = [
        ("a held permit", |_, _, step| {
            matches!(step, Step::HoldPermit(_))
        }),
        (
            "an await with a key, beside another pool",
            |program, task, step| {
                matches!(step, Step::Await(_)) && task.key.is_some() && program.pools.len() > 1
            },
        ),
        (
            "an await of a scheduled task",
            |program, _, step| matches!(*step, Step::Await(it) if program.tasks[it].is_scheduled),
        ),
        ("an await beside a driver", |program, _, step| {
            matches!(step, Step::Await(_)) && program.pools[0].scheduler == Scheduler::Driven
        }),
        ("a timed batch with a key", |program, _, step| {
            matches!(step, Step::Batch(Batch::InvokeAllTimeout(None), _, members)
                if members.iter().any(|&it| program.tasks[it].key.is_some()))
        }),
        ("a task that blocks for a place", |_, task, step| {
            matches!(step, Step::Submit(_, options)
                if task.workload.is_some() && options.policy == Some(Policy::BlockForever))
        }),
        (
            "a join on a child that inherits a limited tenant",
            |program, task, step| {
                matches!(*step, Step::Join(it) if task.tenant.is_some()
                && (program.tasks[it].workload, program.tasks[it].tenant) == (task.workload, None)
                && program.workload_of(it).is_some_and(|it| it.tenant_limit == Some(1)))
            },
        ),
        (
            "a join on a doomed child",
            |program, _, step| matches!(*step, Step::Join(it) if program.tasks[it].is_doomed),
        ),
    ];
    for (name, shape) in shapes {
        let has_shape = |program: Program| {
            (program.tasks.iter()).any(|task| task.steps.iter().any(|it| shape(&program, task, it)))
        };
        assert!(
            (1..=1000).map(generate::program).any(has_shape),
            "no program has {name}"
        );
    }
}
