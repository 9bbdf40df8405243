//! Hashes every regular file under a directory on a bounded pool, in the format of `sha256sum`.
//!
//! ```text
//! cargo run --release -p checksum -- [DIR] > sums
//! sha256sum -c sums
//! ```
//!
//! Lines are sorted by the bytes of the path. Symbolic links below DIR are not followed. The exit
//! status is 1 if anything could not be read, and 2 for bad arguments.

use std::error::Error;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use sha2::{Digest, Sha256};
use walkdir::WalkDir;
use workyard::ThreadPoolExecutor;

const USAGE: &str = "usage: checksum [DIR]    (default: src)";

fn main() -> ExitCode {
    let args: Vec<_> = std::env::args_os().skip(1).collect();
    let dir = match &args[..] {
        [] => Path::new("src"),
        [flag] if flag == "-h" || flag == "--help" => {
            println!("{USAGE}");
            return ExitCode::SUCCESS;
        }
        [dir] if !bytes(dir.as_ref()).starts_with(b"-") => Path::new(dir),
        _ => {
            eprintln!("{USAGE}");
            return ExitCode::from(2);
        }
    };

    let mut console = Console::default();
    if let Err(error) = checksum(dir, &mut console) {
        console.fail(&error.to_string());
    }
    ExitCode::from(u8::from(console.failed))
}

fn checksum(dir: &Path, console: &mut Console) -> Result<(), Box<dyn Error>> {
    let files = list_files(dir, console);
    let total = files.len();
    let mut out = BufWriter::new(io::stdout().lock());

    // `map` submits only as fast as the queue empties, and yields results in the order of `files`.
    let pool = ThreadPoolExecutor::builder()
        .name("checksum")
        .queue_capacity(256)
        .build()?;
    for (done, task) in pool.map(files, |path| (hash_file(&path), path)).enumerate() {
        match task? {
            (Ok(digest), path) => out.write_all(&line(&digest, &path))?,
            (Err(error), path) => console.fail(&format!("{path:?}: {error}")),
        }
        console.progress(done + 1, total);
    }
    out.flush()?;

    let stats = pool.stats();
    console.say(&format!(
        "tasks completed: {}, panicked: {}, rejected: {}; threads: {}",
        stats.completed, stats.panicked, stats.rejected, stats.largest_threads
    ));
    Ok(())
}

fn list_files(dir: &Path, console: &mut Console) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for entry in WalkDir::new(dir) {
        match entry {
            Ok(entry) if entry.file_type().is_file() => files.push(entry.into_path()),
            Ok(_) => {}
            Err(error) => console.fail(&error.to_string()),
        }
    }
    files.sort_unstable_by(|a, b| bytes(a).cmp(bytes(b)));
    files
}

fn hash_file(path: &Path) -> io::Result<String> {
    let mut file = BufReader::with_capacity(64 * 1024, File::open(path)?);
    let mut hasher = Sha256::new();
    loop {
        let chunk = file.fill_buf()?;
        if chunk.is_empty() {
            return Ok(hex::encode(hasher.finalize()));
        }
        hasher.update(chunk);
        file.consume(file.buffer().len());
    }
}

/// `sha256sum` escapes three bytes in a name, and starts such a line with a backslash.
fn line(digest: &str, path: &Path) -> Vec<u8> {
    let mut name = Vec::new();
    for &byte in bytes(path) {
        match byte {
            b'\\' => name.extend(br"\\"),
            b'\n' => name.extend(br"\n"),
            b'\r' => name.extend(br"\r"),
            _ => name.push(byte),
        }
    }
    let mark = if name == bytes(path) { "" } else { "\\" };
    [format!("{mark}{digest}  ").as_bytes(), &name, b"\n"].concat()
}

fn bytes(path: &Path) -> &[u8] {
    path.as_os_str().as_encoded_bytes()
}

/// Standard error: messages, and on a terminal a progress line that they overwrite.
#[derive(Default)]
struct Console {
    failed: bool,
    progress_shown: bool,
}

impl Console {
    fn progress(&mut self, done: usize, total: usize) {
        // Sums that scroll by on the same terminal would be garbled, and are progress enough.
        if done % 64 == 1 && io::stderr().is_terminal() && !io::stdout().is_terminal() {
            eprint!("\r{done} of {total} files");
            self.progress_shown = true;
        }
    }

    fn say(&mut self, message: &str) {
        if std::mem::take(&mut self.progress_shown) {
            eprint!("\r\x1b[K");
        }
        eprintln!("checksum: {message}");
    }

    fn fail(&mut self, message: &str) {
        self.failed = true;
        self.say(message);
    }
}
