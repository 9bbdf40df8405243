//! The spellings of numbers, bounds, times and switches.

use std::str::FromStr;
use std::time::Duration;

use crate::error::ConfigError;
use crate::spelling::{self, spells};

pub(super) const UNBOUNDED: &str = "unbounded";

pub(super) fn count<N: FromStr>(key: &'static str, text: &str) -> Result<N, ConfigError> {
    number(key, text, "write a whole number in digits alone, such as 8")
}

pub(super) fn shares(key: &'static str, text: &str) -> Result<u32, ConfigError> {
    let mend = "write a whole number from 1 to 10000, in digits alone";
    number(key, text, mend)
}

/// A number, or `None` for no bound.
pub(super) fn bound(key: &'static str, text: &str) -> Result<Option<usize>, ConfigError> {
    if spells_any(text, &[UNBOUNDED, "unlimited"]) {
        return Ok(None);
    }
    let mend = "write a whole number in digits alone, or \"unbounded\"";
    number(key, text, mend).map(Some)
}

fn number<N: FromStr>(key: &'static str, text: &str, mend: &str) -> Result<N, ConfigError> {
    let number = text.trim().replace('_', "").parse();
    number.map_err(|_| ConfigError::unreadable(key, text, mend))
}

pub(super) fn is_null(text: &str) -> bool {
    spells_any(text, &["null", "none"])
}

pub(super) fn time(key: &'static str, text: &str) -> Result<Duration, ConfigError> {
    spelling::parse_duration(text).map_err(|error| {
        let mend = format!("{error}; write a time such as \"1m 30s\", or \"never\"");
        ConfigError::unreadable(key, text, &mend)
    })
}

pub(super) fn switch(key: &'static str, text: &str) -> Result<bool, ConfigError> {
    if spells_any(text, &["true", "yes", "on", "1"]) {
        Ok(true)
    } else if spells_any(text, &["false", "no", "off", "0"]) {
        Ok(false)
    } else {
        Err(ConfigError::unreadable(key, text, "write true or false"))
    }
}

fn spells_any(text: &str, words: &[&str]) -> bool {
    // Hyphens are ignored between words, but a leading one is a minus sign.
    !text.trim().starts_with('-') && words.iter().any(|word| spells(text, word))
}
