//! Asking a cluster how it stands, whether or not it has leaders yet.

use std::time::Duration;

use async_nats::jetstream::Context;
use serde_json::{Value, json};

use super::eventually;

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
pub async fn settled_leader(jetstream: &Context, what: &str) -> Value {
    eventually("the replicas", async || {
        let cluster = &ask(jetstream, what).await["cluster"];
        let current = cluster["replicas"]
            .as_array()?
            .iter()
            .filter(|replica| replica["current"] == true);
        (current.count() == 2).then(|| cluster["leader"].clone())
    })
    .await
}
