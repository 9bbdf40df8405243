//! The `service` example, end to end over loopback.
//!
//! A request for endless rounds stands in for a gate: it holds its thread until it is cancelled.
#![cfg(all(feature = "metrics", feature = "serde"))]

mod server;
mod tenants;

use self::server::{Pending, Process, Response, Server};
use serde_json::{Value, json};

use crate::common::{eventually, steadily};

/// SHA-256 of "abc", and of that digest.
const ABC: &str = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
const ABC_TWICE: &str = "4f8b42c22dd3729b519ba6f68d2da7cc5b2d606d05daed5ad5128cc03e6c6358";

const ENDLESS: u64 = 1 << 60;

/// A config that allows endless work, and in which only a test that asks meets the deadline.
fn config(threads: usize, more: &str) -> String {
    format!("max_rounds = {ENDLESS}\ndeadline = 'never'\npool.core_threads = {threads}\n{more}")
}

impl Server {
    /// Returns the job's path.
    fn submit(&self, rounds: u64) -> String {
        let response = self.ask(&format!("POST /jobs?rounds={rounds}"), "abc");
        assert_eq!(response.status, 202, "{response:?}");
        let path = format!("/jobs/{}", response.json()["id"]);
        assert_eq!(response.header("location"), Some(path.as_str()));
        path
    }

    fn get(&self, path: &str) -> Response {
        self.ask(&format!("GET {path}"), "")
    }

    fn delete(&self, path: &str) -> Response {
        self.ask(&format!("DELETE {path}"), "")
    }

    #[track_caller]
    fn await_status(&self, job: &str, status: &str) {
        eventually(&format!("{job} is {status}"), || {
            self.get(job).json()["status"] == status
        });
    }

    /// Waits until so many tasks are running, and returns their list.
    #[track_caller]
    fn await_tasks(&self, count: usize) -> Value {
        let mut tasks = Value::Null;
        eventually(&format!("{count} tasks run"), || {
            tasks = self.get("/debug/tasks").json();
            tasks.as_array().unwrap().len() == count
        });
        tasks
    }

    fn send_endless(&self, name: &str) -> Pending {
        let request = format!("POST /hash?rounds={ENDLESS}");
        self.send_with(&format!("x-request-id: {name}\r\n"), &request, "abc")
    }

    /// Starts a job that holds a thread until it is deleted.
    fn occupy(&self) -> String {
        let job = self.submit(ENDLESS);
        self.await_status(&job, "running");
        job
    }
}

/// Returns the seconds of its `Retry-After`.
#[track_caller]
fn assert_refused(response: Response, status: u16, why: &str) -> u64 {
    let retry_after = response
        .header("retry-after")
        .and_then(|it| it.parse().ok());
    assert!(
        response.status == status && response.body.contains(why) && retry_after >= Some(1),
        "{response:?}"
    );
    retry_after.unwrap()
}

#[track_caller]
fn assert_busy(response: Response, why: &str) {
    assert_refused(response, 503, why);
}

#[test]
fn hash_answers_with_the_digest_and_is_counted() {
    let server = Server::start(&config(1, ""));
    assert_eq!(server.ask("POST /hash", "abc").body.trim(), ABC);
    assert_eq!(
        server.ask("POST /hash?rounds=2", "abc").body.trim(),
        ABC_TWICE
    );
    server.reports("tasks_completed_total", "interactive", 2);
    server.reports("task_run_seconds_count", "interactive", 2);
    assert!(
        server
            .get("/metrics")
            .header("content-type")
            .unwrap()
            .starts_with("text/plain")
    );
}

#[test]
fn a_full_workload_answers_503_at_once_and_serves_what_it_accepted() {
    let server = Server::start(&config(
        1,
        "interactive = { queue_capacity = 0, max_concurrency = 1 }",
    ));
    let blocker = server.occupy();
    let accepted = server.send("POST /hash", "abc");
    server.reports("tasks_queued", "interactive", 1);
    assert_busy(server.ask("POST /hash", "abc"), "no room");
    server.delete(&blocker);
    assert_eq!(accepted.response().body.trim(), ABC);
}

#[test]
fn a_request_that_misses_its_deadline_gets_503() {
    let server = Server::start(&config(1, "").replace("never", "5ms"));
    server.occupy();
    assert_busy(server.ask("POST /hash", "abc"), "deadline");
    server.reports("tasks_expired_total", "interactive", 1);
}

#[test]
fn a_request_that_runs_out_of_time_is_stopped() {
    let server = Server::start(&config(1, "timeout = '1s'"));
    assert_busy(server.send_endless("slow").response(), "out of time");
    server.await_tasks(0);
}

