//! The value of a gauge that several workloads may share, because they have the same labels.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::AcqRel;
use std::sync::{Arc, Weak};

use metrics::{Gauge, Key};
use parking_lot::Mutex;

use super::recorder::GlobalRecorder;

type Id = (GlobalRecorder, Key);

static TOTALS: Mutex<BTreeMap<Id, Weak<Total>>> = Mutex::new(BTreeMap::new());

/// A gauge that has expired starts again from zero, so it has to be given its whole value.
pub(super) struct Total {
    id: Id,
    /// Every access is an `AcqRel` read-modify-write, and partners the one before.
    value: AtomicI64,
}

impl Total {
    pub(super) fn of(recorder: GlobalRecorder, key: &Key) -> Arc<Self> {
        let id = (recorder, key.clone());
        let mut totals = TOTALS.lock();
        totals.get(&id).and_then(Weak::upgrade).unwrap_or_else(|| {
            let total = Arc::new(Self {
                id: id.clone(),
                value: AtomicI64::new(0),
            });
            totals.insert(id, Arc::downgrade(&total));
            total
        })
    }

    /// Adds `change` and sets `gauge` to the sum.
    ///
    /// A recorder is users' code, so no lock orders the writes of two workloads. Instead each
    /// checks its value after writing it, and so the write that lands last is of the latest sum.
    pub(super) fn add(&self, change: i64, gauge: &Gauge) {
        let mut sum = self.value.fetch_add(change, AcqRel) + change;
        loop {
            gauge.set(sum as f64);
            let latest = self.value.fetch_add(0, AcqRel);
            if latest == sum {
                return;
            }
            sum = latest;
        }
    }
}

impl Drop for Total {
    fn drop(&mut self) {
        let mut totals = TOTALS.lock();
        // A workload that was built just now may have replaced the entry.
        if (totals.get(&self.id)).is_some_and(|total| total.strong_count() == 0) {
            totals.remove(&self.id);
        }
    }
}
