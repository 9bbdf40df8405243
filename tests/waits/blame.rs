//! `Deadlocked` is never the pool's own doing: it depends neither on a queue nor on strangers.

use workyard::{RejectionPolicy, TaskBuilder, ThreadPoolExecutor, Workload};

use crate::common::*;
use crate::holders::Mutual;

const MAY_RUN_IN_CALLER: [RejectionPolicy; 2] =
    [RejectionPolicy::CallerRuns, RejectionPolicy::Block(HOUR)];

/// Keeps the default workload full for as long as the result lives.
fn take_every_place(pool: &ThreadPoolExecutor) -> impl Sized + use<> {
    Vec::from_iter(std::iter::from_fn(|| pool.try_reserve().ok()))
}

#[test]
fn work_that_a_holder_hands_to_a_full_queue_may_come_back_to_what_it_held() {
    Mutual::each(|kind| {
        for policy in MAY_RUN_IN_CALLER {
            let pool = sized(2, 0).rejection_policy(policy).build().unwrap();
            let (section, _full) = (kind.section(&pool, "journal"), take_every_place(&pool));
            let (same, back) = (pool.clone(), section.clone());
            let hand_off = move || {
                same.submit(move || Way::Join.run(back.task(), || 7))
                    .unwrap()
            };
            let handed_off = outcome(section.task().submit(hand_off).unwrap()).unwrap();
            assert_is!(outcome(handed_off), Ok(Ok(7)));
            assert_eq!(pool.stats().caller_ran, 0);
        }
    });
}

#[test]
fn work_that_a_holder_hands_to_a_full_queue_may_need_all_of_the_limit() {
    for policy in MAY_RUN_IN_CALLER {
        let pool = sized(2, 0).rejection_policy(policy).build().unwrap();
        let (workload, _full) = (limited(&pool, 4), take_every_place(&pool));
        let (same, back) = (pool.clone(), workload.clone());
        let hand_off = move || same.submit(move || Way::Join.run(back.task().weight(4), || 7));
        let handed_off = outcome(workload.submit(hand_off).unwrap()).unwrap();
        assert_is!(outcome(handed_off.unwrap()), Ok(Ok(7)));
    }
}

#[test]
fn a_holder_takes_64_places_beyond_the_bound_and_then_waits_in_line() {
    for policy in MAY_RUN_IN_CALLER {
        let pool = sized(2, 0).rejection_policy(policy).build().unwrap();
        let (busy, _full) = (occupy(&pool, 1), take_every_place(&pool));
        let (same, ran) = (pool.clone(), Counter::new());
        let task = ran.task();
        let producer = move || (0..100).for_each(|_| same.execute(task.clone()).unwrap());
        let producer = limited(&pool, 1).submit(producer).unwrap();
        await_stats(&pool, |stats| stats.waiters == 1 || stats.caller_ran > 0);
        assert_eq!((pool.stats().queued, ran.get()), (64, 0));
        busy.open();
        outcome(producer).unwrap();
        eventually("every task runs", || ran.get() == 100);
        assert_eq!(pool.stats().caller_ran, 0);
    }
}

/// Two unrelated parents fill `limited`. One's child has to wait its turn behind the other parent.
/// `in_turn` makes the tasks that take turns.
fn two_pairs_that_meet(limited: &Workload, in_turn: fn(&Workload) -> TaskBuilder<'_>, way: Way) {
    let (gate, same) = (Gate::new(), limited.clone());
    let start = gate.task();
    let first = in_turn(limited).submit(move || (start(), way.run(same.task(), || 1)).1);
    gate.await_arrivals(1);
    let same = limited.clone();
    let second = limited.submit(move || {
        let child = in_turn(&same).submit(|| 2).unwrap();
        gate.open();
        child.join()
    });
    assert_is!(
        join_all([first.unwrap(), second.unwrap()])[..],
        [Ok(1), Ok(2)]
    );
}

#[test]
fn a_stranger_behind_a_parents_key_does_not_fail_its_child() {
    Way::each(|way| {
        for threads in [2, 4] {
            two_pairs_that_meet(
                &limited(&fixed(threads, 8), 2),
                |it| it.task().in_order("doc"),
                way,
            );
        }
    });
}

#[test]
fn a_stranger_that_has_all_of_a_limit_and_waits_for_a_lane_does_not_fail_the_lanes_child() {
    Mutual::each(|kind| {
        let (pool, both) = (fixed(4, 8), Gate::new());
        let (section, db) = (kind.section(&pool, "journal"), limited(&pool, 2));
        let (met, same) = (both.clone(), db.clone());
        let holder = section
            .task()
            .submit(move || (met.meet(2), Way::Join.run(same.task(), || 1)).1);
        both.await_arrivals(1);
        let stranger = move || (both.meet(2), Way::Join.run(section.task(), || 2)).1;
        let stranger = db.task().weight(2).submit(stranger);
        assert_is!(
            join_all([holder.unwrap(), stranger.unwrap()])[..],
            [Ok(1), Ok(2)]
        );
    });
}

#[test]
fn a_task_ahead_in_a_key_is_not_failed_for_the_weight_of_whoever_joins_the_one_behind() {
    let workload = limited(&fixed(2, 8), 3);
    let same = workload.clone();
    let joiner = workload.submit(move || {
        let ahead = same.task().in_order("doc").weight(3).submit(|| 1).unwrap();
        (ahead, Way::Join.run(same.task().in_order("doc"), || 2))
    });
    let (ahead, behind) = outcome(joiner.unwrap()).unwrap();
    assert_is!((outcome(ahead), behind), (Ok(1), Ok(2)));
}
