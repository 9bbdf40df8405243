//! A fair queue: it divides the threads' time among *accounts*, which are workloads or tenants.
//!
//! An account's *service* is the time that its tasks have run, those still running included, divided
//! by its shares. Its *key* adds an estimate for each running task, so that threads that come free
//! together do not all go to one account. The waiting account with the lowest key is next.
//!
//! *Virtual time* is the key of the account that was served last. An account that begins to wait is
//! raised to it, so idle time earns no credit. It is also brought within a few tasks of it, so time
//! that nobody else wanted is no debt.

use std::collections::BTreeSet;

use crate::sync::Instant;

/// The shares of an account that sets none.
pub(super) const DEFAULT_SHARES: u32 = 100;
/// A nanosecond is this much service for an account with one share.
const SCALE: u32 = 1 << 24;
/// Each run is charged this many nanoseconds more, so that even empty tasks take turns.
const OVERHEAD: u64 = 1000;
/// An estimate is the mean of about this many runs.
const SAMPLES: u64 = 8;
/// The most debt that an account keeps, in estimates for each running task and one more.
const DEBT: i128 = 4;
/// The most keys that one change brings up to date. The next change goes on from there.
const REFRESHES: usize = 8;

/// What an account asks for and has.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Demand {
    /// It has a task that could start.
    pub(super) waiting: bool,
    pub(super) running: usize,
    pub(super) shares: u32,
}

#[derive(Default)]
pub(super) struct Fair {
    accounts: Vec<Option<Account>>,
    /// The waiting accounts. A running task raises a key as time passes, so these are lower bounds.
    waiting: BTreeSet<Entry>,
    last_serial: u64,
    virtual_time: i128,
    /// The estimate that a new account starts with.
    typical: Mean,
}

/// A key, a serial number that puts equal keys in order of arrival, and the account.
type Entry = (i128, u64, usize);

struct Account {
    demand: Demand,
    service: i128,
    /// When `service` was last brought up to date.
    as_of: Instant,
    /// The nanoseconds of threads' time that it has used since one of its tasks last ended. On
    /// average that is one task's length, however many run at once.
    used: u64,
    estimate: Mean,
    entry: Option<Entry>,
    /// It has yet to be served.
    is_new: bool,
}

/// A moving mean, in nanoseconds.
#[derive(Clone, Copy, Default)]
struct Mean {
    value: u64,
    samples: u64,
}

impl Mean {
    fn add(&mut self, sample: u64) {
        self.samples = SAMPLES.min(self.samples + 1);
        self.value = self.value - self.value / self.samples + sample / self.samples;
    }
}

impl Account {
    fn cost(&self, nanos: u64) -> i128 {
        i128::from(nanos) * i128::from(SCALE / self.demand.shares)
    }

    fn per_task(&self) -> i128 {
        self.cost(self.estimate.value.saturating_add(OVERHEAD))
    }

    fn key(&self) -> i128 {
        // Tasks that have outlasted the estimate are taken to go on for as long again.
        let estimated = self.demand.running as i128 * self.per_task();
        self.service + estimated.max(self.cost(self.used))
    }

    fn most_debt(&self) -> i128 {
        DEBT * (self.demand.running as i128 + 1) * self.per_task()
    }

    fn accrue(&mut self, now: Instant) {
        let used = (now.nanos_since(self.as_of)).saturating_mul(self.demand.running as u64);
        self.service += self.cost(used);
        (self.used, self.as_of) = (self.used.saturating_add(used), now);
    }
}

impl Fair {
    /// The account to serve next.
    pub(super) fn first(&self) -> Option<usize> {
        self.waiting.first().map(|&(.., id)| id)
    }

    /// Notes what an account asks for now. A rise in its running tasks means that it was served.
    #[inline]
    pub(super) fn set(&mut self, id: usize, demand: Demand, now: impl FnOnce() -> Instant) {
        let changed = match self.accounts.get(id) {
            Some(Some(account)) => account.demand != demand,
            _ => demand.waiting || demand.running > 0,
        };
        if changed {
            self.change(id, demand, now());
        }
    }

