//! The fair queue in virtual time: threads are a heap of the times at which their tasks end.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::time::Duration;

use super::*;

const MS: u64 = 1_000_000;

#[derive(Clone, Copy)]
struct Source {
    shares: u32,
    /// Its tasks take from half of this to one and a half times it.
    length: u64,
    limit: usize,
    queued: usize,
    running: usize,
    /// The threads' time that its tasks have had.
    time: u64,
}

fn flood(shares: u32, length: u64) -> Source {
    Source {
        shares,
        length,
        limit: usize::MAX,
        queued: usize::MAX,
        running: 0,
        time: 0,
    }
}

struct Simulation {
    fair: Fair,
    sources: Vec<Source>,
    threads: usize,
    ends: BinaryHeap<Reverse<(u64, usize)>>,
    epoch: Instant,
    now: u64,
    random: u64,
}

impl Simulation {
    fn new(threads: usize, sources: &[Source]) -> Self {
        let mut simulation = Self {
            fair: Fair::default(),
            sources: Vec::new(),
            threads,
            ends: BinaryHeap::new(),
            epoch: Instant::now(),
            now: 0,
            random: 1,
        };
        sources.iter().for_each(|&it| _ = simulation.add(it));
        simulation
    }

    fn add(&mut self, source: Source) -> usize {
        self.sources.push(source);
        self.edit(self.sources.len() - 1, |_| ());
        self.sources.len() - 1
    }

    fn edit(&mut self, id: usize, edit: impl FnOnce(&mut Source)) {
        let source = &mut self.sources[id];
        edit(source);
        let demand = Demand {
            waiting: source.queued > 0 && source.running < source.limit,
            running: source.running,
            shares: source.shares,
        };
        let now = self.epoch.saturating_add(Duration::from_nanos(self.now));
        self.fair.set(id, demand, || now);
        if source.queued + source.running == 0 {
            self.fair.close(id);
        }
    }

    /// Gives every free thread a task, and goes on to the next end. Returns whose that was.
    fn step(&mut self) -> usize {
        while let Some(id) = self.fair.first().filter(|_| self.ends.len() < self.threads) {
            self.random = self.random.wrapping_mul(6_364_136_223_846_793_005) + 1;
            let length = self.sources[id].length;
            let length = length / 2 + (self.random >> 24) % length;
            self.ends.push(Reverse((self.now + length, id)));
            self.edit(id, |it| {
                (it.queued, it.running) = (it.queued - 1, it.running + 1)
            });
        }
        let Reverse((end, id)) = self.ends.pop().unwrap();
        for source in &mut self.sources {
            source.time += source.running as u64 * (end - self.now);
        }
        self.now = end;
        self.edit(id, |it| it.running -= 1);
        id
    }

    /// Each source's percentage of the threads' time in the next `span`.
    fn run(&mut self, span: u64) -> Vec<f64> {
        self.sources.iter_mut().for_each(|it| it.time = 0);
        let start = self.now;
        while self.now < start + span {
            self.step();
        }
        let whole = ((self.now - start) * self.threads as u64) as f64;
        let percentage = |source: &Source| 100.0 * source.time as f64 / whole;
        self.sources.iter().map(percentage).collect()
    }
}

#[track_caller]
fn assert_near(found: &[f64], expected: &[f64]) {
    let near = |(found, expected): (&f64, &f64)| (found - expected).abs() < 3.0;
    assert!(found.iter().zip(expected).all(near), "{found:?}");
}

#[test]
fn time_is_divided_by_shares_whatever_the_tasks_take() {
    for threads in [1, 2, 16, 64] {
        for (long, short) in [(100, 100), (900, 100), (100, 900), (1, 10_000)] {
            let sources = [flood(long, 50 * MS), flood(short, MS)];
            let part = 100.0 * f64::from(long) / f64::from(long + short);
            let found = Simulation::new(threads, &sources).run(3000 * MS);
            assert_near(&found, &[part, 100.0 - part]);
        }
    }
}

#[test]
fn idle_time_earns_no_credit() {
    let mut simulation = Simulation::new(4, &[flood(100, 5 * MS)]);
    simulation.run(60_000 * MS);
    simulation.add(flood(100, 5 * MS));
    assert_near(&simulation.run(500 * MS), &[50.0, 50.0]);
}

#[test]
fn a_task_counts_while_it_is_still_running() {
    let stuck = Source {
        queued: 2,
        ..flood(100, 3_600_000 * MS)
    };
    let mut simulation = Simulation::new(4, &[stuck, flood(100, MS)]);
    simulation.run(100 * MS);
    simulation.edit(0, |it| it.queued = 1000);
    assert_near(&simulation.run(10_000 * MS), &[50.0, 50.0]);
}

#[test]
fn an_account_at_its_limit_loses_nothing_and_leaves_the_rest_to_others() {
    let limited = |limit, source| Source { limit, ..source };
    let sources = [limited(4, flood(100, 50 * MS)), flood(100, MS)];
    assert_near(&Simulation::new(16, &sources).run(3000 * MS), &[25.0, 75.0]);
    let sources = [limited(1, flood(900, MS)), flood(100, 5 * MS)];
    assert_near(&Simulation::new(1, &sources).run(3000 * MS), &[90.0, 10.0]);
}

fn one_task(length: u64) -> Source {
    Source {
        queued: 1,
        ..flood(100, length)
    }
}

#[test]
fn a_newcomer_is_among_the_next_to_start() {
    let mut simulation = Simulation::new(16, &[flood(100, 20 * MS); 3]);
    for _ in 0..200 {
        simulation.run(30 * MS);
        let id = simulation.add(one_task(5 * MS));
        let starts = (0..6).any(|_| {
            simulation.step();
            simulation.sources[id].queued == 0
        });
        assert!(starts);
    }
}

#[test]
fn a_stream_of_newcomers_does_not_starve_an_old_account() {
    let mut simulation = Simulation::new(1, &[flood(100, MS), one_task(MS), one_task(MS)]);
    let mut old = 0;
    for _ in 0..900 {
        match simulation.step() {
            0 => old += 1,
            _ => _ = simulation.add(one_task(MS)),
        }
    }
    assert!(old > 150, "{old}");
}
