//! The options of a task with no handle, in the smallest form that holds them.
//!
//! Services give nearly every task a span, a deadline or a time stamp. One word needs no allocation,
//! and all three fit a block that allocators free without a lock. Full [`Options`] do not.

use std::mem;

use parking_lot::Mutex;

use super::options::Details;
use super::{Options, Trace};
use crate::sync::{Deadline, Instant};

pub(crate) enum Extras {
    Options(Options),
    QueuedAt(Instant),
    Deadline(Instant),
    Common(Box<Common>),
}

pub(crate) struct Common {
    deadline: Deadline,
    queued_at: Option<Instant>,
    trace: Option<Trace>,
}

impl Default for Extras {
    #[inline]
    fn default() -> Self {
        Self::Options(Options::NONE)
    }
}

impl Extras {
    /// They are empty in the small forms, so use `deadline`, `queued_at` and `take_trace` for those.
    #[inline]
    pub(crate) fn options(&self) -> &Options {
        static NONE: Options = Options::NONE;
        match self {
            Self::Options(options) => options,
            _ => &NONE,
        }
    }

    #[inline(always)]
    pub(super) fn is_empty(&self) -> bool {
        matches!(self, Self::Options(options) if options.details().is_none())
    }

    #[inline]
    pub(super) fn deadline(&self) -> Deadline {
        match self {
            Self::Options(options) => options.deadline(),
            Self::QueuedAt(_) => None,
            Self::Deadline(at) => Some(*at),
            Self::Common(common) => common.deadline,
        }
    }

    #[inline]
    pub(super) fn queued_at(&self) -> Option<Instant> {
        match self {
            Self::Options(options) => options.queued_at(),
            Self::QueuedAt(at) => Some(*at),
            Self::Deadline(_) => None,
            Self::Common(common) => common.queued_at,
        }
    }

    #[inline]
    pub(super) fn take_trace(&mut self) -> Option<Trace> {
        match self {
            Self::Common(common) => common.trace.take(),
            _ => self.options().take_trace(),
        }
    }

    pub(crate) fn edit(&mut self) -> &mut Details {
        if !matches!(self, Self::Options(_)) {
            *self = Self::Options(mem::take(self).into_options());
        }
        match self {
            Self::Options(options) => options.edit(),
            _ => unreachable!("it has just become options"),
        }
    }

    #[inline]
    pub(crate) fn into_options(mut self) -> Options {
        if let Self::Options(options) = self {
            return options;
        }
        let mut options = Options::NONE;
        let details = options.edit();
        details.deadline = self.deadline();
        details.queued_at = Mutex::new(self.queued_at());
        details.trace = Mutex::new(self.take_trace());
        options
    }

    /// The common three, unless it has full options.
    #[inline]
    fn common(&mut self) -> Option<&mut Common> {
        if self.options().details().is_none() && !matches!(self, Self::Common(_)) {
            *self = Self::Common(Box::new(Common {
                deadline: self.deadline(),
                queued_at: self.queued_at(),
                trace: None,
            }));
        }
        match self {
            Self::Common(common) => Some(common),
            _ => None,
        }
    }

    #[inline]
    pub(crate) fn set_trace(&mut self, trace: Option<Trace>) {
        if trace.is_some() {
            match self.common() {
                Some(common) => common.trace = trace,
                None => self.edit().trace = Mutex::new(trace),
            }
        }
    }

    #[inline]
    pub(crate) fn set_deadline(&mut self, at: Instant) {
        if self.is_empty() {
            *self = Self::Deadline(at);
        } else if let Some(common) = self.common() {
            common.deadline = Some(at);
        } else {
            self.edit().deadline = Some(at);
        }
    }

    #[inline]
    pub(crate) fn set_queued_at(&mut self, at: Instant) {
        if self.is_empty() || matches!(self, Self::QueuedAt(_)) {
            *self = Self::QueuedAt(at);
        } else if let Some(common) = self.common() {
            common.queued_at = Some(at);
        } else {
            self.edit().queued_at = Mutex::new(Some(at));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn every_form_keeps_what_was_set() {
        let (stamp, limit) = (
            Instant::now(),
            Instant::now().saturating_add(Duration::from_secs(1)),
        );
        let steps: [&dyn Fn(&mut Extras); 4] = [
            &|it| it.set_queued_at(stamp),
            &|it| it.set_deadline(limit),
            &|it| it.set_trace(Some(Trace::default())),
            &|it| it.edit().fair = true,
        ];
        for first in 0..steps.len() {
            let mut extras = Extras::default();
            (first..first + steps.len()).for_each(|step| steps[step % steps.len()](&mut extras));
            assert_eq!(
                (extras.queued_at(), extras.deadline()),
                (Some(stamp), Some(limit))
            );
            assert!(extras.take_trace().is_some() && !extras.options().may_stay_local());
        }
    }
}
