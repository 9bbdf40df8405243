//! Every kind of fault, in an order and on victims that a seed chooses.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::env;
use std::time::{Duration, Instant, SystemTime};

use async_nats::jetstream::Context;
use async_nats::jetstream::stream::{Config, DiscardPolicy};
use fastrand::Rng;
use futures_util::future::join_all;
use futures_util::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};
use tokio::time::sleep;
use workyard_nats::{DeadLetter, Error, Queue};

use crate::common::cluster::{ask, number, rejoin, settled_leader};
use crate::common::faulty::{Fleet, Runs, body, job};
use crate::common::process::Process;
use crate::common::server::Server;
use crate::common::{PATIENCE, eventually};

/// With this, a leader is killed just after the consumer is made again.
const DEFAULT_SEED: u64 = 12_939_894_013_520_082_831;
const ATTEMPTS: u32 = 3;
const ACK_WAIT: Duration = Duration::from_secs(2);
/// A pause outlasts the acknowledgement wait.
const PAUSE: Duration = Duration::from_millis(2500);

const CONSUMER: &str = "CONSUMER.INFO.JOBS.workers";
const GROUPS: [&str; 4] = [
    CONSUMER,
    "STREAM.INFO.JOBS",
    "STREAM.INFO.DEAD",
    "STREAM.INFO.JOBS_ATTEMPTS",
];

#[derive(Clone, Copy, Debug)]
enum Fault {
    KillWorker,
    PauseWorker,
    RestartWorker,
    KillLeader,
    PauseLeader,
    RestartLeader,
    FillDeadLetters,
    RemakeConsumer,
}

const FAULTS: [Fault; 8] = [
    Fault::KillWorker,
    Fault::PauseWorker,
    Fault::RestartWorker,
    Fault::KillLeader,
    Fault::PauseLeader,
    Fault::RestartLeader,
    Fault::FillDeadLetters,
    Fault::RemakeConsumer,
];

/// Each kind of job but the sound one, and of how many jobs one is of that kind.
const KINDS: [(&str, u64); 7] = [
    ("barely-passes", 50),
    ("fails", 200),
    ("is-invalid", 200),
    ("panics", 500),
    ("hangs-once", 10_000),
    ("hangs", 50_000),
    ("aborts", 10_000),
];

#[tokio::test]
async fn under_any_faults_no_job_is_lost_or_blamed_for_them() {
    let setting = |name| env::var(name).ok().map(|value| value.parse().unwrap());
    let seed = setting("SEED").unwrap_or(DEFAULT_SEED);
    let jobs: u64 = setting("JOBS").unwrap_or(4000);
    println!("SEED={seed} JOBS={jobs}");
    let mut random = Rng::with_seed(seed);

    let mut kinds = Vec::new();
    for (kind, one_in) in KINDS {
        kinds.extend((0..jobs.div_ceil(one_in)).map(|_| kind));
    }
    kinds.resize(kinds.len().max(jobs as usize), "is-sound");
    random.shuffle(&mut kinds);
    let jobs = Vec::from_iter((1..).zip(kinds));
    let count = FAULTS.len().max(jobs.len() / 2000);
    let mut faults = Vec::from_iter(FAULTS.into_iter().cycle().take(count));
    random.shuffle(&mut faults);

    let mut world = World::start(jobs.len() / 50 + 50).await;
    let start = Instant::now();
    for (batch, &fault) in jobs.chunks(jobs.len().div_ceil(count)).zip(&faults) {
        world.enqueue(batch).await;
        world
            .run_for(Duration::from_millis(random.u64(..100)))
            .await;
        println!("{:.0?}: {fault:?}", start.elapsed());
        world.suffer(fault, &mut random).await;
    }
    let letters = world.finish(&jobs).await;

    let (runs, mut repeats) = (world.fleet.runs(), 0);
    for &(number, kind) in &jobs {
        let runs = runs.get(&number).copied().unwrap_or_default();
        repeats += runs.succeeded.saturating_sub(1);
        match letters.get(&number) {
            Some(letter) => check_letter(letter, number, kind, runs),
            None => assert!(runs.succeeded > 0, "job {number} was lost: {kind}"),
        }
    }
    let crashes = runs.values().map(|runs| runs.aborted);
    println!(
        "{} jobs and {count} faults in {:.0?}: none lost, {} dead letters, {repeats} repeats, {} crashes, at most {} by one job",
        jobs.len(),
        start.elapsed(),
        letters.len(),
        crashes.clone().sum::<u32>(),
        crashes.max().unwrap(),
    );
}

