//! Adding workloads, and changing settings.

use std::sync::Arc;

use crate::config::WorkloadConfig;
use crate::policy::RejectionPolicy;
use crate::pool::core::workload::Workload;
use crate::pool::core::{Core, Sizes};
use crate::pool::telemetry::Telemetry;
use crate::task::WorkloadId;

impl Core {
    /// It must get a reference before the next settling, unless it is the first.
    pub(crate) fn add_workload(
        &mut self,
        telemetry: Arc<Telemetry>,
        config: WorkloadConfig,
    ) -> WorkloadId {
        let id = self.workloads.insert(Workload::new(telemetry));
        self.configure(id, config);
        id
    }

    pub(crate) fn add_ref(&mut self, id: WorkloadId) -> Arc<Telemetry> {
        self.workloads.edit(id).add_ref();
        Arc::clone(self.workloads[id].telemetry())
    }

    pub(crate) fn remove_ref(&mut self, id: WorkloadId) {
        self.workloads.edit(id).remove_ref();
    }

    pub(crate) fn config(&self, id: WorkloadId) -> &WorkloadConfig {
        self.workloads[id].config()
    }

    pub(crate) fn configure(&mut self, id: WorkloadId, config: WorkloadConfig) {
        let old = (self.workloads.edit(id)).configure(config, self.sizes.max, &mut self.cx);
        self.cx.discard(Some(old));
        self.workloads.note_config(id);
        self.suspect_waiters(id);
    }

    pub(crate) fn set_policy(&mut self, id: WorkloadId, policy: RejectionPolicy) {
        let old = self.workloads.edit(id).replace_policy(policy);
        self.cx.discard(Some(old));
    }

    pub(crate) fn resize(&mut self, sizes: Sizes) {
        let was_adapting = std::mem::replace(&mut self.sizes, sizes).adapts();
        self.target = sizes.first_target(self.threads.workers());
        self.threads.nudge(&mut self.cx);
        for id in self.workloads.ids() {
            let workload = self.workloads.edit(id);
            workload.fit_to(sizes.max);
            if !was_adapting || !sizes.adapts() {
                workload.controller.restart(workload.busy());
            }
        }
    }

    /// Each workload that reserves threads, with its name and how many.
    pub(crate) fn reservations(&self) -> impl Iterator<Item = (WorkloadId, Option<&str>, usize)> {
        let name = |id| self.workloads[id].telemetry().info().workload();
        (self.workloads.reservations().iter()).map(move |&(id, threads)| (id, name(id), threads))
    }
}
