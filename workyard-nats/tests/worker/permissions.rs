//! Users who may not do everything, and users who log in.

use std::time::Duration;

use async_nats::ConnectOptions;
use workyard_nats::{Builder, Message, Worker};

use crate::common::holds;
use crate::common::server::Server;
use crate::fixture::*;
use crate::logs::Logs;

/// A broker, and a worker whose user has this permission to publish.
async fn restricted(permission: &str) -> (Broker, Builder) {
    let server = Server::configured(&format!(
        "authorization {{ users: [
            {{ user: admin, password: test }}
            {{ user: worker, password: test, permissions: {{ publish: {{ {permission} }} }} }}
        ] }}"
    ));
    let user = |name: &str| ConnectOptions::with_user_and_password(name.into(), "test".into());
    let admin = server.connect_with(user("admin")).await;
    let mut jetstream = server.connect_with(user("worker")).await;
    jetstream.set_timeout(Duration::from_secs(5));
    let broker = Broker::on(server, admin, impatient_consumer()).await;
    let worker = Worker::builder(&jetstream, "JOBS", "workers");
    (broker, worker.backoff(BACKOFF, BACKOFF))
}

#[tokio::test]
async fn without_the_permission_to_acknowledge_a_job_runs_once_and_the_worker_warns() {
    let ((broker, builder), logs) = (restricted(r#"deny: "$JS.ACK.>""#).await, Logs::capture());
    let mut gate = Gate::opened();
    let _worker = run(builder, &pool(1, 8), gate.handler()).await;
    let at_the_start = logs.line("may not be acknowledged").await;
    assert!(at_the_start.contains("permission") && at_the_start.contains("$JS.ACK.JOBS.workers"));
    broker.publish(1).await;
    assert!(logs.line("is given up").await.contains("$JS.ACK.>"));
    assert!(broker.consumer().await.delivered.consumer_sequence > 1);
    assert_eq!(gate.rest(), [(1, 1)]);
}

#[tokio::test]
async fn a_user_with_every_permission_gets_no_warning_at_the_start() {
    let ((_broker, builder), logs) = (restricted(r#"allow: ">""#).await, Logs::capture());
    drop(builder.build(&pool(1, 8), |_| Ok(())).await.unwrap());
    assert_eq!(logs.count("WARN"), 0);
}

#[tokio::test]
async fn a_missing_permission_to_find_the_consumer_is_named() {
    let (_broker, builder) = restricted(r#"deny: "$JS.API.CONSUMER.INFO.>""#).await;
    let error = builder.build(&pool(1, 8), |_| Ok(())).await.unwrap_err();
    let error = error.to_string();
    assert!(error.contains("permission") && error.contains("CONSUMER.INFO.JOBS.workers"));
}

#[tokio::test]
async fn a_missing_permission_to_pull_is_named() {
    let (_broker, builder) = restricted(r#"deny: "$JS.API.CONSUMER.MSG.NEXT.>""#).await;
    let logs = Logs::capture();
    let _worker = run(builder, &pool(1, 8), |_| Ok(())).await;
    let warning = logs.line("pulling is paused").await;
    assert!(warning.contains("permission") && warning.contains("MSG.NEXT.JOBS.workers"));
}

#[tokio::test]
async fn a_missing_permission_to_store_a_dead_letter_is_named_and_loses_nothing() {
    let ((broker, builder), logs) = (restricted(r#"deny: "dead.>""#).await, Logs::capture());
    broker.publish(1).await;
    let _worker = run(builder.max_attempts(1), &pool(1, 8), |_| Err("no".into())).await;
    let error = logs.line("a dead letter was not stored").await;
    assert!(error.contains("permission") && error.contains("dead.JOBS"));
    holds(&broker.jobs, 1).await;
}

#[tokio::test]
async fn the_least_permissions_still_run_retry_and_give_up_jobs() {
    let least = r#"allow: ["$JS.API.CONSUMER.INFO.JOBS.workers", "$JS.API.CONSUMER.MSG.NEXT.JOBS.workers",
        "$JS.API.STREAM.NAMES", "$JS.ACK.>", "dead.JOBS"]"#;
    let ((broker, builder), logs) = (restricted(least).await, Logs::capture());
    broker.publish(2).await;
    let handler = |message: &Message| match message.sequence() {
        1 => Ok(()),
        _ => Err("no".into()),
    };
    let _worker = run(builder.max_attempts(2), &pool(1, 8), handler).await;
    assert!(
        logs.line("every delivery counts")
            .await
            .contains("permission")
    );
    assert_eq!(broker.only_dead_letter().await.payload, "2");
}

#[cfg(feature = "nkeys")]
#[tokio::test]
async fn the_client_logs_in_with_a_creds_file() {
    use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
    use nkeys::KeyPair;
    use serde_json::json;

    let jwt = |issuer: &KeyPair, subject: &KeyPair, mut claims: serde_json::Value| {
        let encode = |bytes: &[u8]| BASE64_URL_SAFE_NO_PAD.encode(bytes);
        claims["version"] = 2.into();
        let body =
            json!({ "iss": issuer.public_key(), "sub": subject.public_key(), "nats": claims });
        let parts = [json!({ "typ": "JWT", "alg": "ed25519-nkey" }), body];
        let text = parts
            .map(|part| encode(part.to_string().as_bytes()))
            .join(".");
        format!("{text}.{}", encode(&issuer.sign(text.as_bytes()).unwrap()))
    };
    let (operator, user) = (KeyPair::new_operator(), KeyPair::new_user());
    let (system, account) = (KeyPair::new_account(), KeyPair::new_account());
    let limits = json!({ "subs": -1, "conn": -1, "data": -1, "payload": -1, "disk_storage": -1 });
    let server = Server::configured(&format!(
        "operator: {}\nsystem_account: {}\nresolver: MEMORY\nresolver_preload: {{ {1}: {}, {}: {} }}",
        jwt(&operator, &operator, json!({ "type": "operator" })),
        system.public_key(),
        jwt(&operator, &system, json!({ "type": "account" })),
        account.public_key(),
        jwt(
            &operator,
            &account,
            json!({ "type": "account", "limits": limits })
        ),
    ));
    let claims = json!({ "type": "user", "subs": -1, "data": -1, "payload": -1 });
    let block = |name, text| format!("-----BEGIN {name}-----\n{text}\n------END {name}------\n\n");
    let creds = block("NATS USER JWT", jwt(&account, &user, claims))
        + &block("USER NKEY SEED", user.seed().unwrap());
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, creds).unwrap();

    let options = workyard_nats::async_nats::ConnectOptions::with_credentials_file(&file).await;
    let jetstream = server.connect_with(options.unwrap()).await;
    let queue = workyard_nats::Queue::builder(&jetstream, "JOBS")
        .create()
        .await;
    assert_eq!(queue.unwrap().enqueue("").await.unwrap().sequence, 1);
}
