//! Reads a table of settings as pairs of key and text.
//!
//! A derived reader would not do: some formats leave the key out of its errors, and it would refuse
//! the quoted numbers that templates and environment variables produce. Errors are raised from
//! inside the visitors, which is where a format attaches its line and column.

use std::fmt;
use std::str::FromStr;

use serde::Deserializer;
use serde::de::{DeserializeSeed, Error, MapAccess, Visitor};

use crate::error::ConfigError;

type Keys = &'static [&'static str];

/// Calls `set` once for each entry, with one of `keys` and the text of its value.
pub(super) fn read_table<'de, D: Deserializer<'de>>(
    source: D,
    name: &'static str,
    keys: Keys,
    set: impl FnMut(&'static str, &str) -> Result<(), ConfigError>,
) -> Result<(), D::Error> {
    source.deserialize_struct(name, keys, Table { keys, set })
}

/// Reads a value that stands alone, and calls it `key` in errors.
pub(super) fn read_value<'de, D: Deserializer<'de>, T: FromStr<Err = ConfigError>>(
    source: D,
    key: &'static str,
) -> Result<T, D::Error> {
    source.deserialize_str(Value {
        key,
        parse: T::from_str,
    })
}

struct Table<F> {
    keys: Keys,
    set: F,
}

impl<'de, F> Visitor<'de> for Table<F>
where
    F: FnMut(&'static str, &str) -> Result<(), ConfigError>,
{
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a table with any of the keys {}", self.keys.join(", "))
    }

    fn visit_map<M: MapAccess<'de>>(mut self, mut entries: M) -> Result<(), M::Error> {
        let mut seen = Vec::new();
        while let Some(key) = entries.next_key_seed(Key(self.keys))? {
            if seen.contains(&key) {
                return Err(Error::duplicate_field(key));
            }
            seen.push(key);
            let parse = |text: &str| (self.set)(key, text);
            entries.next_value_seed(Value { key, parse })?;
        }
        Ok(())
    }
}

/// One of these keys.
struct Key(Keys);

impl<'de> DeserializeSeed<'de> for Key {
    type Value = &'static str;

    fn deserialize<D: Deserializer<'de>>(self, source: D) -> Result<Self::Value, D::Error> {
        source.deserialize_identifier(self)
    }
}

impl Visitor<'_> for Key {
    type Value = &'static str;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the name of a setting")
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Self::Value, E> {
        let known = self.0.iter().copied().find(|&key| key == text);
        known.ok_or_else(|| E::unknown_field(&text.escape_debug().to_string(), self.0))
    }
}

/// Any single value, handed to `parse` as text.
struct Value<F> {
    key: &'static str,
    parse: F,
}

impl<'de, T, F: FnOnce(&str) -> Result<T, ConfigError>> DeserializeSeed<'de> for Value<F> {
    type Value = T;

    fn deserialize<D: Deserializer<'de>>(self, source: D) -> Result<T, D::Error> {
        source.deserialize_any(self)
    }
}

impl<'de, T, F: FnOnce(&str) -> Result<T, ConfigError>> Visitor<'de> for Value<F> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a single value for {}", self.key)
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<T, E> {
        (self.parse)(text).map_err(E::custom)
    }

    fn visit_bool<E: Error>(self, value: bool) -> Result<T, E> {
        self.visit_str(&value.to_string())
    }

    fn visit_i64<E: Error>(self, value: i64) -> Result<T, E> {
        self.visit_str(&value.to_string())
    }

    fn visit_u64<E: Error>(self, value: u64) -> Result<T, E> {
        self.visit_str(&value.to_string())
    }

    // `8.0` stays a fraction, and so an error: `1.000` may have meant one or a thousand.
    fn visit_f64<E: Error>(self, value: f64) -> Result<T, E> {
        self.visit_str(&format!("{value:?}"))
    }

    fn visit_unit<E: Error>(self) -> Result<T, E> {
        self.visit_str("null")
    }

    fn visit_none<E: Error>(self) -> Result<T, E> {
        self.visit_unit()
    }

    fn visit_some<D: Deserializer<'de>>(self, source: D) -> Result<T, D::Error> {
        source.deserialize_any(self)
    }
}
