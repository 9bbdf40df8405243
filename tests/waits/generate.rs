//! Makes a random program that a correct pool must finish.
//!
//! Every wait goes through the [`Graph`]. A join, an await and a batch are waits. So is a submit under
//! any policy but `Abort`, because the task may run in its caller. So is a turn in an order key.

use fastrand::Rng;
use workyard::Priority;

use crate::graph::Graph;
use crate::program::*;

const PRIORITIES: [Priority; 3] = [Priority::Low, Priority::Normal, Priority::High];
const MAX_DEPTH: usize = 5;

pub fn program(seed: u64) -> Program {
    let mut generator = Generator {
        rng: Rng::with_seed(seed),
        program: Program::default(),
        graph: Graph::default(),
        handles: Vec::new(),
        scheduled: Vec::new(),
        awaits: Vec::new(),
        scopes: 0,
        budget: 0,
        fair: false,
        futures: 0,
    };
    generator.fair = generator.chance(60);
    generator.futures = generator.pick(&[0, 0, 20, 60]);
    generator.add_pools();
    generator.add_clients();
    generator.program
}

struct Generator {
    rng: Rng,
    program: Program,
    graph: Graph,
    /// The tasks that nobody joins yet, oldest first, each with its scope if it has one.
    handles: Vec<(TaskId, Option<ScopeSite>)>,
    scheduled: Vec<TaskId>,
    /// The workload of the future, for each await.
    awaits: Vec<Option<WorkloadId>>,
    scopes: usize,
    /// How many more tasks the current client may have.
    budget: usize,
    /// The program may have order keys, tenants, shares and reserved threads.
    fair: bool,
    /// The chance in percent that a submitted task is a future.
    futures: u32,
}

/// Where the steps that are being made will run.
#[derive(Clone, Copy)]
struct Site {
    task: TaskId,
    parent: Option<TaskId>,
    depth: usize,
    scope: Option<ScopeSite>,
}

#[derive(Clone, Copy, PartialEq)]
struct ScopeSite {
    number: usize,
    owner: TaskId,
    workload: WorkloadId,
}

impl Site {
    fn child(self, task: TaskId) -> Self {
        Self {
            task,
            parent: Some(self.task),
            depth: self.depth + 1,
            scope: None,
        }
    }
}

