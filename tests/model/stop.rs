//! The steps that call `shutdown_now`.

use crossbeam_channel::unbounded;
use workyard::{Job, SubmitError};

use crate::common::PATIENCE;
use crate::lane::Task;
use crate::machine::Machine;
use crate::model::Outcome;
use crate::op::{Op, Options, Pick, Sizes, Tags, Way};
use crate::real::hurrying;

/// The name of the tasks that fill a deque. The model knows only how many there were.
const FILLER: &str = "filler";
const MOST_FILLERS: usize = 8000;

impl Machine<'_, '_> {
    pub fn shutdown_now(&mut self) {
        self.compare_jobs(self.real.pool.shutdown_now());
    }

    /// Every task in the deque is handed back, except one whose submit had not returned.
    pub fn stop_while_filling(&mut self, from: Pick, count: usize) -> Option<()> {
        if self.model.is_divided() || self.model.lanes[0].no_wait {
            // No task would go to a deque, or some would be refused.
            self.shutdown_now();
            return Some(());
        }
        // With room for every filler, even within the half that their tenant may take, and with no free
        // thread, none is refused as `Full` and none starts.
        self.step(Op::Resize(Sizes {
            capacity: 3 * MOST_FILLERS,
            ..self.model.sizes
        }))?;
        while self.model.free_threads() > 0 {
            self.step(Op::Submit {
                workload: Pick::FIRST,
                way: Way::Submit(Options::default()),
                tags: Tags::default(),
                panics: false,
            })?;
        }

        let (pool, (reached, has_reached)) = (self.real.pool.clone(), unbounded());
        let fill = move || {
            let mut handles = Vec::new();
            while handles.len() < MOST_FILLERS {
                handles.push(pool.task().name(FILLER).submit(|| ()));
                if handles.last().is_some_and(Result::is_err) {
                    break;
                }
                if handles.len() == count {
                    _ = reached.send(());
                }
            }
            handles
        };
        let parent = &self.tasks[&from.of(self.model.running())?.id];
        let filled = parent.strings.as_ref().unwrap().begin(fill);
        has_reached.recv_timeout(PATIENCE).expect("the deque fills");
        let jobs = self.real.pool.shutdown_now();
        let mut handles = filled();
        handles.pop_if(|last| matches!(last, Err(SubmitError::ShutDown)));

        let (fillers, jobs): (Vec<_>, _) = jobs
            .into_iter()
            .partition(|job| job.info().name() == Some(FILLER));
        let (accepted, handed_back) = (handles.len(), fillers.len());
        assert!(
            (handed_back..=handed_back + 1).contains(&accepted),
            "{handed_back} of the {accepted} tasks in a deque are handed back"
        );
        drop(fillers);
        for handle in handles {
            handle.unwrap().cancel();
        }
        self.model.lanes[0].counts.cancelled += accepted as u64;
        self.compare_jobs(jobs);
        Some(())
    }

    /// Runs every other job and drops the rest, which shows whose each was.
    fn compare_jobs(&mut self, jobs: Vec<Job>) {
        let mut left = self.model.shutdown_now();
        assert_eq!(jobs.len(), left.len(), "jobs handed back");
        for (index, job) in jobs.into_iter().enumerate() {
            let run = index % 2 == 0;
            if run {
                hurrying(|| job.run())
            } else {
                drop(job)
            }
            let id = *self.real.record.lock().dropped.last().unwrap();
            let at = left
                .iter()
                .position(|task| task.id == id)
                .expect("the job was not queued");
            let (task, level) = (left.remove(at), |task| self.model.level(task));
            // A task with a key may have to come after a lower one.
            let is_free = |other: &Task| other.tags.key.is_none();
            let higher = left
                .iter()
                .any(|other| is_free(other) && !other.arriving && level(other) > level(&task));
            let rival = |other: &Task| {
                !other.local && other.lane == task.lane && self.model.level(other) == level(&task)
            };
            let older = left[..at].iter().any(|other| {
                other.shares_a_key_with(&task) || !task.local && is_free(other) && rival(other)
            });
            assert!(
                !higher && !older,
                "{task:?} is handed back out of order, before {left:?}"
            );
            self.dispose(id, run, Outcome::Cancelled);
        }
    }
}