fn check_letter(letter: &DeadLetter, number: u64, kind: &str, runs: Runs) {
    let message = letter.message();
    assert_eq!(message.payload(), body(number, kind).as_bytes());
    assert_eq!(message.subject(), "jobs.JOBS");
    assert!(
        message
            .id()
            .is_some_and(|id| id.starts_with(&number.to_string()))
    );
    let is_guilty = kind == "is-invalid" || runs.failed + runs.aborted >= ATTEMPTS;
    assert!(is_guilty, "job {number} was blamed: {runs:?}, {letter:?}");
}

struct World {
    servers: [Server; 3],
    jetstream: Context,
    queue: Queue,
    fleet: Fleet,
}

impl World {
    /// The stream of dead letters holds at most `room` messages.
    async fn start(room: usize) -> Self {
        let servers = Server::ready_cluster().await;
        let urls = servers.each_ref().map(|server| &*server.url).join(",");
        let mut jetstream = servers[0].connect().await;
        jetstream.set_timeout(Duration::from_secs(2));
        let dead = Config {
            name: "DEAD".into(),
            subjects: vec!["dead.JOBS".into(), "filler".into()],
            discard: DiscardPolicy::New,
            max_messages: room as i64,
            num_replicas: 3,
            ..Default::default()
        };
        eventually("a stream", async || {
            jetstream.create_stream(&dead).await.ok()
        })
        .await;
        Self {
            queue: create_queue(&jetstream).await,
            fleet: Fleet::start(3, &urls, ATTEMPTS, &["JOBS"]),
            servers,
            jetstream,
        }
    }

