//! What the system tells of the CPU: how many cores there are, and which threads are runnable.
//!
//! | Signal | Where |
//! |---|---|
//! | Cores, with affinity and a cgroup's quota | everywhere |
//! | The state of each thread | Linux |
//! | CPU time of the process, which stands in for that | Linux without `/proc`, macOS and FreeBSD |

use std::num::NonZero;
use std::sync::Arc;
// Loom's models read no signal, so this does not go through `sync`.
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use crate::sync::{Deadline, Instant};

/// How long it is before the number of cores is asked for again.
const CORES_LIFETIME: Duration = Duration::from_secs(2);
/// The process's CPU time is compared over at least this long, and an older reading says nothing.
const CPU_WINDOW: Duration = Duration::from_millis(4);
const CPU_LIFETIME: Duration = Duration::from_millis(25);

/// What other threads may ask about one of the pool's.
#[derive(Default)]
pub(crate) struct Vitals {
    /// The kernel's number for it.
    id: Option<i32>,
    /// `Relaxed` is enough for a sample.
    is_in_task: AtomicBool,
}

impl Vitals {
    pub(super) fn of_this_thread() -> Arc<Self> {
        Arc::new(Self {
            #[cfg(all(target_os = "linux", not(miri)))]
            id: Some(rustix::thread::gettid().as_raw_nonzero().get()),
            ..Self::default()
        })
    }

    #[inline]
    pub(super) fn set_in_task(&self, is_in_task: bool) {
        self.is_in_task.store(is_in_task, Relaxed);
    }

    /// Whether it is on a core or waits for one. A wait for the pool's own lock counts as that, since
    /// more threads would not help it.
    pub(super) fn is_runnable(&self) -> Option<bool> {
        let stat = std::fs::read(format!("/proc/self/task/{}/stat", self.id?)).ok()?;
        // The state follows the name, which is in brackets and may hold any byte.
        let state = stat.get(stat.iter().rposition(|&it| it == b')')? + 2)?;
        Some(*state == b'R' || !self.is_in_task.load(Relaxed))
    }
}

/// The last readings.
#[derive(Default)]
pub(super) struct Sensors {
    cores: f64,
    cores_expire: Deadline,
    process_time: Option<(Instant, Duration)>,
}

impl Sensors {
    pub(super) fn cores(&mut self, now: Instant) -> f64 {
        if self.cores_expire.is_none_or(|at| at <= now) {
            self.cores = std::thread::available_parallelism().map_or(1, NonZero::get) as f64;
            self.cores_expire = Some(now + CORES_LIFETIME);
        }
        self.cores
    }

    /// How many cores the process has used since the last reading, unless that is too new or too old.
    /// It is none at all where the system does not tell.
    pub(super) fn cores_used(&mut self, now: Instant) -> Option<f64> {
        let Some(used) = process_time() else {
            return Some(0.0);
        };
        if (self.process_time).is_some_and(|(at, _)| now - at < CPU_WINDOW) {
            return None;
        }
        let (at, earlier) = self.process_time.replace((now, used))?;
        let cores = used.saturating_sub(earlier).as_secs_f64() / now.seconds_since(at);
        (now - at < CPU_LIFETIME).then_some(cores)
    }
}

#[allow(unreachable_code, reason = "only some systems return early")]
fn process_time() -> Option<Duration> {
    #[cfg(all(
        any(target_os = "linux", target_os = "macos", target_os = "freebsd"),
        not(miri)
    ))]
    return rustix::time::clock_gettime(rustix::time::ClockId::ProcessCPUTime)
        .try_into()
        .ok();
    None
}

#[cfg(all(test, target_os = "linux", not(miri)))]
mod tests {
    use std::sync::mpsc;
    use std::thread;

    use super::*;

    #[test]
    fn a_thread_is_runnable_until_it_blocks_in_a_task_whatever_its_name() {
        let ((send, receive), (_release, gate)) = (mpsc::channel(), mpsc::channel::<()>());
        let body = move || {
            let vitals = Vitals::of_this_thread();
            vitals.set_in_task(true);
            send.send((vitals.is_runnable(), vitals)).unwrap();
            _ = gate.recv();
        };
        thread::Builder::new()
            .name("a) R (b".into())
            .spawn(body)
            .unwrap();
        let (own_view, vitals) = receive.recv().unwrap();
        let end = Instant::now() + Duration::from_secs(60);
        while vitals.is_runnable() != Some(false) {
            assert!(Instant::now() < end, "it was never seen to block");
            thread::yield_now();
        }
        vitals.set_in_task(false);
        assert_eq!((own_view, vitals.is_runnable()), (Some(true), Some(true)));
    }
}
