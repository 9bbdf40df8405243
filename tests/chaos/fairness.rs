//! Moves with tenants, order keys, shares and reserved threads, and what their tasks check.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use workyard::{ConfigError, TaskBuilder};

use crate::common::{block_on, on_drop};
use crate::plan::{self, MOST_WORKLOADS, pick};
use crate::player::Player;
use crate::ticket::{Quirk, Receipt, Ticket, is_run_by_hand};

const KEYS: usize = 3;
const TENANTS: usize = 3;

/// How many of a workload's tasks are running. `Relaxed`, for the reason that the ledger is.
#[derive(Default)]
pub struct Running {
    by_key: [AtomicUsize; KEYS],
    by_tenant: [AtomicUsize; TENANTS],
}

/// One player's tasks, numbered as it submits them.
#[derive(Default)]
pub struct Progress {
    submitted: AtomicUsize,
    /// The number of the latest to have started, by workload and key.
    started: [[AtomicUsize; KEYS]; MOST_WORKLOADS],
}

pub struct Tags {
    tenant: Option<usize>,
    key: Option<usize>,
    /// `None` for a task that is accepted at some later time.
    number: Option<usize>,
    progress: Arc<Progress>,
}

impl Tags {
    pub fn new(player: &mut Player<'_>, ticket: &mut Ticket) -> Self {
        let (calm, rng) = (player.calm(), &mut player.rng);
        // A task that holds a turn and waits for others may deadlock by right. One that ends at
        // once would seldom be caught running beside another.
        if ticket.quirk == Quirk::Nests || rng.u16(..16 * calm) == 0 {
            ticket.quirk = pick(rng, [Quirk::Yields, Quirk::Sleeps]);
        }
        Self {
            tenant: (rng.u8(..4) > 0).then(|| rng.usize(..TENANTS)),
            key: rng.bool().then(|| rng.usize(..KEYS)),
            number: Some(player.progress.submitted.fetch_add(1, Relaxed) + 1),
            progress: Arc::clone(&player.progress),
        }
    }

    pub fn scheduled(player: &mut Player<'_>, ticket: &mut Ticket) -> Self {
        Self {
            number: None,
            ..Self::new(player, ticket)
        }
    }

    pub fn apply<'a, In>(&self, mut task: TaskBuilder<'a, In>) -> TaskBuilder<'a, In> {
        if let Some(tenant) = self.tenant {
            task = task.tenant(tenant);
        }
        match self.key {
            Some(key) => task.in_order(key),
            None => task,
        }
    }

    pub fn task(self, ticket: Ticket) -> impl FnOnce() -> Receipt + Send {
        move || self.run(ticket)
    }

    pub fn run(&self, ticket: Ticket) -> Receipt {
        let _running = (self.take_turn(&ticket), self.take_slot(&ticket));
        ticket.run()
    }

    pub fn tick(&self, ticket: &Ticket) {
        let _running = (self.take_turn(ticket), self.take_slot(ticket));
        ticket.tick();
    }

    /// Requires that no other task of its key starts until the guard is dropped.
    pub fn take_turn(&self, ticket: &Ticket) -> Option<impl Sized + use<>> {
        let (id, key) = (ticket.id, self.key.filter(|_| !is_run_by_hand())?);
        let (others, guard) = count_in(ticket, move |running| &running.by_key[key]);
        assert_eq!(others, 0, "{id:?} runs beside another task of its key");
        if let Some(number) = self.number {
            let started = &self.progress.started[usize::from(ticket.workload)][key];
            let latest = started.swap(number, Relaxed);
            assert!(latest < number, "{id:?} was overtaken within its key");
        }
        Some(guard)
    }

    /// Counts it against its tenant's limit until the guard is dropped.
    pub fn take_slot(&self, ticket: &Ticket) -> Option<impl Sized + use<>> {
        let (id, tenant) = (ticket.id, self.tenant.filter(|_| !is_run_by_hand())?);
        let limit = ticket.round.plan.tenant_limits[usize::from(ticket.workload)]?;
        let (others, guard) = count_in(ticket, move |running| &running.by_tenant[tenant]);
        assert!(
            others < limit,
            "{id:?} runs beside {others} of its tenant's tasks"
        );
        Some(guard)
    }
}

