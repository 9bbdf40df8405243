//! Runs a program's steps on real pools, and records what became of each task.

use std::collections::HashMap;
use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::sync::mpsc::Sender;
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;
use std::time::Duration;

use futures_util::FutureExt;
use workyard::{
    AllFailed, BatchError, Permit, Scope, ScopedHandle, SubmitError, TaskBuilder, TaskError,
    TaskHandle, Workload,
};

use crate::common::{HOUR, on_drop, yield_now};
use crate::pools::{self, Pools};
use crate::program::{Batch, Options, Program, Step, TaskId, Weight};

/// What a task returns: its own id, as an error if the program says that it fails.
type Value = Result<TaskId, TaskId>;

#[derive(Clone, Debug, Default)]
pub struct Record {
    /// `None` if the program never came to submit the task.
    pub accepted: Option<bool>,
    pub starts: usize,
    pub ends: usize,
    /// It is running, or is being polled.
    pub has_thread: bool,
    /// The thread that runs it and the step that it began last, for the report of a hang.
    pub position: Option<(thread::ThreadId, Step)>,
}

/// The state of one run of a program.
pub struct Run {
    pub program: Program,
    pub pools: Pools,
    records: Mutex<Vec<Record>>,
    handles: Handles<TaskHandle<Value>>,
    permits: Mutex<Vec<Permit>>,
}

impl Run {
    pub fn new(program: Program, pools: Pools) -> Self {
        let records = Mutex::new(vec![Record::default(); program.tasks.len()]);
        Self {
            program,
            pools,
            records,
            handles: Handles::new(),
            permits: Mutex::default(),
        }
    }

    pub fn release_permits(&self) {
        self.permits.lock().unwrap().clear();
    }

    pub fn records(&self) -> MutexGuard<'_, Vec<Record>> {
        self.records.lock().unwrap()
    }
}

/// The handles that have not been joined. Nobody waits for one to arrive, because the pool could
/// not see that wait.
struct Handles<H>(Mutex<HashMap<TaskId, H>>);

impl<H> Handles<H> {
    fn new() -> Self {
        Self(Mutex::default())
    }

    fn put(&self, task: TaskId, handle: H) {
        self.0.lock().unwrap().insert(task, handle);
    }

    fn take(&self, task: TaskId) -> Option<H> {
        self.0.lock().unwrap().remove(&task)
    }
}

/// The innermost scope, shared by its body and its tasks.
#[derive(Clone)]
struct Scoped<'scope, 'env> {
    scope: &'scope Scope<'scope, 'env>,
    handles: Arc<Handles<ScopedHandle<'scope, Value>>>,
}

/// Every client and every closure owns a clone, so `failures` disconnects when the program ends.
#[derive(Clone)]
pub struct Interpreter {
    pub run: Arc<Run>,
    pub failures: Sender<String>,
}

impl Interpreter {
    pub fn client(self, task: TaskId) {
        _ = self.task(task, None);
    }

    fn task(&self, task: TaskId, scoped: Option<&Scoped<'_, '_>>) -> Value {
        let plan = &self.run.program.tasks[task];
        self.run.records()[task].starts += 1;
        // A panic would otherwise go unseen in a task that nobody joins.
        let steps = AssertUnwindSafe(|| {
            let _thread = self.take_thread(task);
            self.check_turn(task);
            self.steps(task, &plan.steps, scoped);
        });
        self.end(task, catch_unwind(steps))
    }

    async fn future(self, task: TaskId) -> Value {
        self.run.records()[task].starts += 1;
        let mut steps = pin!(async {
            self.check_turn(task);
            for step in &self.run.program.tasks[task].steps {
                self.mark(task, step);
                match *step {
                    Step::Sleep(0) => yield_now().await,
                    Step::Await(other) => {
                        if let Some(handle) = self.run.handles.take(other) {
                            self.check(other, handle.await);
                        }
                    }
                    _ => self.steps(task, std::slice::from_ref(step), None),
                }
            }
        });
        let polls = poll_fn(|cx| {
            let _thread = self.take_thread(task);
            steps.as_mut().poll(cx)
        });
        self.end(task, AssertUnwindSafe(polls).catch_unwind().await)
    }

    fn mark(&self, task: TaskId, step: &Step) {
        self.run.records()[task].position = Some((thread::current().id(), step.clone()));
    }

    fn end(&self, task: TaskId, result: thread::Result<()>) -> Value {
        if let Err(panic) = result {
            let text = panic
                .downcast_ref::<String>()
                .map_or("see above", |text| text);
            _ = self.failures.send(format!("task {task} panicked: {text}"));
        }
        self.run.records()[task].ends += 1;
        self.value(task)
    }

    /// Finds another task of its workload whose record is at odds with this one's run.
    fn find_clash(
        &self,
        task: TaskId,
        clashes: impl Fn(TaskId, &Record) -> bool,
    ) -> Option<TaskId> {
        let (program, records) = (&self.run.program, self.run.records());
        let keeps_order = |task: TaskId| !program.tasks[task].may_run_as_job;
        (program.neighbours(task)).find(|&other| {
            keeps_order(task) && keeps_order(other) && clashes(other, &records[other])
        })
    }

