//! Saying whose a task is, and seeing and stopping what one tenant does.

use std::hash::Hash;
use std::sync::Arc;

use crate::stats::TenantStats;
use crate::task::TenantId;
use crate::task_builder::TaskBuilder;
use crate::workload::Workload;

/// How many bytes of a tenant's name are kept to be shown.
const SHOWN: usize = 256;

impl<In> TaskBuilder<'_, In> {
    /// Says whose task this is. The tenants of a workload divide its threads' time by their shares,
    /// and none can fill its queue.
    ///
    /// Values that hash alike are one tenant, and so are equal numbers of any integer type. The value
    /// may be a secret: it is shown nowhere. A task that names no tenant belongs to that of the task
    /// that submits it, in any workload or pool.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// let (pool, driver) = ThreadPoolExecutor::builder().queue_capacity(9).build_driven()?;
    /// let flood = (0..100).filter(|_| pool.task().tenant("noisy").execute(|| ()).is_ok());
    /// assert_eq!(flood.count(), 5);
    /// assert!(pool.task().tenant("quiet").execute(|| ()).is_ok());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn tenant(self, tenant: impl Hash) -> Self {
        self.set_tenant(Some(TenantId::of(tenant)), None)
    }

    /// The same tenant as [`tenant(name)`](Self::tenant), shown by name in [`Workload::tenants`], hooks
    /// and events. All of the name tells tenants apart, and its first 256 bytes are shown.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// let (pool, driver) = ThreadPoolExecutor::builder().build_driven()?;
    /// pool.task().named_tenant("acme").execute(|| ())?;
    /// assert_eq!(pool.tenants()[0].name.as_deref(), Some("acme"));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn named_tenant(self, name: impl AsRef<str>) -> Self {
        let name = name.as_ref();
        let shown = (0..=SHOWN.min(name.len()))
            .rev()
            .find_map(|end| name.get(..end));
        self.set_tenant(Some(TenantId::of(name)), shown.map(Arc::from))
    }

    /// Keeps the task out of the tenant of the task that submits it.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// let (pool, driver) = ThreadPoolExecutor::builder().build_driven()?;
    /// let same = pool.clone();
    /// pool.task().tenant("acme").execute(move || same.task().no_tenant().execute(|| ()).unwrap())?;
    /// driver.run_pending();
    /// assert_eq!((pool.cancel_tenant("acme"), pool.stats().queued), (0, 1));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn no_tenant(self) -> Self {
        self.set_tenant(None, None)
    }

    /// Sets its tenant's part of the workload's time, from 1 to 10,000. Unset is 100.
    ///
    /// A tenant has the shares of its latest task, unless its [`TenantConfig`](crate::TenantConfig)
    /// sets them. Children inherit them with the tenant. Any other number makes the submit
    /// [`InvalidShares`](crate::SubmitError::InvalidShares).
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # let pool = ThreadPoolExecutor::builder().build()?;
    /// assert!(pool.task().tenant("paid").tenant_shares(400).execute(|| ()).is_ok());
    /// assert!(pool.task().tenant("free").tenant_shares(0).execute(|| ()).is_err());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn tenant_shares(mut self, shares: u32) -> Self {
        self.info_mut().tenant_shares = Some(shares);
        self
    }

    #[inline]
    fn set_tenant(mut self, tenant: Option<TenantId>, name: Option<Arc<str>>) -> Self {
        let options = self.options_mut();
        (options.tenant, options.chose_tenant) = (tenant, true);
        if name.is_some() || options.info().is_some() {
            let info = self.info_mut();
            (info.tenant, info.inherited_shares) = (name, None);
        }
        self
    }
}

impl Workload {
    /// The tenants that have a task here or have had one in the last few seconds, heaviest first.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// let (pool, driver) = ThreadPoolExecutor::builder().build_driven()?;
    /// for name in ["small", "big", "big"] {
    ///     pool.task().named_tenant(name).execute(|| ())?;
    /// }
    /// let heaviest = &pool.tenants()[0];
    /// assert_eq!((heaviest.name.as_deref(), heaviest.queued), (Some("big"), 2));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn tenants(&self) -> Vec<TenantStats> {
        let mut tenants = self.inner().tenants();
        let load = |it: &TenantStats| (it.active + it.queued, it.rejected);
        tenants.sort_by(|a, b| {
            (b.recent_threads.total_cmp(&a.recent_threads)).then(load(b).cmp(&load(a)))
        });
        tenants
    }

    /// Cancels each of a tenant's tasks in this workload as its handle would, and returns how many it
    /// dropped or asked to stop. The tenant may submit more afterwards.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// let (pool, driver) = ThreadPoolExecutor::builder().build_driven()?;
    /// let task = pool.task().named_tenant("acme").submit(|| ())?;
    /// assert_eq!(pool.cancel_tenant("acme"), 1);
    /// assert!(matches!(task.join(), Err(TaskError::Cancelled)));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn cancel_tenant(&self, tenant: impl Hash) -> usize {
        self.inner().cancel_tenant(TenantId::of(tenant))
    }
}
