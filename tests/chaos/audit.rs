//! What must hold at the end of a round.

use std::iter;
use std::sync::atomic::Ordering::Relaxed;

use workyard::Stats;

use crate::common::eventually;
use crate::ledger::{Fact::*, Facts, Id};
use crate::moves::MOVES;
use crate::plan::MOST_THREADS;
use crate::round::{Field, Round};
use crate::totals::Totals;

/// Tasks by their fate, according to the ledger.
#[derive(Debug, Default)]
struct Tally {
    completed: u64,
    panicked: u64,
    caller_ran: u64,
    handed_back: u64,
    refused: u64,
    cancelled: u64,
    discarded: u64,
    expired: u64,
    /// Accepted and never run, with no handle to say why.
    dropped_unseen: u64,
    /// Never run, and perhaps never submitted.
    withdrawn: u64,
    /// Futures that were dropped between two polls.
    interrupted: u64,
    time_limited: u64,
    overran: u64,
    listened: u64,
    notified: u64,
    // These come from the books, since the ledger has no entry for them.
    ticks: u64,
    full: u64,
    may_lose_runs: bool,
}

impl Tally {
    fn count(&mut self, facts: Facts) {
        let fate = match () {
            () if facts.has(HandedBack) => &mut self.handed_back,
            () if facts.has(StartedOutside) => &mut self.caller_ran,
            () if facts.has(Started) => &mut self.completed,
            () if facts.has(Polled) => &mut self.interrupted,
            () if facts.has(Refused) => &mut self.refused,
            () if facts.has(CancelWon) || facts.has(ToldCancelled) => &mut self.cancelled,
            () if facts.has(ToldDiscarded) => &mut self.discarded,
            () if facts.has(ToldExpired) => &mut self.expired,
            () if facts.has(Accepted) => &mut self.dropped_unseen,
            () => &mut self.withdrawn,
        };
        *fate += 1;
        self.panicked += u64::from(facts.has(Panicked) && !facts.has(StartedOutside));
        self.time_limited += u64::from(facts.has(TimeLimited));
        self.overran += u64::from(facts.has(Overran));
        self.listened += u64::from(facts.has(GuardDropped));
        self.notified += u64::from(facts.has(Notified));
    }

