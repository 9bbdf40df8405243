//! A join on a suspended future helps the tasks that the future awaits, and never fails them.

use futures_util::future::{Either, select, select_all};
use futures_util::stream::{FuturesUnordered, StreamExt};
use workyard::{TaskBuilder, TaskError, TaskHandle, ThreadPoolExecutor, Workload};

use super::remote::{Remote, await_suspended};
use crate::common::*;

/// Has a task of `workload` join a future of `home`.
fn join_from<T: Send + 'static>(
    workload: &Workload,
    home: &Workload,
    future: impl Future<Output = T> + Send + 'static,
) -> TaskHandle<T> {
    let home = home.clone();
    (workload.submit(move || home.spawn(future).unwrap().join().unwrap())).unwrap()
}

/// Two tasks of one tenant fill a limit, and each then joins a future that awaits one more.
fn fill_and_await(home: &Workload, workload: &Workload) {
    let gate = Gate::new();
    let joiners = [(); 2].map(|()| {
        let (home, same, start) = (home.clone(), workload.clone(), gate.task());
        let join = move || {
            start();
            let child = same.task().tenant(1).submit(|| 21).unwrap();
            home.spawn(child).unwrap().join().unwrap().unwrap()
        };
        workload.task().tenant(1).submit(join).unwrap()
    });
    gate.await_arrivals(2);
    gate.open();
    assert_eq!(join_all(joiners), [21; 2]);
}

#[test]
fn joiners_may_fill_the_workloads_limit() {
    for threads in [2, 4] {
        let pool = fixed(threads, 9);
        fill_and_await(&pool, &limited(&pool, 2));
    }
}

#[test]
fn joiners_may_fill_the_tenants_limit() {
    let pool = fixed(4, 9);
    let workload = pool.workload("api").max_concurrency_per_tenant(2);
    fill_and_await(&pool, &workload.build().unwrap());
}

/// A task of `workload`, under `key` if there is one, joins a future that awaits either a task
/// that the joiner keeps out or a wake-up from outside. `through` goes between future and task.
fn wake_from_outside(
    pool: &ThreadPoolExecutor,
    workload: &Workload,
    key: Option<u8>,
    through: fn(&Workload, TaskHandle<u32>) -> TaskHandle<u32>,
) {
    let (remote, ran) = (Remote::new(), Counter::new());
    let (home, same) = (pool.clone(), workload.clone());
    let (released, count) = (Box::pin(remote.future()), ran.task());
    fn task(workload: &Workload, key: Option<u8>) -> TaskBuilder<'_> {
        key.into_iter()
            .fold(workload.task(), |task, key| task.in_order(key))
    }
    let joiner = task(workload, key).submit(move || {
        let kept_out = task(&same, key).submit(move || (count(), 42).1).unwrap();
        let either = home.spawn(select(through(&home, kept_out), released));
        match either.unwrap().join().unwrap() {
            Either::Left(_) => None,
            Either::Right((_, awaited)) => Some(awaited),
        }
    });
    let joiner = joiner.unwrap();
    await_suspended(pool, 1);
    steadily("both wait", || !joiner.is_finished() && ran.get() == 0);
    remote.release();
    assert_eq!(outcome(outcome(joiner).unwrap().unwrap()).unwrap(), 42);
}

#[test]
fn an_awaited_task_that_the_joiner_keeps_out_neither_runs_nor_fails() {
    let pool = fixed(2, 9);
    wake_from_outside(&pool, &limited(&pool, 1), None, |_, task| task);
    wake_from_outside(&pool, &pool, Some(1), |_, task| task);
}

#[test]
fn nor_does_a_task_that_the_awaited_one_joins() {
    let pool = fixed(3, 9);
    let join =
        |home: &Workload, task: TaskHandle<u32>| home.submit(|| task.join().unwrap()).unwrap();
    wake_from_outside(&pool, &limited(&pool, 1), None, join);
    wake_from_outside(&pool, &pool, Some(1), join);
}

