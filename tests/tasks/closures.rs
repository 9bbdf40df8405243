//! A closure of any size and alignment arrives intact, and is dropped exactly once.

use std::hint::black_box;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::{array, cell::Cell, ptr};

use workyard::{Job, RejectionPolicy, ThreadPoolExecutor};

use crate::common::*;

/// What became of one test's closures. It is static so that a closure need not grow to reach it.
#[derive(Default)]
struct Tally {
    runs: AtomicUsize,
    drops: AtomicUsize,
    damaged: AtomicUsize,
}

/// A type of no size, which gives a payload its alignment and its tally.
trait Shape: Default + Send + 'static {
    fn tally() -> &'static Tally;
}

struct Payload<S: Shape, const BYTES: usize>(S, [u8; BYTES]);

impl<S: Shape, const BYTES: usize> Payload<S, BYTES> {
    fn pattern() -> [u8; BYTES] {
        array::from_fn(|n| (n * 7 + 1) as u8)
    }

    fn inspect(&self, count: &AtomicUsize) {
        count.fetch_add(1, SeqCst);
        if !black_box(ptr::from_ref(self)).is_aligned() || self.1 != Self::pattern() {
            S::tally().damaged.fetch_add(1, SeqCst);
        }
    }

    /// A closure that holds this payload and nothing else.
    fn task<const PANICS: bool>() -> impl FnOnce() + Send {
        let payload = Self(S::default(), Self::pattern());
        move || {
            payload.inspect(&S::tally().runs);
            if PANICS {
                boom()
            }
        }
    }
}

impl<S: Shape, const BYTES: usize> Drop for Payload<S, BYTES> {
    fn drop(&mut self) {
        self.inspect(&S::tally().drops);
    }
}

/// Takes closures down every path through a pool. Returns how many were made and how many ran.
fn every_fate(
    execute: fn(&ThreadPoolExecutor),
    execute_panicking: fn(&ThreadPoolExecutor),
) -> (usize, usize) {
    let pool = fixed(1, 2);
    // Run by a thread, with and without a panic.
    execute(&pool);
    execute_panicking(&pool);
    pool.wait_idle();
    let gate = occupy(&pool, 1);
    (0..2).for_each(|_| execute(&pool));
    // One of each policy: two of them run the closure, and one evicts another for it.
    let run = RejectionPolicy::custom(|job, _| {
        job.run();
        Ok(())
    });
    let policies = every_policy()
        .into_iter()
        .filter(|p| !matches!(p, RejectionPolicy::Block(_)));
    for policy in policies.chain([run, RejectionPolicy::Block(ms(1))]) {
        pool.set_rejection_policy(policy);
        execute(&pool);
    }
    // Handed back, then one run and one dropped; and one refused by the shutdown.
    pool.shutdown_now().into_iter().take(1).for_each(Job::run);
    execute(&pool);
    gate.open();
    finish(&pool);
    (12, 5)
}

fn check<S: Shape, const BYTES: usize>() {
    let (made, ran) = every_fate(
        |pool| drop(pool.execute(Payload::<S, BYTES>::task::<false>())),
        |pool| drop(pool.execute(Payload::<S, BYTES>::task::<true>())),
    );
    let Tally {
        runs,
        drops,
        damaged,
    } = S::tally();
    let seen = [runs, drops, damaged].map(|count| count.swap(0, SeqCst));
    assert_eq!(
        seen,
        [ran, made, 0],
        "runs, drops and damage for {BYTES} bytes"
    );
}

macro_rules! alignments {
    ($($test:ident: $align:literal, [$($bytes:literal)*];)*) => {$(
        #[test]
        fn $test() {
            #[derive(Default)]
            #[repr(align($align))]
            struct Aligned;
            impl Shape for Aligned {
                fn tally() -> &'static Tally {
                    static TALLY: std::sync::OnceLock<Tally> = std::sync::OnceLock::new();
                    TALLY.get_or_init(Tally::default)
                }
            }
            let _watchdog = watchdog();
            $(check::<Aligned, $bytes>();)*
        }
    )*};
}

alignments! {
    closures_aligned_to_1_survive_every_fate: 1, [0 1 7 8 9 23 24 25 31 32 33 39 40 41 48 49 64 65 4096];
    closures_aligned_to_2_survive_every_fate: 2, [0 2 30 32 34];
    closures_aligned_to_4_survive_every_fate: 4, [0 4 28 32 36];
    closures_aligned_to_8_survive_every_fate: 8, [0 8 16 24 32 40 48 56];
    closures_aligned_to_16_survive_every_fate: 16, [0 16 32 48];
    closures_aligned_to_32_survive_every_fate: 32, [0 32 64];
    closures_aligned_to_4096_survive_every_fate: 4096, [0 1];
}

#[test]
fn closures_that_own_memory_survive_the_moves_of_a_swept_queue() {
    let _watchdog = watchdog();
    let (pool, shared, sum) = (
        fixed(1, usize::MAX),
        Arc::new(()),
        Arc::new(AtomicUsize::new(0)),
    );
    let gate = occupy(&pool, 1);
    for n in 0..300 {
        let (boxed, kept, sum) = (Box::new(n), shared.clone(), sum.clone());
        pool.execute(move || drop((sum.fetch_add(*boxed, SeqCst), kept)))
            .unwrap();
        (0..10).for_each(|_| assert!(pool.submit(owning(shared.clone())).unwrap().cancel()));
    }
    gate.open();
    finish(&pool);
    assert_eq!((sum.load(SeqCst), Arc::strong_count(&shared)), (44_850, 1));
}

#[test]
fn a_closure_may_hold_padding_and_cells() {
    let _watchdog = watchdog();
    let (pool, log) = (fixed(1, 1), Log::new());
    let (padded, inner) = ((Cell::new(1_u8), 2_u64, None::<u32>), log.clone());
    let task = move || {
        let (cell, wide, absent) = &black_box(padded);
        cell.set(3);
        inner.push((cell.get(), *wide, *absent));
    };
    pool.execute(task).unwrap();
    finish(&pool);
    assert_eq!(log.entries(), [(3, 2, None)]);
}

#[test]
fn a_capture_whose_destructor_panics_does_not_drop_the_others_twice() {
    let _watchdog = watchdog();
    for runs in [true, false] {
        let (pool, drops) = (fixed(1, 2), Counter::new());
        let gate = occupy(&pool, 1);
        pool.execute(owning((drops.token(), on_drop(boom::<()>), drops.token())))
            .unwrap();
        pool.execute(owning((drops.token(), on_drop(boom::<()>), [0_u8; 100])))
            .unwrap();
        if !runs {
            drop(pool.shutdown_now());
        }
        gate.open();
        finish(&pool);
        assert_eq!(drops.get(), 3);
    }
}
