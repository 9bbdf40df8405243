//! A program, as plain data. Times are in microseconds.

use std::fmt;

use workyard::Priority;

/// An index into [`Program::tasks`].
pub type TaskId = usize;
/// An index into [`Program::workloads`].
pub type WorkloadId = usize;

#[derive(Clone, Debug, Default)]
pub struct Program {
    pub pools: Vec<Pool>,
    pub workloads: Vec<Workload>,
    pub tasks: Vec<Task>,
    /// The tasks that no pool runs. Each has a plain thread of its own.
    pub clients: Vec<TaskId>,
    /// The client on whose thread the driven pool runs, once that client's own steps are done.
    pub driver: Option<TaskId>,
}

#[derive(Clone, Debug)]
pub struct Pool {
    pub scheduler: Scheduler,
    pub core: usize,
    pub max: usize,
    pub threads_first: bool,
    /// It wins over `threads_first`.
    pub adaptive: bool,
    pub prestart: bool,
    /// Idle threads leave almost at once.
    pub brief_threads: bool,
    pub slow_hooks: Vec<Hook>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scheduler {
    Shared,
    Stealing,
    Driven,
}

#[derive(Clone, Copy, Debug)]
pub enum Hook {
    ThreadStart,
    ThreadStop,
    BeforeTask,
    AfterTask,
}

#[derive(Clone, Debug)]
pub struct Workload {
    pub pool: usize,
    /// False for the pool's default workload.
    pub named: bool,
    pub queue: usize,
    pub limit: Option<usize>,
    /// Its tasks may be exclusive.
    pub exclusives: bool,
    pub priority: Priority,
    pub policy: Policy,
    /// How many order keys and tenants its tasks choose from.
    pub keys: u8,
    pub tenants: u8,
    pub tenant_limit: Option<usize>,
    pub shares: Option<u32>,
    pub reserved: usize,
    pub max_wait: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Policy {
    Abort,
    CallerRuns,
    BlockBriefly,
    BlockForever,
    /// A custom policy that calls `Job::run`.
    RunJob,
}

#[derive(Clone, Debug, Default)]
pub struct Task {
    /// `None` for a client.
    pub workload: Option<WorkloadId>,
    /// The task or client that submits it.
    pub submitter: Option<TaskId>,
    pub weight: Weight,
    /// The tenant that it names. With none, it inherits its submitter's.
    pub tenant: Option<u8>,
    pub key: Option<u8>,
    pub priority: Option<Priority>,
    /// It is accepted when it is due, and not when it is submitted.
    pub is_scheduled: bool,
    /// Its parent joins it while holding the lane, key or workload that it needs. So it must end as
    /// `Deadlocked`, which no other task may.
    pub is_doomed: bool,
    /// It is spawned. Its steps block its thread, except `Await` and `Sleep(0)`, which suspend it.
    pub is_future: bool,
    /// Its policy may call `Job::run`, which keeps no order.
    pub may_run_as_job: bool,
    /// It returns `Err`, which `try_invoke_all` and `invoke_any` act on.
    pub fails: bool,
    /// A batch may cancel it, or a task that passes its cancellation on to it.
    pub cancellable: bool,
    pub steps: Vec<Step>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Weight {
    #[default]
    One,
    Heavy(usize),
    Exclusive,
}

#[derive(Clone, Debug)]
pub enum Step {
    Sleep(u64),
    Submit(TaskId, Options),
    /// Takes a permit if a place is free, and keeps it unused until the program has ended.
    HoldPermit(WorkloadId),
    /// Schedules a task with this delay.
    Schedule(TaskId, u64),
    /// Submits to the innermost scope, from its body or from one of its tasks.
    SubmitScoped(TaskId),
    /// Does nothing if the task was refused, or if its submit has not returned yet.
    Join(TaskId),
    /// A join with this timeout, and then a plain one if that passes.
    JoinTimed(TaskId, u64),
    /// As `Join`, for a future.
    Await(TaskId),
    Scope(WorkloadId, Vec<Step>),
    /// The members have the same tenant and key.
    Batch(Batch, WorkloadId, Vec<TaskId>),
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    pub policy: Option<Policy>,
    pub prefer_fairness: bool,
    /// It goes through `try_reserve`, and so meets no policy.
    pub with_permit: bool,
    /// `execute` instead of `submit`.
    pub detached: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Batch {
    InvokeAll,
    TryInvokeAll,
    InvokeAny,
    Map,
    MapUnordered,
    Group,
    /// With `None`, the time limit is one that no test reaches.
    InvokeAllTimeout(Option<u64>),
    InvokeAnyTimeout(Option<u64>),
}

impl Program {
    pub fn places(&self, workload: WorkloadId) -> usize {
        let plan = &self.workloads[workload];
        let threads = self.pools[plan.pool].max;
        plan.queue + plan.limit.unwrap_or(threads).min(threads)
    }