#[test]
fn a_files_policy_may_have_a_request_wait_for_a_place() {
    let full =
        "interactive = { queue_capacity = 0, max_concurrency = 1, rejection_policy = 'block' }";
    let server = Server::start(&config(1, full));
    let blocker = server.occupy();
    let requests = [(); 2].map(|()| server.send("POST /hash", "abc"));
    server.reports("waiters", "interactive", 1);
    server.delete(&blocker);
    for request in requests {
        assert_eq!(request.response().body.trim(), ABC);
    }
}

#[test]
fn a_client_that_hangs_up_frees_its_thread() {
    let server = Server::start(&config(1, ""));
    let request = server.send(&format!("POST /hash?rounds={ENDLESS}"), "abc");
    server.reports("tasks_active", "interactive", 1);
    drop(request);
    assert_eq!(server.ask("POST /hash", "abc").body.trim(), ABC);
}

#[test]
fn a_flood_of_jobs_is_refused_and_leaves_hash_a_thread() {
    // The default limit of one job at a time holds although the file sets another key beside it.
    let server = Server::start(&config(2, "bulk.queue_capacity = 1"));
    server.occupy();
    server.submit(ENDLESS);
    assert_busy(server.ask("POST /jobs", "abc"), "no room");
    assert_eq!(server.ask("POST /hash", "abc").body.trim(), ABC);
}

#[test]
fn a_tenant_that_floods_is_refused_while_another_gets_in() {
    let server = Server::start(&config(
        1,
        "interactive.queue_capacity = 2\nbulk.queue_capacity = 4",
    ));
    let blocker = server.occupy();
    let send = |tenant: &str, request: &str| {
        server.send_with(&format!("x-tenant: {tenant}\r\n"), request, "abc")
    };
    let jobs =
        ["noisy", "noisy", "noisy", "quiet"].map(|it| send(it, "POST /jobs").response().status);
    assert_eq!(jobs, [202, 202, 429, 202]);

    let mut accepted = vec![send("noisy", "POST /hash"), send("noisy", "POST /hash")];
    server.reports("tasks_queued", "interactive", 2);
    assert_refused(send("noisy", "POST /hash").response(), 429, "no room");
    accepted.push(send("quiet", "POST /hash"));
    server.reports("tasks_queued", "interactive", 3);
    assert!(!server.get("/metrics").body.contains("noisy"));
    server.delete(&blocker);
    for request in accepted {
        assert_eq!(request.response().body.trim(), ABC);
    }
}

#[test]
fn health_answers_while_the_other_threads_are_stuck() {
    let server = Server::start(&config(1, ""));
    server.occupy();
    let _urgent = server.send(&format!("POST /hash?rounds={ENDLESS}"), "abc");
    server.reports("tasks_queued", "interactive", 1);
    assert_eq!(server.get("/health").body, "ok\n");
    server.reports("tasks_completed_total", "health", 1);
}

#[test]
fn a_reload_may_lower_the_threads_and_a_reservation_together() {
    let server = Server::start(&config(3, "interactive.reserved_threads = 2"));
    server.process.reload(&config(1, ""));
    server.process.says("reloaded");
}

#[test]
fn jobs_are_reported_and_cancelled_in_every_state() {
    let server = Server::start(&config(1, ""));
    let (running, unwanted, wanted) = (server.occupy(), server.submit(1), server.submit(2));
    assert_eq!(server.get(&wanted).json()["status"], "queued");
    assert_eq!(server.delete(&unwanted).json()["status"], "cancelled");
    server.delete(&running);
    server.await_status(&running, "cancelled");
    server.await_status(&wanted, "done");
    assert_eq!(server.delete(&wanted).json()["digest"], ABC_TWICE);
    assert_eq!(server.get(&unwanted).json()["status"], "cancelled");
}

#[test]
fn only_the_oldest_ended_jobs_are_forgotten() {
    let server = Server::start(&config(1, "remembered_jobs = 2"));
    let mut jobs = vec![server.occupy()];
    for _ in 0..4 {
        jobs.push(server.submit(1));
        server.delete(jobs.last().unwrap());
    }
    server.submit(1);
    let statuses: Vec<_> = jobs.iter().map(|job| server.get(job).status).collect();
    assert_eq!(statuses, [200, 404, 404, 200, 200]);
}

