//! Workers that work off a backlog still heed a change of settings.

use crate::common::*;

#[test]
fn a_lowered_maximum_retires_every_surplus_thread_while_one_is_slow_to_stop() {
    let (stopping, backlog) = (Gate::new(), Counter::new());
    let hook = stopping.clone();
    let pool = sized(3, 100)
        .on_thread_stop(move || hook.wait())
        .build()
        .unwrap();
    let running = [(); 3].map(|()| occupy(&pool, 1));
    (0..10).for_each(|_| pool.execute(backlog.task()).unwrap());
    resize(&pool, 1, 1);
    // Nothing here asks the pool for its figures, which would bring it up to date.
    for (gone, task) in (1..).zip(&running[..2]) {
        task.open();
        stopping.await_arrivals(gone);
    }
    assert_eq!(backlog.get(), 0);
    running[2].open();
    stopping.open();
    finish(&pool);
}
