//! Processes of `tests/programs/faulty_worker.rs`, their jobs, and what they have done.

use std::collections::HashMap;
use std::fs::{self, File};
use std::process::Stdio;
use std::thread;

use tempfile::TempDir;
use workyard_nats::NewJob;

use super::process::{Process, example};

pub fn job(number: u64, kind: &str) -> NewJob {
    NewJob::new(body(number, kind))
        .id(number.to_string())
        .header("Job", number.to_string())
}

pub fn body(number: u64, kind: &str) -> String {
    format!("{kind} {number:x>100}")
}

/// How a job's runs have ended.
#[derive(Clone, Copy, Debug, Default)]
pub struct Runs {
    pub succeeded: u32,
    pub failed: u32,
    pub aborted: u32,
}

pub struct Fleet {
    pub workers: Vec<Process>,
    args: Vec<String>,
    records: TempDir,
}

impl Fleet {
    pub fn start(workers: usize, urls: &str, attempts: u32, queues: &[&str]) -> Self {
        let records = TempDir::new().unwrap();
        File::create(records.path().join("events")).unwrap();
        let args = [
            urls,
            records.path().to_str().unwrap(),
            &attempts.to_string(),
        ];
        let args = args.iter().chain(queues).map(|&arg| arg.into()).collect();
        let mut fleet = Self {
            workers: Vec::new(),
            args,
            records,
        };
        fleet.workers = (0..workers).map(|_| fleet.spawn()).collect();
        fleet
    }

    /// Replaces the workers that have ended, as a supervisor would.
    pub fn revive(&mut self) {
        for n in 0..self.workers.len() {
            if self.workers[n].status().is_some() {
                self.workers[n] = self.spawn();
            }
        }
    }

    pub fn runs(&self) -> HashMap<u64, Runs> {
        let mut runs = HashMap::<u64, Runs>::new();
        let events = fs::read_to_string(self.records.path().join("events")).unwrap();
        for line in events.split_inclusive('\n').filter(|it| it.ends_with('\n')) {
            let (job, event) = line.trim().split_once(' ').unwrap();
            let runs = runs.entry(job.parse().unwrap()).or_default();
            match event {
                "succeeded" => runs.succeeded += 1,
                "failed" => runs.failed += 1,
                _ => runs.aborted += 1,
            }
        }
        runs
    }

    fn spawn(&self) -> Process {
        let mut command = example("faulty-worker");
        // An abort may leave a core file in the working directory.
        command.current_dir(&self.records).stderr(Stdio::null());
        Process::spawn(command.args(&self.args))
    }
}

impl Drop for Fleet {
    fn drop(&mut self) {
        self.workers.clear();
        if thread::panicking() {
            self.records.disable_cleanup(true);
            println!("the workers' log is in {}", self.records.path().display());
        }
    }
}
