//! Which task goes first.

use std::fmt;
use std::str::FromStr;

use crate::error::ConfigError;
use crate::spelling;

/// How urgent a workload or a task is. A free thread takes the highest priority that can start.
///
/// Priorities are strict: `Low` tasks wait for as long as higher ones keep every thread busy.
///
/// # Examples
///
/// ```
/// # use workyard::*;
/// assert!(Priority::High > Priority::default());
/// assert_eq!("low".parse(), Ok(Priority::Low));
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Priority {
    /// Runs when nothing else can.
    Low,
    /// The default.
    #[default]
    Normal,
    /// Goes ahead of the backlog, and starts a thread rather than wait for one.
    High,
}

impl Priority {
    /// Every level, lowest first, so that `level as usize` is its index.
    pub(crate) const ALL: [Self; 3] = [Self::Low, Self::Normal, Self::High];

    /// The highest level of which this is true.
    #[inline(always)]
    pub(crate) fn highest(is_present: impl Fn(Self) -> bool) -> Option<Self> {
        let levels = [Self::High, Self::Normal, Self::Low];
        levels.into_iter().find(|&it| is_present(it))
    }

    /// The levels from the highest down to this one.
    #[inline]
    pub(crate) fn and_above(self) -> impl Iterator<Item = Self> {
        Self::ALL[self as usize..].iter().rev().copied()
    }
}

impl fmt::Display for Priority {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Low => "low",
            Self::Normal => "normal",
            Self::High => "high",
        })
    }
}

impl FromStr for Priority {
    type Err = ConfigError;

    fn from_str(text: &str) -> Result<Self, ConfigError> {
        spelling::choose("priority", text, &Self::ALL)
    }
}

/// The most shares that a workload or a tenant may have.
pub(crate) const MOST_SHARES: u32 = 10_000;
