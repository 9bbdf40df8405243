//! Tenants, order keys, shares and reserved threads.

#[path = "../common/mod.rs"]
mod common;

mod order_keys;
mod reservations;
mod setups;
mod shares;
mod tenants;
mod timesheet;
