//! Makes a random program that a correct pool must finish.
//!
//! Every wait goes through the [`Graph`]. A join, an await and a batch are waits. So is a submit whose
//! task may run in its caller. A wait in line for a place is not: the pool must end that by itself.

use fastrand::Rng;
use workyard::Priority;

use crate::graph::{Graph, Manner};
use crate::program::*;

const PRIORITIES: [Priority; 3] = [Priority::Low, Priority::Normal, Priority::High];
const MAX_DEPTH: usize = 5;

pub fn program(seed: u64) -> Program {
    let mut generator = Generator {
        rng: Rng::with_seed(seed),
        program: Program::default(),
        graph: Graph::default(),
        handles: Vec::new(),
        permits: Vec::new(),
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
    /// The workload of each permit that may be held.
    permits: Vec<WorkloadId>,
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
            let adaptive = self.chance(25);
            let max = if scheduler == Driven {
                1
            } else if adaptive {
                self.pick(&[1, 2, 3, 4, 8, 16])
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
                core: if self.chance(if adaptive { 20 } else { 70 }) {
                    max
                } else {
                    self.rng.usize(..=max)
                },
                max,
                threads_first: self.chance(30),
                adaptive,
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
            policy: self.policy(),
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
        self.program.workloads.push(workload);
    }

    fn policy(&mut self) -> Policy {
        use Policy::{Abort, BlockBriefly, BlockForever, CallerRuns, RunJob};
        self.pick(&[
            Abort,
            CallerRuns,
            CallerRuns,
            BlockBriefly,
            BlockForever,
            BlockForever,
            RunJob,
        ])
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
                20..26 => steps.push(self.sleep()),
                26..29 => steps.extend(self.hold_permit(site)),
                29 => self.doomed_child(site, &mut steps),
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

    /// One place always stays out of the permits' hands. A pool cannot tell that a permit will never
    /// be used, so a plain thread that waited for the last place would rightly wait for ever.
    fn hold_permit(&mut self, site: Site) -> Option<Step> {
        let workload = self.workload(site);
        let held = self.permits.iter().filter(|&&it| it == workload).count();
        (held + 1 < self.program.places(workload)).then(|| {
            self.permits.push(workload);
            Step::HoldPermit(workload)
        })
    }

    fn add_task(&mut self, site: Site, workload: WorkloadId, plan: Task) -> TaskId {
        self.budget = self.budget.saturating_sub(1);
        self.program.tasks.push(Task {
            workload: Some(workload),
            submitter: Some(site.task),
            ..plan
        });
        self.program.tasks.len() - 1
    }

    /// A task of one of `owner`'s batches, unless `owner` may not wait for it.
    fn add_member(
        &mut self,
        site: Site,
        owner: TaskId,
        workload: WorkloadId,
        plan: Task,
    ) -> Option<TaskId> {
        let task = self.add_task(site, workload, plan);
        if !self.graph.allow(&self.program, owner, task, Manner::Blocks) {
            self.program.tasks.pop();
            return None;
        }
        self.program.tasks[task].cancellable = self.program.tasks[owner].cancellable;
        Some(task)
    }

    /// A task that perhaps has a tenant and an order key.
    fn tagged(&mut self, workload: WorkloadId) -> Task {
        let Workload { keys, tenants, .. } = self.program.workloads[workload];
        Task {
            tenant: self.rng.choice(0..tenants).filter(|_| self.chance(60)),
            key: self.rng.choice(0..keys).filter(|_| self.chance(60)),
            ..Task::default()
        }
    }

    fn fill(&mut self, site: Site) {
        let count = self.rng.usize(..=4);
        self.program.tasks[site.task].steps = self.steps(site, count);
    }

    /// A new task with no steps, and the step that submits it. `heavy` is a chance in percent.
    fn submit(&mut self, site: Site, heavy: u32, detached: bool) -> (TaskId, Step) {
        let id = self.workload(site);
        let workload = self.program.workloads[id].clone();
        let plan = Task {
            weight: match workload.limit {
                _ if !self.chance(heavy) => Weight::One,
                _ if workload.exclusives && self.chance(70) => Weight::Exclusive,
                Some(limit @ 2..) => Weight::Heavy(self.rng.usize(2..=limit)),
                _ => Weight::One,
            },
            priority: self.chance(15).then(|| self.pick(&PRIORITIES)),
            is_future: self.chance(self.futures),
            ..self.tagged(id)
        };
        let task = self.add_task(site, id, plan);
        if self.graph.has_cycle_through(&self.program, task) {
            self.program.tasks[task].key = None;
        }
        let mut options = Options {
            policy: self.chance(50).then(|| self.policy()),
            prefer_fairness: self.chance(15),
            with_permit: self.chance(8),
            detached,
        };
        let policy = options.policy.unwrap_or(workload.policy);
        // `Job::run` blocks on a future, and the pool does not see that wait.
        let is_unseen = self.program.tasks[task].is_future && policy == Policy::RunJob;
        if options.with_permit
            || is_unseen
            || self.may_run_in_caller(site.task, task, policy)
                && !self
                    .graph
                    .allow(&self.program, site.task, task, Manner::Blocks)
        {
            options.policy = Some(Policy::Abort);
        }
        self.program.tasks[task].may_run_as_job =
            options.policy.unwrap_or(workload.policy) == Policy::RunJob;
        (task, Step::Submit(task, options))
    }

    fn may_run_in_caller(&self, caller: TaskId, task: TaskId, policy: Policy) -> bool {
        match policy {
            Policy::Abort => false,
            Policy::RunJob => true,
            Policy::CallerRuns | Policy::BlockBriefly | Policy::BlockForever => {
                let is_holder =
                    self.is_limited(caller) && !self.program.tasks[caller].may_run_as_job;
                !(is_holder || self.is_limited(task) || self.program.tasks[task].is_future)
            }
        }
    }

    /// Whether the task needs a key, or a part of its workload's limit.
    fn is_limited(&self, task: TaskId) -> bool {
        let Task { key, weight, .. } = self.program.tasks[task];
        let limit = self.program.workload_of(task).and_then(|it| it.limit);
        key.is_some() || weight == Weight::Exclusive || limit.is_some()
    }

    /// The program's own fault: a join on a child that needs what its parent holds, and may not share.
    fn doomed_child(&mut self, site: Site, steps: &mut Vec<Step>) {
        let Task {
            workload,
            key,
            weight,
            may_run_as_job,
            ..
        } = self.program.tasks[site.task];
        let keeps_out =
            key.is_some() || weight == Weight::Exclusive || self.program.is_in_lane(site.task);
        if let Some(workload) = workload.filter(|_| keeps_out && !may_run_as_job) {
            let plan = Task {
                key,
                is_doomed: true,
                ..Task::default()
            };
            let task = self.add_task(site, workload, plan);
            let options = Options {
                policy: Some(Policy::Abort),
                ..Options::default()
            };
            steps.extend([Step::Submit(task, options), Step::Join(task)]);
        }
    }

    /// A child, now or after a delay, which its parent often joins at once.
    fn child(&mut self, site: Site, steps: &mut Vec<Step>) {
        let (task, step) = if self.chance(15) {
            let workload = self.workload(site);
            let plan = Task {
                is_scheduled: true,
                ..Task::default()
            };
            let task = self.add_task(site, workload, plan);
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
        let may_await = self.program.tasks[site.task].is_future && site.scope.is_none();
        let (step, manner) = match self.chance(20) {
            _ if may_await && self.chance(80) => (Step::Await(task), Manner::Suspends),
            true => (
                Step::JoinTimed(task, self.pick(&[0, 100, 1000])),
                Manner::Blocks,
            ),
            false => (Step::Join(task), Manner::Blocks),
        };
        self.graph
            .allow(&self.program, site.task, task, manner)
            .then_some(step)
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
        let plan = self.tagged(scope.workload);
        let task = self.add_member(site, scope.owner, scope.workload, plan)?;
        self.handles.push((task, site.scope));
        self.fill(Site {
            scope: site.scope,
            ..site.child(task)
        });
        Some(Step::SubmitScoped(task))
    }

    /// A timed batch promises to return in time, so it runs no task on its own thread. On a driver's
    /// thread no pool could therefore end one that needs a driven task, except by its time limit.
    fn time_limit(&mut self, site: Site) -> Option<u64> {
        let program = &self.program;
        let is_driven = |it: &Workload| program.pools[it.pool].scheduler == Scheduler::Driven;
        let may_be_on_driver = program.lineage(site.task).any(|task| {
            program.driver == Some(task) || program.workload_of(task).is_some_and(is_driven)
        });
        (may_be_on_driver || self.chance(40)).then(|| self.pick(&[0, 300, 3000]))
    }

    fn batch(&mut self, site: Site) -> Step {
        use Batch::*;
        let time = self.time_limit(site);
        let kind = self.pick(&[
            InvokeAll,
            TryInvokeAll,
            InvokeAny,
            Map,
            MapUnordered,
            Group,
            InvokeAllTimeout(time),
            InvokeAnyTimeout(time),
        ]);
        let workload = self.workload(site);
        let plan = Task {
            may_run_as_job: kind == Group
                && self.program.workloads[workload].policy == Policy::RunJob,
            ..self.tagged(workload)
        };
        let size = self.pick(&[1, 2, 2, 3, 4, 10]);
        let members = Vec::from_iter(
            (0..size).filter_map(|_| self.add_member(site, site.task, workload, plan.clone())),
        );
        let wants_one = matches!(kind, InvokeAny | InvokeAnyTimeout(_));
        let some_fail = (wants_one || kind == TryInvokeAll) && self.chance(40);
        let may_time_out = matches!(kind, InvokeAllTimeout(Some(_)));
        for &task in &members {
            self.program.tasks[task].fails = some_fail && self.chance(50);
            self.program.tasks[task].cancellable |= some_fail || wants_one || may_time_out;
            self.fill(site.child(task));
        }
        Step::Batch(kind, workload, members)
    }
}
