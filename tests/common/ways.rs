//! The ways in which a task can submit another and wait for it.

use workyard::{BatchError, TaskBuilder, TaskError};

use super::{HOUR, fixed};

#[derive(Clone, Copy, Debug)]
pub enum Way {
    Join,
    JoinFuture,
    Scope,
    InvokeAll,
    TryInvokeAll,
    InvokeAny,
    Map,
    Group,
    /// A batch with a time limit that no test reaches.
    TimedBatch,
    /// A join on another pool's future, which awaits the task.
    ThroughFuture,
}

impl Way {
    pub const ALL: [Self; 10] = [
        Self::Join,
        Self::JoinFuture,
        Self::Scope,
        Self::InvokeAll,
        Self::TryInvokeAll,
        Self::InvokeAny,
        Self::Map,
        Self::Group,
        Self::TimedBatch,
        Self::ThroughFuture,
    ];

    /// Calls `test` with each way, and prints it so that a failure shows which it was.
    pub fn each(mut test: impl FnMut(Self)) {
        for way in Self::ALL {
            println!("{way:?}");
            test(way);
        }
    }

    /// Submits `body` with the options of `task`, and waits for it.
    pub fn run<T: Send + 'static>(
        self,
        task: TaskBuilder<'_>,
        body: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, TaskError> {
        let infallible = |body| move || Ok::<T, ()>(call(body));
        match self {
            Self::Join => task.submit(body).unwrap().join(),
            Self::JoinFuture => task.spawn(async { body() }).unwrap().join(),
            Self::Scope => task.scope(|scope| scope.submit(body).unwrap().join()),
            Self::InvokeAll => task.invoke_all([body]).remove(0),
            Self::TryInvokeAll => match task.try_invoke_all([infallible(body)]) {
                Ok(mut values) => Ok(values.remove(0)),
                Err(error) => Err(task_error(error)),
            },
            Self::InvokeAny => (task.invoke_any([infallible(body)]))
                .map_err(|all| task_error(all.into_errors().remove(0))),
            Self::Map => task.map([body], call).next().unwrap(),
            Self::Group => {
                let mut group = task.group();
                group.submit(body).unwrap();
                group.join_next().unwrap()
            }
            Self::TimedBatch => task.invoke_all_timeout([body], HOUR).remove(0),
            Self::ThroughFuture => {
                let (home, handle) = (fixed(1, 1), task.submit(body).unwrap());
                home.spawn(handle).unwrap().join().unwrap()
            }
        }
    }
}

fn call<T>(body: impl FnOnce() -> T) -> T {
    body()
}

fn task_error(error: BatchError<()>) -> TaskError {
    match error {
        BatchError::Task(error) => error,
        other => panic!("{other:?}"),
    }
}