    /// Requires that a serial lane or an exclusive task is not entered twice, until the guard drops.
    fn take_thread(&self, task: TaskId) -> impl Sized {
        self.run.records()[task].has_thread = true;
        let guard = on_drop(move || self.run.records()[task].has_thread = false);
        let beside = self.find_clash(task, |other, record| {
            record.has_thread && self.run.program.exclude_each_other(task, other)
        });
        assert_eq!(beside, None, "it runs beside a task that excludes it");
        guard
    }

    /// No other task has its key, and none that is sure to be behind it has started.
    fn check_turn(&self, task: TaskId) {
        let program = &self.run.program;
        let holder = self.find_clash(task, |other, record| {
            program.share_a_key(task, other) && record.starts > record.ends
        });
        assert_eq!(holder, None, "another task has its key");
        let overtaker = self.find_clash(task, |other, record| {
            let is_ahead_in_key =
                program.share_a_key(task, other) && program.is_accepted_before(task, other);
            record.starts > 0 && (is_ahead_in_key || program.is_ahead_in_lane(task, other))
        });
        assert_eq!(overtaker, None, "a task behind it started first");
    }

    fn value(&self, task: TaskId) -> Value {
        if self.run.program.tasks[task].fails {
            Err(task)
        } else {
            Ok(task)
        }
    }

    fn closure(&self, task: TaskId) -> impl FnOnce() -> Value + Send + use<> {
        let this = self.clone();
        move || this.task(task, None)
    }

    fn workload_of(&self, task: TaskId) -> &Workload {
        &self.run.pools.workloads[self.run.program.tasks[task].workload.unwrap()]
    }

    fn steps(&self, me: TaskId, steps: &[Step], scoped: Option<&Scoped<'_, '_>>) {
        let (handles, workloads) = (&self.run.handles, &self.run.pools.workloads);
        for step in steps {
            self.mark(me, step);
            match *step {
                Step::Sleep(0) => thread::yield_now(),
                Step::Sleep(time) => thread::sleep(Duration::from_micros(time)),
                Step::Submit(task, options) => self.submit(task, options),
                Step::HoldPermit(workload) => {
                    let permit = workloads[workload].try_reserve();
                    self.run.permits.lock().unwrap().extend(permit);
                }
                Step::Schedule(task, delay) => {
                    let delay = Duration::from_micros(delay);
                    let handle = self.workload_of(task).schedule(delay, self.closure(task));
                    handles.put(task, handle.unwrap());
                    self.note(task, Ok(()));
                }
                Step::SubmitScoped(task) => self.submit_scoped(task, scoped.unwrap()),
                Step::Join(task) => {
                    if let Some(handle) = handles.take(task) {
                        self.check(task, handle.join());
                    } else if let Some(handle) = scoped.and_then(|s| s.handles.take(task)) {
                        self.check(task, handle.join());
                    }
                }
                Step::JoinTimed(task, time) => {
                    if let Some(handle) = handles.take(task) {
                        let timed = handle.join_timeout(Duration::from_micros(time));
                        self.check(task, timed.unwrap_or_else(|late| late.into_handle().join()));
                    }
                }
                Step::Await(_) => unreachable!("only a future awaits"),
                Step::Scope(workload, ref body) => workloads[workload].scope(|scope| {
                    let handles = Arc::new(Handles::new());
                    self.steps(me, body, Some(&Scoped { scope, handles }));
                    self.mark(me, step);
                }),
                Step::Batch(kind, workload, ref members) => {
                    self.batch(me, kind, &workloads[workload], members);
                }
            }
        }
    }

