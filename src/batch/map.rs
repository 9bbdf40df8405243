//! Applying a function to a stream of items, with a bounded number in flight.

use std::collections::VecDeque;
use std::fmt;
use std::iter::FusedIterator;
use std::sync::Arc;
use std::time::Duration;

use super::group::Group;
use super::tracker::{Batch, Kind};
use crate::error::{SubmitError, TaskError};
use crate::task::{Runs, TaskHandle, boxed_if_large};
use crate::task_builder::{Choices, TaskBuilder};
use crate::workload::Workload;

/// How many items may be in flight for each that can run: enough to keep the threads busy while the
/// consumer is behind a slow item.
const AHEAD: usize = 64;
/// The consumer is woken about once a window, which a small one makes too often.
const LEAST_WINDOW: usize = 512;

impl Workload {
    /// Applies `f` to each item on the pool, and yields the results in the items' order.
    ///
    /// It is lazy: it takes items only while it is being iterated, and has no more in flight than
    /// the workload has places, nor more than 512 (64 for each task that can run at once, if that
    /// is more). Like a [`scope`](Self::scope), it waits for places rather than meet the rejection
    /// policy. If an item cannot be submitted, it ends with [`TaskError::Refused`] after the results
    /// before it.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # let pool = ThreadPoolExecutor::builder().build()?;
    /// let squares = pool.map(1u64.., |n| n * n).take(4);
    /// assert_eq!(squares.collect::<Result<Vec<_>, _>>()?, [1, 4, 9, 16]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn map<I, F, T>(&self, items: I, f: F) -> Map<I::IntoIter, F, T>
    where
        I: IntoIterator<Item: Send + 'static>,
        F: Fn(I::Item) -> T + Send + Sync + 'static,
        T: Send + 'static,
    {
        self.task().map(items, f)
    }

    /// As [`map`](Self::map), but yields the results as they finish.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # let pool = ThreadPoolExecutor::builder().build()?;
    /// let squares = pool.map_unordered(1..=4, |n| n * n);
    /// assert_eq!(squares.sum::<Result<u32, _>>()?, 30);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn map_unordered<I, F, T>(&self, items: I, f: F) -> MapUnordered<I::IntoIter, F, T>
    where
        I: IntoIterator<Item: Send + 'static>,
        F: Fn(I::Item) -> T + Send + Sync + 'static,
        T: Send + 'static,
    {
        self.task().map_unordered(items, f)
    }
}

impl TaskBuilder<'_> {
    /// As [`Workload::map`], with these options for each item. [`start_within`](Self::start_within)
    /// counts from when the item is taken from `items`.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # let pool = ThreadPoolExecutor::builder().build()?;
    /// let squares = pool.task().priority(Priority::Low).map(1..=3, |n| n * n);
    /// assert_eq!(squares.collect::<Result<Vec<_>, _>>()?, [1, 4, 9]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn map<I, F, T>(self, items: I, f: F) -> Map<I::IntoIter, F, T>
    where
        I: IntoIterator<Item: Send + 'static>,
        F: Fn(I::Item) -> T + Send + Sync + 'static,
        T: Send + 'static,
    {
        let (batch, choices) = Batch::new(self, Kind::Nested, Duration::MAX);
        Map {
            feed: Feed::new(&batch, items.into_iter(), f),
            batch,
            choices,
            handles: VecDeque::new(),
        }
    }

    /// As [`map`](Self::map), but yields the results as they finish.
    ///
    /// # Examples
    ///
    /// ```
    /// # use workyard::*;
    /// # let pool = ThreadPoolExecutor::builder().build()?;
    /// let squares = pool.task().name("square").map_unordered(1..=4, |n| n * n);
    /// assert_eq!(squares.sum::<Result<u32, _>>()?, 30);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn map_unordered<I, F, T>(self, items: I, f: F) -> MapUnordered<I::IntoIter, F, T>
    where
        I: IntoIterator<Item: Send + 'static>,
        F: Fn(I::Item) -> T + Send + Sync + 'static,
        T: Send + 'static,
    {
        let group = Group::new(self, Kind::Nested, Duration::MAX);
        let feed = Feed::new(group.batch(), items.into_iter(), f);
        MapUnordered { feed, group }
    }
}

/// The items that have not been submitted.
struct Feed<I, F> {
    /// `None` once they have run out or one has been refused.
    items: Option<I>,
    f: Arc<F>,
    window: usize,
    refused: Option<SubmitError>,
}