#[test]
fn an_awaited_task_is_not_run_on_the_joiners_stack() {
    let (pool, remote, gate) = (fixed(1, 9), Remote::new(), Gate::new());
    let (same, released, hold) = (pool.clone(), Box::pin(remote.future()), gate.task());
    let either = async move { _ = select(same.submit(hold).unwrap(), released).await };
    let joiner = join_from(&pool, &pool, either);
    gate.await_arrivals(1);
    remote.release();
    outcome(joiner).unwrap();
    gate.open();
}

#[test]
fn a_task_that_can_never_start_does_not_hide_one_that_can() {
    let (front, back) = (fixed(2, 9), fixed(1, 9));
    let lane = limited(&front, 1);
    let first = inside(&back, move |back| {
        let (same, back) = (lane.clone(), back.clone());
        let joiner = join_from(&lane, &front, async move {
            let kept_out = (0..5).map(|_| same.submit(|| 0).unwrap());
            select_all(kept_out.chain([back.submit(|| 42).unwrap()]))
                .await
                .0
        });
        joiner.join().unwrap()
    });
    assert_eq!(first.unwrap(), 42);
}

#[test]
fn a_join_on_futures_that_await_each_other_can_be_cancelled() {
    let (pool, (send, receive)) = (fixed(1, 9), std::sync::mpsc::channel());
    let (gate, same) = (occupy(&pool, 1), pool.clone());
    let first = pool.task().in_order(1).spawn(async move {
        let later: TaskHandle<()> = receive.try_recv().unwrap();
        _ = same.spawn(later).unwrap().await;
    });
    let first = first.unwrap();
    send.send(pool.task().in_order(1).submit(|| ()).unwrap())
        .unwrap();
    gate.open();
    await_suspended(&pool, 2);
    let canceller = first.canceller();
    let joiner = pool.submit(|| first.join()).unwrap();
    steadily("it waits", || !joiner.is_finished());
    canceller.cancel();
    assert_is!(outcome(joiner), Ok(Err(TaskError::Cancelled)));
}

#[test]
fn nothing_is_deadlocked_while_another_awaited_task_runs() {
    let (pool, gate) = (fixed(3, 9), Gate::new());
    let (lane, running) = (limited(&pool, 1), pool.submit(gate.task()).unwrap());
    gate.await_arrivals(1);
    let same = lane.clone();
    let joiner = join_from(&lane, &pool, async move {
        match select(same.submit(|| 42).unwrap(), running).await {
            Either::Left(_) => None,
            Either::Right((_, kept_out)) => Some(kept_out),
        }
    });
    await_suspended(&pool, 1);
    steadily("it waits", || !joiner.is_finished());
    gate.open();
    assert_eq!(outcome(outcome(joiner).unwrap().unwrap()).unwrap(), 42);
}

#[test]
fn a_handle_that_is_no_longer_awaited_is_not_deadlocked() {
    let (pool, remote) = (fixed(2, 9), Remote::new());
    let lane = limited(&pool, 1);
    let (same, released) = (lane.clone(), remote.future());
    let joiner = join_from(&lane, &pool, async move {
        let mut kept_out = same.submit(|| 42).unwrap();
        select(&mut kept_out, Box::pin(yield_now())).await;
        yield_now().await;
        released.await;
        Some(kept_out)
    });
    await_suspended(&pool, 1);
    steadily("it stays queued", || lane.stats().queued == 1);
    remote.release();
    assert_eq!(outcome(outcome(joiner).unwrap().unwrap()).unwrap(), 42);
}

/// Runs `future` so that the only threads of two pools are blocked, and gives it the other pool.
fn across_pools<F: Future<Output = u32> + Send + 'static>(future: fn(Workload) -> F) -> u32 {
    let (front, back) = (fixed(1, 999), fixed(1, 999));
    inside(&back, move |back| {
        let future = future(Workload::clone(back));
        join_from(&front, &front, future).join().unwrap()
    })
}

#[test]
fn a_future_may_await_a_task_of_a_blocked_pool() {
    let direct = |back: Workload| async move { back.submit(|| 42).unwrap().await.unwrap() };
    assert_eq!(across_pools(direct), 42);
}

