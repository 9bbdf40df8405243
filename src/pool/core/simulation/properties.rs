//! What the pool promises of a service, and on what conditions. `docs/sizing.md` says the same in words.

use std::ops::Range;

use super::service::{Readings, Service, Shape, Spread, Stream};
use super::trace::{Trace, View};
use super::world::play;
use crate::config::Growth;

const ALWAYS: Range<f64> = 0.0..f64::INFINITY;
const ALL: Range<usize> = 0..usize::MAX;
/// How much longer than under `ThreadsFirst` tasks may wait, while the load fits.
const SLACK: f64 = 0.025;

pub(super) enum Breach {
    /// The service is outside the property's conditions.
    Excused,
    Failed(String),
}

pub(super) type Verdict = Result<(), Breach>;

macro_rules! ensure {
    ($holds:expr, $($message:tt)*) => {
        let holds: bool = $holds;
        if !holds {
            return Err(Breach::Failed(format!($($message)*)));
        }
    };
}

fn provided(holds: bool) -> Verdict {
    holds.then_some(()).ok_or(Breach::Excused)
}

fn play_to_the_end(service: &Service) -> Result<Trace, Breach> {
    let trace = play(service);
    ensure!(
        trace.unfinished == 0,
        "{} tasks never ended",
        trace.unfinished
    );
    Ok(trace)
}

/// Plays a service under `ThreadsFirst`. Its load *fits* if that never runs out of threads, refuses
/// nothing, and makes no task wait 10 ms for a core.
fn fitting(service: &Service) -> Result<Trace, Breach> {
    let mut eager = service.clone();
    eager.pool.growth = Growth::ThreadsFirst;
    let trace = play(&eager);
    let (all, reserved) = (trace.view(ALL, ALWAYS), service.workloads.iter());
    let reserved: usize = reserved.map(|it| it.reserved_threads).sum();
    let most = (service.workloads.iter().filter_map(|it| it.max_concurrency))
        .fold(service.pool.max_threads - reserved, usize::min);
    provided(all.most_running() < most && all.longest_delay() < 0.01)?;
    let (refused, submitted) = all.refused();
    ensure!(
        refused * 1000 < submitted,
        "ThreadsFirst refused {refused} of {submitted}"
    );
    Ok(trace)
}

fn compare(ours: &View<'_>, reference: &View<'_>) -> Verdict {
    let (refused, submitted) = ours.refused();
    ensure!(
        refused * 1000 < submitted,
        "refused {refused} of {submitted}"
    );
    let (wait, other) = (ours.p99_wait(), reference.p99_wait());
    ensure!(
        wait < other + SLACK,
        "p99 wait of {wait:.4} s against {other:.4}"
    );
    Ok(())
}

/// A load that fits is not refused, and waits little longer than under `ThreadsFirst`.
pub(super) fn keeps_up(service: &Service) -> Verdict {
    let (reference, ours) = (fitting(service)?, play_to_the_end(service)?);
    compare(&ours.view(ALL, ALWAYS), &reference.view(ALL, ALWAYS))
}

/// The streams, each with the range that selects it alone.
fn phases(service: &Service) -> impl Iterator<Item = (Range<usize>, &Stream)> {
    let streams = service.streams.iter().enumerate();
    streams.map(|(index, it)| (index..index + 1, it))
}

fn after(seconds: f64, stream: &Stream) -> Range<f64> {
    stream.during.start + seconds..stream.during.end
}

/// Whether enough tasks start within `max_wait` for their mean length to say when the next one will.
/// With a limit for each tenant or key, each of those is a queue of its own.
fn is_predictable(service: &Service, stream: &Stream, width: f64) -> bool {
    let config = &service.workloads[stream.workload];
    let width = match config.max_concurrency_per_tenant {
        _ if (1..100).contains(&stream.keys.len()) => 1.0,
        Some(limit) => limit as f64,
        None => width,
    };
    let (max_wait, length) = (config.max_wait.as_secs_f64(), stream.work.length);
    let (starts, longest) = match stream.work.spread {
        Spread::Even => (4.0, 1.0),
        Spread::Exponential => (10.0, 5.0),
        Spread::TwoPeaked => (20.0, 5.3),
        Spread::HeavyTailed => (20.0, 30.0),
    };
    (stream.work.computing() == 0.0 || service.hardware.shows_computing())
        && max_wait * width / length >= starts
        && (longest * length <= max_wait || width >= 8.0 && length <= max_wait)
}

