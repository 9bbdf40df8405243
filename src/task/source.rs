//! Where a task's code was written.

use std::any::type_name;

/// The name of a closure's or a future's type, in one word.
#[derive(Clone, Copy)]
pub(crate) struct Source(fn() -> &'static str);

impl Source {
    pub(crate) const fn of<F>() -> Self {
        Self(type_name::<F>)
    }

    /// It tells kinds of task apart.
    #[inline]
    pub(crate) fn kind(self) -> usize {
        self.0 as usize
    }

    pub(crate) const fn of_value<F>(_: &F) -> Self {
        Self::of::<F>()
    }

    /// The function that the closure was written in, or else the type's whole name.
    pub(crate) fn function(self) -> &'static str {
        let name = (self.0)();
        let boxed = name.strip_prefix("alloc::boxed::Box<");
        let name = boxed.and_then(|it| it.strip_suffix('>')).unwrap_or(name);
        name.trim_end_matches("::{{closure}}")
    }
}
