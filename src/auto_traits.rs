//! The public types may cross `catch_unwind`.
//!
//! They hold locks and trait objects, which the compiler distrusts. But no user code runs under
//! those locks, so a panic never leaves one of them half changed.

use std::panic::{RefUnwindSafe, UnwindSafe};

use crate::*;

macro_rules! unwind_safe {
    ($($type:ty $(where $generic:ident)?),* $(,)?) => {$(
        impl$(<$generic>)? UnwindSafe for $type {}
        impl$(<$generic>)? RefUnwindSafe for $type {}
    )*};
}

unwind_safe! {
    Workload, WeakExecutor, Terminated, Permit, Reserve, Job, Panic, Driver, Scope<'_, '_>,
    CancelGuard, Canceller, Idle, RunningTask, Refused<F> where F,
    TaskHandle<T> where T, ScopedHandle<'_, T> where T, Group<T> where T,
}
