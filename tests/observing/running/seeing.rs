//! What `running` lists.

use std::ops::ControlFlow;
use std::time::Instant;

use workyard::{RunningTask, ThreadPoolExecutor};

use crate::common::*;

fn names(pool: &ThreadPoolExecutor) -> Vec<String> {
    let name = |task: &RunningTask| task.info().name().unwrap_or("-").to_owned();
    pool.running().iter().map(name).collect()
}

#[test]
fn it_lists_plain_tasks_with_their_threads_and_none_that_is_queued_or_over() {
    let pool = sized(2, 9).name("io").build().unwrap();
    assert_eq!(pool.running(), []);
    let gate = occupy(&pool, 2);
    let queued = queue(&pool, 2);
    let running = pool.running();
    let mut threads = Vec::from_iter(running.iter().map(|it| it.thread_name().unwrap()));
    threads.sort_unstable();
    assert_eq!(threads, ["io-1", "io-2"]);
    assert!(running[0] != running[1] && pool.running().contains(&running[0]));
    gate.open();
    join_all(queued);
    assert!(pool.wait_idle_timeout(PATIENCE));
    assert_eq!(pool.running(), []);
}

#[test]
fn a_run_has_its_own_name_and_workload_and_never_those_of_the_one_before() {
    let pool = fixed(1, 9);
    let db = pool.workload("db").build().unwrap();
    for (task, expected) in [
        (db.task().name("vacuum"), (Some("db"), Some("vacuum"))),
        (db.task(), (Some("db"), None)),
        (pool.task(), (None, None)),
    ] {
        let same = pool.clone();
        let running = outcome(task.submit(move || same.running()).unwrap()).unwrap();
        let [run] = &running[..] else {
            panic!("{running:?}")
        };
        assert_eq!((run.info().workload(), run.info().name()), expected);
    }
}

#[test]
fn origin_is_the_function_that_wrote_the_task_however_it_was_submitted() {
    let _watchdog = watchdog();
    let (pool, origins) = (fixed(1, 9), Log::new());
    let (same, log) = (pool.clone(), origins.clone());
    let look = move || log.push(same.running()[0].origin().to_owned());
    macro_rules! task {
        ($($parameter:pat)? => $value:expr) => {{
            let look = look.clone();
            move |$($parameter)?| (look(), $value).1
        }};
    }
    let large = [0_u8; 4096];
    pool.execute(task!(=> ())).unwrap();
    pool.execute(task!(=> assert_eq!(large.len(), 4096)))
        .unwrap();
    pool.task()
        .start_within(HOUR)
        .tenant(1)
        .execute(task!(=> ()))
        .unwrap();
    pool.submit(task!(=> ())).unwrap();
    pool.submit(task!(=> large)).unwrap();
    pool.try_submit(task!(=> ())).unwrap();
    let (small, big) = (task!(=> ()), task!(=> large));
    pool.spawn(async move { small() }).unwrap();
    pool.spawn(async move { big() }).unwrap();
    pool.wait_idle();
    pool.scope(|scope| drop(scope.submit(task!(=> ()))));
    pool.invoke_all([task!(=> ())]);
    pool.try_invoke_all([task!(=> Ok::<(), ()>(()))]).unwrap();
    pool.invoke_any([task!(=> Ok::<(), ()>(()))]).unwrap();
    pool.map([()], task!(() => ())).for_each(drop);
    let mut group = pool.group();
    group.submit(task!(=> ())).unwrap();
    group.join_next();
    outcome(pool.schedule(ms(0), task!(=> ())).unwrap()).unwrap();
    outcome(
        pool.schedule_until(ms(0), task!(=> ControlFlow::Break(())))
            .unwrap(),
    )
    .unwrap();
    pool.schedule_at_fixed_rate(ms(0), HOUR, task!(=> ()))
        .unwrap();
    pool.schedule_with_fixed_delay(ms(0), HOUR, task!(=> ()))
        .unwrap();
    eventually("all have run", || origins.entries().len() == 18);
    pool.shutdown();
    let here = concat!(
        module_path!(),
        "::origin_is_the_function_that_wrote_the_task_however_it_was_submitted"
    );
    assert_eq!(origins.entries(), [here; 18]);
}

