//! A large capture or result fits a default stack, by every way to submit.
//!
//! A failure is a stack overflow, which ends the process and names the test's thread or the pool's.

use std::hint::black_box;
use std::ops::ControlFlow;
use std::task::Poll;
use std::time::Duration;
use std::{iter, thread};

use workyard::{RejectionPolicy, ThreadPoolExecutor};

use crate::common::*;

/// The standard library's default.
const STACK: usize = 2 << 20;
/// A debug build copies a value at nearly every move.
const SIZE: usize = if cfg!(debug_assertions) { 128 } else { 512 } << 10;

struct Large([u8; SIZE]);

#[inline(never)]
fn large() -> Large {
    Large([7; SIZE])
}

impl Large {
    fn is_intact(&self) -> bool {
        black_box(&self.0).iter().all(|&byte| byte == 7)
    }
}

/// A large closure that returns whether its capture arrived intact.
#[inline(never)]
fn capturing() -> impl Fn() -> bool + Send + Sync {
    let value = large();
    move || value.is_intact()
}

/// A large closure that arrives at `gate` if its capture is intact.
#[inline(never)]
fn reporting(gate: &Gate) -> impl Fn() + Send + use<> {
    let (value, gate) = (large(), gate.clone());
    move || {
        assert!(value.is_intact());
        gate.meet(1);
    }
}

fn on_default_stacks(body: fn(&ThreadPoolExecutor)) {
    let _watchdog = watchdog();
    let name = thread::current().name().unwrap_or("large").to_owned();
    let pool = sized(1, 4).name(format!("pool of {name}"));
    let pool = pool.stack_size(STACK).build().unwrap();
    let (same, caller) = (pool.clone(), thread::Builder::new().name(name));
    let caller = caller.stack_size(STACK).spawn(move || body(&same));
    caller.unwrap().join().unwrap();
    assert_eq!(finish(&pool).panicked, 0);
}

