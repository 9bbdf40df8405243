//! The HTTP interface.

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, Path, Query, Request, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{ErrorResponse, IntoResponse, Response, Result};
use axum::routing::{delete, get, post};
use axum::{Json, Router};
use serde_json::{Value, json};
use workyard::{Overload, Refused, RejectionPolicy, TaskHandle, Workload};

use crate::App;
use crate::jobs::{Job, Progress};
use crate::settings::WORKLOADS;
use crate::work::digest;

type Shared = State<Arc<App>>;

pub fn router(app: Arc<App>) -> Router {
    Router::new()
        .route("/hash", post(hash))
        .route("/jobs", post(create_job))
        .route("/health", get(health))
        .route_layer(from_fn_with_state(Arc::clone(&app), unless_draining))
        .route("/jobs/{id}", get(report_job).delete(cancel_job))
        .route("/metrics", get(metrics))
        .route("/debug/tasks", get(list_tasks))
        .route("/debug/tasks/{id}", delete(cancel_task))
        .route("/debug/tenants", get(list_tenants))
        .route("/debug/tenants/{name}", delete(cancel_tenant))
        .layer(DefaultBodyLimit::max(1024 * 1024))
        .with_state(app)
}

async fn unless_draining(State(app): Shared, request: Request, next: Next) -> Result<Response> {
    let draining = app.draining.subscribe();
    if *draining.borrow() {
        return Err(busy("the service is being shut down"));
    }
    Ok(next.run(request).await)
}

/// The query string: `?rounds=N` makes a request as dear as you like.
#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct Cost {
    rounds: Option<u64>,
}

async fn hash(app: Shared, cost: Query<Cost>, headers: HeaderMap, body: Bytes) -> Result<String> {
    let rounds = rounds(&app, &cost)?;
    let handle = submit(&app, "interactive", &headers, move || digest(&body, rounds)).await?;
    // If the client hangs up, this future is dropped, and the work stops.
    let digest = handle.cancel_on_drop().await.map_err(busy)?;
    Ok(digest.ok_or_else(|| busy("cancelled, or out of time"))? + "\n")
}

async fn create_job(
    app: Shared,
    cost: Query<Cost>,
    headers: HeaderMap,
    body: Bytes,
) -> Result<Response> {
    let (rounds, progress) = (rounds(&app, &cost)?, Arc::new(Progress::default()));
    let shared = Arc::clone(&progress);
    let work = move || shared.track(|| digest(&body, rounds));
    let handle = submit(&app, "bulk", &headers, work).await?;
    let remembered = app.settings.read().remembered_jobs;
    let id = app.jobs.lock().insert(Job { handle, progress }, remembered);
    let location = [(header::LOCATION, format!("/jobs/{id}"))];
    Ok((StatusCode::ACCEPTED, location, Json(json!({ "id": id }))).into_response())
}

async fn report_job(State(app): Shared, Path(id): Path<u64>) -> Result<Json<Value>> {
    let report = app.jobs.lock().get(id).map(|job| Json(job.report(id)));
    Ok(report.ok_or((StatusCode::NOT_FOUND, "no such job\n"))?)
}

/// A queued job ends at once, and a running one when it next looks.
async fn cancel_job(app: Shared, id: Path<u64>) -> Result<Json<Value>> {
    if let Some(job) = app.jobs.lock().get(*id) {
        job.handle.cancel();
    }
    report_job(app, id).await
}

/// Shows that the pool still takes and runs tasks.
async fn health(State(app): Shared) -> Result<&'static str> {
    let check = workload(&app, "health").try_submit(|| "ok\n");
    check.map_err(refusal)?.await.map_err(busy)
}

async fn metrics(State(app): Shared) -> impl IntoResponse {
    let format = "text/plain; version=0.0.4; charset=utf-8";
    ([(header::CONTENT_TYPE, format)], app.prometheus.render())
}

async fn list_tasks(State(app): Shared) -> Json<Value> {
    Json(app.tasks.lock().list(&app.pool))
}

async fn cancel_task(State(app): Shared, Path(id): Path<u64>) -> impl IntoResponse {
    match app.tasks.lock().cancel(&app.pool, id) {
        true => (StatusCode::ACCEPTED, "asked to stop\n"),
        false => (StatusCode::NOT_FOUND, "no such running task\n"),
    }
}

async fn list_tenants(State(app): Shared) -> Json<Value> {
    let lists = WORKLOADS.map(|name| (name, json!(workload(&app, name).tenants())));
    Json(Value::from_iter(lists))
}

async fn cancel_tenant(State(app): Shared, Path(tenant): Path<String>) -> Json<Value> {
    let counts = WORKLOADS.map(|name| workload(&app, name).cancel_tenant(&tenant));
    Json(json!({ "cancelled": counts.iter().sum::<usize>() }))
}

fn workload(app: &App, name: &str) -> Workload {
    app.pool.find_workload(name).expect("the settings have it")
}

/// A real service would take the tenant and its tier from a credential that it has checked.
async fn submit<T: Send + 'static>(
    app: &App,
    name: &str,
    headers: &HeaderMap,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<TaskHandle<T>> {
    let header = |name| Some(String::from_utf8_lossy(headers.get(name)?.as_bytes()));
    let (workload, settings) = (workload(app, name), Arc::clone(&app.settings.read()));
    let mut task = workload.task();
    if let Some(tenant) = header("x-tenant") {
        let shares = header("x-tier").and_then(|tier| settings.tiers.get(&*tier));
        task = task
            .named_tenant(tenant)
            .tenant_shares(*shares.unwrap_or(&100));
    }
    if let Some(id) = header("x-request-id") {
        task = task.name(id);
    }
    if name == "interactive" {
        task = task
            .start_within(settings.deadline)
            .finish_within(settings.timeout);
    }
    // Only `try_submit` tells why it refuses, but it consults no policy.
    match settings.workers.workloads[name].rejection_policy {
        RejectionPolicy::Abort => task.try_submit(work).map_err(refusal),
        _ => task.submit_async(work).await.map_err(busy),
    }
}

fn rounds(app: &App, cost: &Cost) -> Result<u64, (StatusCode, String)> {
    let (rounds, most) = (cost.rounds.unwrap_or(1), app.settings.read().max_rounds);
    if !(1..=most).contains(&rounds) {
        let why = format!("rounds must be from 1 to {most}, not {rounds}\n");
        return Err((StatusCode::BAD_REQUEST, why));
    }
    Ok(rounds)
}

/// 429 tells a client that the overload is its own, and others would still get in.
fn refusal<F>(refused: Refused<F>) -> ErrorResponse {
    let status = match refused.overload() {
        Some(Overload::Tenant | Overload::OrderKey) => StatusCode::TOO_MANY_REQUESTS,
        _ => StatusCode::SERVICE_UNAVAILABLE,
    };
    come_back(status, refused.retry_after(), refused.error())
}

fn busy(why: impl Display) -> ErrorResponse {
    come_back(StatusCode::SERVICE_UNAVAILABLE, None, why)
}

fn come_back(status: StatusCode, after: Option<Duration>, why: impl Display) -> ErrorResponse {
    let seconds = after.unwrap_or_default().as_secs_f64().ceil().max(1.0);
    let retry = [(header::RETRY_AFTER, seconds.to_string())];
    (status, retry, format!("{why}\n")).into()
}
