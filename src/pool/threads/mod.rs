//! The pool's threads: how many there are, how many there should be, and when they are gone.

mod exits;
mod roster;
pub(super) mod sizing;
mod spares;

pub(super) use exits::{ExitGuard, Exits};
pub(super) use roster::{Roster, SpawnTicket};
pub(super) use spares::Spares;
