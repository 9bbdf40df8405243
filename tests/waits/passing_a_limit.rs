//! A limit is passed only in a real deadlock, by as little as ends it, and with a warning.

use tracing::{Event, Level, Subscriber};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use workyard::{TaskHandle, Workload};

use crate::common::*;

/// Returns once `count` parents run. When the gate opens, each waits for a child in `workload`.
fn parents(
    workload: &Workload,
    count: usize,
    way: Way,
    child: impl FnOnce() + Clone + Send + 'static,
) -> (Gate, Vec<TaskHandle<()>>) {
    let gate = Gate::new();
    let handles = Vec::from_iter((0..count).map(|_| {
        let (same, start, child) = (workload.clone(), gate.task(), child.clone());
        let parent = move || (start(), way.run(same.task(), child).unwrap()).1;
        workload.submit(parent).unwrap()
    }));
    gate.await_arrivals(count);
    (gate, handles)
}

#[test]
fn one_child_passes_a_limit_that_waiting_parents_fill() {
    Way::each(|way| {
        for threads in [4, 8] {
            let (workload, children) = (limited(&fixed(threads, 8), 4), Gate::new());
            let (start, parents) = parents(&workload, 4, way, children.task());
            start.open();
            children.await_arrivals(1);
            steadily("one child runs", || children.arrivals() == 1);
            children.open();
            join_all(parents);
        }
    });
}

#[test]
fn no_child_passes_a_limit_while_one_holder_can_go_on() {
    Way::each(|way| {
        let (workload, busy, ran) = (limited(&fixed(8, 8), 3), Gate::new(), Counter::new());
        workload.execute(busy.task()).unwrap();
        let (start, parents) = parents(&workload, 2, way, ran.task());
        start.open();
        steadily("the children wait", || ran.get() == 0);
        busy.open();
        join_all(parents);
    });
}

/// The first child passes the limit. Each parent that ends then frees a part for one more child, so
/// the second runs alone, the next two may run together, and the last four must.
#[test]
fn the_parts_that_parents_free_go_to_the_other_children_together_and_not_to_new_parents() {
    for way in [Way::Join, Way::Scope, Way::InvokeAll, Way::ThroughFuture] {
        let workload = limited(&fixed(16, 100), 8);
        let (started, last, newcomers) = (Counter::new(), Gate::new(), Counter::new());
        let (count, seen) = (started.clone(), newcomers.clone());
        let child = move || {
            assert_eq!(seen.get(), 0, "new work went ahead of a child");
            if count.bump() >= 4 {
                last.meet(4);
            }
        };
        let (start, parents) = parents(&workload, 8, way, child);
        let later = Vec::from_iter((0..20).map(|_| workload.submit(newcomers.task()).unwrap()));
        start.open();
        join_all(parents.into_iter().chain(later));
        assert_eq!(started.get(), 8, "{way:?}");
    }
}

struct Warnings(Counter);

impl<S: Subscriber> Layer<S> for Warnings {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        if *event.metadata().level() == Level::WARN {
            self.0.bump();
        }
    }
}

#[test]
fn passing_a_limit_is_a_warning_and_keeping_to_it_is_not() {
    in_own_process(|| {
        let warnings = Counter::new();
        let subscriber = tracing_subscriber::registry().with(Warnings(warnings.clone()));
        tracing::subscriber::set_global_default(subscriber).unwrap();
        for (limit, expected) in [(3, 0), (2, 1)] {
            let pool = fixed(4, 8);
            let (start, parents) = parents(&limited(&pool, limit), 2, Way::Join, || ());
            start.open();
            join_all(parents);
            finish(&pool);
            assert_eq!(warnings.get(), expected, "under a limit of {limit}");
        }
    });
}
