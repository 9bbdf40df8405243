//! Reserving room for messages before they are asked for.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use workyard::{Permit, SubmitError, Workload};

/// Room for one message.
pub(crate) struct Place {
    /// The workload's place, which is held until the task ends.
    pub(crate) permit: Permit,
    /// One unit of `max_in_flight`, which is held until the broker knows the outcome.
    pub(crate) in_flight: OwnedSemaphorePermit,
}

#[derive(Clone, Debug)]
pub(crate) struct Places {
    workload: Workload,
    in_flight: Arc<Semaphore>,
}

impl Places {
    pub(crate) fn new(workload: Workload, max_in_flight: usize) -> Self {
        let in_flight = Arc::new(Semaphore::new(max_in_flight.min(Semaphore::MAX_PERMITS)));
        Self {
            workload,
            in_flight,
        }
    }

    pub(crate) fn workload(&self) -> &Workload {
        &self.workload
    }

    /// Waits in the workload's line. Gives `None` if the pool is shut down.
    pub(crate) async fn reserve(&self) -> Option<Place> {
        let in_flight = self.in_flight.clone().acquire_owned().await.ok()?;
        let permit = self.workload.reserve().await.ok()?;
        Some(Place { permit, in_flight })
    }

    /// Waits for places until `reserved` has `count`, or the pool is shut down.
    pub(crate) async fn gather(&self, reserved: &mut Vec<Place>, count: usize) {
        while reserved.len() < count
            && let Some(place) = self.reserve().await
        {
            reserved.push(place);
        }
    }

    pub(crate) fn reserve_now(&self) -> Option<Place> {
        let in_flight = self.in_flight.clone().try_acquire_owned().ok()?;
        let permit = self.ask_workload()?.ok()?;
        Some(Place { permit, in_flight })
    }

    /// The most places to reserve at once. `max_wait` counts tasks and not permits, so under it each
    /// place must be used before the next is asked for.
    pub(crate) fn max_batch(&self) -> usize {
        match self.workload.config().max_wait {
            Duration::MAX => usize::MAX,
            _ => 1,
        }
    }

    /// Whether another submitter would find a place now.
    pub(crate) fn workload_has_room(&self) -> bool {
        matches!(self.ask_workload(), Some(Ok(_)))
    }

    pub(crate) fn is_shut_down(&self) -> bool {
        matches!(self.ask_workload(), Some(Err(SubmitError::ShutDown)))
    }

    /// Unlike `try_reserve`, this does not count as a rejection when no place is free.
    fn ask_workload(&self) -> Option<Result<Permit, SubmitError>> {
        self.workload.reserve().now_or_never()
    }
}
