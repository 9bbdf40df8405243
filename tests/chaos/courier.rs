//! A thread that wakes futures and cancels tasks while their submitters do something else.

use std::task::Waker;
use std::time::Instant;

use crossbeam_channel::Receiver;
use workyard::Canceller;

use crate::common::{HOUR, ms};
use crate::ledger::Id;
use crate::player::note_cancel_won;
use crate::round::Round;

pub enum Errand {
    /// It races with the end of the poll that sent it.
    Wake(Waker),
    /// The future has time to be suspended, and others to queue up behind it.
    WakeLater(Waker),
    Cancel(Id, Canceller),
    Stop,
}

pub fn run(round: &Round, errands: &Receiver<Errand>) {
    let (mut later, mut due) = (Vec::new(), Instant::now() + HOUR);
    loop {
        match errands.recv_deadline(due) {
            // The second call is one too many, and may come after the future has ended.
            Ok(Errand::Wake(waker)) => (0..fastrand::u8(1..=2)).for_each(|_| waker.wake_by_ref()),
            Ok(Errand::WakeLater(waker)) => {
                due = due.min(Instant::now() + ms(1) / 4);
                later.push(waker);
            }
            Ok(Errand::Cancel(id, canceller)) if canceller.cancel() => note_cancel_won(round, id),
            Ok(Errand::Stop) => return later.into_iter().for_each(Waker::wake),
            Ok(Errand::Cancel(..)) | Err(_) => {}
        }
        if due <= Instant::now() {
            later.drain(..).for_each(Waker::wake);
            due += HOUR;
        }
    }
}
