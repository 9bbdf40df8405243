//! A service that decides on each request when it is called.

use std::borrow::Cow;
use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use tower_service::Service;

use super::{ResponseFuture, TaskService};
use crate::error::{Overload, Refusal, TaskError};
use crate::task_builder::Choices;

impl<F> TaskService<F> {
    /// Makes it a service that is always ready, and that accepts or refuses each request in `call`,
    /// when its [`options`](Self::options) have named the tenant. A refusal carries its reason.
    ///
    /// ```
    /// use tower::ServiceExt;
    /// use workyard::{Overload, ThreadPoolExecutor};
    ///
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// let pool = ThreadPoolExecutor::builder().max_threads(1).queue_capacity(0).build()?;
    /// let double = pool.service(|n: u32| n * 2).decide_at_call();
    /// assert_eq!(double.clone().oneshot(21).await?, 42);
    /// let _only_place = pool.try_reserve()?;
    /// let error = double.oneshot(21).await.unwrap_err();
    /// assert_eq!(error.overload(), Some(Overload::Capacity));
    /// # Ok(())
    /// # }
    /// ```
    #[must_use]
    pub fn decide_at_call(self) -> DecideAtCall<F> {
        DecideAtCall(self.clone())
    }
}

/// A tower [`Service`] that never waits for a place. Made by [`TaskService::decide_at_call`], which has
/// an example.
pub struct DecideAtCall<F>(TaskService<F>);

impl<F, Request, Response> Service<Request> for DecideAtCall<F>
where
    F: Fn(Request) -> Response + Send + Sync + 'static,
    Request: Send + 'static,
    Response: Send + 'static,
{
    type Response = Response;
    type Error = CallError;
    type Future = CallFuture<Response>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), CallError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request) -> Self::Future {
        let workload = Cow::Owned(Arc::clone(self.0.workload.inner()));
        let submitted = self.0.submit(Choices::default().builder(workload), request);
        let refusal = submitted.as_ref().err().and_then(|it| it.refusal);
        CallFuture(ResponseFuture::new(submitted.map_err(Into::into)), refusal)
    }
}

impl<F> Clone for DecideAtCall<F> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<F> fmt::Debug for DecideAtCall<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("DecideAtCall").field(&self.0).finish()
    }
}

/// The response of a [`DecideAtCall`]. Dropping it cancels the task.
#[derive(Debug)]
#[must_use = "dropping the response cancels its task"]
pub struct CallFuture<T>(ResponseFuture<T>, Option<Refusal>);

impl<T> Future for CallFuture<T> {
    type Output = Result<T, CallError>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let refusal = self.1;
        Pin::new(&mut self.0)
            .poll(cx)
            .map_err(|error| CallError { error, refusal })
    }
}

/// Why a [`DecideAtCall`] has no response.
#[derive(Clone, Debug, thiserror::Error)]
#[error("the request has no response")]
pub struct CallError {
    #[source]
    error: TaskError,
    refusal: Option<Refusal>,
}

impl CallError {
    /// As [`Refused::overload`](crate::Refused::overload).
    pub fn overload(&self) -> Option<Overload> {
        Some(self.refusal?.overload)
    }

    /// As [`Refused::retry_after`](crate::Refused::retry_after).
    pub fn retry_after(&self) -> Option<Duration> {
        self.refusal?.retry_after
    }

    /// What became of the request's task.
    pub fn task_error(&self) -> &TaskError {
        &self.error
    }
}
