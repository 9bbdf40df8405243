//! Finding the tenant that floods, and dealing with it alone.

use serde_json::{Value, json};

use super::server::{Pending, Server};
use super::{ABC, ENDLESS, assert_refused, config};
use crate::common::{eventually, steadily};

impl Server {
    fn hash_for(&self, tenant: &str, rounds: u64) -> Pending {
        let request = format!("POST /hash?rounds={rounds}");
        self.send_with(&format!("x-tenant: {tenant}\r\n"), &request, "abc")
    }

    fn tenants(&self) -> Vec<Value> {
        serde_json::from_value(self.get("/debug/tenants").json()["interactive"].take()).unwrap()
    }

    /// Whether a tenant has so many tasks running and queued.
    fn has(&self, tenant: &str, active: usize, queued: usize) -> bool {
        let brief = |it: &Value| json!([it["name"], it["active"], it["queued"]]);
        (self.tenants().iter()).any(|it| brief(it) == json!([tenant, active, queued]))
    }

    #[track_caller]
    fn await_tenant(&self, tenant: &str, active: usize, queued: usize) {
        let what = format!("{tenant} runs {active} and queues {queued}");
        eventually(&what, || self.has(tenant, active, queued));
    }
}

#[test]
fn a_flood_is_named_limited_and_cancelled_and_no_other_tenant_gets_an_error() {
    let settings = config(3, "interactive.queue_capacity = 8");
    let server = Server::start(&settings);
    let ask_as_others = || ["alice", "bob"].map(|tenant| server.hash_for(tenant, 1));
    let assert_served = |requests: [Pending; 2]| {
        for request in requests {
            assert_eq!(request.response().body.trim(), ABC);
        }
    };
    assert_served(ask_as_others());

    // One tenant takes every thread, and sends more until it is refused.
    let mut flood = Vec::new();
    let refused = loop {
        let request = server.hash_for("noisy", ENDLESS);
        let (sent, mut is_refused) = (flood.len() + 1, false);
        eventually("the request is accepted or refused", || {
            let tenants = server.tenants();
            is_refused = tenants.iter().any(|it| it["rejected"] == 1);
            is_refused || server.has("noisy", sent.min(3), sent.saturating_sub(3))
        });
        if is_refused {
            break request;
        }
        flood.push(request);
    };
    assert_refused(refused.response(), 429, "no room");
    let waiting = ask_as_others();
    server.await_tenant("alice", 0, 1);
    server.await_tenant("bob", 0, 1);
    eventually("it is the heaviest", || {
        server.tenants()[0]["name"] == "noisy"
    });
    assert_eq!(server.tenants()[0]["rejected"], 1);

    // Under its new limit, it does not get back the threads that two of its tasks leave.
    let limit = "interactive.tenants.noisy.max_concurrency = 1";
    server.process.reload(&format!("{settings}\n{limit}"));
    server.process.says("reloaded");
    let queued = flood.len() - 3;
    drop(flood.drain(..2));
    assert_served(waiting);
    server.await_tenant("noisy", 1, queued);
    steadily("the limit holds", || server.has("noisy", 1, queued));
    (0..10).for_each(|_| assert_served(ask_as_others()));

    // Neither the limit nor the cancel touches another tenant.
    let _long = [(); 2].map(|()| server.hash_for("alice", ENDLESS));
    server.await_tenant("alice", 2, 0);
    let cancelled = server.delete("/debug/tenants/noisy").json();
    assert_eq!(cancelled, json!({ "cancelled": queued + 1 }));
    for request in flood {
        assert_refused(request.response(), 503, "cancelled");
    }
    assert_served(ask_as_others());
    server.await_tenant("alice", 2, 0);
}

#[test]
fn a_name_stays_text_and_reaches_its_tenant_in_each_workload() {
    let server = Server::start(&config(2, ""));
    let name = r#"a/"é" <b>"#;
    let _request = server.hash_for(name, ENDLESS);
    let job = format!("POST /jobs?rounds={ENDLESS}");
    server
        .send_with(&format!("x-tenant: {name}\r\n"), &job, "")
        .response();
    assert_eq!(server.await_tasks(2)[0]["tenant"], name);
    assert_eq!(server.get("/debug/tenants").json()["bulk"][0]["name"], name);

    assert_eq!(server.delete("/debug/tenants/a").json()["cancelled"], 0);
    let cancelled = server.delete("/debug/tenants/a%2F%22%C3%A9%22%20%3Cb%3E");
    assert_eq!(cancelled.json()["cancelled"], 2);
    server.await_tasks(0);
}

#[test]
fn a_paid_tenant_gets_more_of_the_threads() {
    let server = Server::start(&config(4, "bulk.max_concurrency = 4\ntiers.paid = 10_000"));
    let blockers = [(); 4].map(|()| server.occupy());
    for headers in ["x-tenant: free\r\n", "x-tenant: acme\r\nx-tier: paid\r\n"] {
        for _ in 0..4 {
            let request = server.send_with(headers, &format!("POST /jobs?rounds={ENDLESS}"), "");
            assert_eq!(request.response().status, 202);
        }
    }
    for blocker in blockers {
        server.delete(&blocker);
        server.await_status(&blocker, "cancelled");
    }
    let tasks = server.await_tasks(4);
    let paid = (0..4).filter(|&it| tasks[it]["tenant"] == "acme");
    assert!(paid.count() >= 3, "{tasks}");
}

#[test]
fn retry_after_grows_with_the_time_that_tasks_take() {
    let server = Server::start(&config(
        1,
        "interactive = { queue_capacity = 0, max_concurrency = 1 }",
    ));
    let slow = server.send_endless("slow");
    eventually("a task has been slow", || {
        server.await_tasks(1)[0]["elapsed_seconds"].as_f64() > Some(2.5)
    });
    drop(slow);
    server.await_tasks(0);
    let _next = server.send_endless("next");
    server.await_tasks(1);
    assert!(assert_refused(server.ask("POST /hash", ""), 503, "no room") > 1);
}
