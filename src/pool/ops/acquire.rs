//! A place without a task, and the one way to wait for one. Dropping either loses nothing.

use std::sync::Arc;
use std::task::{Poll, Waker};
use std::time::Duration;

use super::WorkloadRef;
use super::abort::{refusal, refuse};
use super::enqueue::{Entry, check, check_again, enqueue};
use super::lock::Locked;
use crate::error::SubmitError;
use crate::pool::timer::Alarm;
use crate::pool::workload::{Applicant, Key, Ticket};
use crate::sync::{Deadline, Instant};
use crate::task::context::{self, Role};
use crate::task::wait::{Awaited, Runs, Wait};
use crate::task::{AlarmKey, Host, Task};

/// How long a future has to collect a place that it has been woken for.
const PATIENCE: Duration = Duration::from_millis(250);

/// A place that is set aside.
pub(crate) struct Reservation {
    workload: Arc<WorkloadRef>,
    used: bool,
    checks_tenant: bool,
    /// The task that it was granted for, which counts as queued meanwhile.
    promised: Option<Applicant>,
}

impl Reservation {
    pub(crate) fn try_new(workload: &Arc<WorkloadRef>) -> Result<Self, SubmitError> {
        let (mut pool, key) = (workload.lock(), workload.key());
        if !pool.lifecycle.is_open() {
            return Err(refusal(pool, workload, SubmitError::ShutDown));
        }
        if !pool.find_room(key, Applicant::default()) {
            return Err(refusal(pool, workload, SubmitError::Full));
        }
        pool.update(key, |workload, _| workload.add_permits(1));
        Ok(Self::issued(workload))
    }

    /// Blocks in line. The timer never blocks, and the place that one of the pool's other threads
    /// would wait for may be its own, so those only try.
    pub(crate) fn wait(workload: &Arc<WorkloadRef>, until: Deadline) -> Result<Self, SubmitError> {
        let id = workload.pool().id();
        if context::is_thread_of(id) || context::role_in(id) == Some(Role::Timer) {
            return Self::try_new(workload);
        }
        let mut acquire = Acquire::new(workload, None);
        let host = workload.clone() as Arc<dyn Host>;
        let turn =
            Wait::new(&host, Awaited::Place, Runs::Never, until).until(|waker| acquire.poll(waker));
        drop(acquire);
        match turn {
            Some(place) => place,
            // The tasks that hold the places are waiting for this thread.
            None if until.is_none_or(|at| at > Instant::now()) => Ok(Self::overdraw(workload)),
            None => Err(refusal(workload.lock(), workload, SubmitError::Full)),
        }
    }

    /// Takes a place whether or not there is one.
    pub(super) fn overdraw(workload: &Arc<WorkloadRef>) -> Self {
        (workload.lock()).update(workload.key(), |workload, _| workload.add_permits(1));
        Self::issued(workload)
    }

