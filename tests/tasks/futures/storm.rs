//! Wake-ups, cancels, joins and a shutdown, all at once, on futures with every option.

use std::sync::Mutex;

use workyard::{Priority, TaskError, TaskHandle, Workload};

use super::remote::Remote;
use crate::common::*;

const FUTURES: usize = 24;

fn spawn(workload: &Workload, remote: &Remote, rng: &mut fastrand::Rng) -> TaskHandle<()> {
    let mut task = workload.task();
    for _ in 0..rng.u8(..3) {
        task = match rng.u8(..6) {
            0 => task.tenant(rng.u8(..2)),
            1 => task.in_order(rng.u8(..2)),
            2 => task.priority([Priority::Low, Priority::High][rng.usize(..2)]),
            3 => task.weight(2),
            4 => task.start_within(ms(rng.u64(..2))),
            _ => task.run_within(ms(0)),
        };
    }
    task.spawn(remote.future()).unwrap()
}

#[test]
fn every_future_is_dropped_once_and_counted_once() {
    let _watchdog = watchdog();
    for seed in 0..200 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let builder = sized(rng.usize(1..4), 99).work_stealing(rng.bool());
        let pool = builder.on_stuck(ms(0), |_| ()).build().unwrap();
        let workloads = [pool.default_workload().clone(), limited(&pool, 2)];
        let remotes = [(); FUTURES].map(|()| Remote::new());
        let handles = remotes
            .each_ref()
            .map(|it| spawn(&workloads[rng.usize(..2)], it, &mut rng));
        let cancellers = handles.each_ref().map(TaskHandle::canceller);
        let mut handles = Vec::from(handles);
        let joined = handles.pop().unwrap();
        let joiner = pool.submit(move || joined.join()).unwrap();
        let jobs = Mutex::new(Vec::new());
        race(2, |racer| {
            let mut rng = fastrand::Rng::with_seed(seed * 2 + racer as u64);
            for step in 0..100 {
                let which = rng.usize(..FUTURES);
                match rng.u8(..) {
                    0 => jobs.lock().unwrap().extend(pool.shutdown_now()),
                    1 => pool.shutdown(),
                    2..10 => _ = cancellers[which].cancel(),
                    10..20 => pool.running().iter().for_each(|run| run.cancel()),
                    20..40 => remotes[which].release(),
                    _ => remotes[which].waker().into_iter().for_each(|it| it.wake()),
                }
                dawdle(step % 10);
            }
        });
        drop(jobs);
        remotes.iter().for_each(Remote::release);
        let stats = finish(&pool);
        for result in handles.into_iter().map(outcome).chain(outcome(joiner)) {
            assert_is!(
                result,
                Ok(()) | Err(TaskError::Cancelled | TaskError::Expired)
            );
        }
        assert!(remotes.iter().all(|it| it.counts().1 == 1), "seed {seed}");
        let ended = stats.completed + stats.cancelled + stats.expired;
        assert_eq!(ended, FUTURES as u64 + 1, "seed {seed}");
        let gauges = (stats.active, stats.queued, stats.suspended, stats.stuck);
        assert_eq!(gauges, (0, 0, 0, 0), "seed {seed}");
    }
}
