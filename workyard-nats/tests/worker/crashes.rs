//! Jobs that abort their process.

use std::time::Duration;

use futures_util::TryStreamExt;
use workyard_nats::Queue;

use crate::common::eventually;
use crate::common::faulty::{Fleet, body, job};
use crate::common::server::Server;

/// Enqueues `jobs` in each queue, with the first queue's `culprits` among them, and runs them all.
async fn only_culprits_die(names: &[&str], workers: usize, attempts: u32, culprits: &[u64]) {
    const JOBS: u64 = 60;
    let server = Server::start().await;
    let jetstream = server.connect().await;
    // If a wait ran out on a busy machine, a culprit would crash two workers for one count.
    let ack_wait = Duration::from_secs(if workers > 1 { 5 } else { 1 });
    let mut queues = Vec::new();
    for (n, name) in (0..).zip(names) {
        let queue = Queue::builder(&jetstream, *name).ack_wait(ack_wait);
        let queue = queue.create().await.unwrap();
        for number in n * JOBS..(n + 1) * JOBS {
            let kind = match number % 3 {
                _ if culprits.contains(&number) => "aborts",
                0 => "slow",
                _ => "barely-passes",
            };
            queue.enqueue(job(number, kind)).await.unwrap();
        }
        queues.push(queue);
    }

    let mut fleet = Fleet::start(workers, &server.url, attempts, names);
    let mut left = u64::MAX;
    while left > 0 {
        left = eventually("a job to end", async || {
            fleet.revive();
            let mut now = 0;
            for name in names {
                now += jetstream
                    .get_stream(name)
                    .await
                    .ok()?
                    .cached_info()
                    .state
                    .messages;
            }
            (now < left).then_some(now)
        })
        .await;
    }

    let mut dead = Vec::new();
    for queue in queues {
        let dead_letters = queue.dead_letters().await.unwrap();
        let letters: Vec<_> = dead_letters.list().try_collect().await.unwrap();
        dead.extend(letters.iter().map(|it| it.message().payload().to_vec()));
    }
    dead.sort();
    let expected = culprits.iter().map(|&number| body(number, "aborts"));
    assert_eq!(dead, Vec::from_iter(expected.map(String::into_bytes)));
    let runs = fleet.runs();
    for number in 0..JOBS * names.len() as u64 {
        let runs = runs[&number];
        match culprits.contains(&number) {
            true => assert!(runs.aborted <= attempts.max(2) + 2, "{runs:?}"),
            false => assert!(runs.succeeded > 0, "job {number}"),
        }
    }
}

#[tokio::test]
async fn a_job_that_aborts_takes_no_other_with_it_even_if_each_has_one_attempt() {
    only_culprits_die(&["JOBS"], 1, 1, &[20]).await;
}

#[tokio::test]
async fn jobs_that_abort_leave_the_others_all_of_their_attempts() {
    only_culprits_die(&["JOBS"], 2, 3, &[11, 12, 40]).await;
}

#[tokio::test]
async fn a_job_that_aborts_takes_none_of_another_queue_in_its_process() {
    only_culprits_die(&["JOBS", "MAIL"], 1, 1, &[4]).await;
}
