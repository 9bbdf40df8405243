//! Running a job alone, so that a crash can be blamed on it.
//!
//! A crash takes every worker of the process with it, so these locks are the process's. Both are
//! fair, so suspects and other jobs take turns.

use std::time::Duration;

use tokio::sync::{RwLock, RwLockReadGuard, RwLockWriteGuard};
use tokio::time::timeout;

/// Every job passes this to start. A suspect keeps it shut for as long as its turn lasts.
static ENTRANCE: RwLock<()> = RwLock::const_new(());
/// Every job that is not a suspect shares this until it ends.
static RUNNING: RwLock<()> = RwLock::const_new(());

/// How long a suspect waits for the jobs that are running, since one of them may never end. If such a
/// job is the one that crashes, it soon is a suspect itself, and two suspects never run together.
const DRAIN_WITHIN: Duration = Duration::from_secs(5);

/// A job's leave to run, which it keeps until the broker knows its outcome.
pub(crate) enum Turn {
    Shared {
        _running: RwLockReadGuard<'static, ()>,
    },
    Alone {
        _entrance: RwLockWriteGuard<'static, ()>,
        limit: Duration,
    },
}

impl Turn {
    pub(crate) fn try_shared() -> Option<Self> {
        let _entrance = ENTRANCE.try_read().ok()?;
        let _running = RUNNING.try_read().ok()?;
        Some(Self::Shared { _running })
    }

    pub(crate) async fn shared() -> Self {
        let _entrance = ENTRANCE.read().await;
        let _running = RUNNING.read().await;
        Self::Shared { _running }
    }

    pub(crate) async fn alone(limit: Duration) -> Self {
        let _entrance = ENTRANCE.write().await;
        _ = timeout(DRAIN_WITHIN, RUNNING.write()).await;
        Self::Alone { _entrance, limit }
    }

    /// How long it may keep other jobs from starting, if it does.
    pub(crate) fn limit(&self) -> Option<Duration> {
        match *self {
            Self::Shared { .. } => None,
            Self::Alone { limit, .. } => Some(limit),
        }
    }
}

/// Waits for the suspects that are running or in line now.
pub(crate) async fn suspects_done() {
    drop(ENTRANCE.read().await);
}
