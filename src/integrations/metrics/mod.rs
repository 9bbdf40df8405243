//! Reports each workload's figures through the `metrics` crate.
//!
//! An exporter may drop a series that has been idle, and the handles to it then lead nowhere. So
//! each report asks the global recorder for its handles again. A local recorder is out of reach
//! once the workload is built, and is served through the handles that it gave then.
//!
//! A workload contributes its changes to a series, never its own totals. Series then stay true when
//! two pools share a name, or when a workload is dropped and built again.

mod recorder;
mod total;

use std::mem;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use crossbeam_utils::sync::ShardedLock;
use metrics::{Counter, Gauge, Histogram, Key, Label, Level, Metadata, Recorder, Unit};

use crate::builder::Builder;
use crate::pool::{Probe, Report};
use crate::unwind::{self, event};
use recorder::GlobalRecorder;
use total::Total;

static METADATA: Metadata<'static> =
    Metadata::new(module_path!(), Level::INFO, Some(module_path!()));

/// What a queue with no bound reports. Gauges add up their changes, which infinity would not survive.
const UNBOUNDED: usize = u32::MAX as usize;

/// A series: its name, its help text, and the field that it follows.
type Series<T> = (&'static str, &'static str, fn(&Report) -> T);

#[rustfmt::skip]
const POOL_GAUGES: &[Series<usize>] = &[
    ("workyard_threads", "Threads alive.", |r| r.stats.threads),
    ("workyard_largest_threads", "The most threads that were alive together.", |r| r.stats.largest_threads),
    ("workyard_max_threads", "The most threads that the pool may have.", |r| r.max_threads),
    ("workyard_target_threads", "The threads that adaptive growth aims for, or else the maximum.", |r| r.stats.target_threads),
];

#[rustfmt::skip]
const GAUGES: &[Series<usize>] = &[
    ("workyard_tasks_active", "Tasks running on the pool's threads.", |r| r.stats.active),
    ("workyard_tasks_queued", "Tasks that hold a place and have not started.", |r| r.stats.queued),
    ("workyard_tasks_scheduled", "Delayed and periodic tasks that wait for their time or a place.", |r| r.stats.scheduled),
    ("workyard_tasks_suspended", "Futures that wait to be woken.", |r| r.stats.suspended),
    ("workyard_tasks_stuck", "Running tasks that have passed the time of on_stuck.", |r| r.stats.stuck),
    ("workyard_permits", "Places held for tasks that have not been submitted yet.", |r| r.stats.permits),
    ("workyard_waiters", "Submitters, reservations and due tasks that wait in line for a place.", |r| r.stats.waiters),
    ("workyard_queue_capacity", "The queue's capacity, or 4294967295 if it has no bound.", |r| r.queue_capacity.min(UNBOUNDED)),
];

#[rustfmt::skip]
const COUNTERS: &[Series<u64>] = &[
    ("workyard_tasks_completed_total", "Tasks that the pool's threads ran.", |r| r.stats.completed),
    ("workyard_tasks_panicked_total", "Completed tasks that panicked.", |r| r.stats.panicked),
    ("workyard_tasks_overran_total", "Tasks that ended after their run deadline.", |r| r.stats.overran),
    ("workyard_tasks_cancelled_total", "Tasks cancelled before they started, and futures dropped before they ended.", |r| r.stats.cancelled),
    ("workyard_tasks_discarded_total", "Tasks dropped by a rejection policy.", |r| r.stats.discarded),
    ("workyard_tasks_expired_total", "Tasks that did not start by their deadline.", |r| r.stats.expired),
    ("workyard_tasks_saturated_total", "Times that a rejection policy was consulted.", |r| r.stats.saturated),
    ("workyard_tasks_rejected_total", "Tasks refused for lack of room.", |r| r.stats.rejected),
    ("workyard_tasks_rejected_for_capacity_total", "Refused tasks whose reason was capacity.", |r| r.stats.rejected_for_capacity),
    ("workyard_tasks_rejected_for_tenant_total", "Refused tasks whose reason was tenant.", |r| r.stats.rejected_for_tenant),
    ("workyard_tasks_rejected_for_order_key_total", "Refused tasks whose reason was order_key.", |r| r.stats.rejected_for_order_key),
    ("workyard_tasks_rejected_for_max_wait_total", "Refused tasks whose reason was max_wait.", |r| r.stats.rejected_for_max_wait),
    ("workyard_tasks_over_limit_total", "Tasks that started beyond a limit to end a deadlock.", |r| r.stats.over_limit),
    ("workyard_tasks_caller_ran_total", "Tasks that a policy ran outside the pool.", |r| r.stats.caller_ran),
    ("workyard_tasks_caller_panicked_total", "Tasks that panicked outside the pool.", |r| r.stats.caller_panicked),
];

