//! Builds the benchmark against a git revision.
//!
//! Today's benchmark is built a second time, against that revision's library, without the rows
//! that need a recent API. That program then takes turns as one more entrant.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

/// Returns the path of the program.
pub fn build(revision: &str) -> Result<PathBuf> {
    let suite = Path::new(env!("CARGO_MANIFEST_DIR"));
    let root = suite.join("../..").canonicalize()?;
    let git = |args: &[&str]| run(Command::new("git").current_dir(&root).args(args));
    let commit = git(&["rev-parse", "--verify", &format!("{revision}^{{commit}}")])
        .with_context(|| format!("{revision:?} is not a git revision"))?;

    // A folder for each commit, because cargo tells sources apart by path and time.
    let target = root.join("target/suite");
    let tree = target.join(&commit);
    let package = tree.join("benches/baseline");
    fs::create_dir_all(&package)?;
    git(&[
        "archive",
        "--output",
        &format!("target/suite/{commit}/tree.tar"),
        &commit,
    ])?;
    run(Command::new("tar")
        .current_dir(&tree)
        .args(["-xf", "tree.tar"]))?;

    let name = format!("baseline-{commit}");
    let main = suite.join("src/main.rs");
    let manifest = fs::read_to_string(suite.join("Cargo.toml"))?;
    let manifest = format!("{manifest}\n[[bin]]\nname = {name:?}\npath = {main:?}\n");
    fs::write(package.join("Cargo.toml"), manifest)?;
    fs::copy(suite.join("Cargo.lock"), package.join("Cargo.lock"))?;
    run(Command::new(env!("CARGO"))
        .current_dir(&package)
        .args(["build", "--release", "--no-default-features"])
        .args(["--bin", &name, "--target-dir"])
        .arg(&target))
    .with_context(|| format!("the benchmark does not build against {revision}"))?;
    Ok(target.join("release").join(name))
}

fn run(command: &mut Command) -> Result<String> {
    let output = command.stderr(Stdio::inherit()).output();
    let output = output.with_context(|| format!("cannot run {command:?}"))?;
    ensure!(output.status.success(), "{command:?} failed");
    Ok(String::from_utf8(output.stdout)?.trim().into())
}