/// Makes a test of each case, so that no two share a stack frame.
macro_rules! cases {
    ($($(#[$attribute:meta])* $name:ident: $body:expr;)*) => {$(
        #[test]
        $(#[$attribute])*
        fn $name() {
            on_default_stacks($body);
        }
    )*};
}

/// Requires a large value at `pattern`, and does not move it.
macro_rules! assert_intact {
    ($result:expr, $value:ident in $pattern:pat) => {
        assert!(matches!(&$result, $pattern if $value.is_intact()))
    };
}

fn runs(submit: impl FnOnce(&Gate)) {
    let gate = Gate::new();
    submit(&gate);
    gate.await_arrivals(1);
}

fn fill(pool: &ThreadPoolExecutor) -> Gate {
    let gate = occupy(pool, 1);
    queue(pool, 4);
    pool.set_rejection_policy(RejectionPolicy::CallerRuns);
    gate
}

const NOW: Duration = Duration::ZERO;

mod a_capture_fits {
    use super::*;

    #[inline(never)]
    fn fallible() -> impl FnOnce() -> Result<bool, ()> + Send {
        let value = large();
        move || Ok(value.is_intact())
    }

    cases! {
        a_plain_thread: |_| assert!(thread::spawn(capturing()).join().unwrap());
        submit: |pool| assert!(pool.submit(capturing()).unwrap().join().unwrap());
        execute: |pool| runs(|gate| pool.execute(reporting(gate)).unwrap());
        submit_async: |pool| {
            let task = block_on(Box::pin(pool.submit_async(capturing())));
            assert!(task.unwrap().join().unwrap());
        };
        a_builders_submit: |pool| assert!(pool.task().submit(capturing()).unwrap().join().unwrap());
        a_builders_execute: |pool| runs(|gate| pool.task().execute(reporting(gate)).unwrap());
        a_permits_submit: |pool| {
            assert!(pool.try_reserve().unwrap().submit(capturing()).unwrap().join().unwrap());
        };
        a_permits_execute: |pool| {
            runs(|gate| pool.try_reserve().unwrap().execute(reporting(gate)).unwrap());
        };
        try_submit: |pool| assert!(pool.try_submit(capturing()).unwrap().join().unwrap());
        a_refusal: |pool| {
            pool.shutdown();
            assert!(pool.try_submit(capturing()).unwrap_err().into_inner()());
        };
        a_scopes_builder: |pool| {
            assert!(pool.scope(|s| s.task().submit(capturing()).unwrap().join().unwrap()));
        };
        a_groups_builder: |pool| {
            let mut group = pool.group();
            group.task().submit(capturing()).unwrap();
            assert!(group.join_next().unwrap().unwrap());
        };
        invoke_all_timeout: |pool| {
            assert_is!(pool.invoke_all_timeout(iter::once_with(capturing), HOUR)[..], [Ok(true)]);
        };
        invoke_any_timeout: |pool| {
            assert!(pool.invoke_any_timeout(iter::once_with(fallible), HOUR).unwrap());
        };
        caller_runs: |pool| {
            let gate = fill(pool);
            assert!(pool.submit(capturing()).unwrap().join().unwrap());
            gate.open();
        };
        a_cancel: |pool| assert!(pool.schedule(HOUR, capturing()).unwrap().cancel());
        schedule: |pool| assert!(pool.schedule(NOW, capturing()).unwrap().join().unwrap());
        a_fixed_rate: |pool| {
            runs(|gate| _ = pool.schedule_at_fixed_rate(NOW, HOUR, reporting(gate)).unwrap());
        };
        a_fixed_delay: |pool| {
            runs(|gate| _ = pool.schedule_with_fixed_delay(NOW, HOUR, reporting(gate)).unwrap());
        };
        schedule_until: |pool| {
            let value = large();
            let task = pool.schedule_until(NOW, move || ControlFlow::Break(value.is_intact()));
            assert!(task.unwrap().join().unwrap());
        };
        a_scope: |pool| assert!(pool.scope(|s| s.submit(capturing()).unwrap().join().unwrap()));
        a_group: |pool| {
            let mut group = pool.group();
            group.submit(capturing()).unwrap();
            assert!(group.join_next().unwrap().unwrap());
        };
        invoke_all: |pool| assert_is!(pool.invoke_all(iter::once_with(capturing))[..], [Ok(true)]);
        try_invoke_all: |pool| {
            assert_eq!(pool.try_invoke_all(iter::once_with(fallible)).unwrap(), [true]);
        };
        invoke_any: |pool| assert!(pool.invoke_any(iter::once_with(fallible)).unwrap());
        a_maps_function: |pool| {
            let value = large();
            assert!(pool.map([()], move |()| value.is_intact()).next().unwrap().unwrap());
        };
        a_maps_item: |pool| {
            let mut map = pool.map(iter::once_with(large), |item| item.is_intact());
            assert!(map.next().unwrap().unwrap());
        };
        an_unordered_maps_item: |pool| {
            let mut map = pool.map_unordered(iter::once_with(large), |item| item.is_intact());
            assert!(map.next().unwrap().unwrap());
        };
        #[cfg(feature = "tower")]
        a_services_request: |pool| {
            let mut service = pool.service(|request: Large| request.is_intact());
            assert!(block_on(tower::Service::call(&mut service, large())).unwrap());
        };
    }
}

mod a_result_fits {
    use super::*;

    fn fallible() -> Result<Large, ()> {
        Ok(large())
    }

    cases! {
        a_plain_thread: |_| assert_intact!(thread::spawn(large).join(), it in Ok(it));
        join: |pool| assert_intact!(pool.submit(large).unwrap().join(), it in Ok(it));
        join_timeout: |pool| {
            assert_intact!(pool.submit(large).unwrap().join_timeout(PATIENCE), it in Ok(Ok(it)));
        };
        an_await: |pool| {
            let task = block_on(pool.submit_async(large)).unwrap();
            assert_intact!(block_on(task), it in Ok(it));
        };
        an_inline_join: |pool| {
            inside(pool, |pool| assert_intact!(pool.submit(large).unwrap().join(), it in Ok(it)));
        };
        a_dropped_handle: |pool| {
            let task = pool.submit(large).unwrap();
            pool.wait_idle();
            assert!(task.is_finished());
        };
        a_permit: |pool| {
            assert_intact!(pool.try_reserve().unwrap().submit(large).unwrap().join(), it in Ok(it));
        };
        caller_runs: |pool| {
            let gate = fill(pool);
            assert_intact!(pool.submit(large).unwrap().join(), it in Ok(it));
            gate.open();
        };
        schedule: |pool| assert_intact!(pool.schedule(NOW, large).unwrap().join(), it in Ok(it));
        schedule_until: |pool| {
            let task = pool.schedule_until(NOW, || ControlFlow::Break(large()));
            assert_intact!(task.unwrap().join(), it in Ok(it));
        };
        a_scope: |pool| {
            pool.scope(|s| assert_intact!(s.submit(large).unwrap().join(), it in Ok(it)));
        };
        a_group: |pool| {
            let mut group = pool.group();
            group.submit(large).unwrap();
            assert_intact!(group.join_next(), it in Some(Ok(it)));
        };
        a_polled_group: |pool| {
            let mut group = pool.group();
            group.submit(large).unwrap();
            pool.wait_idle();
            assert_intact!(group.try_join_next(), it in Some(Ok(it)));
        };
        a_timed_group: |pool| {
            let mut group = pool.group();
            group.submit(large).unwrap();
            pool.wait_idle();
            assert_intact!(group.join_next_timeout(HOUR), it in Some(Ok(it)));
        };
        a_polled_group_with_ids: |pool| {
            let mut group = pool.group();
            group.submit(large).unwrap();
            pool.wait_idle();
            assert_intact!(group.try_join_next_with_id(), it in Some((_, Ok(it))));
        };
        a_timed_group_with_ids: |pool| {
            let mut group = pool.group();
            group.submit(large).unwrap();
            pool.wait_idle();
            assert_intact!(group.join_next_timeout_with_id(HOUR), it in Some((_, Ok(it))));
        };
        a_group_with_ids: |pool| {
            let mut group = pool.group();
            group.submit(large).unwrap();
            pool.wait_idle();
            assert_intact!(group.join_next_with_id(), it in Some((_, Ok(it))));
        };
        try_submit: |pool| assert_intact!(pool.try_submit(large).unwrap().join(), it in Ok(it));
        invoke_all_timeout: |pool| {
            assert_intact!(pool.invoke_all_timeout([large], HOUR)[0], it in Ok(it));
        };
        invoke_any_timeout: |pool| {
            assert_intact!(pool.invoke_any_timeout([fallible], HOUR), it in Ok(it));
        };
        an_awaited_group: |pool| {
            let mut group = pool.group();
            group.submit(large).unwrap();
            // `block_on` would add copies of its own.
            let mut next = Box::pin(group.join_next_async());
            eventually("the result comes", || match &poll_once(&mut next) {
                Poll::Ready(Some(Ok(it))) => it.is_intact(),
                _ => false,
            });
        };
        invoke_all: |pool| assert_intact!(pool.invoke_all([large])[0], it in Ok(it));
        try_invoke_all: |pool| assert!(pool.try_invoke_all([fallible]).unwrap()[0].is_intact());
        invoke_any: |pool| assert_intact!(pool.invoke_any([fallible]), it in Ok(it));
        a_map: |pool| assert_intact!(pool.map([()], |()| large()).next(), it in Some(Ok(it)));
        an_unordered_map: |pool| {
            assert_intact!(pool.map_unordered([()], |()| large()).next(), it in Some(Ok(it)));
        };
        #[cfg(feature = "tower")]
        a_services_response: |pool| {
            let mut service = pool.service(|()| large());
            assert_intact!(block_on(tower::Service::call(&mut service, ())), it in Ok(it));
        };
    }
}