    /// `None` for a client.
    pub fn workload_of(&self, task: TaskId) -> Option<&Workload> {
        Some(&self.workloads[self.tasks[task].workload?])
    }

    /// The other tasks of its workload.
    pub fn neighbours(&self, task: TaskId) -> impl Iterator<Item = TaskId> {
        let workload = self.tasks[task].workload;
        (0..self.tasks.len()).filter(move |&other| {
            other != task && workload.is_some() && self.tasks[other].workload == workload
        })
    }

    /// The task, its submitter, and so on up to a client.
    pub fn lineage(&self, task: TaskId) -> impl Iterator<Item = TaskId> {
        std::iter::successors(Some(task), |&task| self.tasks[task].submitter)
    }

    pub fn is_in_lane(&self, task: TaskId) -> bool {
        self.workload_of(task).is_some_and(|it| it.limit == Some(1))
    }

    pub fn share_a_key(&self, one: TaskId, other: TaskId) -> bool {
        let (one, other) = (&self.tasks[one], &self.tasks[other]);
        one.key.is_some() && (one.workload, one.key) == (other.workload, other.key)
    }

    /// Whether two tasks of one workload may never be on threads at the same time.
    pub fn exclude_each_other(&self, one: TaskId, other: TaskId) -> bool {
        let is_exclusive = |task: TaskId| self.tasks[task].weight == Weight::Exclusive;
        self.is_in_lane(one) || is_exclusive(one) || is_exclusive(other)
    }

    /// Of two tasks of one workload, whether it is a serial lane that must start `first` first.
    pub fn is_ahead_in_lane(&self, first: TaskId, second: TaskId) -> bool {
        let (one, other) = (&self.tasks[first], &self.tasks[second]);
        let level = |task: &Task| task.priority.or(Some(self.workload_of(first)?.priority));
        self.is_in_lane(first)
            && (one.key, one.tenant, other.tenant) == (None, None, None)
            && level(one) == level(other)
            && self.is_accepted_before(first, second)
    }

    /// Whether `first` is sure to have been accepted or refused when `second` is submitted. A
    /// submitter's tasks are numbered in the order in which it submits them.
    pub fn is_accepted_before(&self, first: TaskId, second: TaskId) -> bool {
        let plan = &self.tasks[first];
        let is_later_sibling = |task: TaskId| {
            !plan.is_scheduled && first < task && self.tasks[task].submitter == plan.submitter
        };
        first != second && (self.lineage(second)).any(|it| it == first || is_later_sibling(it))
    }
}

impl fmt::Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fn list(f: &mut fmt::Formatter<'_>, items: &[impl fmt::Debug]) -> fmt::Result {
            let mut numbered = items.iter().enumerate();
            numbered.try_for_each(|(index, item)| writeln!(f, "{index:3} {item:?}"))
        }
        list(f, &self.pools)?;
        list(f, &self.workloads)?;
        list(f, &self.tasks)?;
        write!(f, "clients {:?}, driver {:?}", self.clients, self.driver)
    }
}
