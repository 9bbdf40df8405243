//! Keeping large closures and results off the stack.
//!
//! A value is copied at many calls between a submit and a join, and each copy takes stack. So a large
//! one travels in a box. The choice is made when the code is compiled, and costs a small one nothing.

use std::sync::Arc;

use super::{Body, Cell, Joinable, Once, Runnable, Source, Step, Watcher};
use crate::unwind;

pub(crate) const LARGEST_UNBOXED: usize = 1024;

pub(crate) const fn is_large<T>() -> bool {
    size_of::<T>() > LARGEST_UNBOXED
}

/// What a task keeps of a result `T`: the value itself, or a [`Boxed`] one.
pub(crate) trait Holds<T>: Sized {
    fn unpack<E>(result: Result<Self, E>) -> Result<T, E>;
}

pub(crate) struct Boxed<T>(pub(crate) Box<T>);

/// A closure that runs once, and that is large or has a large result.
pub(crate) struct LargeOnce<F>(pub(crate) Box<F>);

impl<F: FnOnce() -> T + Send, T: Send> Body for LargeOnce<F> {
    type Output = Boxed<T>;
    const SOURCE: Source = Source::of::<F>();

    fn step(self, _: Option<&Arc<dyn Runnable>>) -> Step<Self> {
        Step::Done(unwind::catch(|| Boxed(Box::new((self.0)()))))
    }
}

impl<T> Holds<T> for T {
    fn unpack<E>(result: Result<T, E>) -> Result<T, E> {
        result
    }
}

impl<T> Holds<T> for Boxed<T> {
    fn unpack<E>(result: Result<Self, E>) -> Result<T, E> {
        Ok(*result?.0)
    }
}

/// Makes the cell of a task that runs once.
#[inline]
pub(crate) fn once_cell<'a, F: FnOnce() -> T + Send + 'a, T: Send + 'a>(
    f: F,
    watcher: impl Watcher + 'a,
) -> Arc<dyn Joinable<T> + 'a> {
    if const { is_large::<F>() || is_large::<T>() } {
        Cell::new(LargeOnce(Box::new(f)), watcher)
    } else {
        Cell::new(Once(f), watcher)
    }
}

/// Evaluates `$body` with the closure `$f` in a box if it is large. It is for code that wraps a
/// closure or passes it far, before a cell is made of it.
macro_rules! boxed_if_large {
    ($f:ident => $body:expr) => {
        if size_of_val(&$f) > $crate::task::LARGEST_UNBOXED {
            let $f = Box::new($f);
            $body
        } else {
            $body
        }
    };
}
pub(crate) use boxed_if_large;
