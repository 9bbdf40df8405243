//! Child processes, and the `worker` example as one.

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
    // Cargo builds examples for `cargo test`, but not for `--test NAME` or `cargo bench`.
    static PROGRAM: LazyLock<PathBuf> = LazyLock::new(|| {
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
                "--example=worker",
                "--message-format=json",
                "--profile",
                profile,
            ])
            .arg("--target-dir")
            .arg(this.ancestors().nth(3).unwrap())
            .stderr(Stdio::inherit())
            .output()
            .unwrap();
        let mut messages = serde_json::Deserializer::from_slice(&built.stdout).into_iter::<Value>();
        let program =
            messages.find_map(|message| Some(message.ok()?["executable"].as_str()?.into()));
        program.expect("the example builds")
    });
    let mut command = Command::new(&*PROGRAM);
    command.args(["--server", server]).args(args);
    command
}
