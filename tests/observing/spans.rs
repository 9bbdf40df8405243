//! What the OpenTelemetry SDK exports of a pool's tasks.

use std::ops::ControlFlow;
use std::sync::{Arc, Mutex, Once};
use std::time::Duration;

use opentelemetry::trace::{SpanId, TracerProvider};
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::trace::{SdkTracerProvider, SpanData, SpanExporter};
use tracing::subscriber::{DefaultGuard, set_default, set_global_default};
use tracing::{Span, error, info, info_span};
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::registry;
use workyard::{Job, RejectionPolicy};

use crate::common::*;

/// The spans that have closed.
#[derive(Clone, Debug, Default)]
struct Exported(Arc<Mutex<Vec<SpanData>>>);

impl SpanExporter for Exported {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        self.0.lock().unwrap().extend(batch);
        Ok(())
    }
}

impl Exported {
    /// Exports this thread's spans until the guard is dropped.
    fn install() -> (Self, DefaultGuard) {
        // With no global subscriber, tracing caches "disabled" for events first hit elsewhere.
        static GLOBAL: Once = Once::new();
        GLOBAL.call_once(|| set_global_default(registry()).unwrap());
        let exported = Self::default();
        let provider = SdkTracerProvider::builder().with_simple_exporter(exported.clone());
        let layer = tracing_opentelemetry::layer().with_tracer(provider.build().tracer("test"));
        (exported, set_default(registry().with(layer)))
    }

    fn named(&self, name: &str) -> Vec<SpanData> {
        let spans = self.0.lock().unwrap();
        Vec::from_iter(spans.iter().filter(|span| span.name == name).cloned())
    }

    /// The one span of this name, once it has closed.
    #[track_caller]
    fn only(&self, name: &str) -> SpanData {
        eventually("the span closes", || self.named(name).len() == 1);
        self.named(name).remove(0)
    }
}

/// The events of a span, other than the pool's own.
fn events(span: &SpanData) -> Vec<&str> {
    let names = span.events.iter().map(|event| &*event.name);
    names.filter_map(|name| name.strip_prefix("> ")).collect()
}

fn links(span: &SpanData) -> Vec<SpanId> {
    Vec::from_iter(span.links.iter().map(|link| link.span_context.span_id()))
}

#[test]
fn each_run_of_a_series_is_exported_as_it_ends_and_leads_back_to_the_submitter() {
    in_own_process(|| {
        let _watchdog = watchdog();
        let (pool, (exported, _guard)) = (fixed(1, 1), Exported::install());
        let mut run = 0;
        let body = move || {
            run += 1;
            if run < 500 {
                info!("> fine");
                return ControlFlow::<(), _>::Continue(Duration::ZERO);
            }
            error!("> failed");
            ControlFlow::Continue(HOUR)
        };
        let series = info_span!("startup").in_scope(|| pool.schedule_until(ms(1), body).unwrap());

        eventually("500 runs", || exported.named("periodic").len() == 500);
        let (startup, runs) = (exported.only("startup"), exported.named("periodic"));
        assert_eq!(events(&runs[498]), ["fine"]);
        assert_eq!(events(&runs[499]), ["failed"]);

        series.cancel();
        let series = exported.only("series");
        assert_eq!(links(&series), [startup.span_context.span_id()]);
        for run in runs {
            assert_eq!(run.parent_span_id, SpanId::INVALID);
            assert_eq!(links(&run), [series.span_context.span_id()]);
        }
    });
}

#[test]
fn a_series_leads_back_to_a_chosen_span_and_does_not_hold_it_open() {
    in_own_process(|| {
        let _watchdog = watchdog();
        let (pool, (exported, _guard)) = (fixed(1, 1), Exported::install());
        let task = pool.task().span(info_span!("chosen"));
        let series =
            info_span!("current").in_scope(|| task.schedule_at_fixed_rate(ms(0), HOUR, || ()));
        let (chosen, run) = (exported.only("chosen"), exported.only("periodic"));

        series.unwrap().cancel();
        let series = exported.only("series");
        assert_eq!(links(&series), [chosen.span_context.span_id()]);
        assert_eq!(links(&run), [series.span_context.span_id()]);
    });
}

/// Requires that `run`, which runs a task that logs "task", leaves the waiter's spans as they were.
fn assert_waiter_is_undisturbed(exported: &Exported, run: impl FnOnce()) {
    info_span!("outer").in_scope(|| {
        info_span!("inner").in_scope(|| {
            run();
            info!("> inner");
        });
        info!("> outer");
    });
    assert!(Span::current().is_none());
    assert_eq!(events(&exported.only("inner")), ["inner"]);
    assert_eq!(events(&exported.only("outer")), ["outer"]);
}

fn speak() {
    info!("> task");
    info_span!("child").in_scope(|| {});
}

#[test]
fn a_task_with_no_span_stays_out_of_the_spans_of_whoever_runs_it() {
    in_own_process(|| {
        let _watchdog = watchdog();
        let ways: [fn(&Exported); 4] = [
            |exported| {
                let exported = exported.clone();
                inside(&fixed(1, 1), move |pool| {
                    let task = pool.submit(speak).unwrap();
                    assert_waiter_is_undisturbed(&exported, || task.join().unwrap());
                });
            },
            |exported| {
                let (pool, driver) = sized(1, 1).build_driven().unwrap();
                pool.execute(speak).unwrap();
                assert_waiter_is_undisturbed(exported, || assert_eq!(driver.run_pending(), 1));
            },
            |exported| {
                let (pool, _driver) = sized(1, 1).build_driven().unwrap();
                pool.execute(speak).unwrap();
                let jobs = pool.shutdown_now();
                assert_waiter_is_undisturbed(exported, || jobs.into_iter().for_each(Job::run));
            },
            |exported| {
                let pool = fixed(1, 0);
                pool.set_rejection_policy(RejectionPolicy::CallerRuns);
                let gate = occupy(&pool, 1);
                let task = pool.task().span(Span::none());
                assert_waiter_is_undisturbed(exported, || task.execute(speak).unwrap());
                gate.open();
            },
        ];
        for way in ways {
            let (exported, _guard) = Exported::install();
            way(&exported);
            assert_eq!(exported.only("child").parent_span_id, SpanId::INVALID);
        }
    });
}

#[test]
fn a_task_keeps_its_span_when_it_is_run_from_a_span_inside_that_one() {
    in_own_process(|| {
        let _watchdog = watchdog();
        let (exported, _guard) = Exported::install();
        let (pool, driver) = sized(1, 1).build_driven().unwrap();
        info_span!("request").in_scope(|| {
            pool.execute(speak).unwrap();
            info_span!("waiting").in_scope(|| {
                driver.run_pending();
                info!("> waiter");
            });
            info!("> request");
        });
        let request = exported.only("request");
        assert_eq!(events(&request), ["task", "request"]);
        assert_eq!(events(&exported.only("waiting")), ["waiter"]);
        let parent = exported.only("child").parent_span_id;
        assert_eq!(parent, request.span_context.span_id());
    });
}
