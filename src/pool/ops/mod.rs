//! What can be done with a pool. Each operation takes the pool's lock, changes its components, and
//! acts on the result once the lock is released.

// From the bottom up: each group uses only those above it.
mod report;
mod settle;

mod lock;
mod reference;
pub(crate) mod watch;

mod abort;
mod acquire;
mod adapt;
mod enqueue;
mod obstacle;
mod run;
mod spawn;

mod reject;
mod spare;

mod help;
pub(crate) mod reconfigure;
pub(crate) mod shutdown;
pub(crate) mod submit;
mod timer;
mod worker;

mod driver;
mod host;
pub(crate) mod open;

pub(crate) use acquire::{Acquire, Reservation};
pub(crate) use driver::DriverLoop;
pub(crate) use reference::WorkloadRef;
pub(crate) use report::publish;
pub(super) use run::Started;
