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
    Ok(bound(key, text)?.or_max())
}

/// A limit is optional, so unlike a capacity it can be null: "none" could also mean "no queue".
pub(super) fn limit(key: &'static str, text: &str) -> Result<Option<Bound>, ConfigError> {
    unless_null(text, || bound(key, text))
}

pub(super) fn shares(key: &'static str, text: &str) -> Result<Option<u32>, ConfigError> {
    let mend = "write a whole number from 1 to 10000, in digits alone";
    unless_null(text, || count(key, text).map_err(|_| bad(key, text, mend)))
}

fn unless_null<T>(
    text: &str,
    read: impl FnOnce() -> Result<T, ConfigError>,
) -> Result<Option<T>, ConfigError> {
    (!spells_any(text, &["null", "none"]))
        .then(read)
        .transpose()
}

fn bound(key: &'static str, text: &str) -> Result<Bound, ConfigError> {
    if spells_any(text, &[UNBOUNDED, "unlimited"]) {
        return Ok(Bound(None));
    }
    let mend = "write a whole number in digits alone, or \"unbounded\"";
    let count = count(key, text).map_err(|_| bad(key, text, mend))?;
    Ok(Bound(Some(count)))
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

/// A number, or `None` for no bound.
#[derive(Clone, Copy)]
pub(super) struct Bound(pub(super) Option<usize>);

impl Bound {
    pub(super) fn unless_max(count: usize) -> Self {
        Self((count != usize::MAX).then_some(count))
    }

    pub(super) fn or_max(self) -> usize {
        self.0.unwrap_or(usize::MAX)
    }
}

impl Serialize for Bound {
    fn serialize<S: Serializer>(&self, sink: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            None => sink.serialize_str(UNBOUNDED),
            // TOML's integers are signed.
            Some(count) if i64::try_from(count).is_err() => sink.collect_str(&count),
            Some(count) => count.serialize(sink),
        }
    }
}
