//! Asking a cluster how it stands, whether or not it has leaders yet, and making it whole again.

use std::time::{Duration, Instant};

use async_nats::jetstream::Context;
use futures_util::future::join_all;
use serde_json::{Value, json};

use super::eventually;
use super::process::Process;
use super::server::Server;

/// That is fifteen heartbeats. To take a slow server for an outcast only costs it one more restart.
const SILENCE_OF_AN_OUTCAST: Duration = Duration::from_secs(15);
const MOST_STARTS: u32 = 5;

pub async fn ask(jetstream: &Context, what: &str) -> Value {
    ask_with(jetstream, what, json!({})).await
}

/// Makes a request of JetStream's API, until a leader answers it.
pub async fn ask_with(jetstream: &Context, what: &str, request: Value) -> Value {
    let mut jetstream = jetstream.clone();
    jetstream.set_timeout(Duration::from_secs(1));
    eventually(what, async || {
        let answer: Value = jetstream.request(what.to_owned(), &request).await.ok()?;
        answer["cluster"]["leader"].is_string().then_some(answer)
    })
    .await
}

pub fn number(value: &Value) -> u64 {
    value.as_u64().unwrap()
}

/// The leader's name, once both other servers follow it.
///
/// A leader goes on calling a replica current for 10 seconds after it has died, so each must also have
/// answered since this call.
pub async fn settled_leader(jetstream: &Context, what: &str) -> Value {
    let since = Instant::now();
    eventually(&format!("the replicas in {what}"), async || {
        let (leader, replicas) = heard_since(jetstream, what, since).await;
        let current = replicas.iter().filter(|it| it["current"] == true);
        (current.count() == 2).then_some(leader)
    })
    .await
}

/// Starts a stopped server, and returns once it has rejoined each of `groups`.
///
/// Two faults of the server keep it out until its next start, with no word in its log or to a client:
///
/// - In 2.10.27, `setSystemAccount` starts the sender of Raft's messages before it stores the account
///   that this needs. If the sender wins that race, which takes a busy machine, it drops every message.
/// - 2.9.10 and 2.10.27 replay a consumer's deletion and its making as one update, which keeps the
///   deleted consumer's Raft group.
///
/// So if a leader hears nothing from it, it is given to `stop` and started again. The second fault
/// needs a clean stop, which leaves nothing to replay.
pub async fn rejoin(
    server: &mut Server,
    jetstream: &Context,
    groups: &[&str],
    mut stop: impl AsyncFnMut(&mut Process),
) {
    for _ in 0..MOST_STARTS {
        server.restart();
        server.connect().await;
        let heard = join_all(groups.iter().map(|it| hears(jetstream, it, &server.name))).await;
        if !heard.contains(&false) {
            join_all(groups.iter().map(|it| settled_leader(jetstream, it))).await;
            return;
        }
        println!("{} did not rejoin: {groups:?} {heard:?}", server.name);
        stop(&mut server.process).await;
    }
    panic!("{} never rejoined", server.name);
}

/// Whether a server leads a group, or answers its leader. Only the time since there is a leader counts.
async fn hears(jetstream: &Context, what: &str, name: &str) -> bool {
    ask(jetstream, what).await;
    let since = Instant::now();
    eventually("an answer to a heartbeat", async || {
        let is_late = since.elapsed() > SILENCE_OF_AN_OUTCAST;
        let (leader, replicas) = heard_since(jetstream, what, since).await;
        let is_heard = leader == name || replicas.iter().any(|it| it["name"] == name);
        (is_heard || is_late).then_some(is_heard)
    })
    .await
}

/// A group's leader, and the replicas that have answered it after `since`.
async fn heard_since(jetstream: &Context, what: &str, since: Instant) -> (Value, Vec<Value>) {
    let elapsed = since.elapsed().as_nanos() as u64;
    let cluster = &ask(jetstream, what).await["cluster"];
    let replicas = cluster["replicas"].as_array().into_iter().flatten();
    // This is the time since its last answer, or 0 if there was none.
    let heard = replicas.filter(|it| (1..elapsed).contains(&number(&it["active"])));
    (cluster["leader"].clone(), heard.cloned().collect())
}
