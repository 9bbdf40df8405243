//! The things that a task can hold, for trying one promise on each.

use workyard::{TaskBuilder, ThreadPoolExecutor, Workload};

/// Something that only one task at a time may be in.
#[derive(Clone, Copy, Debug)]
pub enum Mutual {
    Lane,
    Key,
    Exclusive,
}

/// A workload of its own, whose tasks run one at a time and in order.
#[derive(Clone)]
pub struct Section {
    kind: Mutual,
    pub workload: Workload,
}

impl Mutual {
    /// Calls `test` with each kind, and prints it so that a failure shows which it was.
    pub fn each(mut test: impl FnMut(Self)) {
        for kind in [Self::Lane, Self::Key, Self::Exclusive] {
            println!("{kind:?}");
            test(kind);
        }
    }

    pub fn section(self, pool: &ThreadPoolExecutor, name: &str) -> Section {
        let builder = pool.workload(name).queue_capacity(100);
        let builder = match self {
            Self::Lane => builder.max_concurrency(1),
            Self::Key | Self::Exclusive => builder,
        };
        Section {
            kind: self,
            workload: builder.build().unwrap(),
        }
    }
}

impl Section {
    pub fn task(&self) -> TaskBuilder<'_> {
        let task = self.workload.task();
        match self.kind {
            Mutual::Lane => task,
            Mutual::Key => task.in_order("key"),
            Mutual::Exclusive => task.exclusive(),
        }
    }
}