/// From a second after each change, accepted tasks start in time and the bottleneck is busy.
pub(super) fn bounds_the_wait(service: &Service) -> Verdict {
    let trace = play_to_the_end(service)?;
    let mut verdict = Err(Breach::Excused);
    for (only, stream) in
        phases(service).filter(|it| is_predictable(service, it.1, service.width(it.1)))
    {
        // Threads can pile up at a server for seconds. Until they run out, the load fits.
        let (at, full_at) = (
            stream.during.start,
            trace.view(only.clone(), ALWAYS).first_refusal(),
        );
        let during = (at + 1.0).max(full_at.unwrap_or(at) + 0.25)..stream.during.end;
        provided(during.end - during.start > 1.0)?;
        let view = trace.view(only, during.clone());
        // The first task in line for a key is always accepted, and waits out the run before it.
        provided(
            stream.keys.is_empty() || view.p99_run() < service.workloads[0].max_wait.as_secs_f64(),
        )?;
        let late = view.p99_wait() / service.workloads[0].max_wait.as_secs_f64();
        ensure!(
            late < 1.5,
            "p99 wait of {late:.2} times max_wait, from {at} s"
        );
        let busy = trace.view(ALL, during.clone()).throughput() / service.width(stream);
        // The search for the size that a server needs ends with a moment below that size.
        let tasks = (during.end - during.start) * service.width(stream) / stream.work.length;
        let spared = if stream.work.calls() {
            100.0 / tasks
        } else {
            0.0
        };
        ensure!(busy + spared >= 0.9, "only {busy:.2} busy, from {at} s");
        verdict = Ok(());
    }
    verdict
}

/// The same holds in the time that hung threads, higher priorities and other workloads leave.
pub(super) fn bounds_the_wait_beside_others(service: &Service) -> Verdict {
    let (trace, during) = (play_to_the_end(service)?, after(1.0, &service.streams[1]));
    let own = trace.view(0..1, during.clone());
    provided(is_predictable(
        service,
        &service.streams[0],
        own.threads().round(),
    ))?;
    let is_together =
        service.streams[1].workload == 0 && service.streams[1].work.shape != Shape::Hang;
    let others = is_together.then(|| trace.view(1..2, during.clone()).p99_wait());
    let wait = own.p99_wait().max(others.unwrap_or(0.0));
    let late = wait / service.workloads[0].max_wait.as_secs_f64();
    ensure!(late < 1.5, "p99 wait of {late:.2} times max_wait");
    let busy = trace.view(ALL, during).threads() / service.pool.max_threads as f64;
    ensure!(busy >= 0.9, "only {busy:.2} busy");
    Ok(())
}

/// Refusals end within a second of the overload.
pub(super) fn recovers(service: &Service) -> Verdict {
    let trace = play_to_the_end(service)?;
    let (refused, submitted) = trace.view(0..1, after(1.0, &service.streams[0])).refused();
    ensure!(
        refused * 1000 < submitted,
        "refused {refused} of {submitted}"
    );
    Ok(())
}

/// Of a burst of known tasks, those are accepted that can start in time, and no others.
pub(super) fn prices_a_burst(service: &Service) -> Verdict {
    let (hardware, burst) = (service.hardware, &service.streams[0]);
    // Only the threads' states tell which tasks compute, and an idle pool sees no neighbours.
    let is_seen = hardware.readings == Readings::ThreadStates && hardware.neighbours == 0.0;
    provided(burst.work.computing() == 0.0 || is_seen)?;
    let trace = play_to_the_end(service)?;
    let view = trace.view(0..1, ALWAYS);
    let late = view.p99_wait() / service.workloads[0].max_wait.as_secs_f64();
    ensure!(
        (0.5..1.5).contains(&late),
        "the last waited {late:.2} times max_wait"
    );
    Ok(())
}

/// Tenants under half of their share are not refused beside others that are over theirs.
pub(super) fn spares_light_tenants(service: &Service) -> Verdict {
    let (trace, flood) = (play_to_the_end(service)?, &service.streams[0]);
    let rate = service.width(flood) / flood.work.length;
    provided(rate * service.workloads[0].max_wait.as_secs_f64() >= 10.0)?;
    // Tenants that start a task less often than this all look alike within the few seconds of memory.
    provided(rate / flood.tenants.len() as f64 >= 2.0)?;
    let (refused, submitted) = trace.view(1..2, after(1.0, flood)).refused();
    provided(submitted >= 50)?;
    ensure!(
        refused * 50 < submitted,
        "light tenants lost {refused} of {submitted}"
    );
    Ok(())
}

