//! Figures, and what is running.

use std::cmp::Reverse;
use std::sync::Arc;

use crate::error::Overload;
use crate::pool::core::Core;
use crate::pool::core::queue::Phase;
use crate::pool::telemetry::{Report, Telemetry};
use crate::stats::{Stats, TenantStats};
use crate::task::{Sighting, TaskId, TaskInfo, TenantId, WorkloadId};

impl Core {
    /// The figures of one workload, or of all together.
    pub(crate) fn stats(&self, of: Option<WorkloadId>) -> Stats {
        self.with_threads(
            of.map_or_else(|| self.workloads.stats(), |id| self.workloads[id].stats()),
        )
    }

    fn with_threads(&self, stats: Stats) -> Stats {
        Stats {
            threads: self.threads.workers(),
            largest_threads: self.threads.largest(),
            target_threads: self.target,
            ..stats
        }
    }

    /// The counters, for what becomes of tasks that the core never takes in.
    pub(crate) fn counts(&mut self, id: WorkloadId) -> &mut Stats {
        &mut self.workloads.edit(id).counts
    }

    pub(crate) fn count_rejection(
        &mut self,
        id: WorkloadId,
        (tenant, info): (Option<TenantId>, &TaskInfo),
        reason: Overload,
    ) {
        let workload = self.workloads.edit(id);
        workload.counts.count_rejection(reason);
        workload.queue.count_rejection(tenant, info);
    }

    pub(crate) fn tenants(&mut self, id: WorkloadId) -> Vec<TenantStats> {
        let (now, queue) = (self.now(), &mut self.workloads.edit(id).queue);
        queue.forget_quiet_tenants(now);
        queue.tenant_stats(now)
    }

    /// The figures that have changed since the last call.
    #[must_use]
    pub(crate) fn take_reports(&mut self) -> Vec<(Arc<Telemetry>, Report)> {
        self.count();
        let mut reports = self.workloads.take_reports();
        for (_, report) in &mut reports {
            (report.stats, report.max_threads) = (self.with_threads(report.stats), self.sizes.max);
        }
        reports
    }

    /// How many places a workload has, and how many tasks it can run at once.
    pub(crate) fn room(&self, id: WorkloadId) -> (usize, usize) {
        (
            self.workloads[id].places.total(),
            self.workloads[id].places.width(),
        )
    }

    /// How many more places it holds than it has.
    pub(crate) fn overdraft(&self, id: WorkloadId) -> usize {
        self.workloads[id]
            .places
            .overdraft(&self.workloads[id].queue)
    }

    pub(crate) fn scheduled(&self, id: WorkloadId) -> usize {
        let queue = &self.workloads[id].queue;
        queue.count(Phase::Scheduled) + queue.count(Phase::Due)
    }

    pub(crate) fn info(&self, task: TaskId) -> &TaskInfo {
        self.workloads[task.workload].info(task.entry)
    }

    /// The runs that hold a place, longest first.
    pub(crate) fn running(&self) -> Vec<Sighting> {
        let mut found = Vec::new();
        for (_, thread) in self.threads.own() {
            for frame in thread.with_place() {
                let since = self.workloads[frame.run.workload].queue[frame.run.entry].since();
                let waited = Some(since - frame.queued_at);
                found.push(Sighting {
                    run: frame.run,
                    info: TaskInfo {
                        waited,
                        ..self.info(frame.run).clone()
                    },
                    source: frame.source,
                    thread_name: thread.identity().name.clone(),
                    elapsed: self.now() - since,
                });
            }
        }
        found.sort_by_key(|it| (Reverse(it.elapsed), it.run.serial));
        found
    }
}
