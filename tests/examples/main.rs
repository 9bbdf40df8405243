//! The examples, run as programs.
#![cfg(unix)]

#[path = "../common/mod.rs"]
mod common;

mod checksum;
mod example;
mod service;