    async fn enqueue(&mut self, batch: &[(u64, &'static str)]) {
        let stored = stream::iter(batch).for_each_concurrent(64, async |&(number, kind)| {
            let mut job = job(number, kind);
            let stored = async || match self.queue.enqueue(job.clone()).await {
                // A leader can keep the id of a job that it failed to store.
                Err(Error::NotStored { cause, .. }) if cause.contains("its id") => {
                    job = job.clone().id(format!("{number}.{}", fastrand::u32(..)));
                    None
                }
                stored => stored.ok(),
            };
            eventually("a job to be stored", stored).await;
        });
        supervised(&mut self.fleet, stored).await;
    }

    async fn run_for(&mut self, time: Duration) {
        supervised(&mut self.fleet, sleep(time)).await;
    }

    async fn suffer(&mut self, fault: Fault, random: &mut Rng) {
        let (worker, group) = (random.usize(..3), random.choice(GROUPS).unwrap());
        match fault {
            Fault::KillWorker => self.fleet.workers[worker].kill(),
            Fault::RestartWorker => _ = self.fleet.workers[worker].terminate().await,
            Fault::PauseWorker => {
                self.fleet.workers[worker].signal(rustix::process::Signal::STOP);
                sleep(PAUSE).await;
                self.fleet.workers[worker].resume();
            }
            Fault::KillLeader | Fault::PauseLeader | Fault::RestartLeader => {
                self.fail_leader(fault, group).await;
            }
            Fault::FillDeadLetters => self.fill_dead_letters().await,
            Fault::RemakeConsumer => self.remake_consumer().await,
        }
        // The next fault must leave a quorum.
        let settled = GROUPS.map(|group| settled_leader(&self.jetstream, group));
        supervised(&mut self.fleet, join_all(settled)).await;
    }

    async fn remake_consumer(&self) {
        let (subject, empty) = ("CONSUMER.DELETE.JOBS.workers", json!({}));
        let start = SystemTime::now();
        let deleted = async || {
            let answer: Value = self.jetstream.request(subject, &empty).await.ok()?;
            (answer["success"] == true || answer["error"]["code"] == 404).then_some(())
        };
        eventually("the consumer's deletion", deleted).await;
        // A server that lags can still answer for the old consumer, and then none is made.
        eventually("a new consumer", async || {
            create_queue(&self.jetstream).await;
            let jobs = self.jetstream.get_stream_no_info("JOBS").await.ok()?;
            let created = jobs.consumer_info("workers").await.ok()?.created;
            (SystemTime::from(created) > start).then_some(())
        })
        .await;
    }

    async fn fail_leader(&mut self, fault: Fault, group: &str) {
        let leader = ask(&self.jetstream, group).await["cluster"]["leader"].clone();
        let mut servers = self.servers.iter_mut();
        let server = servers.find(|server| leader == server.name).unwrap();
        match fault {
            Fault::PauseLeader => server.process.suspend(),
            Fault::KillLeader => server.process.kill(),
            _ => _ = server.process.terminate().await,
        }
        supervised(&mut self.fleet, sleep(PAUSE)).await;
        match fault {
            Fault::PauseLeader => server.process.resume(),
            _ => {
                let stop = async |process: &mut Process| _ = process.terminate().await;
                let rejoined = rejoin(server, &self.jetstream, &GROUPS, stop);
                supervised(&mut self.fleet, rejoined).await;
            }
        }
    }

    /// The filler is deleted message by message. When nats-server 2.9.10 restarts, it replays a purge
    /// of one subject as a purge of all.
    ///
    /// It takes half of the room at a time, so that no filler is refused because a letter came first.
    /// After a refusal, the replicas of 2.9.10 and 2.10.27 can differ.
    async fn fill_dead_letters(&mut self) {
        let (jetstream, filler) = (self.jetstream.clone(), RefCell::new(Vec::new()));
        let fill = async |_| {
            let stored = async { jetstream.publish("filler", "".into()).await?.await }.await;
            filler.borrow_mut().extend(stored.map(|ack| ack.sequence));
        };
        let filled = eventually("a full stream", async || {
            let info = ask(&jetstream, "STREAM.INFO.DEAD").await;
            let room = number(&info["config"]["max_msgs"]) - number(&info["state"]["messages"]);
            let half = stream::iter(0..room.div_ceil(2));
            half.for_each_concurrent(64, fill).await;
            (room == 0).then_some(())
        });
        supervised(&mut self.fleet, filled).await;
        self.run_for(PAUSE).await;
        let deleted = stream::iter(filler.take()).for_each_concurrent(64, async |sequence| {
            let body = json!({ "seq": sequence, "no_erase": true });
            eventually("the filler's deletion", async || {
                let answer = jetstream.request("STREAM.MSG.DELETE.DEAD", &body).await;
                answer
                    .ok()
                    .filter(|answer: &Value| answer["error"]["code"] != 503)
            })
            .await;
        });
        supervised(&mut self.fleet, deleted).await;
    }

    /// Waits until every job has succeeded or is a dead letter, and gives the letters by their jobs.
    /// It fails if no job ends for too long.
    async fn finish(&mut self, jobs: &[(u64, &str)]) -> BTreeMap<u64, DeadLetter> {
        let (mut fewest, mut since) = (usize::MAX, Instant::now());
        loop {
            self.run_for(Duration::from_millis(500)).await;
            let read = eventually("the dead letters", async || {
                let dead_letters = self.queue.dead_letters().await.ok()?;
                dead_letters.list().try_collect::<Vec<_>>().await.ok()
            });
            let job = |letter: &DeadLetter| letter.message().header("Job").unwrap().parse();
            let letters = supervised(&mut self.fleet, read).await.into_iter();
            let letters = BTreeMap::from_iter(letters.map(|it| (job(&it).unwrap(), it)));
            let runs = self.fleet.runs();
            let has_succeeded = |number| runs.get(number).is_some_and(|it| it.succeeded > 0);
            let open = jobs
                .iter()
                .filter(|(it, _)| !has_succeeded(it) && !letters.contains_key(it));
            let open = Vec::from_iter(open);
            if open.is_empty() {
                return letters;
            } else if open.len() < fewest {
                (fewest, since) = (open.len(), Instant::now());
            } else if since.elapsed() > PATIENCE * 2 {
                let stream = &ask(&self.jetstream, "STREAM.INFO.JOBS").await["state"];
                let consumer = ask(&self.jetstream, CONSUMER).await;
                self.show_replicas_of_dead_letters().await;
                panic!("these jobs are lost or stalled: {open:?}\n{stream}\n{consumer}");
            }
        }
    }

    /// Replicas that differ show that the broker, and not a worker, has lost a letter.
    async fn show_replicas_of_dead_letters(&self) {
        for _ in 0..6 {
            settled_leader(&self.jetstream, "STREAM.INFO.DEAD").await;
            let info = ask(&self.jetstream, "STREAM.INFO.DEAD").await;
            println!("{} has {}", info["cluster"]["leader"], info["state"]);
            let step_down = "STREAM.LEADER.STEPDOWN.DEAD";
            _ = self
                .jetstream
                .request::<_, _, Value>(step_down, &json!({}))
                .await;
        }
    }
}

async fn create_queue(jetstream: &Context) -> Queue {
    let queue = Queue::builder(jetstream, "JOBS").replicas(3);
    let queue = queue.ack_wait(ACK_WAIT);
    eventually("the queue", async || queue.clone().create().await.ok()).await
}

/// Waits for `future`, and meanwhile replaces the workers that end.
async fn supervised<T>(fleet: &mut Fleet, future: impl Future<Output = T>) -> T {
    let supervise = async {
        loop {
            fleet.revive();
            sleep(Duration::from_millis(50)).await;
        }
    };
    tokio::select! {
        biased;
        never = supervise => never,
        value = future => value,
    }
}
