//! A `tower::Service` that runs a blocking function on a workload.

mod at_call;

use std::any::Any;
use std::fmt;
use std::panic::AssertUnwindSafe;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tower_service::Service;

pub use at_call::{CallError, CallFuture, DecideAtCall};

use crate::pool::{Acquire, Denied};
use crate::task::{Source, is_large, once_cell};
use crate::{Permit, Reserve, SubmitError, TaskBuilder, TaskError, TaskHandle, Workload};

/// How long a service has to collect a place. It is short, because layers such as `load_shed` poll
/// once and walk away as a matter of course.
const PATIENCE: Duration = Duration::from_millis(20);

impl Workload {
    /// A tower [`Service`] that answers each request by running `handler` on this workload. Needs
    /// the `tower` feature.
    ///
    /// ```
    /// use tower::ServiceExt;
    /// use workyard::ThreadPoolExecutor;
    ///
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// let pool = ThreadPoolExecutor::builder().build()?;
    /// let shout = pool.service(|text: &str| text.to_uppercase());
    /// assert_eq!(shout.oneshot("hello").await?, "HELLO");
    /// # Ok(())
    /// # }
    /// ```
    pub fn service<F, Request, Response>(&self, handler: F) -> TaskService<F>
    where
        F: Fn(Request) -> Response + Send + Sync + 'static,
    {
        TaskService {
            workload: self.clone(),
            handler: Arc::new(handler),
            start_within: None,
            options: None,
            waiting: None,
            permit: None,
        }
    }
}

/// A tower [`Service`] that runs a blocking function. Made by [`Workload::service`].
///
/// `poll_ready` reserves a place, and is pending while the workload is full. The workload's
/// rejection policy is never consulted: layers such as `load_shed` and `buffer` decide instead. A
/// service that is ready keeps its place until it is called or dropped; a clone starts without
/// one. Like a [`Workload`], it keeps the pool open.
///
/// A service that is waiting has 20 ms to collect a place that it is handed. After that the place
/// goes to others, and the service keeps its position if it is polled again.
///
/// The response is whatever the function returns. The error is a [`TaskError`], which is
/// [`Refused`](TaskError::Refused) once the pool is shut down.
///
/// ```
/// use tower::{Service, ServiceExt};
/// use workyard::ThreadPoolExecutor;
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let pool = ThreadPoolExecutor::builder().max_threads(1).queue_capacity(0).build()?;
/// let mut double = pool.service(|n: u32| n * 2);
/// double.ready().await?;
/// assert!(pool.try_reserve().is_err()); // the service has the only place
/// assert_eq!(double.call(21).await?, 42);
/// # Ok(())
/// # }
/// ```
pub struct TaskService<F> {
    workload: Workload,
    handler: Arc<F>,
    start_within: Option<Duration>,
    options: Option<Arc<AssertUnwindSafe<Box<Chooser>>>>,
    /// Its position in line, from `poll_ready` until it has a permit.
    waiting: Option<Reserve>,
    permit: Option<Permit>,
}

