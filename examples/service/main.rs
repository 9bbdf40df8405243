//! An HTTP service that does CPU work on one pool, and stays responsive under overload.
//!
//! ```text
//! cargo run --release --all-features --example service
//! curl --data-binary @Cargo.toml 127.0.0.1:3000/hash
//! ```

mod jobs;
mod routes;
mod settings;
mod tasks;
mod work;

use std::error::Error;
use std::fmt::Display;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle};
use parking_lot::{Mutex, RwLock};
use tokio::net::TcpListener;
#[cfg(unix)]
use tokio::signal::unix::{SignalKind as Kind, signal};
#[cfg(windows)]
use tokio::signal::windows::{ctrl_break, ctrl_c, ctrl_shutdown};
use tokio::sync::watch;
use tokio::time::timeout;
use workyard::ThreadPoolExecutor;

use jobs::Jobs;
use settings::Settings;
use tasks::Tasks;

const USAGE: &str = "\
usage: service [--listen ADDR] [--config FILE] [--stuck-after TIME]

  --listen ADDR        default 127.0.0.1:3000; port 0 picks a free one
  --config FILE        TOML; see examples/service/defaults.toml
  --stuck-after TIME   log a task that runs for longer; default 10s

  POST /hash[?rounds=N]        the SHA-256 of the body (at most 1 MiB); 429 or 503 when busy
  POST /jobs[?rounds=N]        the same in the background: 202 and an id
  GET, DELETE /jobs/ID         report or cancel a job
  GET /health                  ok, from a thread that is reserved for it
  GET /metrics                 Prometheus text
  GET /debug/tasks             the running tasks, longest first
  DELETE /debug/tasks/ID       ask one of them to stop
  GET /debug/tenants           each workload's tenants, heaviest first
  DELETE /debug/tenants/NAME   cancel the tasks of one

On a POST, X-Tenant names its tenant, X-Tier that tenant's tier, and X-Request-Id its task.
SIGHUP reloads FILE. SIGTERM or Ctrl-C finishes the accepted work and exits.
A second one cancels that work.";

/// How long a drain waits for requests to reach the pool, and later for answers to be sent.
const LINGER: Duration = Duration::from_secs(5);

const BUCKETS: &[f64] = &[
    0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 10.0,
];

struct App {
    pool: ThreadPoolExecutor,
    /// Each request for work subscribes to this until it is answered.
    draining: watch::Sender<bool>,
    settings: RwLock<Arc<Settings>>,
    jobs: Mutex<Jobs>,
    tasks: Mutex<Tasks>,
    prometheus: PrometheusHandle,
}

#[tokio::main]
async fn main() -> ExitCode {
    if let Err(error) = run().await {
        log(format_args!("service: {error}"));
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}

async fn run() -> Result<(), Box<dyn Error>> {
    let mut args = pico_args::Arguments::from_env();
    if args.contains(["-h", "--help"]) {
        writeln!(io::stdout(), "{USAGE}")?;
        return Ok(());
    }
    let listen = args.opt_value_from_str("--listen")?;
    let listen: String = listen.unwrap_or("127.0.0.1:3000".into());
    let file: Option<PathBuf> = args.opt_value_from_str("--config")?;
    let stuck_after: Option<String> = args.opt_value_from_str("--stuck-after")?;
    let stuck_after = settings::time(toml::Value::from(stuck_after.as_deref().unwrap_or("10s")))
        .map_err(|error| format!("--stuck-after: {}", error.message()))?;
    if let Some(extra) = args.finish().first() {
        return Err(format!("unexpected argument {extra:?}\n{USAGE}").into());
    }

    // The recorder comes first: a pool registers its metrics when it is built.
    let prometheus = PrometheusBuilder::new().set_buckets(BUCKETS)?;
    let prometheus = prometheus.install_recorder()?;
    let settings = Settings::load(file.as_deref())?;
    let runtime = tokio::runtime::Handle::current();
    let builder = ThreadPoolExecutor::builder()
        .name("service")
        .settings(settings.workers.clone())
        .metrics()
        .on_stuck(stuck_after, move |task| {
            // The hook runs on the pool's timer, which must not wait for standard error.
            let task = tasks::describe(task);
            runtime.spawn_blocking(move || log(format_args!("stuck: {task}")));
        });
    let app = Arc::new(App {
        pool: builder.build()?,
        draining: watch::Sender::new(false),
        settings: RwLock::new(settings.into()),
        jobs: Mutex::default(),
        tasks: Mutex::default(),
        prometheus,
    });
    let pool = &app.pool;

    #[cfg(unix)]
    let [hangup, terminate, interrupt] =
        [Kind::hangup(), Kind::terminate(), Kind::interrupt()].map(signal);
    #[cfg(windows)]
    let (hangup, terminate, interrupt) = (ctrl_break(), ctrl_shutdown(), ctrl_c());
    let (mut hangup, mut terminate, mut interrupt) = (hangup?, terminate?, interrupt?);
    let mut upkeep = tokio::time::interval(Duration::from_secs(1));

    let listener = TcpListener::bind(&listen).await;
    let listener = listener.map_err(|error| format!("cannot listen on {listen:?}: {error}"))?;
    let address = listener.local_addr()?;
    _ = writeln!(io::stdout(), "listening on http://{address}");
    // The server outlasts the pool, so that jobs can be polled and cancelled during the drain.
    let server = axum::serve(listener, routes::router(Arc::clone(&app)));
    let server = server.with_graceful_shutdown(pool.terminated());
    let server = tokio::spawn(server.into_future());

    loop {
        tokio::select! {
            _ = terminate.recv() => break,
            _ = interrupt.recv() => break,
            // Without this, samples pile up in the recorder until someone asks for /metrics.
            _ = upkeep.tick() => app.prometheus.run_upkeep(),
            _ = hangup.recv() => match reload(&app, file.as_deref()) {
                Ok(()) => log("reloaded the settings"),
                Err(error) => log(format_args!("kept the old settings: {error}")),
            },
        }
    }

    app.draining.send_replace(true);
    log("draining");
    let drain = async {
        // The pool stays open for the accepted requests, which may have yet to submit their work.
        _ = timeout(LINGER, app.draining.closed()).await;
        pool.drain_async(Duration::MAX).await;
        if timeout(LINGER, server).await.is_err() {
            log("closed the connections that were still open");
        }
    };
    let drained = tokio::select! {
        () = drain => Some(()),
        _ = terminate.recv() => None,
        _ = interrupt.recv() => None,
    };
    // The queued jobs that are left are cancelled, and the running ones stop when they next look.
    drop(pool.shutdown_now());
    pool.terminated().await;
    log(format_args!("stopped: {}", serde_json::json!(pool.stats())));
    Ok(drained.ok_or("a second signal cut the drain short")?)
}

/// Unlike `eprintln!`, this does not panic when standard error has no reader, as after a hang-up.
fn log(line: impl Display) {
    _ = writeln!(io::stderr(), "{line}");
}

fn reload(app: &App, file: Option<&Path>) -> Result<(), Box<dyn Error>> {
    let settings = Settings::load(file)?;
    app.pool.apply(&settings.workers)?;
    *app.settings.write() = settings.into();
    Ok(())
}
