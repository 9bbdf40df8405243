//! Workloads of every kind, to try one promise on each.

use workyard::{Builder, Driver, ThreadPoolExecutor, Workload};

use crate::common::{finish, sized};

/// Calls `test` with the default workload and with a named one, each with and without work stealing.
pub fn on_each_kind(
    threads: usize,
    capacity: usize,
    test: impl Fn(&ThreadPoolExecutor, &Workload),
) {
    for (stealing, named) in [(false, false), (false, true), (true, false), (true, true)] {
        println!("work stealing: {stealing}, named workload: {named}");
        let pool = sized(threads, capacity)
            .work_stealing(stealing)
            .build()
            .unwrap();
        match named {
            true => test(&pool, &pool.workload("named").build().unwrap()),
            false => test(&pool, &pool),
        }
        finish(&pool);
    }
}

/// A pool with `places` places, which runs nothing until it is told to.
pub fn driven(places: usize) -> (ThreadPoolExecutor, Driver) {
    Builder::build_driven(sized(1, places - 1)).unwrap()
}
