//! Runs one program, with a bound on every wait, and judges how it ended.

use std::fmt::Write;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread;
use std::time::{Duration, Instant};

use crate::common::PATIENCE;
use crate::interpret::{Interpreter, Run};
use crate::pools;
use crate::program::Program;

/// Returns how many tasks ran, or what went wrong. The threads of a program that hangs are leaked.
pub fn run(program: &Program) -> Result<usize, String> {
    let (failures, failed) = mpsc::channel();
    let run = start(program.clone(), failures);
    match failed.recv_timeout(PATIENCE) {
        Ok(failure) => return Err(failure),
        Err(RecvTimeoutError::Timeout) => return Err(describe_hang(&run)),
        Err(RecvTimeoutError::Disconnected) => (),
    }
    let ran = count_runs(&run)?;
    run.release_permits();
    find_all_places(&run)?;
    for (id, pool) in run.pools.executors.iter().enumerate() {
        pool.shutdown();
        if !pool.await_termination(PATIENCE) {
            return Err(format!("pool {id} does not terminate: {:?}", pool.stats()));
        }
    }
    Ok(ran)
}

fn start(program: Program, failures: Sender<String>) -> Arc<Run> {
    let (send, built) = mpsc::channel();
    // A driver cannot move, so the thread that will own it builds the pools.
    thread::spawn(move || {
        let (pools, driver) = pools::build(&program);
        let run = Arc::new(Run::new(program, pools));
        send.send(Arc::clone(&run)).unwrap();
        let interpreter = Interpreter {
            run: Arc::clone(&run),
            failures,
        };
        for &client in &run.program.clients {
            if run.program.driver != Some(client) {
                let interpreter = interpreter.clone();
                thread::spawn(move || interpreter.client(client));
            }
        }
        if let Some((client, driver)) = run.program.driver.zip(driver) {
            interpreter.client(client);
            driver.run();
        }
    });
    built.recv_timeout(PATIENCE).expect("the pools are built")
}

fn count_runs(run: &Run) -> Result<usize, String> {
    let mut ran = 0;
    for (id, (task, record)) in run.program.tasks.iter().zip(&*run.records()).enumerate() {
        let allowed = match record.accepted {
            _ if task.workload.is_none() => continue,
            _ if task.is_doomed => 0..=0,
            Some(true) if task.cancellable => 0..=1,
            Some(true) => 1..=1,
            Some(false) | None => 0..=0,
        };
        if !allowed.contains(&record.starts) || record.ends != record.starts {
            return Err(format!(
                "task {id} should run {allowed:?} times: {record:?}"
            ));
        }
        ran += record.starts;
    }
    Ok(ran)
}

/// Each workload must come back to exactly the places that it started with.
fn find_all_places(run: &Run) -> Result<(), String> {
    let start = Instant::now();
    for (id, workload) in run.pools.workloads.iter().enumerate() {
        let places = run.program.places(id);
        loop {
            let permits = std::iter::from_fn(|| workload.try_reserve().ok());
            let free = Vec::from_iter(permits.take(places + 1)).len();
            if free == places {
                break;
            }
            if start.elapsed() > PATIENCE {
                return Err(format!("workload {id} has {free} places, not {places}"));
            }
            thread::sleep(Duration::from_micros(100));
        }
    }
    Ok(())
}

fn describe_hang(run: &Run) -> String {
    let mut text = String::from("the program hangs");
    for (id, record) in run.records().iter().enumerate() {
        if record.starts > record.ends {
            _ = write!(text, "\ntask {id} is at {:?}", record.position);
        } else if record.accepted == Some(true) && record.starts == 0 {
            _ = write!(text, "\ntask {id} has not started");
        }
    }
    for (id, workload) in run.pools.workloads.iter().enumerate() {
        let workyard::Stats {
            threads,
            active,
            queued,
            scheduled,
            suspended,
            ..
        } = workload.stats();
        _ = write!(
            text,
            "\nworkload {id}: {threads} threads, {active} active, {queued} queued, {scheduled} scheduled, {suspended} suspended"
        );
    }
    text
}