    fn with_options<'a, In>(
        &self,
        task: TaskId,
        mut builder: TaskBuilder<'a, In>,
    ) -> TaskBuilder<'a, In> {
        let plan = &self.run.program.tasks[task];
        if let Some(priority) = plan.priority {
            builder = builder.priority(priority);
        }
        if let Some(tenant) = plan.tenant {
            builder = builder.tenant(tenant);
        }
        if let Some(key) = plan.key {
            builder = builder.in_order(key);
        }
        match plan.weight {
            Weight::One => builder,
            Weight::Heavy(weight) => builder.weight(weight),
            Weight::Exclusive => builder.exclusive(),
        }
    }

    fn submit(&self, task: TaskId, options: Options) {
        let workload = self.workload_of(task);
        let builder = match options.with_permit.then(|| workload.try_reserve()) {
            Some(Ok(permit)) => permit.task(),
            Some(Err(error)) => return self.note(task, Err(error)),
            None => workload.task(),
        };
        let mut builder = self.with_options(task, builder);
        if let Some(policy) = options.policy {
            builder = builder.rejection_policy(pools::policy(policy));
        }
        if options.prefer_fairness {
            builder = builder.prefer_fairness();
        }
        let closure = self.closure(task);
        let answer = if self.run.program.tasks[task].is_future {
            let handle = builder.spawn(self.clone().future(task));
            handle.map(|handle| self.run.handles.put(task, handle))
        } else if options.detached {
            builder.execute(move || _ = closure())
        } else {
            builder
                .submit(closure)
                .map(|handle| self.run.handles.put(task, handle))
        };
        self.note(task, answer);
    }

    fn submit_scoped(&self, task: TaskId, scoped: &Scoped<'_, '_>) {
        let (this, inner) = (self.clone(), scoped.clone());
        let builder = self.with_options(task, scoped.scope.task());
        let handle = builder.submit(move || this.task(task, Some(&inner)));
        scoped
            .handles
            .put(task, handle.expect("a scope waits for places"));
        self.note(task, Ok(()));
    }

    fn batch(&self, me: TaskId, kind: Batch, workload: &Workload, members: &[TaskId]) {
        let batch = match members.first() {
            Some(&task) => self.with_options(task, workload.task()),
            None => workload.task(),
        };
        let closures = members.iter().map(|&task| self.closure(task));
        let this = self.clone();
        let apply = move |task| this.task(task, None);
        let may_time_out = matches!(
            kind,
            Batch::InvokeAllTimeout(Some(_)) | Batch::InvokeAnyTimeout(Some(_))
        );
        let limit = |time: Option<u64>| time.map_or(HOUR, Duration::from_micros);
        let in_order = |results: Vec<_>| {
            assert_eq!(results.len(), members.len());
            for (&task, result) in members.iter().zip(results) {
                if !(may_time_out && matches!(result, Err(TaskError::TimedOut))) {
                    self.check(task, result);
                }
            }
        };
        let cancellable = self.run.program.tasks[me].cancellable;
        let is_expected = |error: &BatchError<TaskId>| match error {
            BatchError::Failed(task) => members.contains(task),
            BatchError::Task(TaskError::Cancelled) => cancellable,
            BatchError::Task(TaskError::TimedOut) => may_time_out,
            _ => false,
        };
        let any = |result: Result<TaskId, AllFailed<TaskId>>| match result {
            Ok(winner) => assert!(members.contains(&winner)),
            Err(all) => {
                assert!(all.errors().iter().all(is_expected), "{all:?}");
                let is_cut_short = cancellable || may_time_out;
                assert!(
                    is_cut_short || all.errors().len() == members.len(),
                    "{all:?}"
                );
            }
        };
        if kind != Batch::Group {
            members.iter().for_each(|&task| self.note(task, Ok(())));
        }
        match kind {
            Batch::InvokeAll => in_order(batch.invoke_all(closures)),
            Batch::InvokeAllTimeout(time) => {
                in_order(batch.invoke_all_timeout(closures, limit(time)))
            }
            Batch::Map => in_order(batch.map(members.to_vec(), apply).collect()),
            Batch::MapUnordered => {
                let results = batch.map_unordered(members.to_vec(), apply);
                self.check_unordered(members, results.collect());
            }
            Batch::TryInvokeAll => match batch.try_invoke_all(closures) {
                Ok(values) => assert_eq!(values, members),
                Err(error) => assert!(is_expected(&error), "{error:?}"),
            },
            Batch::InvokeAny => any(batch.invoke_any(closures)),
            Batch::InvokeAnyTimeout(time) => any(batch.invoke_any_timeout(closures, limit(time))),
            Batch::Group => {
                let (mut group, mut accepted) = (batch.group(), Vec::new());
                for (&task, closure) in members.iter().zip(closures) {
                    self.note(task, group.submit(closure).map(|()| accepted.push(task)));
                }
                let results = std::iter::from_fn(|| group.join_next());
                self.check_unordered(&accepted, results.collect());
            }
        }
    }

    fn note(&self, task: TaskId, answer: Result<(), SubmitError>) {
        assert!(
            matches!(answer, Ok(()) | Err(SubmitError::Full)),
            "{answer:?} for task {task}"
        );
        self.run.records()[task].accepted = Some(answer.is_ok());
    }

    fn check(&self, task: TaskId, result: Result<Value, TaskError>) {
        match result {
            Err(TaskError::Deadlocked) if self.run.program.tasks[task].is_doomed => (),
            Ok(value) => assert_eq!(value, self.value(task)),
            Err(TaskError::Cancelled) if self.run.program.tasks[task].cancellable => (),
            Err(error) => panic!("{error:?} from task {task}"),
        }
    }

    /// The values are matched to their tasks, and the errors to the tasks that are left.
    fn check_unordered(&self, members: &[TaskId], mut results: Vec<Result<Value, TaskError>>) {
        assert_eq!(results.len(), members.len());
        for &task in members {
            let own = results
                .iter()
                .position(|r| matches!(r, Ok(v) if *v == self.value(task)));
            let index = own.or_else(|| results.iter().position(Result::is_err));
            self.check(
                task,
                results.swap_remove(index.expect("each task has a result")),
            );
        }
    }
}
