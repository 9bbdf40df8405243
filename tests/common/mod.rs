//! What the integration tests share: ways to order threads without sleeping, to count drops and
//! wakes, and to fail instead of hanging.

// Each test binary uses its own part of this module.
#![allow(dead_code, unused_imports)]

mod asserts;
mod futures;
#[cfg(target_os = "linux")]
mod linux;
mod pools;
mod probes;
mod process;
mod threads;
mod waiting;
mod ways;

pub(crate) use asserts::*;
pub use futures::*;
#[cfg(target_os = "linux")]
pub use linux::*;
pub use pools::*;
pub use probes::*;
pub use process::*;
pub use threads::*;
pub use waiting::*;
pub use ways::*;
