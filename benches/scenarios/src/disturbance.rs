//! How much of the CPU went to other processes, which spoils a run. Only Linux tells.

use cpu_time::ProcessTime;
use procfs_core::{FromRead, Uptime};

/// Calls `run`, and says on standard error what others used meanwhile.
pub fn watch<R>(name: &str, run: impl FnOnce() -> R) -> R {
    let uptime = || Uptime::from_file("/proc/uptime").ok();
    let (before, own) = (uptime(), ProcessTime::now());
    let result = run();
    if let Some((before, after)) = before.zip(uptime()) {
        let all = crate::cores() as f64 * (after.uptime - before.uptime);
        let others = (all - (after.idle - before.idle) - own.elapsed().as_secs_f64()).max(0.0);
        eprintln!(
            "  {name}: others used {:.0}% of the CPU",
            100.0 * others / all
        );
    }
    result
}
