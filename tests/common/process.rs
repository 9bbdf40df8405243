//! A process for one test.

use std::process::Command;
use std::{env, thread};

/// Runs the calling test again, alone in a child process, and calls `body` only there.
///
/// This is for a test that sets something global, such as a subscriber, or that may abort.
pub fn in_own_process(body: impl FnOnce()) {
    const CHILD: &str = "WORKYARD_TEST_CHILD";
    if env::var_os(CHILD).is_some() {
        return body();
    }
    let output = Command::new(env::current_exe().unwrap())
        .args(["--exact", thread::current().name().unwrap(), "--nocapture"])
        .env(CHILD, "1")
        .output()
        .unwrap();
    let [out, err] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    let passed = output.status.success() && out.contains("1 passed");
    assert!(passed, "{}\n{out}\n{err}", output.status);
}
