//! The part of an unbounded channel that the intake uses.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Acquire};

use super::AtomicUsize;

/// Loom sees only the count, which a send changes once its item is there.
pub(crate) struct Sender<T>(Arc<(AtomicUsize, std::sync::Mutex<VecDeque<T>>)>);
pub(crate) type Receiver<T> = Sender<T>;

pub(crate) fn unbounded<T>() -> (Sender<T>, Receiver<T>) {
    let shared = Arc::new((AtomicUsize::new(0), Default::default()));
    (Sender(Arc::clone(&shared)), Sender(shared))
}

impl<T> Sender<T> {
    pub(crate) fn send(&self, item: T) -> Result<(), Infallible> {
        self.0
            .1
            .lock()
            .expect("nothing panics under it")
            .push_back(item);
        self.0.0.fetch_add(1, AcqRel);
        Ok(())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.0.load(Acquire) == 0
    }

    /// There is one receiver at a time.
    pub(crate) fn try_iter(&self) -> impl Iterator<Item = T> {
        std::iter::from_fn(|| {
            (!self.is_empty()).then(|| self.0.0.fetch_sub(1, AcqRel))?;
            self.0
                .1
                .lock()
                .expect("nothing panics under it")
                .pop_front()
        })
    }
}
