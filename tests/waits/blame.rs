//! `Deadlocked` is never the pool's own doing: it depends neither on a queue nor on strangers.

use std::io;
use std::sync::mpsc;

use workyard::{RejectionPolicy, TaskBuilder, TaskError, TaskHandle, ThreadPoolExecutor, Workload};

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

/// Queues a task that runs `stranger`, and an exclusive one behind it. Then waits for a third.
fn wait_behind_a_writer<T: Send + 'static>(
    store: &Workload,
    way: Way,
    stranger: impl FnOnce() -> T + Send + 'static,
) -> TaskHandle<T> {
    let stranger = store.submit(stranger).unwrap();
    store.task().exclusive().execute(|| ()).unwrap();
    way.run(store.task(), || ()).unwrap();
    stranger
}

/// A timed batch runs nothing on its own thread, so it cannot do without a spare.
fn each_way_that_needs_no_spare(mut test: impl FnMut(Way)) {
    Way::each(|way| {
        if !matches!(way, Way::TimedBatch) {
            test(way);
        }
    });
}

/// `home` has the holder, and `away` the tasks that it waits behind.
fn a_stranger_gets_what_a_waiter_held(
    (home, away): (&ThreadPoolExecutor, &ThreadPoolExecutor),
    kind: Mutual,
    way: Way,
) {
    let section = kind.section(home, "journal");
    let (store, same) = (away.workload("store").build().unwrap(), section.clone());
    let stranger = move || Way::Join.run(same.task(), || 7);
    let holder = move || wait_behind_a_writer(&store, way, stranger);
    let stranger = section.task().submit(holder).unwrap().join().unwrap();
    assert_is!(stranger.join(), Ok(Ok(7)));
}

#[test]
fn a_driver_runs_no_stranger_on_top_of_a_holder_that_can_do_without_it() {
    Mutual::each(|kind| {
        each_way_that_needs_no_spare(|way| {
            ends(move || {
                let driven = || sized(1, 8).build_driven().unwrap();
                let ((home, _driver), (other, _same_thread)) = (driven(), driven());
                a_stranger_gets_what_a_waiter_held((&home, &other), kind, way);
                let (alone, _also_this_thread) = driven();
                a_stranger_gets_what_a_waiter_held((&alone, &alone), kind, way);
            });
        });
    });
}

#[test]
fn a_worker_with_no_spare_runs_no_stranger_on_top_of_a_holder_that_can_do_without_it() {
    Mutual::each(|kind| {
        each_way_that_needs_no_spare(|way| {
            let started = Counter::new();
            let only_one = sized(1, 8).spawner(move |thread, body| match started.bump() {
                0 => thread.spawn(body),
                _ => Err(io::Error::other("no more threads")),
            });
            let pool = only_one.build().unwrap();
            ends(move || a_stranger_gets_what_a_waiter_held((&pool, &pool), kind, way));
        });
    });
}

#[test]
fn a_stranger_ahead_of_an_exclusive_task_may_join_a_waiter_on_the_driver() {
    each_way_that_needs_no_spare(|way| {
        ends(move || {
            let (pool, driver) = sized(1, 8).build_driven().unwrap();
            let store = pool.workload("store").build().unwrap();
            let (send, own_handle) = mpsc::channel::<TaskHandle<()>>();
            let (report, stranger) = mpsc::channel();
            let waiter = pool.submit(move || {
                let joins_it = move || own_handle.recv().unwrap().join();
                _ = report.send(wait_behind_a_writer(&store, way, joins_it));
            });
            send.send(waiter.unwrap()).unwrap();
            driver.run_pending();
            assert_is!(stranger.recv().unwrap().join(), Ok(Ok(())));
        });
    });
}

#[test]
fn a_reader_hands_its_rejected_work_to_the_queue_since_that_may_write() {
    for policy in MAY_RUN_IN_CALLER {
        let pool = sized(2, 0).rejection_policy(policy).build().unwrap();
        let store = pool.workload("store").queue_capacity(8).build().unwrap();
        Way::Join.run(store.task().exclusive(), || ()).unwrap();
        let (_full, same, back) = (take_every_place(&pool), pool.clone(), store.clone());
        let hand_off = move || same.submit(move || Way::Join.run(back.task().exclusive(), || 7));
        let handed_off = outcome(store.submit(hand_off).unwrap()).unwrap();
        assert_is!(outcome(handed_off.unwrap()), Ok(Ok(7)));
    }
}

#[test]
fn a_driver_soon_runs_other_tasks_for_a_joined_future_whose_scheduled_task_is_only_a_timeout() {
    ends(|| {
        let (pool, _driver) = sized(1, 8).build_driven().unwrap();
        let same = pool.clone();
        let joiner = pool.submit(move || {
            let timeout = same.schedule(HOUR, || ()).unwrap();
            let canceller = timeout.canceller();
            let future = same.spawn(timeout).unwrap();
            same.execute(move || _ = canceller.cancel()).unwrap();
            future.join().unwrap()
        });
        assert_is!(joiner.unwrap().join(), Ok(Err(TaskError::Cancelled)));
    });
}
