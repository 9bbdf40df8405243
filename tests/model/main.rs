//! A real pool and a sequential model take the same random operations, and must agree after each
//! on answers, outcomes, the order of starts and every counter.
//!
//! To cover a new feature, add an operation to [`op`], its meaning to [`model`], and to [`machine`]
//! the step that does it to both. A failure is shrunk to a short script and printed.
//!
//! | Variable | Meaning | Default |
//! |---|---|---|
//! | `WORKYARD_LONG` | If 1, each kind of pool takes 20,000 scripts instead of 100 | 0 |
//! | `WORKYARD_SEED` | The seed of the scripts | 1 |
//!
//! ```sh
//! WORKYARD_LONG=1 cargo test --release --test model -- --nocapture
//! ```

#[path = "../common/mod.rs"]
mod common;
mod settings;

mod compare;
mod lane;
mod machine;
mod model;
mod op;
mod real;
mod stop;
mod submit;
mod tenants;

use std::cell::Cell;
use std::panic;
use std::sync::Once;

use proptest::test_runner::{Config, RngAlgorithm, TestError, TestRng, TestRunner};

use op::Kind;

thread_local! {
    /// This test has failed. Shrinking repeats that many times, quietly and with less patience.
    static SHRINKING: Cell<bool> = const { Cell::new(false) };
}

fn report_only_first_panics() {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            if !SHRINKING.replace(true) {
                report(info);
            }
        }));
    });
}

fn check(kind: Kind) {
    report_only_first_panics();
    let (cases, seed) = (settings::quick_or_long(100, 20_000), settings::seed());
    let config = Config {
        cases,
        failure_persistence: None,
        max_shrink_iters: 2000,
        max_shrink_time: 30_000,
        ..Config::default()
    };
    let rng = TestRng::from_seed(RngAlgorithm::ChaCha, &seed.to_le_bytes().repeat(4));
    let steps = Cell::new(0);
    let result = TestRunner::new_with_rng(config, rng).run(&op::script(kind), |(setup, ops)| {
        steps.set(steps.get() + machine::run(&setup, &ops));
        Ok(())
    });
    SHRINKING.set(false);
    match result {
        Err(TestError::Fail(why, script)) => {
            panic!("WORKYARD_SEED={seed}: {why}\nshrunk to {script:?}")
        }
        other => other.unwrap(),
    }
    let steps = steps.get();
    assert!(
        steps > 20 * cases as usize,
        "only {steps} operations applied"
    );
    println!("{kind:?}: {cases} scripts and {steps} operations agree with the model");
}

#[test]
fn a_pool_that_grows_and_shrinks_agrees_with_the_model() {
    check(Kind::Elastic);
}

#[test]
fn workloads_that_share_threads_agree_with_the_model() {
    check(Kind::Shared);
}

#[test]
fn a_pool_that_steals_work_agrees_with_the_model() {
    check(Kind::Stealing);
}

#[test]
fn a_driven_pool_agrees_with_the_model() {
    check(Kind::Driven);
}
