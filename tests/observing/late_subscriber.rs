//! A process that has scoped subscribers first and a global one later. The order matters, so the
//! steps are one test.

use std::ops::ControlFlow;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::{panic, thread};

use tracing::subscriber::{set_global_default, with_default};
use tracing::{Dispatch, Event, Span, Subscriber, dispatcher, info, info_span};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::registry;
use workyard::{TaskHandle, ThreadPoolExecutor};

use crate::common::*;

/// A layer that calls back for each event with the target "test".
struct OnEvent<F>(F);

impl<S: Subscriber, F: Fn() + 'static> Layer<S> for OnEvent<F> {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        if event.metadata().target() == "test" {
            self.0();
        }
    }
}

fn speak() {
    info!(target: "test", "hello");
}

/// Every panic in the process, caught or not.
static PANICS: AtomicUsize = AtomicUsize::new(0);

/// Has a layer join one task and cancel another, on the pool's only thread. The task that logs has
/// the subscriber from its submitter if `carried`, and otherwise sets it itself.
fn a_layer_may_join_and_cancel_tasks(carried: bool) {
    static TASKS: Mutex<Option<[TaskHandle<u8>; 2]>> = Mutex::new(None);
    let answers = Log::new();
    let heard = answers.clone();
    let dispatch = Dispatch::new(registry().with(OnEvent(move || {
        let [joined, cancelled] = TASKS.lock().unwrap().take().unwrap();
        heard.push((joined.join().ok(), cancelled.cancel()));
    })));
    let body = |pool: &ThreadPoolExecutor| {
        let submit = || pool.submit(|| 7).unwrap();
        *TASKS.lock().unwrap() = Some(info_span!("request").in_scope(|| [submit(), submit()]));
        speak();
    };

    let pool = fixed(1, 2);
    if carried {
        dispatcher::with_default(&dispatch, || inside(&pool, body));
    } else {
        inside(&pool, move |pool| {
            dispatcher::with_default(&dispatch, || body(pool))
        });
    }
    assert_eq!(answers.entries(), [(Some(7), true)]);
    assert_eq!(free_places(&pool), 3);
    assert_eq!(finish(&pool).completed, 2);
}

fn tasks_from_before_the_global_subscriber_report_to_it() {
    let (pool, heard, spans) = (fixed(1, 2), Counter::new(), Log::new());
    let gate = occupy(&pool, 1);
    let (seen, mut runs) = (spans.clone(), 0);
    let series = pool.schedule_until(ms(1), move || {
        speak();
        seen.push(Span::current().metadata().map(|span| span.name()));
        runs += 1;
        if runs < 25 {
            ControlFlow::Continue(ms(1))
        } else {
            ControlFlow::Break(())
        }
    });
    let once = pool.schedule(ms(1), speak);

    let count = heard.clone();
    set_global_default(registry().with(OnEvent(move || _ = count.bump()))).unwrap();
    gate.open();
    join_all([series.unwrap(), once.unwrap()]);
    assert_eq!(heard.get(), 26);
    assert_eq!(spans.entries(), [Some("periodic"); 25]);
}

#[test]
fn scoped_subscribers_cost_no_task_and_do_not_hide_a_later_global_one() {
    in_own_process(|| {
        let _watchdog = watchdog();
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            PANICS.fetch_add(1, SeqCst);
            report(panic);
        }));
        let bystander = Gate::new();
        let wait = bystander.task();
        let other = thread::spawn(|| with_default(registry(), wait));
        bystander.await_arrivals(1);

        a_layer_may_join_and_cancel_tasks(true);
        assert_eq!(PANICS.load(SeqCst), 0);
        // Here the pool cannot tell that it is in a callback, and catches the panic from `tracing`.
        a_layer_may_join_and_cancel_tasks(false);
        PANICS.store(0, SeqCst);

        tasks_from_before_the_global_subscriber_report_to_it();
        a_layer_may_join_and_cancel_tasks(true);
        a_layer_may_join_and_cancel_tasks(false);
        assert_eq!(PANICS.load(SeqCst), 0);

        bystander.open();
        other.join().unwrap();
    });
}
