//! What a test's workers have logged. They run on the test's own thread.

use std::cell::RefCell;
use std::io::{self, Write};
use std::sync::Once;

use crate::common::eventually;

thread_local!(static TEXT: RefCell<String> = RefCell::default());

pub struct Logs(());

impl Logs {
    pub fn capture() -> Self {
        static INSTALL: Once = Once::new();
        INSTALL.call_once(|| tracing_subscriber::fmt().with_writer(|| Self(())).init());
        TEXT.take();
        Self(())
    }

    pub fn count(&self, text: &str) -> usize {
        TEXT.with_borrow(|all| all.lines().filter(|line| line.contains(text)).count())
    }

    /// Waits for a line that has `text`.
    pub async fn line(&self, text: &str) -> String {
        let find = |all: &String| all.lines().find(|line| line.contains(text)).map(Into::into);
        eventually(text, async || TEXT.with_borrow(find)).await
    }

    /// Waits until `count` lines have `text`.
    pub async fn lines(&self, count: usize, text: &str) {
        eventually(text, async || (self.count(text) >= count).then_some(())).await;
    }
}

impl Write for Logs {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let text = String::from_utf8_lossy(bytes);
        print!("{text}");
        TEXT.with_borrow_mut(|all| all.push_str(&text));
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
