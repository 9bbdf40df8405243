//! Equal numbers are one tenant or key, whatever their integer types.

use std::fmt::Debug;
use std::hash::Hash;

use workyard::Priority;

use super::setups::driven;
use crate::common::*;

/// Requires that the two are one key and one tenant, or that they are neither.
#[track_caller]
fn assert_same(expected: bool, one: impl Hash + Debug, other: impl Hash + Debug) {
    // A `High` task overtakes a `Low` one unless they share a key.
    let ((pool, driver), log) = (driven(2), Log::new());
    let low = pool.task().in_order(&one).priority(Priority::Low);
    low.execute(log.task("low")).unwrap();
    let high = pool.task().in_order(&other).priority(Priority::High);
    high.execute(log.task("high")).unwrap();
    driver.run_pending();
    let is_one_key = log.entries() == ["low", "high"];

    // A tenant with a queued task may not take the last place.
    pool.task().tenant(&one).execute(|| ()).unwrap();
    let is_one_tenant = pool.task().tenant(&other).execute(|| ()).is_err();
    assert_eq!(
        (is_one_key, is_one_tenant),
        (expected, expected),
        "{one:?} and {other:?}"
    );
}

#[test]
fn a_number_is_the_same_in_every_integer_type() {
    macro_rules! each {
        ($value:literal as $($type:ty),*) => { $(assert_same(true, $value as $type, $value as i64);)* };
    }
    each!(
        0_i8 as u8, u16, u32, u64, u128, usize, i8, i16, i32, i128, isize
    );
    each!(
        7_i8 as u8, u16, u32, u64, u128, usize, i8, i16, i32, i128, isize
    );
    each!(-7_i8 as i8, i16, i32, i128, isize);
    assert_same(true, u8::MAX, 255_i16);
    assert_same(true, u64::MAX, i128::from(u64::MAX));
    assert_same(true, i64::MIN, i128::from(i64::MIN));
    assert_same(true, i128::MAX, i128::MAX.unsigned_abs());
}

#[test]
fn different_numbers_with_the_same_bits_differ() {
    assert_same(false, -1_i8, u8::MAX);
    assert_same(false, -1_i32, u32::MAX);
    assert_same(false, -1_i64, u64::MAX);
    assert_same(false, -1_i128, u128::MAX);
    assert_same(false, 7_u64, (1_u128 << 64) + 7);
}

#[test]
fn numbers_within_other_values_are_compared_in_the_same_way() {
    #[derive(Debug, Hash)]
    struct Id(u32);
    assert_same(true, Id(7), 7_u64);
    assert_same(true, ("user", 7_u8), (String::from("user"), 7_i64));
    assert_same(true, Some(7_u16), Some(7_usize));
    assert_same(false, (1_u8, 2_u8), (2_u8, 1_u8));
    assert_same(false, (1_u8, 0_u8), 1_u16);
    assert_same(false, "7", 7);
}
