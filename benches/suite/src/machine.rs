//! The machine that the benchmarks run on.

use std::{env, fs, thread};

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
