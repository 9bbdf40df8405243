//! `nats-server` on loopback, alone or as a cluster.

use std::ffi::OsString;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicU8, Ordering};
use std::time::Duration;
use std::{array, env, fs, thread};

use async_nats::ConnectOptions;
use async_nats::jetstream::stream::Config;
use async_nats::jetstream::{self, Context};
use tempfile::TempDir;
use tokio::time::timeout;

use super::process::Process;
use super::{PATIENCE, eventually, stream_config};

pub struct Server {
    pub process: Process,
    pub name: String,
    pub url: String,
    command: Command,
    store: TempDir,
}

impl Server {
    pub async fn start() -> Self {
        Self::start_with(&["-js"]).await
    }

    pub async fn start_with(args: &[&str]) -> Self {
        let server = Self::spawn("single", args);
        server.connect().await;
        server
    }

    /// Starts a server with JetStream and these lines of configuration. It may not listen yet.
    pub fn configured(lines: &str) -> Self {
        let mut server = Self::prepare("single", &["-js"]);
        let file = server.1.path().join("server.conf");
        fs::write(&file, lines).unwrap();
        server.0.arg("--config").arg(file);
        Self::launch("single", server)
    }

    /// Three servers that can place a replicated stream.
    ///
    /// A server of 2.10.27 can start mute, as [`rejoin`](super::cluster::rejoin) explains, and then never
    /// becomes a peer. Such a cluster is replaced.
    pub async fn ready_cluster() -> [Self; 3] {
        let config = Config {
            num_replicas: 3,
            ..stream_config("READY", "ready")
        };
        for seconds in [8, 8, 15, 15, 30, 50] {
            let servers = Self::cluster();
            for server in &servers {
                server.connect().await;
            }
            let mut jetstream = servers[0].connect().await;
            jetstream.set_timeout(Duration::from_secs(1));
            let created = async || jetstream.create_stream(&config).await.ok();
            let created = eventually("the cluster", created);
            if timeout(Duration::from_secs(seconds), created).await.is_ok() {
                return servers;
            }
        }
        panic!("no cluster formed");
    }

    fn cluster() -> [Self; 3] {
        let routes: [_; 3] = array::from_fn(|_| format!("nats://{}", free_address()));
        let all = routes.join(",");
        array::from_fn(|n| {
            let args = [
                "-js",
                "--cluster_name",
                "test",
                "--cluster",
                &routes[n],
                "--routes",
                &all,
            ];
            Self::spawn(&format!("server-{n}"), &args)
        })
    }

    fn spawn(name: &str, args: &[&str]) -> Self {
        Self::launch(name, Self::prepare(name, args))
    }

    fn prepare(name: &str, args: &[&str]) -> (Command, TempDir, SocketAddr) {
        let mut command = Command::new(program());
        let (address, store) = (free_address(), TempDir::new().unwrap());
        command
            .args([
                "--name",
                name,
                "--addr",
                &address.ip().to_string(),
                "--port",
                &address.port().to_string(),
            ])
            .arg("--store_dir")
            .arg(store.path())
            .arg("--log")
            .arg(store.path().join("log"))
            .args(args)
            .stderr(Stdio::null());
        (command, store, address)
    }

    fn launch(name: &str, (mut command, store, address): (Command, TempDir, SocketAddr)) -> Self {
        Self {
            process: Process::spawn(&mut command),
            name: name.into(),
            url: format!("nats://{address}"),
            command,
            store,
        }
    }

    /// Starts a killed server again, with its address and its files.
    pub fn restart(&mut self) {
        self.process = Process::spawn(&mut self.command);
    }

    pub async fn connect(&self) -> Context {
        self.connect_with(ConnectOptions::new()).await
    }

    pub async fn connect_with(&self, options: ConnectOptions) -> Context {
        let client = eventually("the server", async || {
            options.clone().connect(&self.url).await.ok()
        });
        let mut jetstream = jetstream::new(client.await);
        jetstream.set_timeout(PATIENCE / 2);
        jetstream
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.process.kill();
        if thread::panicking() {
            let log = fs::read_to_string(self.store.path().join("log")).unwrap_or_default();
            let complaints = Vec::from_iter(log.lines().filter(|line| !line.contains("[INF]")));
            let last = &complaints[complaints.len().saturating_sub(20)..];
            println!("{} logged:\n{}", self.name, last.join("\n"));
        }
    }
}

/// The program in `NATS_SERVER`, or else the system's.
fn program() -> OsString {
    // Debian puts it where only root's PATH looks.
    let debian = "/usr/sbin/nats-server";
    let system = match Path::new(debian).exists() {
        true => debian,
        false => "nats-server",
    };
    env::var_os("NATS_SERVER").unwrap_or(system.into())
}

/// An address that nothing listens on. Linux has a whole network of loopback addresses, so there
/// each gets its own, and no other program takes the port while its server is down.
pub fn free_address() -> SocketAddr {
    static NEXT: AtomicU8 = AtomicU8::new(0);
    let [.., high, low] = std::process::id().to_be_bytes();
    let host = if cfg!(target_os = "linux") {
        Ipv4Addr::new(
            127,
            high,
            low,
            2 + NEXT.fetch_add(1, Ordering::Relaxed) % 250,
        )
    } else {
        Ipv4Addr::LOCALHOST
    };
    TcpListener::bind((host, 0)).unwrap().local_addr().unwrap()
}
