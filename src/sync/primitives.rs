//! The real primitives. `tests/loom/primitives` offers the same names on loom.

use std::cell::Cell;
use std::hint;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

pub(crate) use std::sync::atomic::{AtomicBool, AtomicU8, AtomicUsize};
pub(crate) use std::{thread, thread_local};

pub(crate) use crossbeam_channel::{Receiver, Sender, unbounded};
pub(crate) use crossbeam_utils::CachePadded;
pub(crate) use parking_lot::{Mutex, MutexGuard};
pub(crate) use stacker::{grow as grow_stack, remaining_stack};

/// The time since the process first asked.
#[inline]
pub(super) fn uptime() -> Duration {
    static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);
    EPOCH.elapsed()
}

/// Polls `ready` about every `gap` for at most `budget`, and says whether it came true.
///
/// It never yields, because on a busy machine that gives away a whole time slice. But then whoever
/// it waits for may need this very core, so after each failure in a row a thread declines twice as
/// many calls.
pub(crate) fn spin_until(budget: Duration, gap: Duration, ready: impl FnMut() -> bool) -> bool {
    const MOST_DECLINED: u8 = 32;
    thread_local!(static FAILURES: Cell<(u8, u8)> = const { Cell::new((0, 0)) });
    let (penalty, to_decline) = FAILURES.get();
    if to_decline > 0 {
        FAILURES.set((penalty, to_decline - 1));
        return false;
    }
    let came_true = spin(budget, gap, ready);
    let next_penalty = (2 * penalty).clamp(1, MOST_DECLINED);
    FAILURES.set(if came_true {
        (0, 0)
    } else {
        (next_penalty, penalty)
    });
    came_true
}

fn spin(budget: Duration, gap: Duration, mut ready: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    let mut next_poll = gap;
    while next_poll <= budget {
        hint::spin_loop();
        let spent = start.elapsed();
        if spent >= next_poll {
            if ready() {
                return true;
            }
            next_poll = spent + gap;
        }
    }
    false
}

/// Takes a lock that is held often and briefly. It spins for longer than the mutex would, since a thread
/// that parks costs the holder a system call.
#[inline]
pub(crate) fn lock_busy<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    #[cold]
    fn wait<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
        let (budget, gap, mut guard) = (Duration::from_micros(4), Duration::from_nanos(80), None);
        spin(budget, gap, || {
            guard = mutex.try_lock();
            guard.is_some()
        });
        guard.unwrap_or_else(|| mutex.lock())
    }
    mutex.try_lock().unwrap_or_else(|| wait(mutex))
}
