//! The three formats behind one face.

use serde::Serialize;
use serde::de::DeserializeOwned;

#[derive(Clone, Copy, Debug)]
pub enum Format {
    Toml,
    Json,
    Yaml,
}

pub const FORMATS: [Format; 3] = [Format::Toml, Format::Json, Format::Yaml];

impl Format {
    pub fn read<T: DeserializeOwned>(self, text: &str) -> Result<T, String> {
        match self {
            // `message` leaves out the quoted line, which would name any key for free.
            Self::Toml => toml::from_str(text).map_err(|e| e.message().to_owned()),
            Self::Json => serde_json::from_str(text).map_err(|e| e.to_string()),
            Self::Yaml => serde_norway::from_str(text).map_err(|e| e.to_string()),
        }
    }

    pub fn write(self, value: &impl Serialize) -> Result<String, String> {
        match self {
            Self::Toml => toml::to_string(value).map_err(|e| e.to_string()),
            Self::Json => serde_json::to_string(value).map_err(|e| e.to_string()),
            Self::Yaml => serde_norway::to_string(value).map_err(|e| e.to_string()),
        }
    }

    /// Reads a file of one entry. Numbers, quoted strings and lists look alike in all three.
    pub fn read_entry<T: DeserializeOwned>(self, key: &str, value: &str) -> Result<T, String> {
        self.read(&match self {
            Self::Toml => format!("{key} = {value}"),
            Self::Json => format!("{{\"{key}\": {value}}}"),
            Self::Yaml => format!("{key}: {value}"),
        })
    }
}
