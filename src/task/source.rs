//! Where a task's code was written.

use std::any::{TypeId, type_name};

/// The name of a closure's or a future's type, in one word.
///
/// The closures of one function all have the same name, and the optimiser merges functions that return
/// the same. The type's id keeps them apart.
#[derive(Clone, Copy)]
pub(crate) struct Source(fn() -> (&'static str, TypeId));

#[inline(never)]
fn identify<F>() -> (&'static str, TypeId) {
    (type_name::<F>(), typeid::of::<F>())
}

impl Source {
    pub(crate) const fn of<F>() -> Self {
        Self(identify::<F>)
    }

    /// It tells kinds of task apart.
    pub(crate) fn kind(self) -> usize {
        self.0 as usize
    }

    pub(crate) const fn of_value<F>(_: &F) -> Self {
        Self::of::<F>()
    }

    /// The function that the closure was written in, or else the type's whole name.
    pub(crate) fn function(self) -> &'static str {
        let (name, _) = (self.0)();
        let boxed = name.strip_prefix("alloc::boxed::Box<");
        let name = boxed.and_then(|it| it.strip_suffix('>')).unwrap_or(name);
        name.trim_end_matches("::{{closure}}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_closures_of_one_function_are_kinds_that_no_optimiser_can_merge() {
        let [a, b] = [Source::of_value(&|| ()), Source::of_value(&|| ())];
        assert_eq!(a.function(), b.function());
        assert_ne!((a.0)(), (b.0)());
        assert_ne!(a.kind(), b.kind());
    }
}
