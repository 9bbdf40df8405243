//! Locking the pools that a search for a deadlock passes through.

use super::core::{Finding, Suspect, find_deadlock};
use super::{Pool, downcast};
use crate::unwind;

/// It begins with the suspect's pool, and starts again whenever it needs another.
pub(super) fn search(home: &Pool, suspect: Suspect) {
    let mut pools = vec![home.shared()];
    loop {
        let mut locks = Vec::from_iter(pools.iter().map(|it| it.lock()));
        let ids = pools.iter().map(|it| it.id());
        let mut cores = Vec::from_iter(ids.zip(locks.iter_mut().map(|it| &mut **it)));
        let position = pools.partition_point(|it| it.rank < home.rank);
        let finding = find_deadlock(&mut cores, position, suspect);
        if let Finding::Deadlock(pool, cure) = finding {
            locks[pool].revoke(None);
            locks[pool].apply(cure);
        }
        let actions = Vec::from_iter(locks.into_iter().map(|mut it| it.release()));
        (pools.iter().zip(actions)).for_each(|(pool, actions)| (pool.perform)(pool, actions));
        let Finding::Needs(address) = finding else {
            break;
        };
        let Some(pool) = address.pool.upgrade() else {
            break;
        };
        pools.push(downcast(pool));
        pools.sort_by_key(|it| it.rank);
    }
    unwind::discard(pools);
}
