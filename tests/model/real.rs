//! The real side: a pool, tasks that do as they are told, and their handles.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender, unbounded};
use parking_lot::Mutex;
use workyard::{
    Config, Driver, Job, Overload, PeriodicHandle, Permit, RejectionPolicy, ScopedHandle,
    SubmitError, TaskBuilder, TaskError, TaskHandle, TenantConfig, ThreadPoolExecutor, Workload,
    WorkloadConfig, current,
};

use crate::common::{HOUR, PATIENCE, boom};
use crate::lane::{Id, Task};
use crate::model::{Answer, Outcome};
use crate::op::{
    Fairness, Kind, Options, Policy, Setup, Sizes, TENANTS, Tags, Time, Tuning, Weight,
};

const NEAR: Duration = Duration::from_micros(200);

pub struct Real {
    pub pool: ThreadPoolExecutor,
    pub driver: Option<Driver>,
    /// The default one first.
    pub workloads: Vec<Workload>,
    pub record: Arc<Mutex<Record>>,
    /// An extra workload, which the permit keeps full, for [`Real::await_timer`].
    pub clock: Option<(Workload, Permit)>,
}

/// What tasks and policies have seen, in order.
#[derive(Default)]
pub struct Record {
    pub started: Vec<Id>,
    pub dropped: Vec<Id>,
    pub kept: Option<(Job, Overload)>,
    /// From each future's latest poll.
    pub wakers: BTreeMap<Id, Waker>,
    /// The futures that are to be pending at the end of their current or next poll.
    pub to_suspend: Vec<Id>,
}

impl Real {
    pub fn new(setup: &Setup) -> Self {
        let mut config = Config::default();
        config.keep_alive = HOUR;
        setup.sizes.apply(&mut config);
        let builder = ThreadPoolExecutor::builder()
            .config(config)
            .max_scheduled(setup.max_scheduled)
            .work_stealing(setup.kind == Kind::Stealing);
        let (pool, driver) = match setup.kind {
            Kind::Driven => builder
                .build_driven()
                .map(|(pool, driver)| (pool, Some(driver))),
            _ => builder.build().map(|pool| (pool, None)),
        }
        .unwrap();
        let mut workloads = vec![Workload::clone(&pool)];
        for (index, tuning) in setup.named.iter().enumerate() {
            workloads.push(pool.workload(format!("w{index}")).build().unwrap());
            workloads[index + 1]
                .reconfigure(|config| tuning.apply(config))
                .unwrap();
        }
        let clock = (setup.kind != Kind::Elastic).then(|| {
            pool.prestart_core_threads().unwrap();
            let clock = pool
                .workload("clock")
                .max_concurrency(1)
                .queue_capacity(0)
                .build()
                .unwrap();
            let permit = clock.try_reserve().unwrap();
            (clock, permit)
        });
        let real = Self {
            pool,
            driver,
            workloads,
            record: Arc::default(),
            clock,
        };
        for (workload, policy) in real.workloads.iter().zip(setup.policies) {
            workload.set_rejection_policy(real.policy(policy));
        }
        real
    }

    pub fn policy(&self, policy: Policy) -> RejectionPolicy {
        let record = Arc::clone(&self.record);
        match policy {
            Policy::Abort => RejectionPolicy::Abort,
            Policy::CallerRuns => RejectionPolicy::CallerRuns,
            Policy::Discard => RejectionPolicy::Discard,
            Policy::DiscardOldest => RejectionPolicy::DiscardOldest,
            Policy::BlockNoTime => RejectionPolicy::Block(Duration::ZERO),
            Policy::BlockForever => RejectionPolicy::Block(Duration::MAX),
            Policy::Keep => RejectionPolicy::custom(move |job, rejection| {
                record.lock().kept = Some((job, rejection.overload().unwrap()));
                Ok(())
            }),
        }
    }

