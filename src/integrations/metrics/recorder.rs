//! Finding a workload's recorder again after the workload is built.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::{ptr, thread};

use metrics::{Recorder, with_recorder};

/// The process's recorder, known by its address. That address is never reused, as a local one's is.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct GlobalRecorder(usize);

impl GlobalRecorder {
    /// The calling thread's recorder, unless that is a local one.
    ///
    /// `metrics` has no such test, but a new thread has no local recorder. One is started for a
    /// moment whenever the current recorder is not yet known to be the global one.
    pub(super) fn current() -> Option<Self> {
        /// What a new thread saw last. `Relaxed` is enough, since it is only ever compared.
        static SEEN: AtomicUsize = AtomicUsize::new(0);

        let current = with_recorder(address_of);
        if SEEN.load(Relaxed) != current {
            let look = thread::Builder::new().spawn(|| with_recorder(address_of));
            let global = look.ok()?.join().ok()?;
            SEEN.store(global, Relaxed);
            if global != current {
                return None;
            }
        }
        Some(Self(current))
    }

    /// Whether it is only the stand-in that `metrics` uses until a recorder is installed.
    ///
    /// `metrics` has no such test. But its stand-in is a static of no size, whereas an installed
    /// recorder is boxed, and a box of no size has its alignment for an address.
    pub(super) fn is_missing(self) -> bool {
        self.with(|it| size_of_val(it) == 0 && self.0 != align_of_val(it)) == Some(true)
    }

    /// Calls `f` with the recorder, unless another has taken its place on this thread.
    pub(super) fn with<T>(self, f: impl FnOnce(&dyn Recorder) -> T) -> Option<T> {
        with_recorder(|recorder| (address_of(recorder) == self.0).then(|| f(recorder)))
    }
}

fn address_of(recorder: &dyn Recorder) -> usize {
    ptr::from_ref(recorder).cast::<()>().addr()
}
