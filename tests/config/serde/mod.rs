//! Settings read from and written to TOML, JSON and YAML.
#![cfg(feature = "serde")]

mod formats;
mod reading;
mod sections;
mod stored;
mod writing;
