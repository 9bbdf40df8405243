//! The pool's threads: how many there are, how many there should be, and when they are gone.

pub(super) mod adaptive;
mod exits;
mod roster;
mod sensors;
pub(super) mod sizing;
mod spares;
mod target;

pub(super) use exits::{ExitGuard, Exits};
pub(super) use roster::{Roster, SpawnTicket};
pub(super) use sensors::{Sensors, ThreadIds};
pub(super) use spares::Spares;
