//! Running the handler for one message, as a task of the workload.

use std::error::Error;
use std::future::pending;
use std::iter::successors;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use tokio::sync::Notify;
use tokio::time::sleep_until;
use tokio_util::sync::CancellationToken;
use workyard::{Permit, SubmitError, TaskBuilder, TaskError, TaskHandle, current};

use crate::error::HandlerError;
use crate::failure::{Advice, Failure};
use crate::message::Message;

/// How long a handler has to return its own result once its deadline has asked it to stop.
const GRACE: Duration = Duration::from_millis(500);

pub(crate) type Handler = dyn Fn(&Message) -> Result<(), HandlerError> + Send + Sync;
pub(crate) type Options =
    dyn Fn(&Message, TaskBuilder<'static>) -> TaskBuilder<'static> + Send + Sync;

/// How each message becomes a task.
pub(crate) struct Recipe {
    pub(crate) handler: Arc<Handler>,
    pub(crate) options: Box<Options>,
    pub(crate) run_within: Option<Duration>,
}

/// Why a run failed, and when the handler wants another.
pub(crate) struct Fault {
    pub(crate) reason: String,
    pub(crate) advice: Advice,
}

impl Fault {
    pub(crate) fn new(reason: impl Into<String>) -> Self {
        Self {
            reason: reason.into(),
            advice: Advice::BackOff,
        }
    }

    /// Takes the text of an error and of its first sources, and the first advice among them.
    fn of(error: &(dyn Error + 'static)) -> Self {
        let chain = successors(Some(error), |&error| error.source()).take(16);
        let texts = Vec::from_iter(chain.clone().map(ToString::to_string));
        let mut failures = chain.filter_map(|error| error.downcast_ref::<Failure>());
        Self {
            reason: texts.join(": "),
            advice: failures.next().map_or(Advice::BackOff, Failure::advice),
        }
    }
}

#[must_use]
pub(crate) enum Outcome {
    Succeeded,
    /// The handler failed or panicked.
    Failed(Fault),
    /// The handler failed after its task was asked to stop.
    Interrupted(Fault),
    /// The handler is still running, past its deadline.
    Overran(Box<Task>),
    /// The worker took the job back, or the pool shut down.
    Withdrawn,
    /// The workload dropped or refused the task.
    Dropped,
}

/// A submitted task. Dropping it cancels the task.
pub(crate) struct Task {
    handle: TaskHandle<Outcome>,
    run: Arc<Run>,
}

/// What a task shares with the future that waits for it.
#[derive(Default)]
struct Run {
    /// Set by the first of the task's start and its withdrawal. Cancelling the handle would not do
    /// on its own, because that also asks a running handler to stop. The flag guards no other
    /// data, so its ordering is relaxed.
    claimed: AtomicBool,
    give_up_at: OnceLock<Instant>,
    has_deadline: Notify,
}

impl Run {
    /// Whether this call came first.
    fn claim(&self) -> bool {
        !self.claimed.swap(true, Ordering::Relaxed)
    }

    fn limit_to(&self, time_left: Duration) {
        if let Some(at) = Instant::now().checked_add(time_left.saturating_add(GRACE)) {
            self.give_up_at.get_or_init(|| at);
            self.has_deadline.notify_one();
        }
    }

    async fn overran(&self) {
        self.has_deadline.notified().await;
        match self.give_up_at.get() {
            Some(&at) => Box::pin(sleep_until(at.into())).await,
            None => pending().await,
        }
    }
}

impl Task {
    /// Gives the outcome at once if there will be no task. The task runs in the current span.
    pub(crate) fn submit(
        permit: Permit,
        message: &Arc<Message>,
        recipe: &Recipe,
    ) -> Result<Self, Outcome> {
        let options = AssertUnwindSafe(|| (recipe.options)(message, permit.task()));
        let mut builder = catch_unwind(options).map_err(|_| {
            Outcome::Failed(Fault::new("the function given to task_options panicked"))
        })?;
        if let Some(time) = recipe.run_within {
            builder = builder.run_within(time);
        }
        let run = Arc::new(Run::default());
        let submitted = builder.submit({
            let (message, handler, run) = (message.clone(), recipe.handler.clone(), run.clone());
            move || {
                if !run.claim() {
                    return Outcome::Withdrawn;
                }
                if let Some(time_left) = current::time_left() {
                    run.limit_to(time_left);
                }
                match handler(&message) {
                    Ok(()) => Outcome::Succeeded,
                    Err(error) if current::is_cancelled() => {
                        Outcome::Interrupted(Fault::of(&*error))
                    }
                    Err(error) => Outcome::Failed(Fault::of(&*error)),
                }
            }
        });
        match submitted {
            Ok(handle) => Ok(Self {
                handle: handle.cancel_on_drop(),
                run,
            }),
            Err(error @ (SubmitError::InvalidWeight | SubmitError::InvalidShares)) => {
                Err(Outcome::Failed(Fault::of(&error)))
            }
            Err(SubmitError::ShutDown) => Err(Outcome::Withdrawn),
            Err(error) => {
                let error = Fault::of(&error).reason;
                tracing::warn!(error, "the workload refused a message");
                Err(Outcome::Dropped)
            }
        }
    }

    /// Waits for the task. Once `withdraw` is cancelled, it takes back a task that has not started.
    /// Once `abandon` is cancelled too, it asks a running one to stop and waits no longer.
    pub(crate) async fn outcome(
        mut self,
        withdraw: &CancellationToken,
        abandon: &CancellationToken,
    ) -> Outcome {
        let withdrawn = async {
            withdraw.cancelled().await;
            if !self.run.claim() {
                abandon.cancelled().await;
            }
        };
        let result = tokio::select! {
            biased;
            result = &mut self.handle => Some(result),
            () = self.run.overran() => None,
            () = withdrawn => return Outcome::Withdrawn,
        };
        match result {
            None => Outcome::Overran(Box::new(self)),
            Some(Ok(outcome)) => outcome,
            Some(Err(error @ TaskError::Panicked(_))) => {
                Outcome::Failed(Fault::new(error.to_string()))
            }
            Some(Err(_)) => Outcome::Dropped,
        }
    }

    pub(crate) fn is_finished(&self) -> bool {
        self.handle.is_finished()
    }
}
