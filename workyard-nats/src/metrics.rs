//! A worker's counters and gauges. They do nothing unless the `metrics` feature is on and used.

#[derive(Clone, Copy)]
pub(crate) enum Count {
    Succeeded,
    Failed,
    Overran,
    Crashed,
    GivenBack,
    Postponed,
    Retry,
    DeadLetter,
    DeadLetterError,
    UnconfirmedAck,
    PullError,
}

#[derive(Clone, Copy)]
pub(crate) enum Level {
    Backlog,
    Unacknowledged,
    Connected,
}

#[cfg(not(feature = "metrics"))]
pub(crate) use absent::Metrics;
#[cfg(feature = "metrics")]
pub(crate) use present::Metrics;

#[cfg(not(feature = "metrics"))]
mod absent {
    #[derive(Clone, Default)]
    pub(crate) struct Metrics(());

    impl Metrics {
        pub(crate) fn count(&self, _: super::Count) {}

        pub(crate) fn set(&self, _: super::Level, _: u64) {}
    }
}

#[cfg(feature = "metrics")]
mod present {
    use metrics::{Counter, Gauge, Label, counter, describe_counter, describe_gauge, gauge};

    const JOBS: &str = "workyard_nats_jobs_total";

    /// The first variants of `Count`, in order.
    #[rustfmt::skip]
    const OUTCOMES: [&str; 6] = ["succeeded", "failed", "overran", "crashed", "given_back", "postponed"];

    /// The other variants of `Count`, in order.
    #[rustfmt::skip]
    const COUNTERS: [(&str, &str); 5] = [
        ("workyard_nats_retries_total", "Failed jobs that were left in their stream to run again."),
        ("workyard_nats_dead_letters_total", "Dead letters stored."),
        ("workyard_nats_dead_letter_errors_total", "Times that a dead letter could not be stored."),
        ("workyard_nats_unconfirmed_acks_total", "Acknowledgements that were given up."),
        ("workyard_nats_pull_errors_total", "Times that pulling was paused, because the broker was silent or refused."),
    ];

    /// The variants of `Level`, in order.
    #[rustfmt::skip]
    const GAUGES: [(&str, &str); 3] = [
        ("workyard_nats_backlog", "Jobs that the consumer has yet to deliver to any worker."),
        ("workyard_nats_unacknowledged", "Jobs that any worker holds, or that wait for a retry."),
        ("workyard_nats_connected", "1 while the client is connected, and else 0."),
    ];

    /// The default has no series.
    #[derive(Clone, Default)]
    pub(crate) struct Metrics {
        counters: Vec<Counter>,
        gauges: Vec<Gauge>,
    }

    impl Metrics {
        /// Registers every series with the current recorder, so that a rate sees its first event.
        pub(crate) fn register(stream: &str, consumer: &str) -> Self {
            let labels = vec![
                Label::new("stream", stream.to_owned()),
                Label::new("consumer", consumer.to_owned()),
            ];
            describe_counter!(JOBS, "Deliveries of jobs, by how they ended.");
            let outcomes = OUTCOMES.map(|outcome| {
                let outcome = Label::from_static_parts("outcome", outcome);
                counter!(JOBS, [&labels[..], &[outcome]].concat())
            });
            let counters = COUNTERS.map(|(name, help)| {
                describe_counter!(name, help);
                counter!(name, labels.clone())
            });
            let gauges = GAUGES.map(|(name, help)| {
                describe_gauge!(name, help);
                gauge!(name, labels.clone())
            });
            Self {
                counters: outcomes.into_iter().chain(counters).collect(),
                gauges: gauges.into(),
            }
        }

        pub(crate) fn count(&self, count: super::Count) {
            if let Some(counter) = self.counters.get(count as usize) {
                counter.increment(1);
            }
        }

        pub(crate) fn set(&self, level: super::Level, value: u64) {
            if let Some(gauge) = self.gauges.get(level as usize) {
                gauge.set(value as f64);
            }
        }
    }
}