    fn fates(&self) -> [(&'static str, u64); 10] {
        [
            ("ran in the pool", self.completed),
            ("ran in the caller", self.caller_ran),
            ("ran after being handed back", self.handed_back),
            ("dropped between polls", self.interrupted),
            ("refused", self.refused),
            ("cancelled", self.cancelled),
            ("discarded", self.discarded),
            ("expired", self.expired),
            ("dropped with no handle", self.dropped_unseen),
            ("withdrawn from a batch", self.withdrawn),
        ]
    }
}

const USES: [&str; 3] = [
    "a tenant, key, priority or deadline",
    "only a named workload or a handle",
    Totals::PLAIN,
];

/// An index into `USES`. A handle counts only if it was read.
fn use_of(facts: Facts) -> usize {
    match () {
        () if facts.has(HasOptions) || facts.has(TimeLimited) => 0,
        () if facts.workload() > 0 || facts.has(ToldValue) || facts.has(ToldPanicked) => 1,
        () => 2,
    }
}

fn reasons(stats: &Stats) -> [(&'static str, u64); 4] {
    [
        ("capacity", stats.rejected_for_capacity),
        ("tenant", stats.rejected_for_tenant),
        ("order key", stats.rejected_for_order_key),
        ("max_wait", stats.rejected_for_max_wait),
    ]
}

/// `stats` are those of the whole pool and then of each named workload, if the pool is still there.
pub fn audit(round: &Round, stats: Option<&[Stats]>) -> Totals {
    // They are in the order of `stats`.
    let mut tallies = Vec::from_iter(round.books.iter().map(|_| Tally::default()));
    let (mut ran, mut used) = ([0; MOVES.len()], [0; USES.len()]);
    for (id, facts) in round.ledger.all() {
        check_task(id, facts);
        tallies[0].count(facts);
        if facts.workload() > 0 {
            tallies[facts.workload()].count(facts);
        }
        ran[facts.origin()] += u64::from(facts.has(Started));
        used[use_of(facts)] += u64::from(facts.has(Started));
    }
    let captures = round.captures.load(Relaxed);
    assert_eq!(
        round.captures_dropped.load(Relaxed),
        captures,
        "captures dropped"
    );
    for (workload, books) in round.books.iter().enumerate() {
        for index in iter::once(0).chain((workload > 0).then_some(workload)) {
            tallies[index].ticks += books.ticks.load(Relaxed);
            tallies[index].full += books.full.load(Relaxed);
            tallies[index].may_lose_runs |= books.may_lose_runs.load(Relaxed);
        }
    }
    for (stats, tally) in iter::zip(stats.unwrap_or_default(), &tallies) {
        check_counters(stats, tally);
    }

    let (mut totals, all) = (Totals::default(), &tallies[0]);
    for (fate, count) in all.fates() {
        totals.count("tasks, by fate", fate, count);
    }
    for ((name, _), count) in iter::zip(MOVES, ran).filter(|(_, count)| *count > 0) {
        totals.count("tasks that ran, by move", name, count);
    }
    for (name, count) in iter::zip(USES, used) {
        totals.count(Totals::FEATURES, name, count);
    }
    for (reason, count) in stats.iter().flat_map(|stats| reasons(&stats[0])) {
        totals.count("refusals, by reason", reason, count);
    }
    totals.count(Totals::RAN, round.plan.kind.name(), ran.iter().sum());
    let stuck = round.reported_stuck.lock().unwrap().len() as u64;
    totals.count("events", "panics in the pool", all.panicked);
    totals.count("events", "runs of a series", all.ticks);
    totals.count("events", "overruns", all.overran);
    totals.count("events", "captures of a context", captures);
    totals.count("events", "guards of on_cancel", all.listened);
    totals.count("events", "calls of on_cancel's closure", all.notified);
    totals.count("events", "reports of stuck tasks", stuck);
    if round.plan.keeps_adapting() {
        totals.count(Totals::ADAPTIVE, "rounds", 1);
        totals.count(Totals::ADAPTIVE, "rises", round.rises.load(Relaxed));
        totals.count(Totals::ADAPTIVE, "falls", round.falls.load(Relaxed));
    }
    totals
}

/// Requires that no place has been lost or made up. Timers may hold some for a moment longer.
pub fn await_free_places(round: &Round, field: &Field) {
    let max_threads = field.pool.config().max_threads;
    for (index, books) in round.books.iter().enumerate() {
        let (workload, config) = (field.workload(index), field.workload(index).config());
        let width = max_threads.min(config.max_concurrency.unwrap_or(max_threads));
        let Some(places) = config.queue_capacity.checked_add(width) else {
            continue;
        };
        eventually("every place is free again", || {
            field.pool.wait_idle();
            let permits: Vec<_> = iter::from_fn(|| workload.try_reserve().ok())
                .take(places + 1)
                .collect();
            books.full.fetch_add(1, Relaxed);
            assert!(permits.len() <= places, "more than {places} places");
            permits.len() == places
        });
    }
}

/// For a pool that has terminated.
pub fn check_tenants(round: &Round, field: &Field) {
    for (index, books) in round.books.iter().enumerate() {
        let tenants = field.workload(index).tenants();
        let is_idle = tenants.iter().all(|it| it.queued + it.active == 0);
        assert!(is_idle, "a tenant has tasks after termination: {tenants:?}");
        let rejected: u64 = tenants.iter().map(|it| it.rejected).sum();
        let full = books.full.load(Relaxed);
        assert!(rejected <= full, "more than {full} refusals: {tenants:?}");
    }
}

fn check_task(id: Id, facts: Facts) {
    let has = |fact| facts.has(fact);
    let require = |holds: bool, what| assert!(holds, "{id:?}: {what}: {facts:?}");
    require(has(ClosureDropped), "its closure was never dropped");
    require(
        has(Started) == (has(Returned) || has(Panicked)),
        "it started and did not end",
    );
    require(
        has(Started) == has(ResultDropped),
        "its result was never dropped",
    );
    require(!has(ToldValue) || has(Returned), "a value from nowhere");
    require(!has(ToldPanicked) || has(Panicked), "a panic from nowhere");
    let never_began = has(Refused) || has(CancelWon) || has(ToldDiscarded) || has(ToldExpired);
    require(
        !has(Polled) || !never_began,
        "a future was polled, and said not to have been",
    );
    let fates = [
        has(Started),
        has(Refused),
        has(CancelWon) || has(ToldCancelled),
        has(ToldDiscarded),
        has(ToldExpired),
    ];
    require(
        fates.into_iter().filter(|fate| *fate).count() <= 1,
        "two outcomes",
    );
}

/// The checks are equations in a round where every handle was read, and bounds in the others.
fn check_counters(stats: &Stats, tally: &Tally) {
    let Tally { ticks, full, .. } = *tally;
    let require = |holds: bool, what| {
        assert!(holds, "{what}: {stats:?}\n{tally:?}");
    };
    let gauges = [
        stats.threads,
        stats.active,
        stats.queued,
        stats.scheduled,
        stats.suspended,
        stats.stuck,
    ];
    require(gauges == [0; 6], "something is left after termination");
    require(stats.largest_threads <= MOST_THREADS, "too many threads");
    require(
        stats.completed == tally.completed + ticks,
        "`completed` is wrong",
    );
    require(stats.panicked == tally.panicked, "`panicked` is wrong");
    require(
        stats.caller_ran == tally.caller_ran,
        "`caller_ran` is wrong",
    );
    require(stats.rejected == full, "`rejected` is wrong");
    let explained: u64 = reasons(stats).iter().map(|(_, count)| count).sum();
    require(explained == full, "the reasons do not add up to `rejected`");
    require(
        stats.saturated >= stats.caller_ran + stats.discarded,
        "`saturated` is too low",
    );
    require(stats.overran >= tally.overran, "`overran` is too low");
    require(
        stats.overran <= tally.time_limited + ticks,
        "`overran` is too high",
    );
    let cancelled = tally.cancelled + tally.interrupted;
    require(stats.cancelled >= cancelled, "`cancelled` is too low");
    require(stats.discarded >= tally.discarded, "`discarded` is too low");
    require(stats.expired >= tally.expired, "`expired` is too low");
    let counted = stats.cancelled + stats.discarded + stats.expired;
    let known = cancelled + tally.discarded + tally.expired + tally.dropped_unseen;
    require(
        counted >= known,
        "an accepted task neither ran nor was counted",
    );
    // Nothing tells the ledger of a series' run that expires.
    let lost_runs = if tally.may_lose_runs {
        stats.expired - tally.expired
    } else {
        0
    };
    require(
        counted <= known + tally.withdrawn + lost_runs,
        "a task was counted twice",
    );
}
