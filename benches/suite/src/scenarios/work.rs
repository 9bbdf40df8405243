//! What tasks do. Times are in milliseconds.

use std::sync::{Mutex, mpsc};
use std::thread;
use std::time::Duration;

use cpu_time::ThreadTime;

/// Uses that much of the thread's CPU time, however long it has to wait for a core.
pub fn compute(millis: f64) {
    let start = ThreadTime::now();
    while start.elapsed().as_secs_f64() * 1e3 < millis {
        (0..2000).for_each(|step| _ = std::hint::black_box(step));
    }
}

pub fn sleep(millis: f64) {
    thread::sleep(Duration::from_secs_f64(millis / 1e3));
}

/// Admits so many callers at once, and makes the others wait.
pub struct Server {
    free: Mutex<mpsc::Receiver<()>>,
    give_back: mpsc::Sender<()>,
}

impl Server {
    pub fn new(slots: usize) -> Self {
        let (give_back, free) = mpsc::channel();
        (0..slots).for_each(|_| give_back.send(()).expect("the receiver is here"));
        let free = Mutex::new(free);
        Self { free, give_back }
    }

    pub fn call(&self, millis: f64) {
        let slot = self.free.lock().expect("no caller panics").recv();
        slot.expect("the sender is here");
        sleep(millis);
        self.give_back.send(()).expect("the receiver is here");
    }
}
