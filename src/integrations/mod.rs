//! The optional features, one module each.

#[cfg(feature = "metrics")]
mod metrics;
#[cfg(feature = "serde")]
mod serde;
#[cfg(feature = "tokio")]
mod tokio;
#[cfg(feature = "tower")]
pub(crate) mod tower;

#[cfg(all(doctest, feature = "serde"))]
#[doc = include_str!("../../docs/config-file.md")]
mod config_file_page {}

#[cfg(all(doctest, feature = "metrics", feature = "tower"))]
#[doc = include_str!("../../docs/production.md")]
mod production_page {}

#[cfg(all(doctest, feature = "metrics", feature = "serde", feature = "tokio"))]
#[doc = include_str!("../../docs/guide.md")]
mod guide_page {}
