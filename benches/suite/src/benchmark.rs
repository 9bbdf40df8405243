//! Something that can be chosen by name and run.

use anyhow::Result;

use crate::table::{Line, Table};

pub struct Benchmark {
    pub table: &'static Table,
    name: String,
    run: Box<dyn Fn() -> Result<Vec<Line>>>,
}

impl Benchmark {
    /// Every call of `run` must give the same lines, in the same order.
    pub fn new(
        table: &'static Table,
        name: &str,
        run: impl Fn() -> Result<Vec<Line>> + 'static,
    ) -> Self {
        let (name, run) = (table.qualify(name), Box::new(run));
        Self { table, name, run }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn run(&self) -> Result<Vec<Line>> {
        (self.run)()
    }
}
