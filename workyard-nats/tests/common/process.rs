//! Child processes, and the examples as such.

use std::collections::HashMap;
use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::LazyLock;

use rustix::process::{Pid, Signal, WaitOptions, kill_process, waitpid};
use serde_json::Value;

use super::{eventually, soon};

pub struct Process(Child);

impl Process {
    pub fn spawn(command: &mut Command) -> Self {
        let child = command.stdin(Stdio::null()).spawn();
        Self(child.unwrap_or_else(|error| panic!("cannot start {command:?}: {error}")))
    }

    /// Starts a program, and waits for the first line that it prints.
    pub async fn ready(command: &mut Command) -> Self {
        let mut process = Self::spawn(command.stdout(Stdio::piped()));
        assert!(
            !process.line().await.is_empty(),
            "{command:?} did not start"
        );
        process
    }

    /// The one line that it prints, or nothing if it exits first.
    pub async fn line(&mut self) -> String {
        let mut stdout = BufReader::new(self.0.stdout.take().unwrap());
        let line = tokio::task::spawn_blocking(move || {
            let mut line = String::new();
            stdout.read_line(&mut line).unwrap();
            line
        });
        soon("a line of output", line).await.unwrap()
    }

    pub fn id(&self) -> u32 {
        self.0.id()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.0), signal).unwrap();
    }

    /// Sends SIGSTOP, and waits until it has taken effect. Some threads run on until then.
    pub fn suspend(&self) {
        self.signal(Signal::STOP);
        let changed = waitpid(Some(Pid::from_child(&self.0)), WaitOptions::UNTRACED);
        assert!(changed.unwrap().unwrap().1.stopped());
    }

    pub fn resume(&self) {
        self.signal(Signal::CONT);
    }

    /// Sends SIGTERM, and waits for it to exit.
    pub async fn terminate(&mut self) -> ExitStatus {
        self.signal(Signal::TERM);
        eventually("a process to exit", async || self.0.try_wait().unwrap()).await
    }

    /// How it ended, if it has.
    pub fn status(&mut self) -> Option<ExitStatus> {
        self.0.try_wait().unwrap()
    }

    /// Sends SIGKILL, and waits for it to be gone.
    pub fn kill(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

/// The command line of the `worker` example.
pub fn worker(server: &str, args: &[&str]) -> Command {
    let mut command = example("worker");
    command.args(["--server", server]).args(args);
    command
}

pub fn example(name: &str) -> Command {
    // Cargo builds examples for `cargo test`, but not for `--test NAME` or `cargo bench`.
    static PROGRAMS: LazyLock<HashMap<String, PathBuf>> = LazyLock::new(|| {
        let this = std::env::current_exe().unwrap();
        let profile = if cfg!(debug_assertions) {
            "dev"
        } else {
            "release"
        };
        let mut cargo = Command::new(env!("CARGO"));
        // Cargo sets these for a test, and a build script that watches them would run again.
        for (name, _) in std::env::vars_os() {
            if name.to_str().is_some_and(|name| {
                name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_")
            }) {
                cargo.env_remove(name);
            }
        }
        let built = cargo
            .current_dir(env!("CARGO_MANIFEST_DIR"))
            .args([
                "build",
                "--quiet",
                "--examples",
                "--no-default-features",
                "--message-format=json",
                "--profile",
                profile,
            ])
            .args(cfg!(feature = "default").then_some("--features=default"))
            .args(cfg!(feature = "metrics").then_some("--features=metrics"))
            .arg("--target-dir")
            .arg(this.ancestors().nth(3).unwrap())
            .stderr(Stdio::inherit())
            .output()
            .unwrap();
        assert!(built.status.success(), "the examples do not build");
        let messages = serde_json::Deserializer::from_slice(&built.stdout).into_iter::<Value>();
        let program = |message: Value| {
            let name = message["target"]["name"].as_str()?.into();
            Some((name, message["executable"].as_str()?.into()))
        };
        messages.flatten().filter_map(program).collect()
    });
    Command::new(&PROGRAMS[name])
}
