//! The controller against a model of many kinds of work and machine. `--nocapture` shows the figures.
//!
//! The model's tasks end at random, which is noisier than real ones. So each promise is made twice:
//! on time for nine runs in ten, and later and more loosely for every run.

mod machine;

use machine::{Machine, Outcome, Signals, Simulation, Work};

const SEEDS: u64 = 100;
const CORES: [usize; 5] = [1, 2, 4, 16, 64];

const fn work(cpu: f64, sleep: f64, server: Option<(f64, usize)>) -> Work {
    Work {
        cpu,
        sleep,
        server,
        clients: usize::MAX,
    }
}

const SLEEPING: Work = work(0.0003, 0.015, None);
const COMPUTING: Work = work(0.003, 0.0, None);
const SERVER: Work = work(0.00002, 0.0, Some((0.006, 12)));
const MIXED: Work = work(0.001, 0.015, None);
const MUTEX: Work = work(0.00002, 0.0, Some((0.001, 1)));

fn machine(cores: usize) -> Machine {
    Machine {
        cores,
        quota: None,
        neighbours: 0,
        noise: 0.05,
        signals: Signals::All,
        max_threads: 512,
    }
}

/// Work, and the most tasks that should run at once.
type Phase = (Work, usize);

fn four_phases(cores: usize) -> [Phase; 4] {
    [
        (SLEEPING, 150 * cores),
        (COMPUTING, 3 * cores),
        (SERVER, 48),
        (MIXED, 48 * cores),
    ]
}

/// Takes a pool through `phases` for each seed. After `settle` seconds of each, it is to have
/// `share` of the throughput of the best fixed size within the phase's bound.
#[track_caller]
fn require(machine: Machine, phases: &[Phase], settle: f64, share: f64) {
    let mut outcomes = vec![(Vec::new(), Vec::new()); phases.len()];
    for seed in 0..SEEDS {
        let mut pool = Simulation::new(machine, seed);
        for ((work, _), (on_time, later)) in phases.iter().zip(&mut outcomes) {
            pool.run(work, settle);
            on_time.push(pool.run(work, settle));
            // The odd length lets changes fall at any point of a trial.
            later.push(pool.run(work, settle + (seed % 40) as f64 * 0.05));
        }
    }
    // A pool is not expected to take cores from a neighbour, although more threads would.
    let unshared = Machine {
        cores: machine.cores - machine.neighbours,
        neighbours: 0,
        ..machine
    };
    let mut failures = Vec::new();
    for (&(work, most), (on_time, later)) in phases.iter().zip(&outcomes) {
        let sizes = 1..=most.min(machine.max_threads).min(work.clients);
        let rates = sizes.map(|size| unshared.steady_state(&work, size).0);
        let best = rates.fold(0.0, f64::max);
        let [(low, high), (lowest, highest)] =
            [(on_time, SEEDS as usize / 10), (later, 0)].map(|(runs, rank)| {
                let running = -ranked(runs, rank, |it| -(it.most_running as f64));
                (ranked(runs, rank, |it| it.rate / best), running as usize)
            });
        let line = format!(
            "{machine:?} {work:?}: throughput {low:.2} then {lowest:.2}, \
             running {high} then {highest} of {most}"
        );
        println!("{line}");
        if low < share || lowest < share - 0.12 || high > most || highest > 2 * most {
            failures.push(line);
        }
    }
    assert!(failures.is_empty(), "{failures:#?}");
}

/// The figure that has `rank` lower ones.
fn ranked(outcomes: &[Outcome], rank: usize, figure: impl Fn(&Outcome) -> f64) -> f64 {
    let mut figures: Vec<_> = outcomes.iter().map(figure).collect();
    figures.sort_by(f64::total_cmp);
    figures[rank]
}

#[test]
fn it_follows_four_kinds_of_work_within_three_seconds() {
    for cores in CORES {
        require(machine(cores), &four_phases(cores), 3.0, 0.9);
    }
}

#[test]
fn it_follows_them_in_the_opposite_order() {
    for cores in CORES {
        let mut phases = four_phases(cores);
        phases.reverse();
        require(machine(cores), &phases, 3.0, 0.9);
    }
}