/// Returns the count before, and a guard that restores it.
fn count_in<F: Fn(&Running) -> &AtomicUsize>(
    ticket: &Ticket,
    count: F,
) -> (usize, impl Sized + use<F>) {
    let (round, workload) = (Arc::clone(&ticket.round), usize::from(ticket.workload));
    (
        count(&round.books[workload].running).fetch_add(1, Relaxed),
        on_drop(move || _ = count(&round.books[workload].running).fetch_sub(1, Relaxed)),
    )
}

pub fn submit(player: &mut Player<'_>) -> Option<()> {
    for _ in 0..player.rng.u8(1..16) {
        let mut ticket = player.ticket()?;
        let tags = Tags::new(player, &mut ticket);
        let task = tags.apply(player.workload().task());
        let accepted = player.offer(ticket, |ticket| task.submit(tags.task(ticket)));
        player.keep(accepted);
    }
    Some(())
}

pub fn flood(player: &mut Player<'_>) -> Option<()> {
    for _ in 0..player.rng.u8(1..64) {
        let mut ticket = player.ticket()?;
        let tags = Tags::new(player, &mut ticket);
        let task = tags.apply(player.workload().task());
        player.offer(ticket, |ticket| {
            task.execute(move || _ = tags.run(ticket).redeem())
        });
    }
    Some(())
}

pub fn submit_with_options(player: &mut Player<'_>) -> Option<()> {
    let mut ticket = player.ticket()?;
    let tags = Tags::new(player, &mut ticket);
    let task = tags.apply(player.options(&mut ticket));
    let task = task.rejection_policy(plan::policy(&mut player.rng));
    let accepted = match player.rng.bool() {
        true => player.offer(ticket, |ticket| task.submit(tags.task(ticket))),
        false => player.offer(ticket, |ticket| {
            block_on(task.submit_async(tags.task(ticket)))
        }),
    };
    player.keep(accepted);
    Some(())
}

pub fn submit_with_permit(player: &mut Player<'_>) -> Option<()> {
    let permit = player.granted(block_on(player.workload().reserve()))?;
    let mut ticket = player.ticket()?;
    let tags = Tags::new(player, &mut ticket);
    let task = tags.apply(permit.task());
    let accepted = player.offer(ticket, |ticket| task.submit(tags.task(ticket)));
    player.keep(accepted);
    Some(())
}

pub fn reconfigure(player: &mut Player<'_>) -> Option<()> {
    let (workload, rng) = (player.workload(), &mut player.rng);
    let highest = player.round.plan.tenant_limits[player.target];
    let any = pick(rng, [None, Some(1), Some(3)]);
    let limit = highest.map(|top| rng.usize(1..=top)).or(any);
    unless_overbooked(workload.reconfigure(|config| {
        config.max_concurrency_per_tenant = limit;
        config.shares = pick(rng, [None, None, None, Some(1), Some(100), Some(10_000)]);
        config.reserved_threads = pick(rng, [0, 0, 1, 2]);
    }))
}

/// The reservation ends with its workload, while others' tasks may be waiting for those threads.
pub fn reserve_threads_briefly(player: &mut Player<'_>) -> Option<()> {
    let name = format!("brief-{:?}", std::thread::current().id());
    let builder = player.field.pool.workload(name);
    let _workload = unless_overbooked(builder.reserved_threads(player.rng.usize(1..=3)).build())?;
    submit(player)
}

/// Players do not agree on who reserves what, so a change may leave no thread to share.
pub fn unless_overbooked<T>(result: Result<T, ConfigError>) -> Option<T> {
    result
        .inspect_err(|error| assert!(error.to_string().contains("reserved_threads"), "{error}"))
        .ok()
}
