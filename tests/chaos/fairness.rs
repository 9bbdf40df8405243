//! Moves with tenants, order keys, shares and reserved threads, and what their tasks check.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use fastrand::Rng;
use workyard::{ConfigError, TaskBuilder, TenantConfig, WorkloadConfig};

use crate::common::{block_on, on_drop};
use crate::ledger::Fact;
use crate::plan::{self, MOST_WORKLOADS, pick};
use crate::player::Player;
use crate::ticket::{Quirk, Receipt, Ticket, is_run_by_hand};

const KEYS: usize = 3;
const TENANTS: [&str; 3] = ["acme", "globex", "initech"];
const SHARES: [Option<u32>; 6] = [None, None, None, Some(1), Some(100), Some(10_000)];

/// How many of a workload's tasks are running. `Relaxed`, for the reason that the ledger is.
#[derive(Default)]
pub struct Running {
    by_key: [AtomicUsize; KEYS],
    by_tenant: [AtomicUsize; TENANTS.len()],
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
    /// Whether the tenant is given as a name. It is the same tenant either way.
    is_named: bool,
    shares: Option<u32>,
    key: Option<usize>,
    /// `None` for a task that is accepted at some later time.
    number: Option<usize>,
    progress: Arc<Progress>,
}

impl Tags {
    pub fn new(player: &mut Player<'_>, ticket: &mut Ticket) -> Self {
        let (calm, rng) = (player.round.calm(), &mut player.rng);
        // A task that holds a turn and waits for others may deadlock by right. One that ends at
        // once would seldom be caught running beside another.
        if ticket.quirk == Quirk::Nests || rng.u16(..16 * calm) == 0 {
            ticket.quirk = pick(rng, [Quirk::Yields, Quirk::Sleeps]);
        }
        let tenant = (rng.u8(..4) > 0).then(|| rng.usize(..TENANTS.len()));
        let key = rng.bool().then(|| rng.usize(..KEYS));
        if tenant.or(key).is_some() {
            player.round.ledger.note_again(ticket.id, Fact::HasOptions);
        }
        let is_named = rng.u16(..2 * calm) == 0;
        Self {
            tenant,
            is_named,
            shares: pick(rng, SHARES).filter(|_| is_named),
            key,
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
            task = match self.is_named {
                true => task.named_tenant(TENANTS[tenant]),
                false => task.tenant(TENANTS[tenant]),
            };
        }
        if let Some(shares) = self.shares {
            task = task.tenant_shares(shares);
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
    (0..player.rng.u8(1..64)).try_for_each(|_| execute(player))
}

/// One task with no handle. It is `None` only if the round has had all of its tasks.
pub fn execute(player: &mut Player<'_>) -> Option<()> {
    let mut ticket = player.ticket()?;
    let tags = Tags::new(player, &mut ticket);
    let task = tags.apply(player.workload().task());
    player.offer(ticket, |ticket| {
        task.execute(move || _ = tags.run(ticket).redeem())
    });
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
    unless_overbooked(workload.reconfigure(|config| randomize(rng, config, highest)))
}

/// Sets how the threads are divided. No tenant's limit is above `highest`.
pub fn randomize(rng: &mut Rng, config: &mut WorkloadConfig, highest: Option<usize>) {
    let limit = |rng: &mut Rng| match highest {
        Some(top) => Some(rng.usize(1..=top)),
        None => pick(rng, [None, Some(1), Some(3)]),
    };
    config.max_concurrency_per_tenant = limit(rng);
    config.shares = pick(rng, SHARES);
    config.reserved_threads = pick(rng, [0, 0, 1, 2]);
    config.tenants.clear();
    for name in TENANTS {
        if rng.u8(..3) == 0 {
            let mut tenant = TenantConfig::default();
            (tenant.shares, tenant.max_concurrency) = (pick(rng, SHARES), limit(rng));
            config.tenants.insert(name.into(), tenant);
        }
    }
}

/// It hits other players' tasks too, wherever they are.
pub fn cancel_tenant(player: &mut Player<'_>) -> Option<()> {
    submit(player);
    player
        .workload()
        .cancel_tenant(pick(&mut player.rng, TENANTS));
    Some(())
}

pub fn list_tenants(player: &mut Player<'_>) -> Option<()> {
    let tenants = player.workload().tenants();
    let is_sorted = tenants.is_sorted_by(|one, next| one.recent_threads >= next.recent_threads);
    assert!(is_sorted, "the heaviest is not first: {tenants:?}");
    let highest = player.round.plan.tenant_limits[player.target];
    for (at, tenant) in tenants.iter().enumerate() {
        let is_repeated =
            tenant.name.is_some() && tenants[..at].iter().any(|it| it.name == tenant.name);
        assert!(!is_repeated, "a tenant is listed twice: {tenants:?}");
        assert!(
            highest.is_none_or(|top| tenant.active <= top),
            "{tenant:?} is above {highest:?}"
        );
    }
    Some(())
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
