//! A place without a task, and the wait for one. Dropping either loses nothing.

use std::sync::Arc;
use std::task::{Poll, Waker};
use std::time::Duration;

use super::WorkloadRef;
use super::core::Turn;
use super::enqueue::{Denied, Manner, check, enqueue, refuse, report};
use super::lock::Locked;
use super::wait::wait;
use crate::error::{Overload, SubmitError};
use crate::sync::Deadline;
use crate::task::context::{self, Role};
use crate::task::{Awaited, Options, Runs, Task, TaskId};

/// How long a future has to collect a place that it has been woken for.
pub(super) const TIME_TO_COLLECT: Duration = Duration::from_millis(250);

/// A place that is set aside.
pub(crate) struct Reservation {
    workload: Arc<WorkloadRef>,
    is_used: bool,
    checks_tenant: bool,
}

impl Reservation {
    pub(crate) fn try_new(workload: &Arc<WorkloadRef>) -> Result<Self, SubmitError> {
        let (mut core, id) = (workload.lock(), workload.id());
        let applicant = core.applicant(id, &Options::default(), None);
        let denied = match core.lifecycle().is_open() {
            true => core.admit(id, &applicant).err().map(Denied::from),
            false => Some(SubmitError::ShutDown.into()),
        };
        match denied {
            None => Ok(Self::issue(&mut core, workload)),
            Some(why) => {
                core.note_refusal(id, &applicant);
                Err(report(core, workload, (None, workload.info()), why).error)
            }
        }
    }

    /// Blocks in line. The timer never blocks, and the place that one of the pool's other threads
    /// would wait for may be its own, so those only try.
    pub(crate) fn wait(workload: &Arc<WorkloadRef>, until: Deadline) -> Result<Self, SubmitError> {
        let is_timer = context::started_by(workload.pool().id()) == Some(Role::Timer);
        if !workload.on_own_thread() && !is_timer {
            let (mut acquire, mut turn) = (Acquire::new(workload, None), Poll::Pending);
            let position = workload.lock().hold_for_permit(workload.id());
            acquire.position = Some(position);
            let mut poll = |waker: &Waker| {
                turn = acquire.poll(waker);
                turn.is_ready()
            };
            let place = Awaited::Place(position);
            wait(workload, place, Runs::Never, until, &mut poll);
            if let Poll::Ready(place) = turn {
                return place;
            }
        }
        Self::try_new(workload)
    }

    fn issue(core: &mut Locked<'_>, workload: &Arc<WorkloadRef>) -> Self {
        core.add_permit(workload.id());
        Self {
            workload: Arc::clone(workload),
            is_used: false,
            checks_tenant: false,
        }
    }

    pub(crate) fn workload(&self) -> &Arc<WorkloadRef> {
        &self.workload
    }

    /// Has it refuse a task whose tenant would not have been given a place. That is for a place that
    /// was taken before anybody knew whose task it would be.
    #[cfg(feature = "tower")]
    pub(crate) fn check_tenant(&mut self) {
        self.checks_tenant = true;
    }

    /// Queues a task in this place.
    pub(crate) fn submit(mut self, task: Task) -> Result<(), Denied> {
        self.is_used = true;
        let (mut core, workload) = (self.workload.lock(), &*self.workload);
        core.remove_permit(workload.id());
        if self.checks_tenant && task.options.tenant.is_some() {
            let applicant = core.applicant(workload.id(), &task.options, Some(task.work.source()));
            if let Some(refusal) = (core.admit(workload.id(), &applicant).err())
                .filter(|it| it.overload == Overload::Tenant)
            {
                core.note_refusal(workload.id(), &applicant);
                return refuse(core, workload, task, refusal.into());
            }
        }
        match check(&mut core, workload, &task.options) {
            Ok(()) => enqueue(core, workload, task, Manner::MustNotBlock),
            Err(error) => refuse(core, workload, task, error.into()),
        }
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        if !self.is_used {
            self.workload.lock().remove_permit(self.workload.id());
        }
    }
}

/// A wait for a place. It joins the line when first polled.
pub(crate) struct Acquire {
    workload: Arc<WorkloadRef>,
    /// How long it has to collect a place. `None` is for a blocked thread, which never fails to.
    patience: Option<Duration>,
    position: Option<TaskId>,
}

impl Acquire {
    pub(crate) fn for_future(workload: &Arc<WorkloadRef>) -> Self {
        Self::new(workload, Some(TIME_TO_COLLECT))
    }

    pub(crate) fn new(workload: &Arc<WorkloadRef>, patience: Option<Duration>) -> Self {
        Self {
            workload: Arc::clone(workload),
            patience,
            position: None,
        }
    }

    pub(crate) fn poll(&mut self, waker: &Waker) -> Poll<Result<Reservation, SubmitError>> {
        // Cloning a waker is users' code.
        let (waker, mut core) = (waker.clone(), self.workload.lock());
        let position =
            *(self.position).get_or_insert_with(|| core.hold_for_permit(self.workload.id()));
        let turn = core.line_up(position, waker, self.patience, None);
        if turn == Turn::Pending {
            return Poll::Pending;
        }
        (_, self.position) = (core.unhold(position), None);
        Poll::Ready(match turn {
            Turn::Granted => Ok(Reservation::issue(&mut core, &self.workload)),
            _ => Err(SubmitError::ShutDown),
        })
    }
}

impl Drop for Acquire {
    fn drop(&mut self) {
        self.position.map(|it| self.workload.lock().unhold(it));
    }
}