/// Chooses a request's options. The request's type is erased, since the service's does not name it.
type Chooser = dyn Fn(&dyn Any, TaskBuilder<'static>) -> TaskBuilder<'static> + Send + Sync;

impl<F> TaskService<F> {
    /// Fails a request with [`TaskError::Expired`] if it has not started this long after `call`.
    ///
    /// The wait for a place happens earlier, in `poll_ready`, and does not count.
    ///
    /// ```
    /// # use std::time::Duration;
    /// use tower::ServiceExt;
    /// use workyard::{TaskError, ThreadPoolExecutor};
    ///
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// // Nobody calls the driver, so nothing starts.
    /// let (pool, _driver) = ThreadPoolExecutor::builder().build_driven()?;
    /// let double = pool.service(|n: u32| n * 2).start_within(Duration::from_millis(5));
    /// assert!(matches!(double.oneshot(21).await, Err(TaskError::Expired)));
    /// # Ok(())
    /// # }
    /// ```
    #[must_use]
    pub fn start_within(mut self, time: Duration) -> Self {
        self.start_within = Some(time);
        self
    }

    /// Has `choose` give each request's task its options. It is called in `call`, on that thread.
    ///
    /// ```
    /// use tower::ServiceExt;
    /// use workyard::{Priority, ThreadPoolExecutor};
    ///
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// let pool = ThreadPoolExecutor::builder().build()?;
    /// let length = pool.service(|path: String| path.len()).options(|path, task| {
    ///     let urgent = path == "/health";
    ///     task.name(path).priority(if urgent { Priority::High } else { Priority::Normal })
    /// });
    /// assert_eq!(length.oneshot("/health".to_owned()).await?, 7);
    /// # Ok(())
    /// # }
    /// ```
    #[must_use]
    pub fn options<Request: 'static, Response>(
        mut self,
        choose: impl Fn(&Request, TaskBuilder<'static>) -> TaskBuilder<'static> + Send + Sync + 'static,
    ) -> Self
    where
        F: Fn(Request) -> Response,
    {
        let erased = move |request: &dyn Any, task| {
            let request = request.downcast_ref();
            choose(request.expect("a function takes one type"), task)
        };
        self.options = Some(Arc::new(AssertUnwindSafe(Box::new(erased))));
        self
    }

    fn submit<Request, Response>(
        &self,
        mut task: TaskBuilder<'static>,
        request: Request,
    ) -> Result<TaskHandle<Response>, Denied>
    where
        F: Fn(Request) -> Response + Send + Sync + 'static,
        Request: Send + 'static,
        Response: Send + 'static,
    {
        if let Some(time) = self.start_within {
            task = task.start_within(time);
        }
        if let Some(choose) = &self.options {
            task = (choose.0)(&request, task);
        }
        let (handler, source) = (Arc::clone(&self.handler), Source::of::<F>());
        if const { is_large::<Request>() } {
            let request = Box::new(request);
            task.try_submit_cell(once_cell(move || handler(*request), source))
        } else {
            task.try_submit_cell(once_cell(move || handler(request), source))
        }
    }
}

impl<F, Request, Response> Service<Request> for TaskService<F>
where
    F: Fn(Request) -> Response + Send + Sync + 'static,
    Request: Send + 'static,
    Response: Send + 'static,
{
    type Response = Response;
    type Error = TaskError;
    type Future = ResponseFuture<Response>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), TaskError>> {
        if self.permit.is_none() {
            let line_up = || Reserve(Acquire::new(self.workload.inner(), Some(PATIENCE)));
            let permit = ready!(Pin::new(self.waiting.get_or_insert_with(line_up)).poll(cx));
            self.waiting = None;
            self.permit = Some(permit?);
        }
        Poll::Ready(Ok(()))
    }

    /// A caller that skipped `poll_ready` gets a place if one is free, and otherwise `Full`.
    fn call(&mut self, request: Request) -> Self::Future {
        // Leaving the line first gives back a place that was being kept for this service.
        self.waiting = None;
        let permit = (self.permit.take()).map_or_else(|| self.workload.try_reserve(), Ok);
        ResponseFuture::new(permit.and_then(|mut permit| {
            permit.0.check_tenant();
            Ok(self.submit(permit.task(), request)?)
        }))
    }
}

impl<F> Clone for TaskService<F> {
    fn clone(&self) -> Self {
        Self {
            workload: self.workload.clone(),
            handler: Arc::clone(&self.handler),
            start_within: self.start_within,
            options: self.options.clone(),
            waiting: None,
            permit: None,
        }
    }
}

impl<F> fmt::Debug for TaskService<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TaskService")
            .field("workload", &self.workload)
            .field("start_within", &self.start_within)
            .field("permit", &self.permit)
            .finish_non_exhaustive()
    }
}

/// The response of a [`TaskService`]. Dropping it cancels the task, as [`TaskHandle::cancel`] does.
///
/// ```
/// use tower::{Service, ServiceExt};
/// use workyard::ThreadPoolExecutor;
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let (pool, _driver) = ThreadPoolExecutor::builder().build_driven()?;
/// let mut double = pool.service(|n: u32| n * 2);
/// drop(double.ready().await?.call(21));
/// assert_eq!(pool.stats().cancelled, 1);
/// # Ok(())
/// # }
/// ```
#[must_use = "dropping the response cancels its task"]
pub struct ResponseFuture<T>(Result<TaskHandle<T>, Option<SubmitError>>);

impl<T> ResponseFuture<T> {
    fn new(submitted: Result<TaskHandle<T>, SubmitError>) -> Self {
        Self(submitted.map(TaskHandle::cancel_on_drop).map_err(Some))
    }
}

impl<T> Future for ResponseFuture<T> {
    type Output = Result<T, TaskError>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        match &mut self.0 {
            Ok(handle) => Pin::new(handle).poll(cx),
            Err(refusal) => {
                let refusal = refusal
                    .take()
                    .expect("this response has been given already");
                Poll::Ready(Err(TaskError::Refused(refusal)))
            }
        }
    }
}

impl<T> fmt::Debug for ResponseFuture<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ResponseFuture").field(&self.0).finish()
    }
}
