//! What a worker does by the clock: keeping its jobs alive, and its view of the broker fresh.

use std::convert::Infallible;
use std::future::pending;
use std::time::Duration;

use async_nats::jetstream::AckKind;
use tokio::time::{Instant, sleep};

use crate::api;
use crate::consumer::Consumer;
use crate::held::Held;
use crate::ledger::{self, Ledger};
use crate::metrics::{Level, Metrics};

/// How soon a change of `ack_wait` or of the connection is acted on, once it is known.
const TICK: Duration = Duration::from_millis(250);
const REFRESH_PERIOD: Duration = Duration::from_secs(5);
const FIRST_REOPEN_AFTER: Duration = Duration::from_secs(1);
const LAST_REOPEN_AFTER: Duration = Duration::from_secs(600);
/// One request that is lost in an election, or a pause of the process, can take any time to fail.
const FAILURES_TO_ABANDON: u32 = 3;

/// Restarts the broker's acknowledgement wait for each held job, three times in each wait. So one
/// report can be lost and the next still be late.
///
/// A report that followed a verdict would replace a retry's delay. None does, because a job is let go
/// of before its verdict, and the client sends in order.
pub(crate) async fn report_progress(consumer: &Consumer, held: &Held) -> Infallible {
    let client = consumer.jetstream().client();
    let mut last = Instant::now();
    loop {
        let period = consumer.latest().ack_wait() / 3;
        let left = period.saturating_sub(last.elapsed());
        sleep(left.clamp(Duration::from_millis(1), TICK)).await;
        if last.elapsed() < period {
            continue;
        }
        api::connected(&client).await;
        last = Instant::now();
        for (key, subject) in held.ack_subjects(consumer.latest().generation()) {
            if held.contains(key) {
                // This fails only if the client is closed, which the intake reports.
                _ = client.publish(subject, AckKind::Progress.into()).await;
            }
        }
    }
}

/// Keeps the consumer's settings and counts fresh while no verdict does.
pub(crate) async fn refresh(consumer: &Consumer) -> Infallible {
    let mut was_paused = false;
    loop {
        let is_paused = consumer.latest().is_paused();
        if is_paused && !was_paused {
            let name = consumer.name();
            tracing::warn!(
                consumer = name,
                "the consumer is paused, and delivers nothing"
            );
        }
        was_paused = is_paused;
        sleep(REFRESH_PERIOD).await;
        api::connected(&consumer.jetstream().client()).await;
        // The intake reports a consumer that is away.
        _ = consumer.refresh().await;
    }
}

pub(crate) async fn report_levels(consumer: &Consumer, metrics: &Metrics) -> Infallible {
    loop {
        set_levels(consumer, metrics);
        sleep(TICK).await;
    }
}

pub(crate) fn set_levels(consumer: &Consumer, metrics: &Metrics) {
    let info = consumer.latest();
    let is_connected = api::is_connected(&consumer.jetstream().client());
    metrics.set(Level::Backlog, info.backlog());
    metrics.set(Level::Unacknowledged, info.unacknowledged());
    metrics.set(Level::Connected, is_connected.into());
}

/// Goes on trying a ledger that did not work at the start. It abandons one that keeps failing while
/// the broker shows no sign of an outage.
pub(crate) async fn reopen(ledger: &Ledger, consumer: &Consumer) -> Infallible {
    let (mut failures, mut since) = (0, Instant::now());
    let mut wait = FIRST_REOPEN_AFTER;
    while !ledger.is_open() {
        sleep(wait).await;
        let Err(error) = ledger.open().await else {
            break;
        };
        if ledger.is_abandoned() {
            wait = LAST_REOPEN_AFTER.min(wait * 2);
        } else if api::is_outage(&error) || consumer.refresh().await.is_err() {
            (failures, since) = (0, Instant::now());
        } else {
            failures += 1;
            if failures >= FAILURES_TO_ABANDON && since.elapsed() > ledger::TRY_FOR {
                ledger.abandon(&error);
            }
        }
    }
    pending().await
}
