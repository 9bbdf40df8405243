//! The traits that programs rely on, and what errors say.

use std::cell::Cell;
use std::error::Error;
use std::fmt::Debug;
use std::io;

use workyard::*;

use crate::common::*;

/// Fails to compile unless each type has the bounds.
macro_rules! implement {
    ([$($bounds:tt)*] $($type:ty),+ $(,)?) => {
        const _: fn() = || {
            fn check<T: $($bounds)*>() {}
            $(check::<$type>();)+
        };
    };
}

/// A result that is `Send` and nothing else.
struct Awkward(Cell<u8>, std::marker::PhantomPinned);

implement!([Clone + Send + Sync + Debug + 'static]
    ThreadPoolExecutor, WeakExecutor, Workload, Config, WorkloadConfig, Stats, RejectionPolicy, Growth, Priority);
implement!([Clone + Send + Sync + Debug + 'static] Canceller, GroupTaskId, SubmitError, TaskError, Panic, TaskInfo);
implement!([Future<Output = ()> + Unpin + Send + 'static] Idle, PeriodicHandle);
implement!([Error + Send + Sync + 'static] Refused<Awkward>);
implement!([Default] Config);
implement!([Send + Debug + 'static] Builder, Job, Permit, PeriodicHandle, Group<Awkward>);
implement!([Future<Output = Result<Awkward, TaskError>> + Unpin + Send + Sync + Debug] TaskHandle<Awkward>);
implement!([Future<Output = Result<Permit, SubmitError>> + Send + 'static] Reserve);
implement!([Future<Output = ()> + Send + 'static] Terminated);
implement!([Error + Send + Sync + 'static]
    SubmitError, TaskError, ConfigError, Cancelled, Timeout<Awkward>, BatchError<String>, AllFailed<String>,
    <RejectionPolicy as std::str::FromStr>::Err);

// A call to `check` is ambiguous, and so an error, for a type that is `Send`.
const _: fn() = || {
    trait NotSend<Which> {
        fn check() {}
    }
    impl<T> NotSend<()> for T {}
    impl<T: Send> NotSend<u8> for T {}
    <Driver as NotSend<_>>::check();
};

#[test]
fn futures_are_send_for_closures_and_results_that_are_only_send() {
    let _watchdog = watchdog();
    fn sent<F: Future + Send>(future: F) -> F::Output {
        block_on(future)
    }
    let pool = fixed(1, 5);
    let task = || {
        let value = Awkward(Cell::new(7), std::marker::PhantomPinned);
        move || value
    };
    let workload = limited(&pool, 1);
    let submitted = [
        sent(pool.submit_async(task())),
        sent(workload.submit_async(task())),
        sent(pool.task().name("n").submit_async(task())),
    ];
    for handle in submitted {
        assert_eq!(sent(handle.unwrap()).unwrap().0.get(), 7);
    }
    let mut group = pool.group();
    group.submit(task()).unwrap();
    assert_eq!(sent(group.join_next_async()).unwrap().unwrap().0.get(), 7);
}

/// The text of an error and of its sources.
fn story(error: &(dyn Error + 'static)) -> String {
    let chain = std::iter::successors(Some(error), |&error| error.source());
    chain
        .map(ToString::to_string)
        .collect::<Vec<_>>()
        .join(": ")
}

#[test]
fn errors_say_what_happened_and_tell_their_cause_once() {
    let _watchdog = watchdog();
    let panicked = || fixed(1, 0).submit(boom::<()>).unwrap().join().unwrap_err();
    let cases: [(Box<dyn Error>, &str); 10] = [
        (SubmitError::Full.into(), "no room"),
        (SubmitError::ShutDown.into(), "shut down"),
        (
            SubmitError::Spawn(io::Error::other("no memory")).into(),
            "no memory",
        ),
        (TaskError::Cancelled.into(), "cancelled"),
        (TaskError::Discarded.into(), "discarded"),
        (TaskError::Expired.into(), "deadline"),
        (
            TaskError::Refused(SubmitError::ShutDown).into(),
            "shut down",
        ),
        (panicked().into(), "boom"),
        (BatchError::Failed("bad row").into(), "bad row"),
        (BatchError::<String>::Task(panicked()).into(), "boom"),
    ];
    for (error, words) in cases {
        assert_eq!(
            story(&*error).matches(words).count(),
            1,
            "{}",
            story(&*error)
        );
    }
}

#[test]
fn the_debug_text_of_a_pool_or_a_workload_names_it() {
    let _watchdog = watchdog();
    let pool = sized(1, 0).name("thumbs").build().unwrap();
    assert!(format!("{pool:?}").contains("thumbs"));
    assert!(format!("{:?}", limited(&pool, 1)).contains("limited"));
}

#[test]
fn the_debug_text_of_a_handle_or_a_job_tells_of_its_task() {
    let _watchdog = watchdog();
    let (pool, _driver) = ThreadPoolExecutor::builder().build_driven().unwrap();
    let task = pool.task().name("invoice").submit(|| ()).unwrap();
    let timeout = task.join_timeout(ms(0)).unwrap_err();
    assert!(format!("{timeout:?}").contains("finished: false"));
    assert!(format!("{:?}", pool.shutdown_now()).contains("invoice"));
    assert!(format!("{:?}", timeout.into_handle()).contains("finished: true"));
}

#[test]
fn a_clone_of_an_error_tells_the_same_story() {
    let _watchdog = watchdog();
    let causes = [
        io::Error::from_raw_os_error(11),
        io::Error::new(io::ErrorKind::OutOfMemory, "no stack"),
    ];
    for cause in causes {
        let (kind, code) = (cause.kind(), cause.raw_os_error());
        let error = TaskError::from(SubmitError::Spawn(cause));
        assert_eq!(story(&error.clone()), story(&error));
        assert_is!(
            error.clone(),
            TaskError::Refused(SubmitError::Spawn(copy)) if (copy.kind(), copy.raw_os_error()) == (kind, code)
        );
    }
}

#[test]
fn the_first_clone_of_a_panic_to_ask_gets_its_payload_and_the_rest_its_text() {
    let _watchdog = watchdog();
    let panic_with = |payload: Box<dyn std::any::Any + Send>| {
        let task = fixed(1, 0).submit(|| std::panic::resume_unwind(payload));
        match outcome::<()>(task.unwrap()) {
            Err(TaskError::Panicked(panic)) => panic,
            other => panic!("{other:?}"),
        }
    };
    let first = panic_with(Box::new("boom"));
    let second = first.clone();
    assert_eq!(first.into_payload().downcast_ref(), Some(&"boom"));
    assert_eq!(second.message(), Some("boom"));
    let resumed = std::panic::catch_unwind(|| second.resume()).unwrap_err();
    assert_eq!(resumed.downcast_ref(), Some(&"boom".to_owned()));

    let drops = Counter::new();
    let first = panic_with(Box::new(drops.token()));
    let second = first.clone();
    drop(first);
    assert_eq!(drops.get(), 0);
    drop(second);
    assert_eq!(drops.get(), 1);
}

#[test]
fn validate_gives_the_error_that_applying_the_settings_would() {
    let _watchdog = watchdog();
    let pool = fixed(2, 5);
    let (mut config, mut workload) = (pool.config(), WorkloadConfig::default());
    assert_eq!((config.validate(), workload.validate()), (Ok(()), Ok(())));
    (config.core_threads, workload.max_concurrency) = (3, Some(0));
    let refused = pool.reconfigure(|it| *it = config.clone()).unwrap_err();
    assert_eq!(config.validate(), Err(refused));
    let refused = pool.workload("db").config(workload.clone()).build();
    let (refused, invalid) = (refused.unwrap_err(), workload.validate().unwrap_err());
    assert_eq!(
        refused.to_string(),
        format!("{invalid} (in workload \"db\")")
    );
}
