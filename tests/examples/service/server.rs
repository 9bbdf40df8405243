//! The service as a child process on a free loopback port, and a client for it.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{LazyLock, mpsc};

use serde_json::Value;

use crate::common::{PATIENCE, eventually};
use crate::example::{self, Scratch};

static PROGRAM: LazyLock<PathBuf> = LazyLock::new(|| example::build("service"));

/// The program, running. It is killed on drop.
pub struct Process {
    child: Child,
    lines: mpsc::Receiver<String>,
    dir: Scratch,
}

impl Process {
    pub fn spawn(config: &str, args: &[&str]) -> Self {
        Self::with_stderr(config, args, Stdio::piped())
    }

    fn with_stderr(config: &str, args: &[&str], stderr: Stdio) -> Self {
        let dir = Scratch::new();
        dir.write("config.toml", config);
        let mut child = Command::new(&*PROGRAM)
            .current_dir(&dir.0)
            .args(args)
            .stdout(Stdio::piped())
            .stderr(stderr)
            .spawn()
            .unwrap();
        let (sender, lines) = mpsc::channel();
        forward(child.stdout.take().unwrap(), sender.clone());
        if let Some(stderr) = child.stderr.take() {
            forward(stderr, sender);
        }
        Self { child, lines, dir }
    }

    /// Skips its output up to `marker`, and returns the rest of that line.
    #[track_caller]
    pub fn says(&self, marker: &str) -> String {
        let mut skipped = Vec::new();
        while let Ok(line) = self.lines.recv_timeout(PATIENCE) {
            match line.split_once(marker) {
                Some((_, rest)) => return rest.to_owned(),
                None => skipped.push(line),
            }
        }
        panic!("the service never said {marker:?}, only {skipped:#?}");
    }

    pub fn signal(&self, name: &str) {
        let kill = format!("kill -s {name} {}", self.child.id());
        assert!(
            Command::new("sh")
                .args(["-c", &kill])
                .status()
                .unwrap()
                .success()
        );
    }

    pub fn reload(&self, config: &str) {
        self.dir.write("config.toml", config);
        self.signal("HUP");
    }

    #[track_caller]
    pub fn exit_status(&mut self) -> ExitStatus {
        eventually("the service exits", || {
            self.child.try_wait().unwrap().is_some()
        });
        self.child.wait().unwrap()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }
}

fn forward(pipe: impl Read + Send + 'static, to: mpsc::Sender<String>) {
    let lines = BufReader::new(pipe).lines().map_while(Result::ok);
    std::thread::spawn(move || lines.for_each(|line| drop(to.send(line))));
}

pub struct Server {
    pub process: Process,
    pub address: SocketAddr,
}

impl Server {
    pub fn start(config: &str) -> Self {
        Self::start_with(config, &[])
    }

    pub fn start_with(config: &str, flags: &[&str]) -> Self {
        Self::with_stderr(config, flags, Stdio::piped())
    }

    /// Starts it with a standard error that nobody reads, so that every write there fails.
    pub fn start_unheard(config: &str) -> Self {
        let (stderr, _peer) = UnixStream::pair().unwrap();
        stderr.shutdown(Shutdown::Write).unwrap();
        Self::with_stderr(config, &[], OwnedFd::from(stderr).into())
    }

    fn with_stderr(config: &str, flags: &[&str], stderr: Stdio) -> Self {
        let args = ["--listen", "127.0.0.1:0", "--config", "config.toml"];
        let process = Process::with_stderr(config, &[&args, flags].concat(), stderr);
        let address = process.says("listening on http://").parse().unwrap();
        Self { process, address }
    }

    /// Sends a request such as `"GET /metrics"`, and does not wait for the answer.
    pub fn send(&self, request: &str, body: &str) -> Pending {
        self.send_with("", request, body)
    }

    /// The same with more headers, each of which ends its line.
    pub fn send_with(&self, more: &str, request: &str, body: &str) -> Pending {
        self.open(more, request, body.len(), body)
    }

    /// Sends a request without its body, and waits until a handler asks for that.
    pub fn send_head(&self, request: &str, length: usize) -> Pending {
        let mut pending = self.open("expect: 100-continue\r\n", request, length, "");
        let mut line = [0; 25];
        pending.0.read_exact(&mut line).unwrap();
        assert_eq!(&line, b"HTTP/1.1 100 Continue\r\n\r\n");
        pending
    }

    fn open(&self, more: &str, request: &str, length: usize, body: &str) -> Pending {
        let mut stream = TcpStream::connect(self.address).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream.set_write_timeout(Some(PATIENCE)).unwrap();
        let headers = format!("{more}host: test\r\nconnection: close\r\ncontent-length: {length}");
        let message = format!("{request} HTTP/1.1\r\n{headers}\r\n\r\n{body}");
        stream.write_all(message.as_bytes()).unwrap();
        Pending(stream)
    }

    pub fn ask(&self, request: &str, body: &str) -> Response {
        self.send(request, body).response()
    }

    /// Waits for a series of `/metrics` to have `value`.
    #[track_caller]
    pub fn reports(&self, name: &str, workload: &str, value: u32) {
        let line = format!(r#"workyard_{name}{{pool="service",workload="{workload}"}} {value}"#);
        eventually(&line, || {
            self.ask("GET /metrics", "").body.lines().any(|l| l == line)
        });
    }
}

/// A request under way. Dropping it hangs up.
pub struct Pending(TcpStream);

impl Pending {
    pub fn send_body(mut self, body: &str) -> Response {
        self.0.write_all(body.as_bytes()).unwrap();
        self.response()
    }

    pub fn response(mut self) -> Response {
        let mut text = String::new();
        self.0.read_to_string(&mut text).unwrap();
        let (head, body) = text.split_once("\r\n\r\n").unwrap();
        let status = head.split(' ').nth(1).unwrap().parse().unwrap();
        Response {
            status,
            head: head.to_owned(),
            body: body.to_owned(),
        }
    }
}

#[derive(Debug)]
pub struct Response {
    pub status: u16,
    head: String,
    pub body: String,
}

impl Response {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.head
            .lines()
            .find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_else(|_| panic!("not JSON: {self:?}"))
    }
}