#[test]
fn a_bad_request_is_told_why() {
    let server = Server::start("max_rounds = 10");
    for (request, status, why) in [
        ("POST /hash?rounds=0", 400, "from 1 to 10"),
        ("POST /jobs?rounds=11", 400, "from 1 to 10"),
        ("POST /hash?rounds=many", 400, "rounds"),
        ("POST /hash?round=2", 400, "unknown field `round`"),
        ("GET /jobs/first", 400, "first"),
        ("GET /jobs/1", 404, "no such job"),
        ("DELETE /jobs/1", 404, "no such job"),
        ("DELETE /debug/tasks/first", 400, "first"),
        ("DELETE /debug/tasks/1", 404, "no such running task"),
    ] {
        let response = server.ask(request, "");
        assert!(
            response.status == status && response.body.contains(why),
            "{response:?}"
        );
    }
}

#[test]
fn a_body_may_be_one_mebibyte_and_no_more() {
    let server = Server::start(&config(1, ""));
    for (request, accepted) in [("POST /hash", 200), ("POST /jobs", 202)] {
        assert_eq!(server.ask(request, &"a".repeat(1 << 20)).status, accepted);
        assert_eq!(server.ask(request, &"a".repeat((1 << 20) + 1)).status, 413);
    }
}

#[test]
fn sighup_applies_a_new_file_to_queued_work() {
    let server = Server::start(&config(1, ""));
    server.occupy();
    let waiting = server.submit(1);
    server
        .process
        .reload("max_rounds = 1\npool.core_threads = 2\nbulk.max_concurrency = 2");
    server.process.says("reloaded");
    server.await_status(&waiting, "done");
    assert_eq!(server.ask("POST /hash?rounds=2", "").status, 400);
}

#[test]
fn a_bad_file_changes_nothing_not_even_its_good_parts() {
    let server = Server::start(&config(
        1,
        "bulk = { queue_capacity = 0, max_concurrency = 3 }",
    ));
    server.occupy();
    // The thread for health checks adds a place.
    server.submit(1);
    for (bad, named) in [
        ("bulk.max_concurrency = 0", "max_concurrency is 0"),
        ("bulk.priorty = 'low'", "priorty"),
        (
            "bulk.reserved_threads = 1\ninteractive.reserved_threads = 1",
            "reserved_threads",
        ),
        (
            "bulk.tenants.acme.shares = 0",
            "tenant \"acme\") (in workload \"bulk",
        ),
        ("tiers.free = 0", "tier \"free\""),
        ("pool.workloads.mail = {}", "pool.workloads"),
        ("deadline = 5", "deadline"),
        ("deadline = '18446744073709551615s 1000ms'", "too long"),
        ("[bulk", "line 3"),
    ] {
        server
            .process
            .reload(&format!("max_rounds = 1\npool.core_threads = 2\n{bad}"));
        let why = server.process.says("kept the old settings");
        assert!(why.contains(named), "{why}");
        // A second thread would have made room for this job, and the new `max_rounds` forbids it.
        assert_busy(server.ask("POST /jobs?rounds=2", "abc"), "no room");
    }
}

#[test]
fn sigterm_refuses_new_work_finishes_the_rest_and_exits_with_0() {
    let mut server = Server::start(&config(1, ""));
    let blocker = server.occupy();
    (0..20).for_each(|_| drop(server.submit(1)));
    let request = server.send("POST /hash", "abc");
    server.reports("tasks_queued", "interactive", 1);

    server.process.signal("TERM");
    server.process.says("draining");
    assert_busy(server.ask("POST /jobs", "abc"), "shut down");
    assert_busy(server.ask("POST /hash", "abc"), "shut down");
    assert_busy(server.get("/health"), "shut down");
    assert_eq!(server.delete(&blocker).status, 200);

    assert_eq!(request.response().body.trim(), ABC);
    let stats: Value = server.process.says("stopped: ").parse().unwrap();
    assert_eq!([&stats["completed"], &stats["cancelled"]], [22, 0]);
    assert!(server.process.exit_status().success());
}

#[test]
fn a_request_whose_body_is_on_its_way_at_sigterm_is_served() {
    let mut server = Server::start(&config(1, ""));
    let request = server.send_head("POST /hash", 3);
    server.process.signal("TERM");
    server.process.says("draining");
    assert_busy(server.get("/health"), "shut down");
    assert_eq!(request.send_body("abc").body.trim(), ABC);
    assert!(server.process.exit_status().success());
}

#[test]
fn a_second_signal_cancels_the_drain_and_exits_with_1() {
    for (first, second) in [("TERM", "TERM"), ("INT", "INT"), ("TERM", "INT")] {
        let mut server = Server::start(&config(1, ""));
        server.occupy();
        server.submit(ENDLESS);
        server.process.signal(first);
        server.process.says("draining");

        server.process.signal(second);
        let stats: Value = server.process.says("stopped: ").parse().unwrap();
        assert_eq!([&stats["completed"], &stats["cancelled"]], [1, 1]);
        server.process.says("cut the drain short");
        assert_eq!(server.process.exit_status().code(), Some(1));
    }
}

