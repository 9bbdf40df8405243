//! Growth while tasks wait and none ends, when throughput has nothing to say.
//!
//! Slow tasks behind one lock look the same for a while, again and again. So a silence no longer
//! than recent ones, like the first step of any, gets single threads, and only until a task ends.

use super::Sample;

/// Seconds between steps, the first included. It is just under three samples.
const QUICK: f64 = 0.14;
/// Seconds between the later steps of a familiar silence.
const SLOW: f64 = 0.5;
/// Seconds between steps while the CPU is busy, perhaps with something that waits for a queued task.
const BUSY: f64 = 1.0;
/// The same with two runnable workers for each core. This one doubles, because such tasks are far
/// more likely to be long than to be spinning for a queued one.
const CROWDED: f64 = 10.0;

pub(super) enum Relief {
    Lasting(usize),
    /// A target that holds until a task ends.
    Temporary(usize),
}

#[derive(Default)]
pub(super) struct Stall {
    /// For how many seconds tasks have waited with none ending.
    silence: f64,
    /// How long the silence was at the last step.
    last_step: f64,
    /// The longest recent silence.
    familiar: f64,
}

impl Stall {
    pub(super) fn observe(&mut self, sample: &Sample) -> Option<Relief> {
        if sample.completed > 0 {
            self.familiar = (0.95 * self.familiar).max(self.silence + sample.seconds);
        }
        if sample.completed > 0 || !sample.backlog {
            (self.silence, self.last_step) = (0.0, 0.0);
            return None;
        }
        self.silence += sample.seconds;
        let (pause, relief) = self.next_step(sample);
        (self.silence - self.last_step >= pause).then(|| {
            self.last_step = self.silence;
            relief
        })
    }

    fn next_step(&self, sample: &Sample) -> (f64, Relief) {
        // Workers above the target may be stuck too, and the step is to start a thread.
        let (now, cpu) = (sample.target.max(sample.running), sample.cpu);
        let runnable = cpu.workers.map(|workers| workers.runnable);
        let has_room = runnable.or(cpu.used).map(|busy| busy < 0.85 * cpu.cores);
        let is_crowded = runnable.is_some_and(|it| it + 0.5 > 2.0 * cpu.cores);
        let one_more = Relief::Temporary(now + 1);
        match has_room {
            Some(false) if is_crowded => (CROWDED.max(self.last_step), one_more),
            Some(false) => (BUSY, one_more),
            _ if self.last_step == 0.0 => (QUICK, one_more),
            _ if self.silence > 3.0 * self.familiar => match has_room {
                Some(_) => (QUICK, Relief::Lasting(now + now.div_ceil(2))),
                None => (QUICK, Relief::Lasting(now + 1)),
            },
            _ => (SLOW, one_more),
        }
    }
}
