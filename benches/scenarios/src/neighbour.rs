//! Another process, which keeps one core busy.

use std::process::{Child, Command, Stdio};
use std::{env, io, thread};

/// Makes this program the neighbour.
pub const FLAG: &str = "--be-the-neighbour";

pub struct Neighbour(Child);

impl Neighbour {
    pub fn start() -> io::Result<Self> {
        let mut command = Command::new(env::current_exe()?);
        command.arg(FLAG).stdin(Stdio::piped()).spawn().map(Self)
    }
}

impl Drop for Neighbour {
    fn drop(&mut self) {
        // This closes its standard input first.
        self.0.wait().ok();
    }
}

/// Returns when standard input closes, so the neighbour never outlives the benchmark.
pub fn compute_until_dismissed() {
    thread::spawn(|| crate::work::compute(f64::INFINITY));
    io::copy(&mut io::stdin(), &mut io::sink()).ok();
}