#[test]
fn the_longest_comes_first_and_elapsed_is_right_to_20_ms() {
    let (pool, gate, mut bounds) = (fixed(3, 9), Gate::new(), Vec::new());
    for (index, name) in ["old", "middle", "new"].into_iter().enumerate() {
        let before = Instant::now();
        pool.task().name(name).execute(gate.task()).unwrap();
        gate.await_arrivals(index + 1);
        bounds.push((before, Instant::now()));
        steadily("it is listed", || pool.running().len() == index + 1);
    }
    let (looking, running, looked) = (Instant::now(), pool.running(), Instant::now());
    for (run, (before, after)) in running.iter().zip(bounds) {
        let range = (looking - after).saturating_sub(ms(20))..=looked - before + ms(20);
        assert!(
            range.contains(&run.elapsed()),
            "{run:?} is not in {range:?}"
        );
    }
    assert_eq!(names(&pool), ["old", "middle", "new"]);
    gate.open();
}

#[test]
fn tasks_that_run_inside_joins_are_listed_with_their_joiners_at_any_depth() {
    fn descend(pool: &ThreadPoolExecutor, depth: usize) -> usize {
        if depth == 0 {
            return pool.running().len();
        }
        let (same, before) = (pool.clone(), pool.running());
        let deepest = pool
            .submit(move || descend(&same, depth - 1))
            .unwrap()
            .join();
        let after = pool.running();
        assert!(after.len() == before.len() && after.iter().all(|it| before.contains(it)));
        deepest.unwrap()
    }
    for work_stealing in [false, true] {
        let pool = sized(1, 999).work_stealing(work_stealing).build().unwrap();
        for _ in 0..2 {
            assert_eq!(inside(&pool, |pool| descend(pool, 80)), 81);
        }
    }
}

#[test]
fn two_pools_on_one_thread_each_list_their_own() {
    let (outer, outer_driver) = sized(1, 1).build_driven().unwrap();
    let (inner, _inner_driver) = sized(1, 1).build_driven().unwrap();
    let pools = [outer.clone(), inner.clone()];
    let look = move || pools.each_ref().map(names);
    let nested = move || inner.task().name("inner").submit(look).unwrap().join();
    let handle = outer.task().name("outer").submit(nested).unwrap();
    outer_driver.run_pending();
    assert_eq!(outcome(handle).unwrap().unwrap(), [["outer"], ["inner"]]);
}

#[test]
fn a_look_never_mixes_two_runs_while_tasks_and_workloads_come_and_go() {
    let _watchdog = watchdog();
    fn even() {}
    fn odd() {}
    let (pool, done) = (sized(2, 999).build().unwrap(), Counter::new());
    let gate = occupy(&pool, 1);
    race(2, |racer| {
        if racer == 0 {
            for round in 0..100 {
                let workload = pool.workload(format!("even {round}")).build().unwrap();
                for _ in 0..100 {
                    workload.task().name("even").execute(even).unwrap();
                    pool.task().name("odd").execute(odd).unwrap();
                }
                drop(workload);
                await_stats(&pool, |stats| stats.queued == 0);
            }
            done.bump();
        }
        while done.get() == 0 {
            let running = pool.running();
            assert!((1..=2).contains(&running.len()));
            for run in running {
                let function = run.origin().rsplit("::").next();
                let name = function.filter(|it| ["even", "odd"].contains(it));
                assert_eq!(run.info().name(), name);
                assert_eq!(run.info().workload().is_some(), name == Some("even"));
            }
            std::thread::yield_now();
        }
    });
    gate.open();
}