    fn issued(workload: &Arc<WorkloadRef>) -> Self {
        Self {
            workload: Arc::clone(workload),
            used: false,
            checks_tenant: false,
            promised: None,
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

    /// Queues an unqueued task in this place.
    pub(crate) fn submit(self, task: Task) -> Result<(), SubmitError> {
        self.fill(task, check)
    }

    /// The same for a task that was checked before it waited for this place.
    pub(super) fn submit_after_wait(self, task: Task) -> Result<(), SubmitError> {
        self.fill(task, |pool, _, task| check_again(pool, task))
    }

    fn fill(
        mut self,
        task: Task,
        check: fn(&mut Locked<'_>, Key, &Task) -> Result<(), SubmitError>,
    ) -> Result<(), SubmitError> {
        self.used = true;
        let (workload, key) = (&*self.workload, self.workload.key());
        let mut pool = workload.lock();
        let applicant = Applicant::of(task.options());
        let is_refused = self.checks_tenant
            && applicant.tenant.is_some()
            && !pool.find_room(key, applicant)
            && !pool.workload(key).has_room_for_permit(applicant);
        let entitled = if is_refused {
            Err(SubmitError::Full)
        } else {
            Ok(())
        };
        match check(&mut pool, key, &task).and(entitled) {
            Ok(()) => enqueue(pool, workload, task, Entry::Permit),
            Err(error) => {
                pool.update(key, |workload, _| workload.add_permits(-1));
                refuse(pool, workload, task, error)
            }
        }
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        if !self.used || self.promised.is_some() {
            (self.workload.lock()).update(self.workload.key(), |workload, _| {
                workload.add_permits(-i64::from(!self.used));
                self.promised.into_iter().for_each(|it| workload.redeem(it));
            });
        }
    }
}

/// A wait for a place. It joins the line when first polled.
pub(crate) struct Acquire {
    workload: Arc<WorkloadRef>,
    /// How long it has to collect a place. `None` is for a blocked thread, which never fails to.
    patience: Option<Duration>,
    /// The task that the place is for. `None` is for a permit.
    task: Option<Applicant>,
    position: Position,
}

#[derive(Default)]
struct Position {
    ticket: Option<Ticket>,
    alarm: Option<AlarmKey>,
}

/// What came of waiting in line: a place, an error, or nothing in time.
pub(super) type Turn = Option<Result<Reservation, SubmitError>>;

impl Acquire {
    pub(crate) fn for_future(workload: &Arc<WorkloadRef>) -> Self {
        Self::new(workload, Some(PATIENCE))
    }

    pub(crate) fn new(workload: &Arc<WorkloadRef>, patience: Option<Duration>) -> Self {
        Self {
            workload: Arc::clone(workload),
            patience,
            task: None,
            position: Position::default(),
        }
    }

    pub(super) fn for_task(mut self, task: &Task) -> Self {
        self.task = Some(Applicant::of(task.options()));
        self
    }

    pub(crate) fn poll(&mut self, waker: &Waker) -> Option<Result<Reservation, SubmitError>> {
        match self.poll_until(None, waker) {
            Poll::Ready(turn) => turn,
            Poll::Pending => None,
        }
    }

    /// As `poll`, with the timer ending the wait at the deadline.
    pub(super) fn poll_until(&mut self, deadline: Deadline, waker: &Waker) -> Poll<Turn> {
        // Cloning and dropping a waker are users' code, so both happen outside the lock.
        let (mut for_line, mut for_timer) = (Some(waker.clone()), deadline.map(|_| waker.clone()));
        let (workload, key, position) = (&self.workload, self.workload.key(), &mut self.position);
        let mut pool = workload.lock();
        position.disarm(&mut pool);
        if !pool.lifecycle.is_open() {
            position.leave(&mut pool, workload);
            return Poll::Ready(Some(Err(SubmitError::ShutDown)));
        }
        let collect = |pool: &mut Locked<'_>, ticket| pool.update(key, |it, _| it.collect(ticket));
        let mut has_place = position.ticket.is_some_and(|it| collect(&mut pool, it));
        let applicant = self.task.unwrap_or_default();
        if !has_place && pool.find_room(key, applicant) {
            // Others like it in line would have been served first, so there are none.
            position.leave(&mut pool, workload);
            pool.update(key, |workload, _| workload.grant(applicant));
            has_place = true;
        }
        // Looking for room may have served the line.
        if has_place || position.ticket.is_some_and(|it| collect(&mut pool, it)) {
            position.ticket = None;
            if self.task.is_none() {
                // A permit may lie unused for any time, so no task is expected of it.
                pool.update(key, |workload, _| workload.redeem(applicant));
            }
            let mut place = Reservation::issued(workload);
            place.promised = self.task;
            return Poll::Ready(Some(Ok(place)));
        }
        if let Some((at, waker)) = deadline.zip(for_timer.take()) {
            let started = pool.start_timer();
            position.alarm = Some(pool.timer.insert(at, Alarm::Wake(waker)));
            if started.is_err() || at <= Instant::now() {
                return Poll::Ready(started.err().map(Err));
            }
        }
        for_line = pool.update(key, |workload, _| {
            let ticket = *position.ticket.get_or_insert_with(|| workload.new_ticket());
            workload.wait((ticket, applicant), for_line.take()?, self.patience)
        });
        pool.discard(for_line.take());
        Poll::Pending
    }
}

impl Position {
    fn leave(&mut self, pool: &mut Locked<'_>, workload: &WorkloadRef) {
        if let Some(ticket) = self.ticket.take() {
            let waker = pool.update(workload.key(), |workload, _| workload.leave(ticket));
            pool.discard(waker);
        }
    }

    fn disarm(&mut self, pool: &mut Locked<'_>) {
        let alarm = self.alarm.take().and_then(|key| pool.timer.remove(key));
        pool.discard(alarm);
    }
}

impl Drop for Acquire {
    fn drop(&mut self) {
        if self.position.ticket.is_some() || self.position.alarm.is_some() {
            let mut pool = self.workload.lock();
            self.position.leave(&mut pool, &self.workload);
            self.position.disarm(&mut pool);
        }
    }
}