#[test]
fn a_future_may_await_a_future_of_a_blocked_pool() {
    let nested = |back: Workload| async move {
        let same = back.clone();
        let inner = back.spawn(async move { same.submit(|| 42).unwrap().await });
        inner.unwrap().await.unwrap().unwrap()
    };
    assert_eq!(across_pools(nested), 42);
}

#[test]
fn a_future_may_await_a_group_of_a_blocked_pool() {
    let grouped = |back: Workload| async move {
        let (mut group, mut sum) = (back.group(), 0);
        (1..=3).for_each(|n| group.submit(move || n).unwrap());
        while let Some(n) = group.join_next_async().await {
            sum += n.unwrap();
        }
        sum
    };
    assert_eq!(across_pools(grouped), 6);
}

/// `FuturesUnordered` polls a handle again only once that has woken it.
#[test]
fn a_future_may_await_many_tasks_of_a_blocked_pool() {
    let many = |back: Workload| {
        let handles = FuturesUnordered::from_iter((0..100).map(|_| back.submit(|| 1).unwrap()));
        handles.fold(0, |sum, n| async move { sum + n.unwrap() })
    };
    assert_eq!(across_pools(many), 100);
}

#[test]
fn a_join_behind_a_futures_key_gets_help_from_a_blocked_pool() {
    let (front, back) = (fixed(1, 9), fixed(1, 9));
    inside(&back, move |back| {
        let task = back.submit(|| ()).unwrap();
        front.task().in_order(1).spawn(task).unwrap();
        let behind = front.task().in_order(1).submit(|| ());
        behind.unwrap().join().unwrap();
    });
}

#[test]
fn a_future_that_awaits_a_handle_may_be_woken_by_another_queued_task() {
    inside(&fixed(1, 9), |pool| {
        let (remote, distant) = (Remote::new(), pool.schedule(HOUR, || ()).unwrap());
        let either = select(distant.cancel_on_drop(), Box::pin(remote.future()));
        let future = pool.spawn(async { _ = either.await }).unwrap();
        pool.execute(move || remote.release()).unwrap();
        future.join().unwrap();
    });
}

#[test]
fn queued_joiners_of_futures_run_one_after_another() {
    let (pool, ended) = (fixed(1, 999), Counter::new());
    let gate = occupy(&pool, 1);
    let joiners = Vec::from_iter((0..260).map(|_| {
        let (same, ended) = (pool.clone(), ended.clone());
        let join = move || {
            let before = ended.get();
            let future = same.spawn(same.submit(|| ()).unwrap());
            future.unwrap().join().unwrap().unwrap();
            ended.bump();
            before
        };
        pool.submit(join).unwrap()
    }));
    gate.open();
    assert_eq!(join_all(joiners), Vec::from_iter(0..260));
}

/// One task joins `first`, or a future that awaits it. Another joins the task behind it in its key,
/// and so runs it. The three fill the limit, but each chain to the child of `first` fits.
#[test]
fn two_chains_that_meet_are_not_counted_as_one() {
    for is_awaited in [false, true] {
        let (pool, gates) = (fixed(2, 9), [Gate::new(), Gate::new(), Gate::new()]);
        let workload = limited(&pool, 3);
        let joiners = [0, 1].map(|index| {
            let (send, receive) = std::sync::mpsc::channel::<TaskHandle<u32>>();
            let start = gates[index].task();
            let joiner = workload.submit(move || (start(), receive.recv().unwrap().join()).1);
            gates[index].await_arrivals(1);
            (send, joiner.unwrap())
        });
        let (same, start) = (workload.clone(), gates[2].task());
        let first = move || (start(), same.submit(|| 21).unwrap().join().unwrap()).1;
        let mut first = workload.task().in_order(1).submit(first).unwrap();
        let behind = workload.task().in_order(1).submit(|| 21).unwrap();
        if is_awaited {
            first = pool.spawn(async { first.await.unwrap() }).unwrap();
        }
        joiners[0].0.send(behind).unwrap();
        joiners[1].0.send(first).unwrap();
        gates[0].open();
        gates[2].await_arrivals(1);
        gates[1].open();
        gates[2].open();
        assert_eq!(joiners.map(|it| outcome(it.1).unwrap().unwrap()), [21; 2]);
    }
}