    /// Returns once the timer has dealt with all that was [`Time::Near`], since a later deadline,
    /// which only the timer can enforce, has been.
    pub fn await_timer(&self) {
        let (clock, _) = self.clock.as_ref().unwrap();
        let task = clock.task().rejection_policy(self.policy(Policy::Keep));
        let handle = task.start_within(2 * NEAR).submit(|| ()).unwrap();
        assert!(matches!(
            handle.join_timeout(PATIENCE),
            Ok(Err(TaskError::Expired))
        ));
        let _job = self.record.lock().kept.take();
    }

    /// The closure of `task`, and the means to command it.
    pub fn puppet(&self, task: &Task) -> (Puppet, Strings) {
        let (strings, commands) = unbounded();
        let record = Arc::clone(&self.record);
        (
            Puppet {
                id: task.id,
                panics: task.panics,
                must_finish: task.must_finish,
                commands,
                record,
            },
            Strings(strings),
        )
    }
}

type Command = Box<dyn FnOnce() + Send>;

/// A task that runs commands until its [`Strings`] are dropped.
pub struct Puppet {
    id: Id,
    panics: bool,
    must_finish: bool,
    commands: Receiver<Command>,
    record: Arc<Mutex<Record>>,
}

pub struct Strings(Sender<Command>);

thread_local!(static HURRY: Cell<bool> = const { Cell::new(false) });

/// Calls `f`, during which a puppet that starts on this thread ends at once.
pub fn hurrying<R>(f: impl FnOnce() -> R) -> R {
    HURRY.set(true);
    let result = f();
    HURRY.set(false);
    result
}

impl Puppet {
    /// Its value is whether it was asked to stop.
    pub fn run(self) -> bool {
        self.run_once()
    }

    /// One run of a series, which keeps its puppet between runs.
    pub fn run_once(&self) -> bool {
        self.record.lock().started.push(self.id);
        self.obey();
        self.end()
    }

    /// Returns whether it is to be suspended.
    fn obey(&self) -> bool {
        let is_suspended = || remove(&mut self.record.lock().to_suspend, self.id);
        if HURRY.get() {
            return is_suspended();
        }
        self.commands.iter().any(|command| {
            command();
            is_suspended()
        })
    }

    fn end(&self) -> bool {
        assert_eq!(
            current::time_left().is_some(),
            self.must_finish,
            "whether it has a deadline"
        );
        if self.panics {
            boom()
        } else {
            current::is_cancelled()
        }
    }
}

impl Future for Puppet {
    type Output = bool;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<bool> {
        let mut record = self.record.lock();
        record.wakers.insert(self.id, cx.waker().clone());
        record.started.push(self.id);
        drop(record);
        if self.obey() {
            Poll::Pending
        } else {
            Poll::Ready(self.end())
        }
    }
}

/// Returns whether it was there.
pub fn remove(ids: &mut Vec<Id>, id: Id) -> bool {
    let at = ids.iter().position(|other| *other == id);
    at.map(|at| ids.remove(at)).is_some()
}

impl Drop for Puppet {
    fn drop(&mut self) {
        self.record.lock().dropped.push(self.id);
    }
}

impl Strings {
    /// Has the running task call `f`.
    pub fn call<R: Send + 'static>(&self, f: impl FnOnce() -> R + Send + 'static) -> R {
        self.begin(f)()
    }

    /// As `call`, but it returns at once. The closure that it returns waits for the result.
    pub fn begin<R: Send + 'static, F: FnOnce() -> R + Send + 'static>(
        &self,
        f: F,
    ) -> impl FnOnce() -> R + use<R, F> {
        let (reply, result) = unbounded();
        self.0
            .send(Box::new(move || _ = reply.send(hurrying(f))))
            .unwrap();
        move || {
            result
                .recv_timeout(PATIENCE)
                .expect("a call from inside a task does not return")
        }
    }
}

pub enum Handle<'scope> {
    Owned(TaskHandle<bool>),
    Scoped(ScopedHandle<'scope, bool>),
    Periodic(PeriodicHandle),
}

