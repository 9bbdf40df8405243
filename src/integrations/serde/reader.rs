//! Reads a table of settings as pairs of key and text.
//!
//! A derived reader would not do: some formats leave the key out of its errors, and it would refuse
//! the quoted numbers that templates and environment variables produce. Errors are raised from
//! inside the visitors, which is where a format attaches its line and column.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::str::FromStr;

use serde::Deserializer;
use serde::de::{DeserializeSeed, Error, MapAccess, Visitor};

use super::table::{Kind, TENANT, Table, WORKLOAD};
use crate::error::ConfigError;

pub(super) fn read_table<'de, D: Deserializer<'de>>(
    source: D,
    kind: Kind,
) -> Result<Table, D::Error> {
    Section { kind, place: "" }.deserialize(source)
}

/// Reads a value that stands alone, and calls it `key` in errors.
pub(super) fn read_value<'de, D: Deserializer<'de>, T: FromStr<Err = ConfigError>>(
    source: D,
    key: &'static str,
) -> Result<T, D::Error> {
    let (place, parse) = ("", T::from_str);
    source.deserialize_str(Value { key, place, parse })
}

/// One table of a file.
#[derive(Clone, Copy)]
struct Section<'a> {
    kind: Kind,
    /// What its errors end with, to name its tenant and its workload.
    place: &'a str,
}

impl<'de> DeserializeSeed<'de> for Section<'_> {
    type Value = Table;

    fn deserialize<D: Deserializer<'de>>(self, source: D) -> Result<Table, D::Error> {
        source.deserialize_struct(self.kind.name, self.kind.keys, self)
    }
}

impl<'de> Visitor<'de> for Section<'_> {
    type Value = Table;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let keys = self.kind.keys.join(", ");
        write!(f, "a table with any of the keys {keys}{}", self.place)
    }

    fn visit_map<M: MapAccess<'de>>(self, mut entries: M) -> Result<Table, M::Error> {
        let (mut table, mut seen, place) = (Table::default(), Vec::new(), self.place);
        let (key, parse) = ("the name of a setting", |text: &str| self.kind.key(text));
        while let Some(key) = entries.next_key_seed(Value { key, place, parse })? {
            if seen.contains(&key) {
                let problem = format!("duplicate field `{key}`: keep one{place}");
                return Err(Error::custom(problem));
            }
            seen.push(key);
            let sections = |kind, whose| Sections(Section { kind, place }, key, whose);
            match key {
                "tenants" => {
                    table.tenants = entries.next_value_seed(sections(TENANT, "for tenant"))?
                }
                "workloads" => {
                    table.workloads = entries.next_value_seed(sections(WORKLOAD, "in workload"))?;
                }
                _ => {
                    let parse = |text: &str| table.set(key, text);
                    entries.next_value_seed(Value { key, place, parse })?;
                }
            }
        }
        Ok(table)
    }
}

/// Such sections by name, with the key that they are under and the words that go before a name.
struct Sections<'a>(Section<'a>, &'static str, &'static str);

impl<'de> DeserializeSeed<'de> for Sections<'_> {
    type Value = BTreeMap<String, Table>;

    fn deserialize<D: Deserializer<'de>>(self, source: D) -> Result<Self::Value, D::Error> {
        source.deserialize_map(self)
    }
}

impl<'de> Visitor<'de> for Sections<'_> {
    type Value = BTreeMap<String, Table>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self(Section { place, .. }, key, _) = self;
        write!(f, "a table for each name, as in [{key}.NAME]{place}")
    }

    fn visit_map<M: MapAccess<'de>>(self, mut entries: M) -> Result<Self::Value, M::Error> {
        let (Self(Section { kind, place }, _, whose), mut tables) = (self, BTreeMap::new());
        while let Some(name) = entries.next_key::<String>()? {
            let place = &format!(" ({whose} {name:?}){place}");
            let table = entries.next_value_seed(Section { kind, place })?;
            if tables.insert(name, table).is_some() {
                return Err(Error::custom(format!("duplicate section: keep one{place}")));
            }
        }
        Ok(tables)
    }
}

/// Any single value or key, handed to `parse` as text.
struct Value<'a, F> {
    key: &'static str,
    place: &'a str,
    parse: F,
}

impl<'de, T, P: Display, F: FnOnce(&str) -> Result<T, P>> DeserializeSeed<'de> for Value<'_, F> {
    type Value = T;

    fn deserialize<D: Deserializer<'de>>(self, source: D) -> Result<T, D::Error> {
        source.deserialize_any(self)
    }
}

impl<'de, T, P: Display, F: FnOnce(&str) -> Result<T, P>> Visitor<'de> for Value<'_, F> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a single value for {}{}", self.key, self.place)
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<T, E> {
        (self.parse)(text).map_err(|error| E::custom(format!("{error}{}", self.place)))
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