impl Generator {
    fn chance(&mut self, percent: u32) -> bool {
        self.rng.u32(..100) < percent
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    fn add_pools(&mut self) {
        use Scheduler::{Driven, Shared, Stealing};
        for pool in 0..self.pick(&[1, 1, 2]) {
            // Only the first pool may be driven.
            let scheduler =
                self.pick(&[Driven, Shared, Shared, Shared, Stealing, Stealing][pool..]);
            let max = if scheduler == Driven {
                1
            } else {
                self.pick(&[1, 1, 2, 2, 3, 4])
            };
            let hooks = [
                Hook::ThreadStart,
                Hook::ThreadStop,
                Hook::BeforeTask,
                Hook::AfterTask,
            ];
            let plan = Pool {
                scheduler,
                core: if self.chance(70) {
                    max
                } else {
                    self.rng.usize(..=max)
                },
                max,
                threads_first: self.chance(30),
                adaptive: self.chance(25),
                prestart: self.chance(50),
                brief_threads: self.chance(15),
                slow_hooks: hooks.into_iter().filter(|_| self.chance(12)).collect(),
            };
            self.program.pools.push(plan);
            for index in 0..self.rng.usize(1..=3) {
                self.add_workload(pool, index > 0);
            }
        }
    }

    fn add_workload(&mut self, pool: usize, named: bool) {
        let steals = !named && self.program.pools[pool].scheduler == Scheduler::Stealing;
        let neighbours = self.program.workloads.iter().filter(|it| it.pool == pool);
        let reserved: usize = neighbours.map(|it| it.reserved).sum();
        let limit = (named && self.chance(75)).then(|| self.pick(&[1, 1, 2, 3, 4]));
        let reservable =
            (self.program.pools[pool].max - 1 - reserved).min(limit.unwrap_or(usize::MAX));
        let fair = self.fair;
        let workload = Workload {
            pool,
            named,
            queue: if self.chance(40) {
                self.rng.usize(..=1)
            } else {
                self.rng.usize(..=8)
            },
            limit,
            exclusives: !steals && self.chance(40),
            priority: if named {
                self.pick(&PRIORITIES)
            } else {
                Priority::Normal
            },
            policy: Policy::Abort,
            keys: if fair { self.pick(&[0, 1, 2, 4]) } else { 0 },
            tenants: if fair { self.pick(&[0, 1, 2, 3]) } else { 0 },
            tenant_limit: (fair && self.chance(60)).then(|| self.pick(&[1, 1, 2, 3])),
            shares: (fair && self.chance(20)).then(|| self.pick(&[1, 100, 10_000])),
            reserved: if fair && self.chance(30) {
                self.rng.usize(..=reservable)
            } else {
                0
            },
            max_wait: self.chance(25).then(|| self.pick(&[0, 0, 100, 2000])),
        };
        let id = self.program.workloads.len();
        self.program.workloads.push(workload);
        self.program.workloads[id].policy = self.policy(id, false);
    }

    /// A wait in line with no time limit is a wait for whichever tasks hold the places. So only a
    /// thread that nothing waits for may be `patient`.
    fn policy(&mut self, workload: WorkloadId, patient: bool) -> Policy {
        use Policy::{Abort, BlockBriefly, BlockForever, CallerRuns, RunJob};
        let Workload {
            pool,
            limit,
            exclusives,
            ..
        } = self.program.workloads[workload];
        let driven = self.program.pools[pool].scheduler == Scheduler::Driven;
        let caller_runs_may_wait = limit.is_some() || exclusives || driven;
        match self.pick(&[Abort, CallerRuns, CallerRuns, BlockBriefly, RunJob]) {
            BlockBriefly | Abort if patient => BlockForever,
            CallerRuns if caller_runs_may_wait && !patient => BlockBriefly,
            policy => policy,
        }
    }

    fn add_clients(&mut self) {
        if self.program.pools[0].scheduler == Scheduler::Driven {
            self.program.driver = Some(self.program.tasks.len());
            let steps = self.rng.usize(..=3);
            self.add_client(steps, 0);
        }
        for _ in 0..self.rng.usize(1..=2) {
            let steps = self.rng.usize(2..=6);
            self.add_client(steps, 0);
        }
        if self.chance(40) {
            // Unrelated traffic: at this depth the client only submits, and its tasks only sleep.
            let steps = self.rng.usize(4..=16);
            self.add_client(steps, MAX_DEPTH);
        }
    }

    fn add_client(&mut self, steps: usize, depth: usize) {
        let task = self.program.tasks.len();
        self.program.tasks.push(Task::default());
        self.program.clients.push(task);
        self.budget = self.pick(&[4, 8, 16, 32]);
        let site = Site {
            task,
            parent: None,
            depth,
            scope: None,
        };
        self.program.tasks[task].steps = if depth < MAX_DEPTH {
            self.steps(site, steps)
        } else {
            (0..steps).map(|_| self.bystander(site)).collect()
        };
    }

    fn steps(&mut self, site: Site, count: usize) -> Vec<Step> {
        let mut steps = Vec::new();
        for _ in 0..count {
            let may_grow = self.budget > 0 && site.depth < MAX_DEPTH;
            match self.rng.u32(if may_grow { 0..100 } else { 0..30 }) {
                0..20 => steps.extend(self.join_any(site)),
                20..30 => steps.push(self.sleep()),
                _ if site.scope.is_some() && self.chance(50) => steps.extend(self.scoped(site)),
                30..58 => self.child(site, &mut steps),
                58..64 => steps.push(self.bystander(site)),
                64..67 => steps.push(self.chain_of_submits(site)),
                67..71 => self.chain_of_joins(site, &mut steps),
                71..82 => steps.push(self.scope(site)),
                _ => steps.push(self.batch(site)),
            }
        }
        steps
    }

    fn sleep(&mut self) -> Step {
        Step::Sleep(self.pick(&[0, 50, 200, 800]))
    }

    /// Half of the time, the workload that the task at `site` is in.
    fn workload(&mut self, site: Site) -> WorkloadId {
        let any = self.rng.usize(..self.program.workloads.len());
        let own = self.program.tasks[site.task].workload;
        own.filter(|_| self.chance(50)).unwrap_or(any)
    }

    fn add_task(&mut self, workload: WorkloadId) -> TaskId {
        self.budget = self.budget.saturating_sub(1);
        let workload = Some(workload);
        self.program.tasks.push(Task {
            workload,
            ..Task::default()
        });
        self.program.tasks.len() - 1
    }

    /// A task of one of `owner`'s batches, unless the wait for it would not fit a limit.
    fn add_member(&mut self, owner: TaskId, workload: WorkloadId) -> Option<TaskId> {
        let task = self.add_task(workload);
        if !self.graph.allow(&self.program, owner, task) {
            self.program.tasks.pop();
            return None;
        }
        self.program.tasks[task].cancellable = self.program.tasks[owner].cancellable;
        Some(task)
    }

    /// Perhaps gives the newest task a tenant and an order key.
    fn tag(&mut self, site: Site, task: TaskId, workload: WorkloadId) {
        let Workload { keys, tenants, .. } = self.program.workloads[workload];
        let tenant = self.rng.choice(0..tenants).filter(|_| self.chance(70));
        let key = self.rng.choice(0..keys).filter(|_| self.chance(60));
        let plan = &mut self.program.tasks[task];
        (plan.submitter, plan.tenant, plan.key) = (Some(site.task), tenant, key);
        if key.is_some() && !self.graph.allow_key(&self.program, task) {
            self.program.tasks[task].key = None;
        }
    }

    fn fill(&mut self, site: Site) {
        self.program.tasks[site.task].submitter = site.parent;
        let count = self.rng.usize(..=4);
        self.program.tasks[site.task].steps = self.steps(site, count);
    }

    /// A new task with no steps, and the step that submits it. `heavy` is a chance in percent.
    fn submit(&mut self, site: Site, heavy: u32, detached: bool) -> (TaskId, Step) {
        let id = self.workload(site);
        let workload = self.program.workloads[id].clone();
        let task = self.add_task(id);
        if self.chance(heavy) {
            self.program.tasks[task].weight = match workload.limit {
                _ if workload.exclusives && self.chance(70) => Weight::Exclusive,
                Some(limit @ 2..) => Weight::Heavy(self.rng.usize(2..=limit)),
                _ => Weight::One,
            };
        }
        self.tag(site, task, id);
        let patient = site.parent.is_none() && self.program.driver != Some(site.task);
        let mut options = Options {
            policy: self.chance(50).then(|| self.policy(id, patient)),
            priority: self.chance(15).then(|| self.pick(&PRIORITIES)),
            prefer_fairness: self.chance(15),
            detached,
        };
        let Task { key, tenant, .. } = self.program.tasks[task];
        let is_future = self.chance(self.futures);
        self.program.tasks[task].is_future = is_future;
        // `Job::run` blocks on a future, and the pool does not see that wait.
        if is_future && options.policy.unwrap_or(workload.policy) == Policy::RunJob {
            options.policy = Some(Policy::Abort);
        }
        let is_limited = is_future || key.is_some() || tenant.and(workload.tenant_limit).is_some();
        if is_limited && !patient && options.policy.unwrap_or(workload.policy) == Policy::CallerRuns
        {
            options.policy = Some(Policy::BlockBriefly);
        }
        let may_run_here = options.policy.unwrap_or(workload.policy) != Policy::Abort;
        if may_run_here && !self.graph.allow(&self.program, site.task, task) {
            options.policy = Some(Policy::Abort);
        }
        self.program.tasks[task].may_run_as_job =
            options.policy.unwrap_or(workload.policy) == Policy::RunJob;
        (task, Step::Submit(task, options))
    }

    /// A child, now or after a delay, which its parent often joins at once.
    fn child(&mut self, site: Site, steps: &mut Vec<Step>) {
        let (task, step) = if self.chance(15) {
            let workload = self.workload(site);
            let task = self.add_task(workload);
            self.scheduled.push(task);
            (task, Step::Schedule(task, self.pick(&[0, 200, 1500])))
        } else {
            self.submit(site, 10, false)
        };
        steps.push(step);
        let join = if self.chance(50) {
            self.join(site, task)
        } else {
            None
        };
        if join.is_none() {
            self.handles.push((task, None));
        } else if self.chance(30) {
            steps.push(self.bystander(site));
        }
        steps.extend(join);
        self.fill(site.child(task));
    }

    /// A task that waits for nothing and has no handle. It is often heavy or exclusive.
    fn bystander(&mut self, site: Site) -> Step {
        let (task, step) = self.submit(site, 50, true);
        self.program.tasks[task].steps = vec![self.sleep()];
        step
    }

    /// Each task submits the next.
    fn chain_of_submits(&mut self, mut site: Site) -> Step {
        let (mut task, first) = self.submit(site, 0, true);
        for _ in 0..self.rng.usize(2..=8) {
            site = site.child(task);
            let (next, step) = self.submit(site, 0, true);
            self.program.tasks[task].steps = vec![step];
            task = next;
        }
        first
    }

    /// Each task joins the one that was submitted before it.
    fn chain_of_joins(&mut self, site: Site, steps: &mut Vec<Step>) {
        let mut before = None;
        for _ in 0..self.rng.usize(2..=6) {
            let (task, step) = self.submit(site, 0, false);
            steps.push(step);
            let join = before.and_then(|before| self.join(site.child(task), before));
            self.program.tasks[task].steps.extend(join);
            before = Some(task);
        }
        steps.extend(before.and_then(|last| self.join(site, last)));
    }

    fn join(&mut self, site: Site, task: TaskId) -> Option<Step> {
        let may_await = self.program.tasks[site.task].is_future
            && site.scope.is_none()
            && self.may_await(site.task, task);
        let step = match self.chance(20) {
            _ if may_await && self.chance(80) => {
                self.awaits.push(self.program.tasks[site.task].workload);
                Step::Await(task)
            }
            true => Step::JoinTimed(task, self.pick(&[0, 100, 1000])),
            false => Step::Join(task),
        };
        self.graph
            .allow(&self.program, site.task, task)
            .then_some(step)
    }

    /// A scheduled task needs a place when it is due, and suspended futures may hold them all.
    /// A driver runs other tasks on a joiner's stack, where they may need what the joiner holds.
    /// Another pool's thread waits for a place, so futures that await must leave one free for it.
    fn may_await(&self, future: TaskId, task: TaskId) -> bool {
        let Task { workload, key, .. } = self.program.tasks[future];
        let plan = &self.program.workloads[workload.unwrap()];
        let awaits = self.awaits.iter().filter(|&&it| it == workload).count();
        let leaves_a_place = key.is_none() && plan.max_wait.is_none() && awaits < plan.queue;
        !self.scheduled.contains(&task)
            && self.program.pools[0].scheduler != Scheduler::Driven
            && (self.program.pools.len() == 1 || leaves_a_place)
    }

    /// Joins the parent, a recent task such as a child or a sibling, or any earlier one.
    fn join_any(&mut self, site: Site) -> Option<Step> {
        let mut handles = self.handles.clone();
        handles.retain(|&(_, scope)| scope.is_none() || scope == site.scope);
        match self.rng.u32(..4) {
            0 => self.rng.shuffle(&mut handles),
            1 => handles.sort_by_key(|&(task, _)| Some(task) == site.parent),
            _ => (),
        }
        let mut candidates = handles.into_iter().rev().take(4);
        candidates.find_map(|(task, scope)| {
            let step = self.join(site, task)?;
            self.handles.retain(|&(other, _)| other != task);
            // A scoped handle has no timed join.
            Some(if scope.is_some() {
                Step::Join(task)
            } else {
                step
            })
        })
    }

    fn scope(&mut self, site: Site) -> Step {
        self.scopes += 1;
        let workload = self.workload(site);
        let scope = Some(ScopeSite {
            number: self.scopes,
            owner: site.task,
            workload,
        });
        let site = Site { scope, ..site };
        let mut body = Vec::new();
        self.budget = self.budget.saturating_sub(1);
        for _ in 0..self.rng.usize(1..=4) {
            body.extend(self.scoped(site));
            let others = self.rng.usize(..=1);
            body.extend(self.steps(site, others));
        }
        Step::Scope(workload, body)
    }

    /// The scope's owner waits for the new task. A member that submits it does not.
    fn scoped(&mut self, site: Site) -> Option<Step> {
        let scope = site.scope?;
        let task = self.add_member(scope.owner, scope.workload)?;
        self.handles.push((task, site.scope));
        self.fill(Site {
            scope: site.scope,
            ..site.child(task)
        });
        Some(Step::SubmitScoped(task))
    }

    fn batch(&mut self, site: Site) -> Step {
        use Batch::{Group, InvokeAll, InvokeAny, Map, MapUnordered, TryInvokeAll};
        let kind = self.pick(&[InvokeAll, TryInvokeAll, InvokeAny, Map, MapUnordered, Group]);
        let workload = self.workload(site);
        let size = self.pick(&[1, 2, 2, 3, 4, 10]);
        let members =
            Vec::from_iter((0..size).filter_map(|_| self.add_member(site.task, workload)));
        let some_fail = matches!(kind, TryInvokeAll | InvokeAny) && self.chance(40);
        for &task in &members {
            self.program.tasks[task].fails = some_fail && self.chance(50);
            self.program.tasks[task].cancellable |= some_fail || kind == InvokeAny;
            self.fill(site.child(task));
        }
        Step::Batch(kind, workload, members)
    }
}
