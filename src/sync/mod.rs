//! Every lock, atomic, thread, stack and clock that the crate uses, so that loom can replace them.

mod event;
mod instant;
#[cfg_attr(workyard_loom, path = "../../tests/loom/primitives/mod.rs")]
mod primitives;
mod wait;

pub(crate) use event::{Event, Listener};
pub(crate) use instant::Instant;
pub(crate) use primitives::*;
pub(crate) use wait::{Deadline, Parker, block_until, deadline_after, earlier, park_until};
