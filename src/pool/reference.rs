//! One workload of one pool: what the public types hold, and what handles and jobs call back.

use std::sync::Arc;

use tracing::Span;

use super::lock::Locked;
use super::telemetry::Telemetry;
use super::{Pool, downcast};
use crate::config::WorkloadConfig;
use crate::stats::{Stats, TenantStats};
use crate::task::{Address, Captured, Id, Options, TaskInfo, TenantId, Trace, WorkloadId, context};

/// It keeps the workload's state in the pool, but does not keep the pool open.
///
/// Aligned so that its reference count, which every handle changes, has a cache line to itself.
#[repr(align(128))]
pub(crate) struct WorkloadRef {
    pool: Arc<Pool>,
    id: WorkloadId,
    telemetry: Arc<Telemetry>,
}

impl WorkloadRef {
    /// Gives the pool one more workload, for a change to configure. It calls the metrics recorder, so
    /// no lock may be held.
    pub(super) fn add(pool: &Pool, name: Option<&str>) -> Arc<Self> {
        let probe = pool
            .setup
            .probes
            .as_ref()
            .map(|make| make(pool.name(), name));
        // Until then it adds nothing to any gauge.
        let config = WorkloadConfig {
            queue_capacity: 0,
            ..WorkloadConfig::default()
        };
        let mut core = pool.lock_revoking(None);
        let id = core.add_workload(Telemetry::new(name, probe), config);
        Self::new(pool, &mut core, id)
    }

    /// It must not be dropped under the lock.
    pub(super) fn new(pool: &Pool, core: &mut Locked<'_>, id: WorkloadId) -> Arc<Self> {
        Arc::new(Self {
            pool: pool.shared(),
            id,
            telemetry: core.add_ref(id),
        })
    }

    pub(crate) fn pool(&self) -> &Arc<Pool> {
        &self.pool
    }

    pub(crate) fn id(&self) -> WorkloadId {
        self.id
    }

    pub(super) fn address(&self) -> Address {
        Address {
            pool: self.pool.me.clone(),
            workload: self.id,
        }
    }

    /// The default workload goes by its pool's name.
    pub(crate) fn name(&self) -> &str {
        self.info().workload().unwrap_or(self.pool.name())
    }

    /// What describes its tasks that have no name.
    pub(crate) fn info(&self) -> &TaskInfo {
        self.telemetry.info()
    }

    /// Adds what a task gets from the code that submits it and keeps its handle: a tenant, and a span
    /// unless it has its own.
    #[inline]
    pub(crate) fn complete(&self, options: Options, span: Option<Span>) -> Options {
        Options {
            is_subtask: context::count_subtask(self.pool.id(), self.id),
            ..self.complete_unheard(options, span)
        }
    }

    /// The same for a task that has no handle.
    #[inline]
    pub(crate) fn complete_unheard(&self, mut options: Options, span: Option<Span>) -> Options {
        if let Some(trace) = span.map_or_else(Trace::current, Trace::within) {
            options.edit().trace = Some(trace);
        }
        if !self.pool.setup.contexts.is_empty() {
            options.edit().contexts = self.capture();
        }
        options.inherit_tenant(self.info());
        options
    }

    pub(crate) fn capture(&self) -> Vec<Captured> {
        Vec::from_iter(self.pool.setup.contexts.iter().map(|capture| capture()))
    }

    /// That of the innermost run on this thread.
    pub(super) fn current() -> Option<Arc<Self>> {
        let (id, task) = context::current_task()?;
        let home = context::homes()
            .into_iter()
            .find(|it| Id::of(&*it.pool) == id)?;
        let pool = downcast(home.pool);
        Some(Self::new(&pool, &mut pool.lock(), task.workload))
    }

    pub(crate) fn tenants(&self) -> Vec<TenantStats> {
        self.pool.lock().tenants(self.id)
    }

    pub(crate) fn cancel_tenant(&self, tenant: TenantId) -> usize {
        self.pool.lock().cancel_tenant(self.id, tenant)
    }

    /// Locks the pool for something that may take one of this workload's places.
    #[inline]
    pub(super) fn lock(&self) -> Locked<'_> {
        self.pool.lock_revoking(Some(self.id))
    }

    pub(crate) fn is_driven(&self) -> bool {
        self.pool.setup.driven
    }

    pub(crate) fn on_own_thread(&self) -> bool {
        context::is_thread_of(self.pool.id())
    }

    pub(crate) fn config(&self) -> WorkloadConfig {
        self.pool.lock().config(self.id).clone()
    }

    /// How many places it has, and how many tasks it can run at once.
    pub(crate) fn room(&self) -> (usize, usize) {
        self.pool.lock().room(self.id)
    }

    pub(crate) fn max_threads(&self) -> usize {
        self.pool.lock().sizes().max
    }

    pub(crate) fn stats(&self) -> Stats {
        self.pool.lock().stats(Some(self.id))
    }

    /// The figures of all of its pool's workloads together.
    pub(crate) fn pool_stats(&self) -> Stats {
        self.pool.lock().stats(None)
    }
}

impl Drop for WorkloadRef {
    fn drop(&mut self) {
        self.lock().remove_ref(self.id);
    }
}