/// Tenants or workloads that always have work get the threads' time by their shares.
pub(super) fn divides_the_time(service: &Service) -> Verdict {
    let trace = play_to_the_end(service)?;
    let used =
        |(only, it): (_, &Stream)| trace.view(only, after(0.5, it)).threads() * it.weight as f64;
    let shares = |it: &Stream| f64::from(service.shares(it));
    let all_used: f64 = phases(service).map(used).sum();
    let all_shares: f64 = service.streams.iter().map(shares).sum();
    for (only, stream) in phases(service) {
        let (got, due) = (
            used((only.clone(), stream)) / all_used,
            shares(stream) / all_shares,
        );
        ensure!(
            (got - due).abs() <= 0.05,
            "stream {} got {got:.2} for {due:.2}",
            only.start
        );
    }
    Ok(())
}

/// The first stream waits as it would alone, whatever other workloads do below `max_threads`.
pub(super) fn isolates_workloads(service: &Service) -> Verdict {
    // The process's CPU time cannot tell whose tasks fill the cores.
    let computes = service.streams.iter().any(|it| it.work.computing() > 0.0);
    provided(!computes || service.hardware.readings != Readings::ProcessTime)?;
    let mut alone = service.clone();
    alone.streams.truncate(1);
    let (reference, ours) = (fitting(&alone)?, play_to_the_end(service)?);
    provided(ours.view(ALL, ALWAYS).most_running() + 10 < service.pool.max_threads)?;
    compare(&ours.view(0..1, ALWAYS), &reference.view(0..1, ALWAYS))
}

/// Soon after a change, a lasting overload has nearly all the throughput that there is to be had, on a
/// few times the threads that it takes.
pub(super) fn economises(service: &Service) -> Verdict {
    let (trace, mut last_rate) = (play_to_the_end(service)?, 0.0);
    for (only, stream) in phases(service) {
        let (width, at) = (service.width(stream), stream.during.start);
        let view = trace.view(ALL, after(service.settling(stream), stream));
        let busy = view.throughput() / width;
        ensure!(busy >= 0.9, "{busy:.2} of the best throughput, from {at} s");
        let most = match stream.work.shape {
            Shape::Call(_) => 4.0 * width,
            _ => 3.0 * width * service.hardware.cores / service.hardware.spare(),
        };
        // A change that leaves the throughput much as it was shows only in the next periodic trial.
        let rate = width / stream.work.length;
        let is_hidden = (0.4..2.5).contains(&(std::mem::replace(&mut last_rate, rate) / rate));
        // A server that stalls for one long call looks like a change of work, which lifts the ceiling.
        let is_erratic = stream.work.calls() && stream.work.spread == Spread::HeavyTailed;
        let is_unseen = stream.work.computing() > 0.0 && !service.hardware.shows_computing();
        let threads = trace
            .view(only, after(service.settling(stream), stream))
            .threads();
        ensure!(
            is_hidden
                || is_erratic
                || is_unseen
                || threads <= most.max(2.0 * service.pool.core_threads as f64),
            "{threads:.0} threads where {width:.0} are enough, from {at} s"
        );
    }
    Ok(())
}

/// The first stream waits as it would in a new pool, whatever has ended before it.
pub(super) fn starts_afresh(service: &Service) -> Verdict {
    let mut alone = service.clone();
    alone.streams.truncate(1);
    let (reference, ours) = (fitting(&alone)?, play_to_the_end(service)?);
    compare(&ours.view(0..1, ALWAYS), &reference.view(0..1, ALWAYS))
}

/// No more than four tasks for each core compute at once.
pub(super) fn spares_the_cores(service: &Service) -> Verdict {
    let hardware = service.hardware;
    // The process's CPU time cannot tell one workload's tasks from another's.
    let is_told_apart = hardware.readings == Readings::ThreadStates || service.workloads.len() == 1;
    provided(hardware.shows_computing() && is_told_apart)?;
    let trace = play_to_the_end(service)?;
    let running = trace.view(ALL, 5.0..f64::INFINITY).most_running();
    ensure!(running <= 4 * hardware.reported(), "{running} ran at once");
    Ok(())
}
