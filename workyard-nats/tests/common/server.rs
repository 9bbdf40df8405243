//! `nats-server` on loopback, alone or as a cluster.

use std::array;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicU8, Ordering};

use async_nats::jetstream::{self, Context};
use tempfile::TempDir;

use super::eventually;
use super::process::Process;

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

    pub fn cluster() -> [Self; 3] {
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
        // Debian puts it where only root's PATH looks.
        let debian = "/usr/sbin/nats-server";
        let mut command = Command::new(if Path::new(debian).exists() {
            debian
        } else {
            "nats-server"
        });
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
            .args(args)
            .stderr(Stdio::null());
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
        let client = eventually("the server", async || {
            async_nats::connect(&self.url).await.ok()
        });
        jetstream::new(client.await)
    }
}

/// An address that nothing listens on. Linux has a whole network of loopback addresses, so there
/// each gets its own, and no other program takes the port while its server is down.
pub fn free_address() -> SocketAddr {
    static NEXT: AtomicU8 = AtomicU8::new(2);
    let [.., high, low] = std::process::id().to_be_bytes();
    let host = if cfg!(target_os = "linux") {
        Ipv4Addr::new(127, high, low, NEXT.fetch_add(1, Ordering::Relaxed))
    } else {
        Ipv4Addr::LOCALHOST
    };
    TcpListener::bind((host, 0)).unwrap().local_addr().unwrap()
}
