//! Running the handler for one message, as a task of the workload.

use std::error::Error;
use std::iter::successors;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use tokio_util::sync::CancellationToken;
use workyard::{Permit, SubmitError, TaskBuilder, TaskError, TaskHandle, current};

use crate::error::HandlerError;
use crate::message::Message;

pub(crate) type Handler = dyn Fn(&Message) -> Result<(), HandlerError> + Send + Sync;
pub(crate) type Options =
    dyn Fn(&Message, TaskBuilder<'static>) -> TaskBuilder<'static> + Send + Sync;

#[must_use]
pub(crate) enum Outcome {
    Succeeded,
    /// The handler failed or panicked, for this reason.
    Failed(String),
    /// The handler failed after its task was asked to stop.
    Interrupted(String),
    NotStarted,
}

/// A submitted task. Dropping it cancels the task.
pub(crate) struct Task {
    handle: TaskHandle<Outcome>,
    /// Set by the first of the task's start and its withdrawal. Cancelling the handle would not do
    /// on its own, because that also asks a running handler to stop. The flag guards no other
    /// data, so its ordering is relaxed.
    claimed: Arc<AtomicBool>,
}

impl Task {
    /// Gives the outcome at once if there will be no task.
    pub(crate) fn submit(
        permit: Permit,
        message: &Arc<Message>,
        handler: &Arc<Handler>,
        options: &Options,
    ) -> Result<Self, Outcome> {
        let builder = catch_unwind(AssertUnwindSafe(|| options(message, permit.task())))
            .map_err(|_| Outcome::Failed("the function given to task_options panicked".into()))?;
        let claimed = Arc::new(AtomicBool::new(false));
        let submitted = builder.submit({
            let (message, handler, claimed) = (message.clone(), handler.clone(), claimed.clone());
            move || {
                if claimed.swap(true, Ordering::Relaxed) {
                    return Outcome::NotStarted;
                }
                match handler(&message) {
                    Ok(()) => Outcome::Succeeded,
                    Err(error) if current::is_cancelled() => Outcome::Interrupted(explain(&*error)),
                    Err(error) => Outcome::Failed(explain(&*error)),
                }
            }
        });
        match submitted {
            Ok(handle) => Ok(Self {
                handle: handle.cancel_on_drop(),
                claimed,
            }),
            Err(error @ SubmitError::InvalidWeight) => Err(Outcome::Failed(explain(&error))),
            Err(SubmitError::ShutDown) => Err(Outcome::NotStarted),
            Err(error) => {
                tracing::warn!(error = explain(&error), "the workload refused a message");
                Err(Outcome::NotStarted)
            }
        }
    }

    /// Waits for the task. Once `stopping` is cancelled, it withdraws a task that has not started.
    pub(crate) async fn outcome(mut self, stopping: &CancellationToken) -> Outcome {
        let result = match stopping.run_until_cancelled(&mut self.handle).await {
            Some(result) => result,
            None if self.claimed.swap(true, Ordering::Relaxed) => self.handle.await,
            None => return Outcome::NotStarted,
        };
        match result {
            Ok(outcome) => outcome,
            Err(error @ TaskError::Panicked(_)) => Outcome::Failed(error.to_string()),
            Err(_) => Outcome::NotStarted,
        }
    }
}

/// The text of an error and of its first sources.
fn explain(error: &(dyn Error + 'static)) -> String {
    let chain = successors(Some(error), |&error| error.source()).take(16);
    chain
        .map(ToString::to_string)
        .collect::<Vec<_>>()
        .join(": ")
}
