//! Hands `cargo bench` over to the package in `benches/suite`, whose peers would otherwise be
//! dev-dependencies that every `cargo test` has to build.

use std::env;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

fn main() -> io::Result<ExitCode> {
    let (flag, args): (Vec<_>, Vec<_>) = env::args_os().skip(1).partition(|arg| arg == "--bench");
    if flag.is_empty() {
        // `cargo test --all-targets` runs this too, but without the flag.
        return Ok(ExitCode::SUCCESS);
    }
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let target = env::var_os("CARGO_TARGET_DIR").map_or(root.join("target"), PathBuf::from);
    let status = Command::new(env!("CARGO"))
        .args(["run", "--release", "--manifest-path"])
        .arg(root.join("benches/suite/Cargo.toml"))
        .arg("--target-dir")
        .arg(target)
        .arg("--")
        .args(args)
        .status()?;
    Ok(ExitCode::from(u8::from(!status.success())))
}
