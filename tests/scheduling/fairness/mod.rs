//! Tenants, order keys, shares and reserved threads.

mod children;
mod numbers;
mod order_keys;
mod reservations;
mod setups;
mod shares;
mod tenants;
mod timesheet;
