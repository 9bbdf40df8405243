//! Many threads do random things to a pool, and then the books must balance.
//!
//! The test plays several rounds at a time. Each round takes a [`plan`] from its seed: a pool,
//! some workloads, some faults and a few of the [`moves`]. Every task carries a [`ticket`] that
//! writes what happens to it in a [`ledger`], and the [`audit`] compares that with what its handle
//! said and with the pool's counters.
//!
//! | Variable | Meaning | Default |
//! |---|---|---|
//! | `WORKYARD_CHAOS_TASKS` | Stop once this many tasks have run; those that never ran are extra | none |
//! | `WORKYARD_CHAOS_SECONDS` | Stop after this long | 3, or none with a count |
//! | `WORKYARD_CHAOS_ROUNDS_AT_ONCE` | How many rounds play side by side | 3 for each CPU |
//! | `WORKYARD_SEED` | The first round's seed | 1 |
//! | `WORKYARD_CHAOS_REPEAT` | If 1, every round has that seed, to chase a rare race | 0 |
//!
//! A run to a count of tasks passes over seeds so as to spend most of its time in bulk rounds, and
//! requires that a quarter of its tasks use some feature.
//!
//! ```sh
//! WORKYARD_CHAOS_TASKS=1000000000 cargo test --release --test chaos -- --nocapture
//! ```

#[path = "../common/mod.rs"]
mod common;
#[path = "../model/settings.rs"]
mod settings;

mod audit;
mod batches;
mod context;
mod courier;
mod fairness;
mod futures;
mod ledger;
mod listener;
mod moves;
mod plan;
mod player;
mod reload;
mod round;
mod running;
mod ticket;
mod totals;

use std::io::{self, Write};
use std::sync::Mutex;
use std::time::{Duration, Instant};
use std::{panic, process, thread};

use common::{Counter, race};
use plan::{Kind, Plan};
use totals::Totals;

/// The part of its time that a run to a count of tasks leaves to rounds other than bulk ones.
const SLOW_PART: f64 = 0.1;
/// A run of fewer tasks has too few rounds for its mix of features to be sure.
const LONG_RUN: u64 = 10_000_000;

#[test]
fn every_task_has_exactly_one_outcome() {
    let tasks = settings::number("WORKYARD_CHAOS_TASKS");
    let seconds = settings::number("WORKYARD_CHAOS_SECONDS").or(tasks.is_none().then_some(3));
    let stride = u64::from(settings::number("WORKYARD_CHAOS_REPEAT") != Some(1));
    // Most rounds spend much of their time asleep.
    let at_once = settings::number("WORKYARD_CHAOS_ROUNDS_AT_ONCE").map_or_else(
        || 3 * thread::available_parallelism().map_or(1, usize::from),
        |rounds| rounds.max(1) as usize,
    );
    exit_on_any_panic();

    let (start, seeds, totals) = (Instant::now(), Counter::new(), Mutex::<Totals>::default());
    race(at_once, |_| {
        loop {
            let seed = settings::seed().wrapping_add(stride * seeds.bump() as u64);
            let (plan, began) = (Plan::new(seed), Instant::now());
            let kind = plan.kind;
            let is_behind =
                || totals.lock().unwrap().part(Totals::TIME, Kind::Bulk.name()) < 1.0 - SLOW_PART;
            if tasks.is_some() && stride > 0 && kind != Kind::Bulk && is_behind() {
                continue;
            }
            let played = round::play(plan);
            let mut totals = totals.lock().unwrap();
            totals.add(played);
            totals.count(Totals::ROUNDS, kind.name(), 1);
            totals.count(
                Totals::TIME,
                kind.name(),
                began.elapsed().as_millis() as u64,
            );
            if tasks.is_some_and(|tasks| totals.sum(Totals::RAN) >= tasks)
                || seconds.is_some_and(|seconds| start.elapsed() >= Duration::from_secs(seconds))
            {
                return;
            }
        }
    });

    let (totals, time) = (totals.into_inner().unwrap(), start.elapsed());
    let (rounds, ran) = (totals.sum(Totals::ROUNDS), totals.sum(Totals::RAN));
    let rate = ran as f64 / time.as_secs_f64();
    let featured = 100.0 * (1.0 - totals.part(Totals::FEATURES, Totals::PLAIN));
    println!("{totals}{rounds} rounds ran {ran} tasks in {time:.0?}, {rate:.0} a second");
    println!("{featured:.1}% of them used a feature");
    assert!(
        ran < LONG_RUN || stride == 0 || featured >= 25.0,
        "too few tasks used a feature"
    );
    let adaptive = |name| totals.get(Totals::ADAPTIVE, name);
    assert!(
        adaptive("rounds") < 50 || stride == 0 || adaptive("rises") > 0,
        "adaptive growth never added a thread"
    );
}

/// The pool would catch an assertion that fails in a task or a destructor, so the hook ends the
/// process. The panics that a round injects do not reach the hook.
fn exit_on_any_panic() {
    panic::set_hook(Box::new(|info| {
        // The name of each of a round's threads begins with its seed.
        let thread = thread::current();
        let name = thread.name().unwrap_or_default();
        let seed = name.split('-').next().and_then(|seed| seed.parse().ok());
        let round = seed.map_or_else(String::new, |seed| {
            let again = format!("WORKYARD_SEED={seed} WORKYARD_CHAOS_REPEAT=1");
            format!("{:?}\nTo repeat this round: {again}", Plan::new(seed))
        });
        // `eprintln!` would be captured by the harness and lost with the process.
        let _ = writeln!(io::stderr(), "\n{name} {info}\n{round}");
        process::exit(101);
    }));
}
