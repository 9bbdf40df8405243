//! The core's side of a thread's life, step by step. `simulation` plays whole services.

use std::time::Duration;

use super::{Accepted, Action, Core, DEFAULT, Ended, Identity, Rules, Sizes, Step, Ticket};
use crate::config::Config;
use crate::pool::telemetry::Telemetry;
use crate::sync::Instant;
use crate::task::{Next, Options, Source, Task};

const HOUR: Duration = Duration::from_secs(3600);

fn core(core_threads: usize, max_threads: usize) -> Core {
    let config = Config::with_sizes(Some(core_threads), Some(max_threads));
    let mut core = Core::new(Rules::default(), Sizes::of(&config));
    core.add_workload(Telemetry::new(None, None), config.for_workload());
    core
}

fn submit(core: &mut Core) -> Option<Ticket> {
    let held = core.hold(DEFAULT, Task::bare(|| (), Options::default()));
    core.enqueue(held, None).1
}

fn start(core: &mut Core, ticket: Option<Ticket>) -> u32 {
    let ticket = ticket.expect("the task calls for a thread");
    core.identify(ticket, Identity::default());
    core.spawned(ticket, true);
    ticket.thread
}

/// A worker's next step, once it has no actions to carry out.
fn step(core: &mut Core, thread: u32) -> Step {
    _ = core.settle();
    core.next(thread)
}

fn finish(core: &mut Core, thread: u32) {
    finish_timed(core, thread, None);
}

fn finish_timed(core: &mut Core, thread: u32, took: Option<Duration>) {
    let ended = Ended {
        next: Next::Unheard,
        has_panicked: false,
        took,
        details: None,
    };
    core.end(thread, ended);
}

#[test]
fn over_a_day_a_worker_comes_for_each_hours_task_and_retires_after_its_keep_alive() {
    let (mut core, mut now) = (core(0, 1), Instant::START);
    for _ in 0..24 {
        now = now + HOUR;
        core.advance_to(now);
        let ticket = submit(&mut core);
        let thread = start(&mut core, ticket);
        assert!(matches!(step(&mut core, thread), Step::Run(_)));
        finish(&mut core, thread);
        let Step::Park(Some(until)) = step(&mut core, thread) else {
            panic!("an idle worker above the core size sleeps for a time");
        };
        assert_eq!(until - now, Duration::from_secs(60));
        core.advance_to(until);
        assert!(matches!(step(&mut core, thread), Step::Retire));
        core.lifecycle().release();
    }
    core.shutdown();
    assert!(
        core.settle()
            .iter()
            .any(|it| matches!(it, Action::Terminate))
    );
    assert_eq!(
        (core.stats(None).completed, core.stats(None).largest_threads),
        (24, 1)
    );
}

#[test]
fn a_searcher_that_takes_a_task_passes_the_wake_up_on() {
    let mut core = core(2, 2);
    let threads = [(); 2].map(|()| {
        let ticket = submit(&mut core);
        start(&mut core, ticket)
    });
    threads
        .iter()
        .for_each(|&it| assert!(matches!(step(&mut core, it), Step::Run(_))));
    for thread in threads {
        finish(&mut core, thread);
        assert!(matches!(step(&mut core, thread), Step::Park(None)));
    }
    assert!(!core.will_drain());

    assert!(submit(&mut core).is_none() && submit(&mut core).is_none());
    _ = core.settle();
    assert_eq!(threads.map(|it| core.is_asleep(it)), [true, false]);
    assert!(matches!(step(&mut core, threads[1]), Step::Run(_)));
    _ = core.settle();
    assert!(!core.is_asleep(threads[0]));
}

#[test]
fn the_intakes_terms_never_cover_more_tasks_than_there_are_places() {
    let (mut core, source) = (core(1, 1), Source::of::<()>());
    let ticket = submit(&mut core);
    start(&mut core, ticket);
    let mut accepted = 1;
    loop {
        _ = core.settle();
        let tasks = core.terms(DEFAULT, source).allowance.tasks;
        (0..tasks).for_each(|_| {
            core.accept(Accepted {
                id: DEFAULT,
                deque: None,
                task: Task::bare(|| (), Options::default()),
                at: None,
            })
        });
        accepted += tasks;
        if tasks == 0 {
            break;
        }
    }
    let (places, _) = core.room(DEFAULT);
    assert!(
        places / 2 < accepted && accepted <= places,
        "{accepted} of {places}"
    );
}

#[test]
fn a_worker_leaves_brief_tasks_to_another_for_a_moment_and_shares_longer_ones() {
    for (nanos, naps) in [(500, true), (5000, false)] {
        let (mut core, mut now) = (core(2, 2), Instant::START);
        let threads = [(); 2].map(|()| {
            let ticket = submit(&mut core);
            start(&mut core, ticket)
        });
        (0..100).for_each(|_| assert!(submit(&mut core).is_none()));
        _ = threads.map(|it| step(&mut core, it));
        let (mut is_timed, length) = ([false; 2], Duration::from_nanos(nanos));
        let nap = threads.into_iter().cycle().take(20).find_map(|thread| {
            now = now + length;
            core.advance_to(now);
            let is_timed = &mut is_timed[thread as usize];
            finish_timed(&mut core, thread, is_timed.then_some(length));
            match step(&mut core, thread) {
                Step::Park(until) => Some((thread, until.expect("there are tasks left"))),
                step => {
                    *is_timed = matches!(step, Step::Run(it) if it.is_timed);
                    None
                }
            }
        });
        assert_eq!(nap.is_some(), naps);
        if let Some((thread, until)) = nap {
            assert!(until - now < Duration::from_millis(1));
            core.advance_to(until);
            assert!(matches!(step(&mut core, thread), Step::Run(_)));
        }
    }
}
