//! Many threads do random things to a pool, and then the books must balance.
//!
//! The test plays rounds until its time is up. Each round takes a [`plan`] from its seed: a pool,
//! some workloads, some faults and a few of the [`moves`]. Every task carries a [`ticket`] that
//! writes what happens to it in a [`ledger`], and the [`audit`] compares that with what its handle
//! said and with the pool's counters.
//!
//! | Variable | Meaning | Default |
//! |---|---|---|
//! | `WORKYARD_CHAOS_SECONDS` | How long to play | 3 |
//! | `WORKYARD_SEED` | The first round's seed | 1 |
//! | `WORKYARD_CHAOS_REPEAT` | If 1, every round has that seed, to chase a rare race | 0 |
//!
//! ```sh
//! WORKYARD_CHAOS_SECONDS=600 cargo test --release --test chaos -- --nocapture
//! ```

#[path = "../common/mod.rs"]
mod common;
#[path = "../model/settings.rs"]
mod settings;

mod audit;
mod batches;
mod fairness;
mod ledger;
mod moves;
mod plan;
mod player;
mod round;
mod ticket;

use std::io::{self, Write};
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::{Duration, Instant};
use std::{panic, process};

use audit::Tally;
use plan::Plan;

static SEED: AtomicU64 = AtomicU64::new(0);

#[test]
fn every_task_has_exactly_one_outcome() {
    let time = Duration::from_secs(settings::number("WORKYARD_CHAOS_SECONDS").unwrap_or(3));
    let stride = u64::from(settings::number("WORKYARD_CHAOS_REPEAT") != Some(1));
    SEED.store(settings::seed(), SeqCst);
    exit_on_any_panic();

    let (start, mut rounds, mut total) = (Instant::now(), 0, Tally::default());
    while rounds == 0 || start.elapsed() < time {
        total.add(&round::play(Plan::new(SEED.load(SeqCst))));
        SEED.fetch_add(stride, SeqCst);
        rounds += 1;
    }
    println!("{rounds} rounds in {:.0?}: {total}", start.elapsed());
}

/// The pool would catch an assertion that fails in a task or a destructor, so the hook ends the
/// process. The panics that a round injects do not reach the hook.
fn exit_on_any_panic() {
    panic::set_hook(Box::new(|info| {
        let seed = SEED.load(SeqCst);
        // `eprintln!` would be captured by the harness and lost with the process.
        let _ = writeln!(
            io::stderr(),
            "\n{info}\n{:?}\nTo repeat this round: WORKYARD_SEED={seed} WORKYARD_CHAOS_REPEAT=1",
            Plan::new(seed)
        );
        process::exit(101);
    }));
}