const HISTOGRAMS: [(&str, &str); 2] = [
    ("workyard_task_wait_seconds", "How long tasks were queued."),
    ("workyard_task_run_seconds", "How long tasks ran."),
];

impl Builder {
    /// Reports the pool and its workloads through the [`metrics`] crate. Needs the `metrics` feature.
    ///
    /// Each field of [`Stats`](crate::Stats) becomes a gauge or a counter, such as
    /// `workyard_tasks_queued` and `workyard_tasks_rejected_total`. Beside them are the limits
    /// `workyard_max_threads` and `workyard_queue_capacity`, and the histograms
    /// `workyard_task_wait_seconds` and `workyard_task_run_seconds`.
    ///
    /// The labels are `pool` and `workload`, which is `"default"` for the pool's own. A workload
    /// named `"default"` adds to the same series. Thread counts have `pool` alone.
    ///
    /// Install the recorder first: a pool or workload reports to the one that was current when it
    /// was built. A pool that finds none logs a warning. A recorder of another version of `metrics`
    /// than 0.25 counts as none.
    ///
    /// ```
    /// use metrics_exporter_prometheus::PrometheusBuilder;
    /// use workyard::ThreadPoolExecutor;
    ///
    /// let prometheus = PrometheusBuilder::new().install_recorder()?;
    /// let pool = ThreadPoolExecutor::builder().name("thumbs").metrics().build()?;
    /// pool.execute(|| {})?;
    /// pool.close();
    ///
    /// let line = r#"workyard_tasks_completed_total{pool="thumbs",workload="default"} 1"#;
    /// assert!(prometheus.render().contains(line));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn metrics(self) -> Self {
        self.probes(Box::new(|pool, workload| {
            Box::new(Meters::new(pool, workload))
        }))
    }
}

struct Meters {
    /// `None` for a workload that was built under a local recorder.
    global: Option<GlobalRecorder>,
    gauges: Vec<SharedGauge>,
    counters: Vec<Follower<Counter, u64>>,
    /// The two histograms. Every task records to them, so they are looked up only once after a report.
    timing_keys: [Key; 2],
    /// Threads read different shards. No writer ever waits, so a recorder may call into the pool.
    timings: ShardedLock<[Histogram; 2]>,
    /// Those handles may have expired. A report sets it, since one precedes every quiet spell.
    /// Clearing it is a `Release`, which partners the `Acquire` in `ran`.
    stale: AtomicBool,
}

/// A gauge, with its total if the recorder is the global one.
type SharedGauge = (Follower<Gauge, usize>, Option<Arc<Total>>);

/// A metric that follows one field of a [`Report`].
struct Follower<M, T> {
    key: Key,
    /// The handle from when the workload was built.
    first: M,
    field: fn(&Report) -> T,
    /// What this follower's changes add up to. `Relaxed` is enough: it guards no other memory, and
    /// the pool orders the reports.
    reported: AtomicU64,
}

impl<M, T> Follower<M, T> {
    fn new(first: M, key: Key, field: fn(&Report) -> T) -> Self {
        Self {
            key,
            first,
            field,
            reported: AtomicU64::new(0),
        }
    }
}

fn register_timings(recorder: &dyn Recorder, keys: &[Key; 2]) -> [Histogram; 2] {
    (keys.each_ref()).map(|key| recorder.register_histogram(key, &METADATA))
}

