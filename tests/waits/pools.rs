//! Builds the real pools and workloads of a program.

use std::thread;
use std::time::Duration;

use workyard::{Builder, Driver, Growth, RejectionPolicy, ThreadPoolExecutor, Workload};

use crate::common::{elastic, ms};
use crate::program::{self, Hook, Policy, Program, Scheduler};

/// Both lists are in the program's order.
#[derive(Clone)]
pub struct Pools {
    pub executors: Vec<ThreadPoolExecutor>,
    pub workloads: Vec<Workload>,
}

/// If a pool is driven, the calling thread is its driver's.
pub fn build(program: &Program) -> (Pools, Option<Driver>) {
    let (mut executors, mut workloads, mut driver) = (Vec::new(), Vec::new(), None);
    for (id, plan) in program.workloads.iter().enumerate() {
        // A pool's default workload comes before its named ones.
        if !plan.named {
            let pool = &program.pools[plan.pool];
            let builder = builder(pool, plan);
            executors.push(if pool.scheduler == Scheduler::Driven {
                let (executor, its_driver) = builder.build_driven().unwrap();
                driver = Some(its_driver);
                executor
            } else {
                let executor = builder.build().unwrap();
                if pool.prestart {
                    executor.prestart_core_threads().unwrap();
                }
                executor
            });
        }
        let workload = workload(&executors[plan.pool], id, plan);
        workload
            .reconfigure(|config| {
                config.max_concurrency_per_tenant = plan.tenant_limit;
                config.shares = plan.shares;
                config.reserved_threads = plan.reserved;
                config.max_wait = plan.max_wait.map_or(Duration::MAX, Duration::from_micros);
            })
            .unwrap();
        workloads.push(workload);
    }
    (
        Pools {
            executors,
            workloads,
        },
        driver,
    )
}

fn builder(pool: &program::Pool, default: &program::Workload) -> Builder {
    let mut builder = elastic(pool.core, pool.max, default.queue)
        .rejection_policy(policy(default.policy))
        .work_stealing(pool.scheduler == Scheduler::Stealing);
    if pool.threads_first {
        builder = builder.growth(Growth::ThreadsFirst);
    }
    if pool.adaptive {
        builder = builder.growth(Growth::Adaptive);
    }
    if pool.brief_threads {
        builder = builder
            .core_timeout(true)
            .keep_alive(Duration::from_micros(100));
    }
    let pause = || thread::sleep(Duration::from_micros(300));
    pool.slow_hooks
        .iter()
        .fold(builder, |builder, hook| match hook {
            Hook::ThreadStart => builder.on_thread_start(pause),
            Hook::ThreadStop => builder.on_thread_stop(pause),
            Hook::BeforeTask => builder.before_task(move |_| pause()),
            Hook::AfterTask => builder.after_task(move |_| pause()),
        })
}

fn workload(executor: &ThreadPoolExecutor, id: usize, plan: &program::Workload) -> Workload {
    if !plan.named {
        return Workload::clone(executor);
    }
    let mut builder = executor
        .workload(id.to_string())
        .queue_capacity(plan.queue)
        .priority(plan.priority)
        .rejection_policy(policy(plan.policy));
    if let Some(limit) = plan.limit {
        builder = builder.max_concurrency(limit);
    }
    builder.build().unwrap()
}

pub fn policy(policy: Policy) -> RejectionPolicy {
    match policy {
        Policy::Abort => RejectionPolicy::Abort,
        Policy::CallerRuns => RejectionPolicy::CallerRuns,
        Policy::BlockBriefly => RejectionPolicy::Block(ms(1)),
        Policy::BlockForever => RejectionPolicy::Block(Duration::MAX),
        Policy::RunJob => RejectionPolicy::custom(|job, _| {
            job.run();
            Ok(())
        }),
    }
}