impl<I, F, T> Feed<I, F>
where
    I: Iterator<Item: Send + 'static>,
    F: Fn(I::Item) -> T + Send + Sync + 'static,
{
    fn new(batch: &Batch, items: I, f: F) -> Self {
        batch.wraps(&f);
        let (places, width) = batch.workload().room();
        Self {
            items: Some(items),
            f: Arc::new(f),
            window: places.min(LEAST_WINDOW.max(AHEAD * width)),
            refused: None,
        }
    }

    /// The next item as a closure, if there is one and the window has room for it.
    fn next(
        &mut self,
        in_flight: usize,
    ) -> Option<impl FnOnce() -> T + Send + 'static + use<I, F, T>> {
        if in_flight >= self.window {
            return None;
        }
        let Some(item) = self.items.as_mut()?.next() else {
            self.items = None;
            return None;
        };
        let f = Arc::clone(&self.f);
        Some(move || f(item))
    }

    fn refuse(&mut self, error: SubmitError) {
        (self.items, self.refused) = (None, Some(error));
    }

    /// What to yield once nothing is in flight.
    fn end(&mut self) -> Option<Result<T, TaskError>> {
        Some(Err(TaskError::Refused(self.refused.take()?)))
    }
}

/// The iterator of [`Workload::map`]. Dropping it cancels the items in flight.
///
/// # Examples
///
/// ```
/// # use workyard::*;
/// let (pool, driver) = ThreadPoolExecutor::builder().build_driven()?;
/// let mut doubles = pool.map(1..=3, |n| 2 * n);
/// assert_eq!(doubles.next().unwrap()?, 2);
/// drop(doubles);
/// assert_eq!(pool.stats().cancelled, 2);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use = "iterators are lazy and do nothing unless consumed"]
pub struct Map<I, F, T> {
    feed: Feed<I, F>,
    batch: Arc<Batch>,
    choices: Choices,
    handles: VecDeque<TaskHandle<T>>,
}

impl<I, F, T> Iterator for Map<I, F, T>
where
    I: Iterator<Item: Send + 'static>,
    F: Fn(I::Item) -> T + Send + Sync + 'static,
    T: Send + 'static,
{
    type Item = Result<T, TaskError>;

    fn next(&mut self) -> Option<Self::Item> {
        while let Some(f) = self.feed.next(self.handles.len()) {
            let options = self.choices.options(self.batch.workload());
            let cell = self.batch.cell(f, None);
            let (task, handle) = self.batch.pair(cell, options);
            match self.batch.submit_pinned(task) {
                Ok(()) => self.handles.push_back(handle),
                Err(error) => self.feed.refuse(error),
            }
        }
        if self.handles.front().is_some_and(|next| !next.is_finished()) {
            self.batch.let_gather();
        }
        match self.handles.pop_front() {
            Some(handle) => Some(handle.join_running(Runs::Inline)),
            None => self.feed.end(),
        }
    }
}

impl<I, F, T> FusedIterator for Map<I, F, T> where Self: Iterator {}

impl<I, F, T> Drop for Map<I, F, T> {
    fn drop(&mut self) {
        for handle in self.handles.drain(..).rev() {
            drop(handle.cancel_on_drop());
        }
        self.batch.close();
    }
}

impl<I, F, T> fmt::Debug for Map<I, F, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Map")
            .field("in_flight", &self.handles.len())
            .finish_non_exhaustive()
    }
}

/// The iterator of [`Workload::map_unordered`]. Dropping it cancels the items in flight.
///
/// # Examples
///
/// ```
/// # use workyard::*;
/// # let pool = ThreadPoolExecutor::builder().build()?;
/// let mut squares = pool.map_unordered(1u64.., |n| n * n).flatten();
/// assert!(squares.any(|square| square == 49));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use = "iterators are lazy and do nothing unless consumed"]
pub struct MapUnordered<I, F, T> {
    feed: Feed<I, F>,
    group: Group<T>,
}

impl<I, F, T> Iterator for MapUnordered<I, F, T>
where
    I: Iterator<Item: Send + 'static>,
    F: Fn(I::Item) -> T + Send + Sync + 'static,
    T: Send + 'static,
{
    type Item = Result<T, TaskError>;

    fn next(&mut self) -> Option<Self::Item> {
        while let Some(f) = self.feed.next(self.group.len()) {
            if let Err(error) = boxed_if_large!(f => self.group.submit_pinned(f)) {
                self.feed.refuse(error);
            }
        }
        let batch = self.group.batch();
        if !batch.has_finished() {
            batch.let_gather();
        }
        match self.group.wait_next(Runs::Inline, None) {
            Some((_, handle)) => Some(handle.join_running(Runs::Never)),
            None => self.feed.end(),
        }
    }
}

impl<I, F, T> FusedIterator for MapUnordered<I, F, T> where Self: Iterator {}

impl<I, F, T> fmt::Debug for MapUnordered<I, F, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MapUnordered")
            .field("in_flight", &self.group.len())
            .finish_non_exhaustive()
    }
}