impl Meters {
    fn new(pool: &str, workload: Option<&str>) -> Self {
        let labels = [
            Label::new("pool", Arc::<str>::from(pool)),
            Label::new("workload", Arc::<str>::from(workload.unwrap_or("default"))),
        ];
        let key = |name: &'static str, labels: &[Label]| Key::from_parts(name, labels.to_vec());
        let global = GlobalRecorder::current();
        if workload.is_none() && global.is_some_and(GlobalRecorder::is_missing) {
            let mend = "install a recorder of metrics 0.25 before building the pool";
            event!(WARN, pool, "no metrics recorder found: {mend}");
        }
        // Threads are shared, so only the default workload reports them.
        let pool_gauges = if workload.is_none() { POOL_GAUGES } else { &[] };
        metrics::with_recorder(|recorder| {
            let gauges = (pool_gauges.iter().map(|series| (series, &labels[..1])))
                .chain(GAUGES.iter().map(|series| (series, &labels[..])))
                .map(|(&(name, help, field), labels)| {
                    recorder.describe_gauge(name.into(), None, help.into());
                    let key = key(name, labels);
                    let total = global.map(|global| Total::of(global, &key));
                    let gauge = recorder.register_gauge(&key, &METADATA);
                    (Follower::new(gauge, key, field), total)
                });
            let counters = COUNTERS.iter().map(|&(name, help, field)| {
                recorder.describe_counter(name.into(), None, help.into());
                let key = key(name, &labels);
                Follower::new(recorder.register_counter(&key, &METADATA), key, field)
            });
            let timing_keys = HISTOGRAMS.map(|(name, help)| {
                recorder.describe_histogram(name.into(), Some(Unit::Seconds), help.into());
                key(name, &labels)
            });
            Self {
                global,
                gauges: gauges.collect(),
                counters: counters.collect(),
                timings: ShardedLock::new(register_timings(recorder, &timing_keys)),
                timing_keys,
                stale: AtomicBool::new(true),
            }
        })
    }

    /// Registers a metric again, if the recorder can be reached from this thread.
    fn renew<M>(&self, register: impl FnOnce(&dyn Recorder) -> M) -> Option<M> {
        self.global?.with(register)
    }

    /// Returns new handles, and keeps them for later tasks unless the old ones are in use.
    #[cold]
    fn renew_timings(&self) -> Option<[Histogram; 2]> {
        let fresh = self.renew(|recorder| register_timings(recorder, &self.timing_keys))?;
        if let Ok(mut handles) = self.timings.try_write() {
            let _dropped_after_unlock = mem::replace(&mut *handles, fresh.clone());
            drop(handles);
            self.stale.store(false, Release);
        }
        Some(fresh)
    }
}

impl Probe for Meters {
    /// Writes unchanged figures too, so that the series of a stuck workload do not expire.
    fn changed(&self, report: &Report) {
        // `Relaxed` is enough: the pool orders a report before the task that ends a quiet spell.
        self.stale.store(true, Relaxed);
        for (gauge, total) in &self.gauges {
            let now = (gauge.field)(report) as u64;
            let change = now as i64 - gauge.reported.swap(now, Relaxed) as i64;
            let fresh = self.renew(|recorder| recorder.register_gauge(&gauge.key, &METADATA));
            let handle = fresh.as_ref().unwrap_or(&gauge.first);
            match total {
                Some(total) => total.add(change, handle),
                None => handle.increment(change as f64),
            }
        }
        for counter in &self.counters {
            let now = (counter.field)(report);
            let change = now.saturating_sub(counter.reported.fetch_max(now, Relaxed));
            let fresh = self.renew(|recorder| recorder.register_counter(&counter.key, &METADATA));
            fresh.as_ref().unwrap_or(&counter.first).increment(change);
        }
    }

    fn ran(&self, waited: Duration, took: Duration) {
        let record = |[wait, run]: &[Histogram; 2]| {
            wait.record(waited);
            run.record(took);
        };
        let stale = self.global.filter(|_| self.stale.load(Acquire));
        if let Some(fresh) = stale.and_then(|_| self.renew_timings()) {
            record(&fresh);
        } else if let Ok(handles) = self.timings.read() {
            record(&handles);
        }
    }
}

impl Drop for Meters {
    /// Takes this workload's share out of the gauges. Counters never go down.
    fn drop(&mut self) {
        unwind::contain("metrics", || self.changed(&Report::default()));
    }
}
