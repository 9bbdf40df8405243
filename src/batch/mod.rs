//! Many tasks at once. Each kind is a thin layer over a [`Batch`](tracker::Batch).

mod erase;
mod error;
mod group;
mod invoke;
mod map;
mod scope;
mod tracker;
mod unfinished;

pub use erase::{Scope, ScopedHandle};
pub use error::{AllFailed, BatchError};
pub use group::{Group, GroupTaskId};
pub use map::{Map, MapUnordered};
