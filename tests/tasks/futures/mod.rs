//! Futures as tasks: their polls and drops, counted exactly, alone and with every other feature.

mod admission;
mod awaiting;
mod ending;
mod joining;
mod polling;
mod remote;
mod scheduling;
mod storm;
mod suspended;
mod yielding;
