//! The HTTP interface.

use std::fmt::Display;
use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, Path, Query, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{ErrorResponse, IntoResponse, Result};
use axum::routing::{delete, get, post};
use axum::{Json, Router};
use serde_json::{Value, json};
use workyard::{TaskBuilder, Workload};

use crate::App;
use crate::jobs::Job;
use crate::work::{Cost, digest};

const MAX_BODY_BYTES: usize = 1024 * 1024;

type Shared = State<Arc<App>>;

pub fn router(app: Arc<App>) -> Router {
    Router::new()
        .route("/hash", post(hash))
        .route("/jobs", post(create_job))
        .route("/jobs/{id}", get(report_job).delete(cancel_job))
        .route("/health", get(health))
        .route("/metrics", get(metrics))
        .route("/debug/tasks", get(list_tasks))
        .route("/debug/tasks/{id}", delete(cancel_task))
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .with_state(app)
}

async fn hash(
    State(app): Shared,
    Query(cost): Query<Cost>,
    headers: HeaderMap,
    body: Bytes,
) -> Result<String> {
    let rounds = rounds(&app, cost).map_err(bad_request)?;
    let deadline = app.settings.read().deadline;
    let task = task_for(&app.workers.interactive, &headers).start_within(deadline);
    let handle = task
        .submit_async(move || digest(&body, rounds))
        .await
        .map_err(busy)?;
    // If the client hangs up, this future is dropped, and the work stops.
    let digest = handle.cancel_on_drop().await.map_err(busy)?;
    Ok(digest.ok_or_else(|| busy("cancelled"))? + "\n")
}

async fn create_job(
    State(app): Shared,
    Query(cost): Query<Cost>,
    headers: HeaderMap,
    body: Bytes,
) -> Result<impl IntoResponse> {
    let rounds = rounds(&app, cost).map_err(bad_request)?;
    let task = task_for(&app.workers.bulk, &headers);
    let job = Job::submit(task, move || digest(&body, rounds))
        .await
        .map_err(busy)?;
    let remembered = app.settings.read().remembered_jobs;
    let id = app.jobs.lock().insert(job, remembered);
    let location = [(header::LOCATION, format!("/jobs/{id}"))];
    Ok((StatusCode::ACCEPTED, location, Json(json!({ "id": id }))))
}

async fn report_job(State(app): Shared, Path(id): Path<u64>) -> Result<Json<Value>> {
    let jobs = app.jobs.lock();
    let job = jobs
        .get(id)
        .ok_or((StatusCode::NOT_FOUND, "no such job\n"))?;
    Ok(Json(job.report(id)))
}

async fn cancel_job(app: Shared, id: Path<u64>) -> Result<Json<Value>> {
    if let Some(job) = app.jobs.lock().get(*id) {
        job.cancel();
    }
    report_job(app, id).await
}

/// Shows that the pool still takes and runs tasks.
async fn health(State(app): Shared) -> Result<&'static str> {
    let check = app.workers.health.submit_async(|| "ok\n");
    check.await.map_err(busy)?.await.map_err(busy)
}

async fn metrics(State(app): Shared) -> impl IntoResponse {
    let format = [(
        header::CONTENT_TYPE,
        "text/plain; version=0.0.4; charset=utf-8",
    )];
    (format, app.prometheus.render())
}

async fn list_tasks(State(app): Shared) -> Json<Value> {
    Json(app.tasks.lock().list(&app.workers.pool))
}

async fn cancel_task(State(app): Shared, Path(id): Path<u64>) -> impl IntoResponse {
    match app.tasks.lock().cancel(&app.workers.pool, id) {
        true => (StatusCode::ACCEPTED, "asked to stop\n"),
        false => (StatusCode::NOT_FOUND, "no such running task\n"),
    }
}

/// A real service would take the tenant from a credential that it has checked.
fn task_for<'a>(workload: &'a Workload, headers: &HeaderMap) -> TaskBuilder<'a> {
    let mut task = workload.task();
    if let Some(tenant) = headers.get("x-tenant") {
        task = task.tenant(tenant.as_bytes());
    }
    if let Some(name) = headers.get("x-request-id") {
        task = task.name(String::from_utf8_lossy(name.as_bytes()).into_owned());
    }
    task
}

fn rounds(app: &App, cost: Cost) -> Result<u64, String> {
    let most = app.settings.read().max_rounds;
    match cost.rounds.unwrap_or(1) {
        rounds if (1..=most).contains(&rounds) => Ok(rounds),
        rounds => Err(format!("rounds must be from 1 to {most}, not {rounds}")),
    }
}

fn bad_request(why: String) -> ErrorResponse {
    (StatusCode::BAD_REQUEST, why + "\n").into()
}

fn busy(why: impl Display) -> ErrorResponse {
    let retry = [(header::RETRY_AFTER, "1")];
    (StatusCode::SERVICE_UNAVAILABLE, retry, format!("{why}\n")).into()
}
