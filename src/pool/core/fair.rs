//! Start-time fair queuing. It divides the threads' time among *accounts*: workloads or tenants.
//!
//! An account's *service* is the time that its tasks have run, those still running included, divided
//! by its shares. Its *key* adds an estimate for each running task, so that threads that come free
//! together do not all go to one account. Within a priority, the waiting account with the lowest key
//! is next.
//!
//! *Virtual time* is the lowest waiting key at the last start. An account that begins to wait is
//! raised to it, so idle time earns no credit. An account that is above it keeps that debt, up to
//! [`MEMORY`], so one that has a single long task at a time gets no more than its share.

use super::collections::Heap;
use crate::priority::Priority;
use crate::sync::Instant;

/// The shares of an account that sets none.
pub(super) const DEFAULT_SHARES: u32 = 100;
/// The most debt that an account keeps, in seconds for each of the tasks that it has run at once.
const MEMORY: f64 = 3.0;
/// Each run is charged this many seconds more, so that even empty tasks take turns.
const OVERHEAD: f64 = 1e-6;
/// The most keys that one choice brings up to date. The next choice goes on from there.
const REFRESHES: usize = 8;

pub(super) struct Account {
    service: f64,
    /// When `service` was last brought up to date.
    as_of: Instant,
    /// The sum of the running tasks' weights, and of their estimates in seconds.
    running: f64,
    estimated: f64,
    /// The most that `running` has been since it was last zero.
    peak: f64,
    /// The service that one second makes.
    scale: f64,
    /// The priority whose virtual time it is measured against.
    level: Priority,
    is_waiting: bool,
    /// It was raised to virtual time, and has not been served since.
    is_fresh: bool,
}

impl Default for Account {
    fn default() -> Self {
        Self {
            service: 0.0,
            as_of: Instant::START,
            running: 0.0,
            estimated: 0.0,
            peak: 0.0,
            scale: 1.0,
            level: Priority::Normal,
            is_waiting: false,
            is_fresh: false,
        }
    }
}

impl Account {
    pub(super) fn set_shares(&mut self, shares: Option<u32>) {
        self.scale = f64::from(DEFAULT_SHARES) / f64::from(shares.unwrap_or(DEFAULT_SHARES));
    }

    /// The default shares over its own.
    pub(super) fn scale(&self) -> f64 {
        self.scale
    }

    /// Counts a running task in, with a `sign` of 1, or out, with -1. That is all that an account with
    /// no rival needs.
    #[inline]
    pub(super) fn count(&mut self, charge: Charge, sign: f64) {
        self.running += sign * f64::from(charge.weight);
        self.estimated += sign * f64::from(charge.weight) * f64::from(charge.estimate);
    }

    fn key(&self) -> f64 {
        self.service + self.estimated * self.scale
    }
}

/// Where the accounts lie.
pub(super) trait Accounts {
    fn account(&mut self, id: u32) -> &mut Account;
}

/// What one running task is charged.
#[derive(Clone, Copy)]
pub(super) struct Charge {
    pub(super) weight: f32,
    /// How many seconds it is expected to take.
    pub(super) estimate: f32,
}

#[derive(Default)]
pub(super) struct Fair {
    /// A running task raises a key as time passes, so the keys here are lower bounds.
    waiting: Heap,
    virtual_time: [f64; 3],
}

/// A heap's key that puts higher priorities first, and then lower values of up to 62 bits.
pub(super) fn ranked(level: Priority, value: u64) -> u64 {
    (Priority::High as u64 - level as u64) << 62 | value
}

impl Fair {
    /// The account to serve next, as of the last `refresh`.
    pub(super) fn first(&self) -> Option<u32> {
        self.waiting.first().map(|(_, id)| id)
    }

    pub(super) fn waiting(&self) -> usize {
        self.waiting.len()
    }

    /// Makes sure that the first account is first by its present key.
    #[inline]
    pub(super) fn refresh(&mut self, accounts: &mut impl Accounts, now: Instant) {
        for _ in 0..REFRESHES {
            let Some(id) = self.first().filter(|_| self.waiting() > 1) else {
                return;
            };
            let account = accounts.account(id);
            if account.running == 0.0 || account.as_of == now {
                return;
            }
            self.update(id, account, Some(account.level), now);
        }
    }

    /// Notes the priority at which an account could start a task, if any. It follows each change.
    #[inline]
    pub(super) fn update(&mut self, id: u32, it: &mut Account, at: Option<Priority>, now: Instant) {
        let Some(level) = at else {
            if std::mem::take(&mut it.is_waiting) {
                self.waiting.remove(id);
            }
            return;
        };
        self.accrue(it, now);
        if !it.is_waiting || level != it.level {
            let debt = it.key() - self.virtual_time[it.level as usize];
            it.service += self.virtual_time[level as usize] + debt.max(0.0) - it.key();
            (it.level, it.is_waiting, it.is_fresh) = (level, true, debt <= 0.0);
        }
        // The bits of positive numbers are in the same order as the numbers.
        (self.waiting).set(id, ranked(level, it.key().max(0.0).to_bits() >> 1));
    }

    /// One of the account's tasks starts, in its turn or out of it.
    #[inline]
    pub(super) fn start(&mut self, it: &mut Account, charge: Charge, now: Instant) {
        self.accrue(it, now);
        let (weight, level) = (f64::from(charge.weight), it.level);
        let estimate = weight * f64::from(charge.estimate);
        let time = &mut self.virtual_time[level as usize];
        let first = self.waiting.first().map(|(key, _)| key ^ ranked(level, 0));
        if let Some(bits) = first.filter(|bits| bits >> 62 == 0) {
            *time = time.max(f64::from_bits(bits << 1));
        }
        // A stream of new accounts would otherwise hold virtual time still, and starve the old ones.
        if std::mem::take(&mut it.is_fresh) {
            *time += (estimate + OVERHEAD) * it.scale / (self.waiting.len() + 1) as f64;
        }
        it.service += OVERHEAD * it.scale;
        it.peak *= f64::from(it.running > 0.0);
        it.count(charge, 1.0);
        it.peak = it.peak.max(it.running);
    }

    /// A task that was started with this charge has left its thread.
    #[inline]
    pub(super) fn stop(&mut self, it: &mut Account, charge: Charge, now: Instant) {
        self.accrue(it, now);
        it.count(charge, -1.0);
    }

    /// For an account that is served on other grounds, and is to gather neither credit nor debt.
    pub(super) fn forgive(&mut self, it: &mut Account, now: Instant) {
        self.accrue(it, now);
        it.service += self.virtual_time[it.level as usize] - it.key();
    }

    #[inline]
    fn accrue(&self, it: &mut Account, now: Instant) {
        if it.running > 0.0 && it.as_of < now {
            let rate = it.running * it.scale;
            let most = self.virtual_time[it.level as usize] + MEMORY * rate.max(it.peak * it.scale);
            it.service = most.min(it.service + now.seconds_since(it.as_of) * rate);
        }
        it.as_of = now;
    }
}
