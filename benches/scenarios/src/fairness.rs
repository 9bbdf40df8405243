//! Tenants that flood, and workloads that divide the threads by shares.

use std::ops::Range;
use std::sync::Arc;

use workyard::Workload;

use crate::executor::{Blocking, BlockingBySender, Executor, Pool, QUEUE, Task, is_accepted};
use crate::load::{Stream, drive};
use crate::report::{Figure, Row};
use crate::side_by_side;
use crate::work::sleep;

/// A pool that is told each task's tenant.
struct ByTenant(Pool);

impl Executor for ByTenant {
    fn offer(&mut self, sender: usize, task: Task) -> bool {
        is_accepted(self.0.0.task().tenant(sender).execute(task))
    }
}

/// A pool with a workload for each sender.
struct ByWorkload {
    workloads: [Workload; 2],
    _pool: Pool,
}

impl Executor for ByWorkload {
    fn offer(&mut self, sender: usize, task: Task) -> bool {
        is_accepted(self.workloads[sender].execute(task))
    }
}

/// Quiet tenants have the pool to themselves, and then three others flood it.
pub fn tenants() -> Vec<Row> {
    const THREADS: usize = 16;
    const QUIET: Range<usize> = 0..2000;
    let (calm, flood) = (1.0..4.0, 4.0..10.0);
    let quiet = Stream {
        during: 0.0..flood.end,
        rate: 600.0,
        senders: QUIET,
        work: Arc::new(|_| sleep(5.0)),
    };
    let floods = (QUIET.end..QUIET.end + 3).map(|tenant| Stream {
        during: flood.clone(),
        rate: 2000.0,
        senders: tenant..tenant + 1,
        work: Arc::new(|turn| sleep(10.0 + 20.0 * turn.luck)),
    });
    let streams = Vec::from_iter(floods.chain([quiet]));

    let pool = || Pool::start(Pool::fixed(THREADS));
    let peer =
        |each| BlockingBySender::new(Blocking::new(THREADS, QUEUE, || ()), move |_| (each, 16));
    let entrants: [(_, Box<dyn Executor>); 4] = [
        ("workyard", Box::new(ByTenant(pool()))),
        ("workyard, not told the tenant", Box::new(pool())),
        ("semaphores, 4 threads a tenant", Box::new(peer(4))),
        ("semaphores, 16 threads a tenant", Box::new(peer(THREADS))),
    ];
    side_by_side(entrants, |(name, executor)| {
        let trace = drive(executor, &streams);
        let quiet = trace.of(QUIET);
        // Tasks that are still queued at the end of the run do no work, which would flatter these.
        let flood = flood.start..flood.end - 2.0;
        let p99 = |window| quiet.p99(window, |it| Some(it.ran.as_ref()?.end - it.offered));
        let busy = 100.0 * trace.mean_running(&flood) / THREADS as f64;
        Row {
            case: "three floods".into(),
            entrant: name.into(),
            figures: vec![
                Figure::lower_is_better("Quiet refused, %", quiet.refused(&flood)),
                Figure::lower_is_better("Quiet p99 before, ms", p99(&calm)),
                Figure::lower_is_better("Its rise, ms", p99(&flood) - p99(&calm)),
                Figure::higher_is_better("Threads busy, %", busy),
            ],
        }
    })
}

/// Tasks of 1 ms and of 50 ms compete for 3 s, and then the long ones are alone.
pub fn shares() -> Vec<Row> {
    const THREADS: usize = 8;
    /// Long enough to outlast a late driver, and short enough to be empty when its tasks have stopped.
    const EACH_QUEUE: usize = 256;
    const MILLIS: [f64; 2] = [1.0, 50.0];
    let (both, alone) = (0.5..3.5, 4.0..4.5);
    let streams = [(0, both.end), (1, alone.end)].map(|(sender, end)| Stream {
        during: 0.0..end,
        // Either could keep every thread busy.
        rate: 1.5 * THREADS as f64 * 1000.0 / MILLIS[sender],
        senders: sender..sender + 1,
        work: Arc::new(move |_| sleep(MILLIS[sender])),
    });

    let case = |shares: [u32; 2]| {
        let pool = Pool::start(Pool::fixed(THREADS).queue_capacity(EACH_QUEUE));
        let workloads = [0, 1].map(|index| {
            let builder = pool.0.workload(index.to_string()).shares(shares[index]);
            builder.build().expect("the shares are valid")
        });
        let fraction =
            move |sender: usize| f64::from(shares[sender]) / f64::from(shares[0] + shares[1]);
        let limits = move |sender| {
            (
                (fraction(sender) * THREADS as f64).round() as usize,
                EACH_QUEUE,
            )
        };
        let peer = BlockingBySender::new(Blocking::new(THREADS, QUEUE, || ()), limits);
        let entrants: [(_, Box<dyn Executor>); 2] = [
            (
                "workyard",
                Box::new(ByWorkload {
                    workloads,
                    _pool: pool,
                }),
            ),
            ("a semaphore for each", Box::new(peer)),
        ];
        side_by_side(entrants, |(name, executor)| {
            let trace = drive(executor, &streams);
            let got = trace.of(0..1).mean_running(&both) / trace.mean_running(&both);
            let busy = |window| 100.0 * trace.mean_running(window) / THREADS as f64;
            Row {
                case: format!("short {}, long {}", shares[0], shares[1]),
                entrant: name.into(),
                figures: vec![
                    Figure::lower_is_better("Points off", 100.0 * (got - fraction(0)).abs()),
                    Figure::higher_is_better("Threads busy, %", busy(&both)),
                    Figure::higher_is_better("With the long alone, %", busy(&alone)),
                ],
            }
        })
    };
    [[100, 100], [900, 100], [100, 900]]
        .into_iter()
        .flat_map(case)
        .collect()
}