#[test]
fn signals_work_when_standard_error_is_closed() {
    let mut server = Server::start_unheard(&config(1, ""));
    server.process.reload("max_rounds = 1");
    eventually("the new file applies", || {
        server.ask("POST /hash?rounds=2", "").status == 400
    });
    server.process.signal("TERM");
    assert_eq!(server.process.exit_status().code(), Some(0));
}

#[test]
fn a_bad_start_names_its_cause() {
    let holder = Server::start("");
    let taken = holder.address.to_string();
    for (args, cause) in [
        (["--config", "config.toml"], "max_threads is 0"),
        (["--config", "missing.toml"], "missing.toml"),
        (["--port", "80"], "--port"),
        (["--stuck-after", "5"], "--stuck-after: it is"),
        (["--listen", "no-port"], "cannot listen on \"no-port\""),
        (["--listen", &taken], "cannot listen"),
    ] {
        let mut process = Process::spawn("pool.max_threads = 0", &args);
        process.says(cause);
        assert_eq!(process.exit_status().code(), Some(1));
    }
}

#[test]
fn running_tasks_are_listed_longest_first_with_names_as_text() {
    let server = Server::start(&config(2, ""));
    assert_eq!(server.get("/debug/tasks").json(), json!([]));
    server.occupy();
    eventually(
        "the job is the older by more than the clock's error",
        || server.await_tasks(1)[0]["elapsed_seconds"].as_f64() > Some(0.05),
    );
    let job_id = server.await_tasks(1)[0]["id"].clone();
    let name = r#"<b>"é\", "id": 9}"#;
    let _request = server.send_endless(name);

    let tasks = server.await_tasks(2);
    let brief = |task: &Value| json!([task["workload"], task["name"]]);
    assert_eq!(brief(&tasks[0]), json!(["bulk", null]));
    assert_eq!(brief(&tasks[1]), json!(["interactive", name]));
    assert!(tasks[0]["id"] == job_id && tasks[1]["id"] != job_id);
    assert_eq!(tasks[1]["origin"], "service::routes::hash");
    assert!(tasks[1]["thread"].as_str().unwrap().starts_with("service-"));
    let listing = server.get("/debug/tasks");
    assert_eq!(listing.header("content-type"), Some("application/json"));
}

#[test]
fn a_listed_task_can_be_cancelled_and_its_id_never_reaches_a_later_one() {
    let server = Server::start(&config(1, ""));
    let request = server.send_endless("first");
    let first = format!("/debug/tasks/{}", server.await_tasks(1)[0]["id"]);
    assert_eq!(server.delete(&first).status, 202);
    assert_busy(request.response(), "cancelled");

    let job = server.occupy();
    assert_eq!(server.delete(&first).status, 404);
    let second = format!("/debug/tasks/{}", server.await_tasks(1)[0]["id"]);
    assert_eq!(server.delete(&first).status, 404);
    steadily("the job runs", || {
        server.get(&job).json()["status"] == "running"
    });
    assert_eq!(server.delete(&second).status, 202);
    server.await_status(&job, "cancelled");
}

#[test]
fn a_stuck_task_is_logged_and_counted() {
    let server = Server::start_with(&config(1, ""), &["--stuck-after", "10ms"]);
    let _request = server.send_endless("slow \"one\"");
    let logged: Value = server.process.says("stuck: ").parse().unwrap();
    assert_eq!(logged["name"], "slow \"one\"");
    server.reports("tasks_stuck", "interactive", 1);
}

#[test]
fn a_file_may_set_max_wait_alone() {
    for file in ["pool.max_wait = '50ms'", "interactive.max_wait = '50ms'"] {
        let server = Server::start(file);
        server.await_status(&server.submit(1), "done");
    }
}

#[test]
fn the_max_wait_of_the_pool_holds_for_each_workload_that_sets_none() {
    let server = Server::start(&config(1, "pool.max_wait = 0\nbulk.max_wait = 'never'"));
    let blocker = server.occupy();
    let accepted = server.send("POST /hash", "abc");
    server.reports("tasks_queued", "interactive", 1);
    assert_busy(server.ask("POST /hash", "abc"), "no room");
    (0..3).for_each(|_| drop(server.submit(1)));
    server.delete(&blocker);
    assert_eq!(accepted.response().body.trim(), ABC);
}
