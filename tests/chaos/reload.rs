//! The move that applies a whole service's settings.

use workyard::Settings;

use crate::fairness::{randomize, unless_overbooked};
use crate::plan;
use crate::player::Player;

/// Only settings that are invalid in another part have this `queue_capacity`.
const NEVER_APPLIED: usize = 777;

pub fn apply(player: &mut Player<'_>) -> Option<()> {
    let (pool, mut settings) = (&player.field.pool, settings(player));
    if player.rng.u8(..8) == 0 {
        settings.pool.queue_capacity = NEVER_APPLIED;
        settings.workload("unfit").reserved_threads = settings.pool.max_threads;
        assert!(pool.apply(&settings).is_err(), "{settings:?} is applied");
        assert_ne!(pool.config().queue_capacity, NEVER_APPLIED);
        assert!(pool.find_workload("unfit").is_none());
        return Some(());
    }
    unless_overbooked(pool.apply(&settings))?;
    for name in settings.workloads.keys() {
        assert!(pool.find_workload(name).is_some(), "{name} is not built");
    }
    Some(())
}

/// They keep within the limits that the round's tasks check.
fn settings(player: &mut Player<'_>) -> Settings {
    let (round, rng) = (player.round, &mut player.rng);
    let plan = &round.plan;
    let mut settings = Settings::from(plan::config(rng, plan.scheduler, plan.kind));
    for (index, books) in round.books.iter().enumerate() {
        let limit = books.highest_limit.map(|top| rng.usize(1..=top));
        let mut config = plan::workload_config(rng, limit, plan.kind);
        randomize(rng, &mut config, plan.tenant_limits[index]);
        // With a reservation in most workloads, few settings would leave a thread to share.
        if rng.u8(..4) > 0 {
            config.reserved_threads = 0;
        }
        let may_be_left_out = limit.or(plan.tenant_limits[index]).is_none();
        if index == 0 {
            settings.priority = config.priority;
            settings.shares = config.shares;
            settings.reserved_threads = config.reserved_threads;
            settings.max_concurrency_per_tenant = config.max_concurrency_per_tenant;
            settings.tenants = config.tenants;
        } else if !may_be_left_out || rng.bool() {
            settings.workloads.insert(format!("w{}", index - 1), config);
        }
    }
    if rng.bool() {
        settings.workload("unused");
    }
    settings
}
