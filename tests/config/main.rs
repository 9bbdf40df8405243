//! A pool's settings, in code and in files.

#[path = "../common/mod.rs"]
mod common;

mod apply;
mod serde;
mod settings;