impl Handle<'_> {
    pub fn is_finished(&self) -> bool {
        match self {
            Self::Owned(handle) => handle.is_finished(),
            Self::Scoped(handle) => handle.is_finished(),
            Self::Periodic(handle) => handle.is_finished(),
        }
    }

    pub fn cancel(&self) -> bool {
        match self {
            Self::Owned(handle) => handle.cancel(),
            Self::Scoped(handle) => handle.cancel(),
            Self::Periodic(handle) => handle.cancel(),
        }
    }

    /// `None` for a series, whose handle gives no outcome.
    pub fn join(self) -> Option<Outcome> {
        let result = match self {
            Self::Owned(handle) => handle.join(),
            Self::Scoped(handle) => handle.join(),
            Self::Periodic(_) => return None,
        };
        Some(match result {
            Ok(saw_cancel) => Outcome::Value { saw_cancel },
            Err(TaskError::Panicked(_)) => Outcome::Panicked,
            Err(TaskError::Cancelled) => Outcome::Cancelled,
            Err(TaskError::Discarded) => Outcome::Discarded,
            Err(TaskError::Expired) => Outcome::Expired,
            Err(other) => panic!("the model has no such outcome: {other}"),
        })
    }
}

impl Answer {
    pub fn of<T>(result: &Result<T, SubmitError>) -> Self {
        match result {
            Ok(_) => Self::Ok,
            Err(SubmitError::Full) => Self::Full,
            Err(SubmitError::ShutDown) => Self::ShutDown,
            Err(SubmitError::InvalidWeight) => Self::InvalidWeight,
            Err(other) => panic!("the model has no such answer: {other}"),
        }
    }
}

impl Time {
    pub fn duration(self) -> Duration {
        if self == Self::Near { NEAR } else { HOUR }
    }
}

impl Sizes {
    pub fn apply(self, config: &mut Config) {
        config.core_threads = self.core;
        config.max_threads = self.max;
        config.core_timeout = self.core_timeout;
        config.growth = self.growth;
        config.queue_capacity = self.capacity;
    }
}

impl Tuning {
    pub fn apply(self, config: &mut WorkloadConfig) {
        config.max_concurrency = self.limit;
        config.queue_capacity = self.capacity;
        config.priority = self.priority;
    }
}

impl Fairness {
    pub fn apply(self, config: &mut WorkloadConfig) {
        config.max_concurrency_per_tenant = self.tenant_limit;
        config.tenants.clear();
        for (name, limit) in TENANTS.into_iter().zip(self.own_limits) {
            let mut tenant = TenantConfig::default();
            tenant.max_concurrency = limit;
            config.tenants.extend(limit.map(|_| (name.into(), tenant)));
        }
        config.shares = self.shares;
        config.reserved_threads = self.reserved;
    }
}

impl Tags {
    pub fn apply(self, mut task: TaskBuilder<'_>) -> TaskBuilder<'_> {
        task = match self.tenant {
            None => task,
            Some(0) => task.tenant(TENANTS[0]),
            Some(tenant) => task.named_tenant(TENANTS[usize::from(tenant)]),
        };
        match self.key {
            Some(key) => task.in_order(key),
            None => task,
        }
    }
}

impl Options {
    /// `policy` is the real form of `self.policy`.
    pub fn apply(self, workload: &Workload, policy: Option<RejectionPolicy>) -> TaskBuilder<'_> {
        let mut task = match self.weight {
            None => workload.task(),
            Some(Weight::Units(units)) => workload.task().weight(units),
            Some(Weight::Exclusive) => workload.task().exclusive(),
        };
        if let Some(priority) = self.priority {
            task = task.priority(priority);
        }
        if let Some(policy) = policy {
            task = task.rejection_policy(policy);
        }
        task = match self.deadline.map(Time::duration) {
            None => task,
            Some(time) if self.to_finish => task.finish_within(time),
            Some(time) => task.start_within(time),
        };
        if self.no_tenant {
            task = task.no_tenant();
        }
        if self.fair {
            task.prefer_fairness()
        } else {
            task
        }
    }
}
