//! Running a model, and the gates and probes that models share.
//!
//! A model has three parts. Its setup runs one way only. From [`race`] on, loom tries every
//! interleaving within the bound. From [`finish`] on it again runs one way only.

use std::cell::Cell;
use std::io::Write;
use std::pin::Pin;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Once};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;
use std::{env, io, panic, process, thread};

use loom::sync::{Condvar, Mutex};
use workyard::{Builder, ThreadPoolExecutor};

/// A time limit that can run out at any step. The default keep-alive never does.
pub const MOMENT: Duration = Duration::from_millis(1);

thread_local!(static INTERLEAVINGS: Cell<u64> = const { Cell::new(0) });

/// Runs `model` in every interleaving in which threads are preempted at most this often.
pub fn check(preemptions: usize, model: impl Fn() + Send + Sync + 'static) {
    exit_on_panic();
    let deeper = env::var("WORKYARD_LOOM_DEEPER").map_or(0, |extra| {
        extra
            .parse()
            .expect("WORKYARD_LOOM_DEEPER is a number of preemptions")
    });
    let bound = preemptions + deeper;
    let mut loom = loom::model::Builder::new();
    loom.preemption_bound = Some(bound);
    loom.max_branches = 10_000;
    loom.expect_explicit_explore = true;
    loom.check(move || {
        INTERLEAVINGS.set(INTERLEAVINGS.get() + 1);
        model();
    });
    let count = INTERLEAVINGS.take();
    assert!(count > 1, "the model has no race");
    println!("{}: {count} interleavings, bound {bound}", model_name());
}

/// The pool contains panics, and its destructors cannot run once loom has found a deadlock. So the
/// first panic on any thread ends the run.
fn exit_on_panic() {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        panic::set_hook(Box::new(|panic| {
            let (name, number) = (model_name(), INTERLEAVINGS.get());
            // Not `eprintln`, whose output the test runner would hold back.
            _ = writeln!(
                io::stderr(),
                "\n{name} FAILED in interleaving {number}: {panic}"
            );
            process::exit(101);
        }));
    });
}

fn model_name() -> String {
    thread::current().name().unwrap_or("a model").to_owned()
}

/// In the setup: lets every other thread run until it blocks.
///
/// It uses up one of loom's five threads. If the caller itself yielded, loom would never again let
/// it read a stale value that it had seen before.
pub fn settle() {
    loom::thread::spawn(loom::thread::yield_now).join().unwrap();
}

/// Ends the setup.
pub fn race() {
    loom::explore();
}

/// Ends the race, and checks that the pool terminates with every place given back.
pub fn finish(pool: &ThreadPoolExecutor) {
    loom::stop_exploring();
    assert_terminates(pool);
}

/// The check alone, for a model's second pool.
pub fn assert_terminates(pool: &ThreadPoolExecutor) {
    pool.close();
    assert!(pool.is_terminated());
    let stats = pool.stats();
    assert_eq!((stats.threads, stats.active, stats.queued), (0, 0, 0));
}

pub fn fixed(threads: usize) -> Builder {
    ThreadPoolExecutor::builder()
        .core_threads(threads)
        .max_threads(threads)
}

/// A pool whose threads exist and have not yet taken a step.
pub fn started(builder: Builder) -> ThreadPoolExecutor {
    let pool = builder.build().unwrap();
    pool.prestart_core_threads().unwrap();
    pool
}

/// A pool whose threads are all asleep.
pub fn asleep(builder: Builder) -> ThreadPoolExecutor {
    let pool = started(builder);
    settle();
    pool
}

/// Returns only if the pool runs a task.
pub fn run_one(pool: &ThreadPoolExecutor) {
    let ran = Gate::default();
    pool.execute(ran.opener()).unwrap();
    ran.wait();
}

/// Lets one waiter through for each time that it is opened.
#[derive(Clone, Default)]
pub struct Gate(Arc<Passes>);

#[derive(Default)]
struct Passes {
    count: Mutex<usize>,
    added: Condvar,
}

impl Gate {
    pub fn open(&self) {
        self.0.wake_by_ref();
    }

    pub fn wait(&self) {
        let mut count = self.0.count.lock().unwrap();
        while *count == 0 {
            count = self.0.added.wait(count).unwrap();
        }
        *count -= 1;
    }

    /// A waker that opens it.
    pub fn waker(&self) -> Waker {
        Arc::clone(&self.0).into()
    }

    /// A task that opens it.
    pub fn opener(&self) -> impl Fn() + Send + Sync + use<> {
        let gate = self.clone();
        move || gate.open()
    }

    /// A task that waits at it.
    pub fn waiter(&self) -> impl Fn() + Send + use<> {
        let gate = self.clone();
        move || gate.wait()
    }
}

impl Wake for Passes {
    fn wake(self: Arc<Self>) {
        *self.count.lock().unwrap() += 1;
        self.added.notify_one();
    }
}

/// Counts what becomes of a task. Loom does not see it, so it orders nothing.
#[derive(Default)]
pub struct Probe(Arc<AtomicUsize>);

impl Probe {
    pub fn task(&self) -> impl FnOnce() + Send + use<> {
        let runs = Arc::clone(&self.0);
        move || _ = runs.fetch_add(1, Relaxed)
    }

    /// Asserts that the closure is gone, and that it ran once or else never.
    #[track_caller]
    pub fn assert_ran(&self, ran: bool) {
        assert_eq!(self.0.load(Relaxed), usize::from(ran), "runs");
        assert_eq!(Arc::strong_count(&self.0), 1, "the closure is not dropped");
    }
}

/// Polls a future once, on behalf of `gate`.
pub fn poll<F: Future + Unpin>(future: &mut F, gate: &Gate) -> Option<F::Output> {
    let waker = gate.waker();
    match Pin::new(future).poll(&mut Context::from_waker(&waker)) {
        Poll::Ready(output) => Some(output),
        Poll::Pending => None,
    }
}

/// Polls a future now, and again only when it has opened `gate`.
pub fn block_on<F: Future + Unpin>(mut future: F, gate: &Gate) -> F::Output {
    loop {
        match poll(&mut future, gate) {
            Some(output) => return output,
            None => gate.wait(),
        }
    }
}
