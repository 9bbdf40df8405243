//! What the system tells of the CPU: the cores, the process's time and the workers' states.
//!
//! | Signal | Where |
//! |---|---|
//! | Cores, with affinity and a cgroup's quota | everywhere |
//! | CPU time of the process | Linux, macOS and FreeBSD |
//! | Time that each worker ran and waited for a core | Linux |

use std::num::NonZero;
use std::time::Duration;

// Loom's models read no signal, so this does not go through `sync`.
use parking_lot::Mutex;
use slab::Slab;

use super::adaptive::{Cpu, Workers};

/// How many workers stand for all, so that a reading costs the same in any pool.
const PANEL: usize = 24;
/// How many seconds pass before the number of cores is asked for again.
const CORES_LIFETIME: f64 = 2.0;

/// The kernel's number for a thread.
type ThreadId = i32;

/// The workers that are alive, where the system can be asked about them.
#[derive(Default)]
pub(in crate::pool) struct ThreadIds(Mutex<Slab<ThreadId>>);

/// Keeps a thread in [`ThreadIds`].
pub(in crate::pool) struct Registration<'a>(&'a ThreadIds, usize);

impl ThreadIds {
    pub(in crate::pool) fn register_current(&self) -> Option<Registration<'_>> {
        thread_id().map(|id| Registration(self, self.0.lock().insert(id)))
    }

    /// How many there are, and an even spread of them.
    fn panel(&self) -> (usize, Vec<ThreadId>) {
        let ids = self.0.lock();
        let spread = ids.iter().step_by(ids.len().div_ceil(PANEL).max(1));
        (ids.len(), spread.map(|(_, &id)| id).collect())
    }
}

impl Drop for Registration<'_> {
    fn drop(&mut self) {
        self.0.0.lock().remove(self.1);
    }
}

/// The seconds that a thread has spent on a core, and waiting for one.
type Times = (f64, f64);

/// The last readings, since the system gives totals.
#[derive(Default)]
pub(in crate::pool) struct Sensors {
    cores: f64,
    cores_expire_in: f64,
    process_time: Option<Duration>,
    /// The cores in use, smoothed over several periods of a quota.
    mean_used: f64,
    panel: Vec<(ThreadId, Times)>,
}

impl Sensors {
    /// Sets the totals to start from, after a break.
    pub(in crate::pool) fn start(&mut self, workers: &ThreadIds) {
        self.process_time = process_time();
        self.panel.clear();
        self.read_workers(workers, 1.0);
    }

    /// What has happened in the `seconds` since the last call.
    pub(in crate::pool) fn read(&mut self, workers: &ThreadIds, seconds: f64) -> Cpu {
        self.cores_expire_in -= seconds;
        if self.cores_expire_in <= 0.0 {
            self.cores = std::thread::available_parallelism().map_or(1, NonZero::get) as f64;
            self.cores_expire_in = CORES_LIFETIME;
        }
        let earlier = std::mem::replace(&mut self.process_time, process_time());
        let used = (self.process_time.zip(earlier))
            .map(|(now, earlier)| now.saturating_sub(earlier).as_secs_f64() / seconds);
        self.mean_used += 0.2 * (used.unwrap_or(0.0) - self.mean_used);
        Cpu {
            // The count leaves out a quota's fraction, and follows this thread's own affinity.
            cores: self.cores.max(self.mean_used),
            used,
            workers: self.read_workers(workers, seconds),
        }
    }

    fn read_workers(&mut self, workers: &ThreadIds, seconds: f64) -> Option<Workers> {
        let (mut ran, mut waited, mut read) = (0.0, 0.0, Vec::new());
        for &(id, earlier) in &self.panel {
            if let Some(now) = thread_times(id) {
                ran += (now.0 - earlier.0).max(0.0);
                waited += (now.1 - earlier.1).max(0.0);
                read.push((id, now));
            }
        }
        let (count, panel) = workers.panel();
        let with_times = |id| {
            let known = read.iter().find(|it| it.0 == id).copied();
            known.or_else(|| Some((id, thread_times(id)?)))
        };
        self.panel = panel.into_iter().filter_map(with_times).collect();
        let scale = count as f64 / read.len() as f64 / seconds;
        (!read.is_empty()).then_some(Workers {
            on_cpu: ran * scale,
            runnable: (ran + waited) * scale,
        })
    }
}

/// `None` if the thread has gone, or the kernel keeps no such figures and so reports zeros.
#[cfg(all(target_os = "linux", not(miri)))]
fn thread_times(id: ThreadId) -> Option<Times> {
    use procfs_core::{FromRead, process::Schedstat};
    let it = Schedstat::from_file(format!("/proc/self/task/{id}/schedstat")).ok()?;
    (it.pcount > 0).then(|| (it.sum_exec_runtime as f64 / 1e9, it.run_delay as f64 / 1e9))
}

#[cfg(not(all(target_os = "linux", not(miri))))]
fn thread_times(_: ThreadId) -> Option<Times> {
    None
}

fn thread_id() -> Option<ThreadId> {
    #[cfg(all(target_os = "linux", not(miri)))]
    return Some(rustix::thread::gettid().as_raw_nonzero().get());
    #[cfg(not(all(target_os = "linux", not(miri))))]
    None
}

#[allow(unreachable_code, reason = "only some systems return early")]
fn process_time() -> Option<Duration> {
    #[cfg(any(target_os = "linux", target_os = "macos", target_os = "freebsd"))]
    return rustix::time::clock_gettime(rustix::time::ClockId::ProcessCPUTime)
        .try_into()
        .ok();
    None
}

#[cfg(all(test, target_os = "linux", not(miri)))]
mod tests {
    use rustix::time::{ClockId, clock_gettime};

    use super::*;

    #[test]
    fn a_worker_that_computes_is_seen_until_it_leaves() {
        let (ids, mut sensors) = (ThreadIds::default(), Sensors::default());
        let registration = ids.register_current();
        sensors.start(&ids);
        let own_time = || Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap();
        let end = own_time() + Duration::from_millis(40);
        while own_time() < end {}
        let cpu = sensors.read(&ids, 1.0);
        assert!(cpu.cores >= 1.0 && cpu.used.unwrap() >= 0.03);
        if std::fs::exists("/proc/self/schedstat").unwrap() {
            let Workers { on_cpu, runnable } = cpu.workers.unwrap();
            assert!((0.02..0.1).contains(&on_cpu) && runnable >= on_cpu);
        }
        drop(registration);
        assert_eq!(ids.panel(), (0, Vec::new()));
    }
}
