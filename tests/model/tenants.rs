//! The steps that cancel a tenant, or that change a workload's fairness together with the pool's sizes.

use workyard::{Settings, Workload};

use crate::lane::Waiter;
use crate::machine::Machine;
use crate::model::Answer;
use crate::op::{Fairness, Sizes, TENANTS};

impl Machine<'_, '_> {
    pub fn cancel_tenant(&mut self, lane: usize, tenant: u8) -> Option<()> {
        let own = &self.model.lanes[lane];
        let waiting = own.queue.iter().chain(&own.suspended);
        let waiting = Vec::from_iter(waiting.filter(|task| task.tags.tenant == Some(tenant)));
        // A future that has been polled gives up its key's turn only once it has been dropped, and a
        // thread may or may not look before then for what the other cancels have set free.
        let keeps_turn = (waiting.iter()).any(|task| task.paused && task.tags.key.is_some());
        if !self.model.fair || keeps_turn && waiting.len() > 1 {
            return None;
        }
        let (count, dismissed) = self.model.cancel_tenant(lane, tenant);
        let answer = self.real.workloads[lane].cancel_tenant(TENANTS[usize::from(tenant)]);
        assert_eq!(answer, count, "tasks of tenant {tenant} cancelled");
        // Those who waited in line get a handle, which says that the task was cancelled.
        for task in dismissed {
            self.await_answer(Waiter::Async(task), Answer::Ok);
        }
        Some(())
    }

    /// Both changes take effect or neither does, and every other setting stays as it is.
    pub fn apply_settings(&mut self, sizes: Sizes, lane: usize, fairness: Fairness) -> Option<()> {
        // A closed pool starts no thread in advance.
        if !self.model.fair || self.model.closed {
            return None;
        }
        let (pool, workloads) = (&self.real.pool, &self.real.workloads);
        let mut configs = Vec::from_iter(workloads.iter().map(Workload::config));
        fairness.apply(&mut configs[lane]);
        let mut settings = Settings::from(pool.config());
        sizes.apply(&mut settings.pool);
        let default = configs.remove(0);
        settings.max_concurrency_per_tenant = default.max_concurrency_per_tenant;
        settings.shares = default.shares;
        settings.reserved_threads = default.reserved_threads;
        settings.tenants = default.tenants;
        for (index, config) in configs.into_iter().enumerate() {
            settings.workloads.insert(format!("w{index}"), config);
        }

        let mut model = self.model.clone();
        model.lanes[lane].fairness = fairness;
        model.resize(sizes);
        let answer = pool.apply(&settings);
        assert_eq!(answer.is_ok(), model.has_valid_reservations(), "{answer:?}");
        if answer.is_ok() {
            self.model = model;
            pool.prestart_core_threads().unwrap();
        }
        Some(())
    }
}
