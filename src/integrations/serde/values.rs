//! The spellings of numbers, bounds, times and switches.

use std::str::FromStr;
use std::time::Duration;

use serde::{Serialize, Serializer};

use crate::error::ConfigError;
use crate::spelling::{self, spells};

const UNBOUNDED: &str = "unbounded";

pub(super) fn count<N: FromStr>(key: &'static str, text: &str) -> Result<N, ConfigError> {
    let digits = text.trim().replace('_', "");
    digits
        .parse()
        .map_err(|_| bad(key, text, "write a whole number in digits alone, such as 8"))
}

pub(super) fn capacity(key: &'static str, text: &str) -> Result<usize, ConfigError> {
    Ok(bound(key, text)?.unwrap_or(usize::MAX))
}

/// A limit is optional, so unlike a capacity it can be null: "none" could also mean "no queue".
pub(super) fn limit(key: &'static str, text: &str) -> Result<Option<usize>, ConfigError> {
    if spells_any(text, &["null", "none"]) {
        return Ok(None);
    }
    bound(key, text)
}

pub(super) fn shares(key: &'static str, text: &str) -> Result<Option<u32>, ConfigError> {
    if spells_any(text, &["null", "none"]) {
        return Ok(None);
    }
    let mend = |_| {
        bad(
            key,
            text,
            "write a whole number from 1 to 10000, in digits alone",
        )
    };
    count(key, text).map(Some).map_err(mend)
}

fn bound(key: &'static str, text: &str) -> Result<Option<usize>, ConfigError> {
    if spells_any(text, &[UNBOUNDED, "unlimited"]) {
        return Ok(None);
    }
    let mend = |_| {
        bad(
            key,
            text,
            "write a whole number in digits alone, or \"unbounded\"",
        )
    };
    count(key, text).map(Some).map_err(mend)
}

pub(super) fn time(key: &'static str, text: &str) -> Result<Duration, ConfigError> {
    spelling::parse_duration(text).map_err(|error| {
        bad(
            key,
            text,
            &format!("{error}; write a time such as \"1m 30s\", or \"never\""),
        )
    })
}

pub(super) fn switch(key: &'static str, text: &str) -> Result<bool, ConfigError> {
    if spells_any(text, &["true", "yes", "on", "1"]) {
        Ok(true)
    } else if spells_any(text, &["false", "no", "off", "0"]) {
        Ok(false)
    } else {
        Err(bad(key, text, "write true or false"))
    }
}

fn spells_any(text: &str, words: &[&str]) -> bool {
    // Hyphens are ignored between words, but a leading one is a minus sign.
    !text.trim().starts_with('-') && words.iter().any(|word| spells(text, word))
}

fn bad(key: &'static str, text: &str, mend: &str) -> ConfigError {
    ConfigError::new(key, format!("is {text:?}: {mend}"))
}

/// Writes what [`count`] reads.
pub(super) struct Count(pub(super) usize);

impl Serialize for Count {
    fn serialize<S: Serializer>(&self, sink: S) -> Result<S::Ok, S::Error> {
        // TOML's integers are signed.
        match i64::try_from(self.0) {
            Ok(_) => self.0.serialize(sink),
            Err(_) => sink.collect_str(&self.0),
        }
    }
}

/// Writes what [`capacity`] and [`limit`] read.
pub(super) struct Bound(pub(super) Option<usize>);

impl Bound {
    pub(super) fn of_queue(capacity: usize) -> Self {
        Self((capacity != usize::MAX).then_some(capacity))
    }
}

impl Serialize for Bound {
    fn serialize<S: Serializer>(&self, sink: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            None => sink.serialize_str(UNBOUNDED),
            Some(count) => Count(count).serialize(sink),
        }
    }
}