    fn change(&mut self, id: usize, demand: Demand, now: Instant) {
        let mut account = self.take(id).unwrap_or(Account {
            demand: Demand {
                waiting: false,
                running: 0,
                ..demand
            },
            service: self.virtual_time,
            as_of: now,
            used: 0,
            estimate: Mean {
                samples: 0,
                ..self.typical
            },
            entry: None,
            is_new: true,
        });
        account.accrue(now);
        let before = account.demand;
        if demand.running > before.running {
            self.serve(&mut account);
        } else if demand.running < before.running {
            let sample = std::mem::take(&mut account.used);
            account.estimate.add(sample);
            self.typical.add(sample);
        }
        account.demand = demand;
        self.refresh(now);
        if demand.waiting && !before.waiting {
            let (start, key) = (self.start_key(), account.key());
            // Tasks that are still running are never forgiven.
            let debt = account.most_debt() + 2 * account.cost(account.used);
            let debt = if account.is_new { 0 } else { debt };
            account.service += key.clamp(start, start + debt) - key;
        }
        self.put(id, account);
    }

    fn serve(&mut self, account: &mut Account) {
        self.virtual_time = match std::mem::take(&mut account.is_new) {
            true => self.virtual_time.max(account.key()),
            false => account.key(),
        };
        account.service += account.cost(OVERHEAD);
    }

    /// Virtual time, corrected for what the first waiting account has run since anybody was served.
    fn start_key(&self) -> i128 {
        match self.first().and_then(|id| self.accounts[id].as_ref()) {
            Some(first) if !first.is_new => {
                (self.virtual_time).clamp(first.key() - first.most_debt(), first.key())
            }
            _ => self.virtual_time,
        }
    }

    /// Makes sure that the first account is first by its present key.
    fn refresh(&mut self, now: Instant) {
        for _ in 0..REFRESHES {
            let is_stale = |it: &Account| it.demand.running > 0 && it.as_of < now;
            let first = self.first();
            let stale = first.filter(|&id| self.accounts[id].as_ref().is_some_and(is_stale));
            let Some((id, mut account)) = stale.and_then(|id| Some((id, self.take(id)?))) else {
                return;
            };
            account.accrue(now);
            self.put(id, account);
        }
    }

    /// Has an account that is served on other grounds begin its wait anew at the next `set`, so that
    /// it gathers neither credit nor debt meanwhile.
    pub(super) fn interrupt(&mut self, id: usize) {
        if let Some(mut account) = self.take(id) {
            account.demand.waiting = false;
            self.put(id, account);
        }
    }

    /// Forgets an account.
    pub(super) fn close(&mut self, id: usize) {
        // Its debt goes with it. Virtual time takes a part of that, or a stream of new accounts would
        // hold it still and starve the old ones.
        if let Some(account) = self.take(id) {
            let debt = (account.service - self.virtual_time).max(account.per_task());
            self.virtual_time += debt / (self.waiting.len() as i128 + 1);
        }
    }

    /// Forgets every account.
    pub(super) fn clear(&mut self) {
        self.accounts.clear();
        self.waiting.clear();
    }

    fn take(&mut self, id: usize) -> Option<Account> {
        let mut account = self.accounts.get_mut(id)?.take()?;
        _ = account.entry.take().map(|it| self.waiting.remove(&it));
        Some(account)
    }

    fn put(&mut self, id: usize, mut account: Account) {
        if account.demand.waiting {
            self.last_serial += 1;
            let entry = (account.key(), self.last_serial, id);
            self.waiting.insert(*account.entry.insert(entry));
        }
        if self.accounts.len() <= id {
            self.accounts.resize_with(id + 1, || None);
        }
        self.accounts[id] = Some(account);
    }
}

#[cfg(test)]
mod tests;
