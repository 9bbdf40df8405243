//! The machine that the benchmarks run on.

use std::time::Instant;
use std::{env, fs, thread};

use cpu_time::ProcessTime;

pub fn describe() -> String {
    let info = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let model = info
        .lines()
        .find_map(|line| line.strip_prefix("model name")?.split_once(':'));
    let model = model.map_or(env::consts::ARCH, |(_, model)| model.trim());
    format!("{} cores ({model}, {})", cores(), env::consts::OS)
}

pub fn cores() -> usize {
    thread::available_parallelism().map_or(1, usize::from)
}

/// Calls `run`, and says on standard error how much of the CPU other processes used meanwhile, since
/// that spoils a run. Only Linux tells.
pub fn watch_others<R>(run: impl FnOnce() -> R) -> R {
    let (before, own) = (busy_seconds(), ProcessTime::now());
    let (start, result) = (Instant::now(), run());
    if let Some((before, after)) = before.zip(busy_seconds()) {
        let others = (after - before - own.elapsed().as_secs_f64()).max(0.0);
        let all = cores() as f64 * start.elapsed().as_secs_f64();
        eprintln!("  others used {:.0}% of the CPU", 100.0 * others / all);
    }
    result
}

/// The time that all cores together have not been idle.
fn busy_seconds() -> Option<f64> {
    let text = fs::read_to_string("/proc/uptime").ok()?;
    let (up, idle) = text.trim().split_once(' ')?;
    Some(cores() as f64 * up.parse::<f64>().ok()? - idle.parse::<f64>().ok()?)
}
