//! The real primitives. `model` offers the same names on loom.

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

/// Takes a lock for a thread that does so again and again.
///
/// Two such threads would hand the lock back and forth, and with it every cache line that it guards.
/// So one that keeps finding it held stays away for a moment, and the other works from its own cache.
#[derive(Default)]
pub(crate) struct Backoff {
    /// A bit for each of its last eight calls, set if the lock was held.
    collisions: u8,
}

impl Backoff {
    const PAUSE: Duration = Duration::from_micros(4);
    /// After so many pauses it waits for the lock, whose holder may have been preempted.
    const PAUSES: u32 = 8;

    #[inline(always)]
    pub(crate) fn lock<'a, T>(&mut self, mutex: &'a Mutex<T>) -> MutexGuard<'a, T> {
        self.collisions <<= 1;
        mutex.try_lock().unwrap_or_else(|| self.collide(mutex))
    }

    #[cold]
    fn collide<'a, T>(&mut self, mutex: &'a Mutex<T>) -> MutexGuard<'a, T> {
        self.collisions |= 1;
        let mut guard = None;
        if self.collisions.count_ones() > 2 {
            spin(Self::PAUSES * Self::PAUSE, Self::PAUSE, || {
                guard = mutex.try_lock();
                guard.is_some()
            });
        }
        guard.unwrap_or_else(|| mutex.lock())
    }
}
