//! Every way to submit, on a pool with threads and on one with a manual clock.

use std::any::Any;
use std::ops::ControlFlow;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use workyard::{Builder, Driver, TaskBuilder, TaskError, ThreadPoolExecutor, Workload, current};

use crate::common::*;

pub type Options = for<'a> fn(TaskBuilder<'a>) -> TaskBuilder<'a>;
pub type Body = Arc<dyn Fn() + Send + Sync>;
/// What keeps an accepted task from being cancelled.
pub type Sent = Result<Box<dyn Any>, TaskError>;
pub type Route = (&'static str, fn(&Workload, Options, Body) -> Sent);

pub const PLAIN: Options = |task| task;
pub const ACME: Options = |task| task.named_tenant("acme");
pub const NOW: Duration = Duration::ZERO;

fn keep(it: impl Any) -> Sent {
    Ok(Box::new(it))
}

fn once(body: Body) -> impl FnOnce() + Send {
    move || body()
}

fn fallible(body: Body) -> impl FnOnce() -> Result<(), ()> + Send {
    move || {
        body();
        Ok(())
    }
}

#[cfg(feature = "tower")]
fn call<S>(service: S) -> Sent
where
    S: tower::Service<(), Future: Unpin + 'static, Error: std::error::Error + 'static>,
{
    let mut response = ready(tower::ServiceExt::ready_oneshot(service))
        .unwrap()
        .call(());
    let std::task::Poll::Ready(Err(error)) = poll_once(&mut response) else {
        return keep(response);
    };
    let error: &dyn Any = &error;
    let at_call = error.downcast_ref().map(workyard::CallError::task_error);
    Err(at_call.or(error.downcast_ref()).unwrap().clone())
}

/// These are refused when there is no place.
#[rustfmt::skip]
pub const REFUSABLE: &[Route] = &[
    ("submit", |to, with, f| keep(with(to.task()).submit(once(f))?)),
    ("execute", |to, with, f| keep(with(to.task()).execute(once(f)).map(|()| 0)?)),
    ("try_submit", |to, with, f| keep(with(to.task()).try_submit(once(f))?)),
    ("submit_async", |to, with, f| keep(block_on(with(to.task()).submit_async(once(f)))?)),
    ("spawn", |to, with, f| keep(with(to.task()).spawn(async move { f() })?)),
    ("group", |to, with, f| {
        let mut group = with(to.task()).group();
        group.submit(once(f))?;
        keep(group)
    }),
    #[cfg(feature = "tower")]
    ("decide_at_call", |to, with, f| {
        call(to.service(move |()| f()).options(move |(), task| with(task)).decide_at_call())
    }),
];

/// These also return before the task has run.
#[rustfmt::skip]
const DEFERRED: &[Route] = &[
    ("permit", |to, with, f| keep(with(to.try_reserve()?.task()).submit(once(f))?)),
    ("schedule", |to, with, f| keep(with(to.task()).schedule(NOW, once(f))?)),
    ("series", |to, with, f| keep(with(to.task()).schedule_at_fixed_rate(NOW, HOUR, move || f())?)),
    ("schedule_until", |to, with, f| keep(with(to.task()).schedule_until(NOW, move || {
        f();
        ControlFlow::Break(())
    })?)),
    #[cfg(feature = "tower")]
    ("tower", |to, with, f| call(to.service(move |()| f()).options(move |(), task| with(task)))),
];

/// These wait for the task.
#[rustfmt::skip]
const BATCHES: &[Route] = &[
    ("scope", |to, with, f| with(to.task()).scope(|it| it.submit(once(f))?.join()).and_then(keep)),
    ("invoke_all", |to, with, f| with(to.task()).invoke_all([once(f)]).remove(0).and_then(keep)),
    ("try_invoke_all", |to, with, f| keep(with(to.task()).try_invoke_all([fallible(f)]))),
    ("invoke_any", |to, with, f| keep(with(to.task()).invoke_any([fallible(f)]))),
    ("map", |to, with, f| with(to.task()).map([f], |f| f()).next().unwrap().and_then(keep)),
    ("map_unordered", |to, with, f| {
        with(to.task()).map_unordered([f], |f| f()).next().unwrap().and_then(keep)
    }),
];

/// Each is printed as it is taken, so that a failure shows which it was.
pub fn announced(routes: &[&'static [Route]]) -> impl Iterator<Item = Route> + use<> {
    routes
        .concat()
        .into_iter()
        .inspect(|it| println!("{}", it.0))
}

pub fn detached_routes() -> impl Iterator<Item = Route> {
    announced(&[REFUSABLE, DEFERRED])
}

pub fn all_routes() -> impl Iterator<Item = Route> {
    announced(&[REFUSABLE, DEFERRED, BATCHES])
}

pub fn manual(builder: Builder) -> (ThreadPoolExecutor, Driver) {
    builder.manual_clock().build_driven().unwrap()
}

pub fn work(millis: u64) -> Body {
    Arc::new(move || _ = current::sleep(ms(millis)))
}

/// A pool, and one way to submit to it.
pub struct Rig {
    pub pool: ThreadPoolExecutor,
    driver: Option<Driver>,
    route: Route,
}

impl Rig {
    pub fn each_manual(builder: impl Fn() -> Builder) -> impl Iterator<Item = Self> {
        all_routes().map(move |route| {
            let (pool, driver) = manual(builder());
            let driver = Some(driver);
            Self {
                pool,
                driver,
                route,
            }
        })
    }

    pub fn each(builder: impl Fn() -> Builder + Clone) -> impl Iterator<Item = Self> {
        Self::each_manual(builder.clone()).chain(all_routes().map(move |route| Self {
            pool: builder().build().unwrap(),
            driver: None,
            route,
        }))
    }

    /// Submits `body`, and waits for its value.
    pub fn run<T: Send + 'static>(
        &self,
        to: &Workload,
        with: Options,
        body: impl Fn() -> T + Send + Sync + 'static,
    ) -> T {
        let (send, value) = mpsc::channel();
        let _kept = self.route.1(to, with, Arc::new(move || _ = send.send(body()))).unwrap();
        self.driver.as_ref().map(|it| it.advance(NOW));
        value.recv_timeout(PATIENCE).expect("the task runs")
    }
}