#[test]
fn it_reaches_thousands_of_threads_and_gives_them_back() {
    let machine = Machine {
        max_threads: 16_384,
        ..machine(64)
    };
    require(machine, &four_phases(64)[..2], 3.0, 0.9);
}

#[test]
fn it_bears_three_times_the_noise() {
    for cores in [2, 16] {
        let machine = Machine {
            noise: 0.15,
            ..machine(cores)
        };
        require(machine, &four_phases(cores), 3.0, 0.85);
    }
}

#[test]
fn a_quota_counts_as_the_cores() {
    for (quota, cores) in [(0.5, 1), (1.5, 2), (4.0, 4)] {
        let machine = Machine {
            quota: Some(quota),
            ..machine(64)
        };
        require(machine, &four_phases(cores), 3.0, 0.9);
    }
}

#[test]
fn it_uses_the_cores_that_a_busy_neighbour_leaves() {
    for cores in [2, 16] {
        let machine = Machine {
            neighbours: cores / 2,
            ..machine(cores)
        };
        require(machine, &four_phases(cores), 3.0, 0.9);
    }
}

#[test]
fn tasks_behind_one_mutex_get_few_threads() {
    let slow = work(0.00002, 0.0, Some((0.02, 1)));
    for cores in [2, 64] {
        require(machine(cores), &[(MUTEX, 8), (SLEEPING, 512)], 4.0, 0.9);
        require(machine(cores), &[(slow, 16)], 120.0, 0.9);
    }
}

#[test]
fn a_full_server_loses_its_surplus_threads_even_with_no_backlog() {
    let few = |work| Work {
        clients: 80,
        ..work
    };
    let phases = [(few(SLEEPING), 80), (few(SERVER), 48)];
    require(machine(4), &phases, 3.0, 0.9);
}

#[test]
fn a_pool_that_keeps_up_is_seldom_disturbed() {
    let steady = Work {
        clients: 40,
        ..SLEEPING
    };
    for seed in 0..SEEDS {
        let mut pool = Simulation::new(machine(4), seed);
        pool.run(&steady, 20.0);
        let Outcome { changes, .. } = pool.run(&steady, 60.0);
        assert!(changes <= 20, "seed {seed}: {changes} changes in a minute");
    }
}

#[test]
fn tasks_of_seconds_get_threads_only_if_they_block() {
    for cores in [2, 16] {
        let machine = Machine {
            max_threads: 128,
            ..machine(cores)
        };
        require(machine, &[(work(0.001, 3.0, None), 128)], 20.0, 0.9);
        require(machine, &[(work(3.0, 0.0, None), 3 * cores)], 6.0, 0.95);
    }
}

#[test]
fn it_works_on_throughput_alone() {
    for signals in [Signals::CpuTime, Signals::None] {
        for cores in [2, 16] {
            let machine = Machine {
                signals,
                ..machine(cores)
            };
            let phases = four_phases(cores).map(|(work, most)| (work, most.max(12)));
            require(machine, &phases, 10.0, 0.9);
        }
    }
}

#[test]
fn a_stall_adds_a_thread_within_200_ms_and_keeps_adding() {
    let stuck = work(1e-9, 1e9, None);
    for signals in [Signals::All, Signals::CpuTime, Signals::None] {
        for (seed, before) in (0..SEEDS).zip([SERVER, COMPUTING, MUTEX].iter().cycle()) {
            let machine = Machine {
                signals,
                ..machine(2)
            };
            let mut pool = Simulation::new(machine, seed);
            pool.run(before, 2.0 + (seed % 40) as f64 * 0.05);
            let mut running = pool.run(&stuck, 0.05).most_running;
            for seconds in [0.15, 0.55, 0.55] {
                let now = pool.run(&stuck, seconds).most_running;
                assert!(now > running, "{signals:?}, seed {seed}: stays at {now}");
                running = now;
            }
        }
    }
}

#[test]
fn tasks_that_spin_for_a_queued_one_get_threads_ever_more_slowly() {
    let (mut pool, spinning) = (Simulation::new(machine(2), 0), work(1e9, 0.0, None));
    let running = [5.0, 60.0, 600.0].map(|seconds| pool.run(&spinning, seconds).most_running);
    assert!(
        running.is_sorted_by(|a, b| a < b) && running[2] <= 12,
        "{running:?}"
    );
}
