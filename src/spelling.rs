//! Reading settings as people write them.

use std::fmt::Display;
use std::time::Duration;

use humantime::DurationError;

use crate::error::ConfigError;

/// Whether `text` is `name` in any case, with hyphens, underscores, spaces or nothing between words.
pub(crate) fn spells(text: &str, name: &str) -> bool {
    fn letters(text: &str) -> impl Iterator<Item = char> {
        let significant = |c: &char| !(c.is_whitespace() || matches!(c, '-' | '_'));
        text.chars()
            .filter(significant)
            .map(|c| c.to_ascii_lowercase())
    }
    letters(text).eq(letters(name))
}

/// The choice whose `Display` form `text` spells.
pub(crate) fn choose<T: Display + Copy>(
    field: &'static str,
    text: &str,
    choices: &[T],
) -> Result<T, ConfigError> {
    let names: Vec<String> = choices.iter().map(T::to_string).collect();
    if let Some(index) = names.iter().position(|name| spells(text, name)) {
        return Ok(choices[index]);
    }
    let mend = format!("use one of {}", names.join(", "));
    Err(ConfigError::unreadable(field, text, &mend))
}

/// Reads `"1m 30s"` and the like, or `"never"` for `Duration::MAX`. An error says why the text is no time.
pub(crate) fn parse_duration(text: &str) -> Result<Duration, String> {
    if spells(text, "never") {
        return Ok(Duration::MAX);
    }
    // The terms are added here because humantime panics on some sums that overflow.
    let (mut rest, mut total) = (text.trim(), Duration::ZERO);
    loop {
        let unit = rest.find(char::is_alphabetic).unwrap_or(rest.len());
        let next_number = rest[unit..].find(|c: char| c.is_ascii_digit());
        let (term, after) = rest.split_at(next_number.map_or(rest.len(), |at| unit + at));
        total = total
            .checked_add(parse_term(term.trim_end())?)
            .ok_or("the time is too long")?;
        if after.is_empty() {
            return Ok(total);
        }
        rest = after;
    }
}

/// Reads one number with its unit.
fn parse_term(term: &str) -> Result<Duration, String> {
    let time = humantime::parse_duration(term).map_err(|error| match error {
        // These give an offset into the term, which would mislead in a longer text.
        DurationError::InvalidCharacter(_) | DurationError::NumberExpected(_) => {
            format!("{term:?} is not a number and a unit")
        }
        error => error.to_string(),
    })?;
    // humantime skips spaces between digits. That is right for "1 000ms", but makes 130 s of "1 30s".
    let digits = |word: &str| word.bytes().take_while(u8::is_ascii_digit).count();
    let mut later_words = term.split_whitespace().skip(1);
    if later_words.any(|word| !matches!(digits(word), 0 | 3)) {
        return Err("a number has no unit".to_owned());
    }
    Ok(time)
}

/// Writes what [`parse_duration`] reads.
pub(crate) fn format_duration(time: Duration) -> String {
    match time {
        Duration::MAX => "never".to_owned(),
        _ => humantime::format_duration(time).to_string(),
    }
}
