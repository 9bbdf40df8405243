//! Tasks under a global subscriber, which has to have a process to itself.

use std::sync::{Arc, Mutex};

use tracing::subscriber::{NoSubscriber, set_global_default, with_default};
use tracing::{Event, Subscriber, info, info_span};
use tracing_subscriber::Registry;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

use crate::common::*;
use crate::heap::{Mark, turn};

/// The span of each event that a task has emitted.
#[derive(Clone, Default)]
struct Heard(Arc<Mutex<Vec<Option<&'static str>>>>);

impl Heard {
    fn subscriber(&self) -> impl Subscriber + use<> {
        Registry::default().with(self.clone())
    }

    fn take(&self) -> Vec<Option<&'static str>> {
        std::mem::take(&mut self.0.lock().unwrap())
    }
}

impl Layer<Registry> for Heard {
    fn on_event(&self, event: &Event<'_>, context: Context<'_, Registry>) {
        if event.metadata().target() == "task" {
            let span = context.event_span(event).map(|span| span.name());
            self.0.lock().unwrap().push(span);
        }
    }
}

fn speak() {
    info!(target: "task", "hello");
}

#[test]
fn a_task_reports_to_its_submitters_subscriber_and_the_global_one_costs_no_allocation() {
    let _turn = turn();
    in_own_process(|| {
        let (global, own) = (Heard::default(), Heard::default());
        set_global_default(global.subscriber()).unwrap();
        let pool = fixed(1, 10);
        let run = || outcome(pool.submit(speak).unwrap()).unwrap();

        info_span!("request").in_scope(run);
        run();
        assert_eq!(global.take(), [Some("request"), None]);

        with_default(own.subscriber(), || info_span!("test").in_scope(run));
        with_default(NoSubscriber::new(), run);
        assert_eq!((own.take(), global.take()), (vec![Some("test")], vec![]));

        // A task that runs inside another keeps the global subscriber, whatever that one has set.
        let subscriber = own.subscriber();
        inside(&pool, |pool| {
            let nested = pool.submit(speak).unwrap();
            with_default(subscriber, || nested.join().unwrap());
        });
        assert_eq!((own.take(), global.take()), (vec![], vec![None]));

        // It also stays out of the spans of the task that runs it, whichever subscriber that one has.
        let subscriber = own.subscriber();
        inside(&pool, |pool| {
            let [first, second] = [(); 2].map(|()| pool.submit(speak).unwrap());
            let _waiter = info_span!("waiter").entered();
            first.join().unwrap();
            with_default(subscriber, || second.join().unwrap());
            speak();
        });
        assert_eq!(global.take(), [None, None, Some("waiter")]);

        let (driven, driver) = sized(1, 100).build_driven().unwrap();
        driven.execute(|| ()).unwrap();
        finish(&pool);
        let mark = Mark::now();
        (0..100).for_each(|_| driven.execute(|| ()).unwrap());
        // The count is the whole process's, and one for each task would be 100.
        assert!(mark.allocations() < 50);
        assert_eq!(driver.run_pending(), 101);
    });
}
