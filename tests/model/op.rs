//! The operations, and how random scripts of them are made.
//!
//! A `Pick` chooses among whatever is there when its operation comes up. An operation that finds
//! nothing to choose is skipped, so any part of a script is a script, and shrinking is easy.

use proptest::prelude::*;
use proptest::sample::select;
use proptest::{collection, option};
use workyard::{Growth, Priority};

/// The first is never given as a name, so the pool must not show it.
pub const TENANTS: [&str; 3] = ["secret", "acme", "globex"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// One workload, on threads that come and go. The other kinds keep all of theirs, because the
    /// number that several workloads call for is not promised exactly.
    Elastic,
    Shared,
    Stealing,
    Driven,
}

#[derive(Clone, Debug)]
pub struct Setup {
    pub kind: Kind,
    /// The script may use [`Tags`] and [`Fairness`], and then uses no weights. Whether a heavy task
    /// holds up the rest depends on which tenant is next, and that depends on measured time.
    pub fair: bool,
    pub sizes: Sizes,
    pub named: Vec<Tuning>,
    /// The default workload's first.
    pub policies: [Policy; 3],
    /// The workload whose scope is open for the whole script.
    pub scoped: Pick,
    pub max_scheduled: usize,
}

/// The pool's settings.
#[derive(Clone, Copy, Debug)]
pub struct Sizes {
    pub core: usize,
    pub max: usize,
    pub core_timeout: bool,
    pub growth: Growth,
    pub capacity: usize,
}

/// A workload's settings.
#[derive(Clone, Copy, Debug)]
pub struct Tuning {
    pub limit: Option<usize>,
    pub capacity: usize,
    pub priority: Priority,
}

/// A workload's settings for dividing the threads.
#[derive(Clone, Copy, Debug, Default)]
pub struct Fairness {
    pub tenant_limit: Option<usize>,
    /// By tenant. Each replaces `tenant_limit`.
    pub own_limits: [Option<usize>; TENANTS.len()],
    pub shares: Option<u32>,
    pub reserved: usize,
}

/// A task's tenant and order key.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tags {
    pub tenant: Option<u8>,
    pub key: Option<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Policy {
    Abort,
    CallerRuns,
    Discard,
    DiscardOldest,
    BlockNoTime,
    BlockForever,
    /// A custom one, which keeps the job for [`Op::RunJob`] or [`Op::DropJob`].
    Keep,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Weight {
    Units(usize),
    Exclusive,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Time {
    /// The step waits until it has passed.
    Near,
    /// No script reaches it.
    Far,
}

#[derive(Clone, Copy, Debug)]
pub enum Repeat {
    FixedRate,
    FixedDelay,
}

/// The options of a task.
#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    pub priority: Option<Priority>,
    pub weight: Option<Weight>,
    pub policy: Option<Policy>,
    pub deadline: Option<Time>,
    /// The deadline is a `finish_within` instead of a `start_within`.
    pub to_finish: bool,
    pub no_tenant: bool,
    pub fair: bool,
}

#[derive(Clone, Copy, Debug)]
pub enum Way {
    Submit(Options),
    Execute(Options),
    Async(Options),
    Try(Options),
    /// A future, which runs as a closure does until [`Op::Suspend`].
    Spawn(Options),
    /// `submit` to the default workload, from inside a running task.
    Nested(Pick, Options),
    Permit(Pick),
    Scoped,
    Schedule(Time),
    /// A periodic task whose first run is at this time. No script reaches its second run.
    Series(Time, Repeat),
}

#[derive(Clone, Copy, Debug)]
pub enum Op {
    Submit {
        workload: Pick,
        way: Way,
        tags: Tags,
        panics: bool,
    },
    /// Lets one running task end, or has the driver run what is pending.
    Finish(Pick),
    /// Has a running future return `Pending`.
    Suspend(Pick),
    /// Wakes a future that has been polled, whether it is suspended, queued or running.
    Wake(Pick),
    Cancel(Pick),
    CancelTenant(Pick, u8),
    TryReserve(Pick),
    Reserve(Pick),
    DropPermit(Pick),
    LeaveLine(Pick),
    RunJob(Pick),
    DropJob(Pick),
    /// A running task calls `invoke_all` with this many tasks that end at once.
    InvokeAll(Pick, usize),
    Resize(Sizes),
    Retune(Pick, Tuning),
    SetFairness(Pick, Fairness),
    /// `Resize` and `SetFairness` in one call of `apply`.
    Apply(Sizes, Pick, Fairness),
    SetPolicy(Pick, Policy),
    /// Sets `max_wait` to zero, or to no limit. Any other value depends on measured time.
    SetNoWait(Pick, bool),
    /// The keep-alive passes.
    Reap,
    Prestart,
    Shutdown,
    ShutdownNow,
    /// `shutdown_now`, once a running task has put this many tasks in its deque and while it adds
    /// more.
    ShutdownNowWhileFilling(Pick, usize),
}

#[derive(Clone, Copy, Debug)]
pub struct Pick(usize);

impl Pick {
    pub const FIRST: Self = Self(0);

    pub fn of<T>(self, choices: impl IntoIterator<Item = T>) -> Option<T> {
        let choices: Vec<T> = choices.into_iter().collect();
        let index = self.0.checked_rem(choices.len())?;
        choices.into_iter().nth(index)
    }
}

/// Many operations on an open pool, a shutdown, and some more.
pub fn script(kind: Kind) -> impl Strategy<Value = (Setup, Vec<Op>)> {
    let named = collection::vec(tuning(), if kind == Kind::Elastic { 0..=0 } else { 0..=2 });
    let policies = [policy(), policy(), policy()];
    let max_scheduled = select(&[1000, 1, 2, 4][..]);
    // The number of threads that tasks with keys and tenants call for is not promised exactly.
    let fair = any::<bool>().prop_map(move |fair| fair && kind != Kind::Elastic);
    let setup = (fair, sizes(kind), named, policies, pick(), max_scheduled).prop_map(
        move |(fair, sizes, named, policies, scoped, max_scheduled)| Setup {
            kind,
            fair,
            sizes,
            named,
            policies,
            scoped,
            max_scheduled,
        },
    );
    let shutdown = || select(&[Op::Shutdown, Op::ShutdownNow][..]);
    let late = prop_oneof![15 => op(kind), 1 => shutdown()];
    let first_shutdown = match kind {
        Kind::Stealing => {
            let filling = (pick(), 1..2000_usize)
                .prop_map(|(from, count)| Op::ShutdownNowWhileFilling(from, count));
            prop_oneof![2 => shutdown(), 1 => filling].boxed()
        }
        _ => shutdown().boxed(),
    };
    let ops = (
        collection::vec(op(kind), 0..150),
        first_shutdown,
        collection::vec(late, 0..15),
    );
    (
        setup,
        ops.prop_map(|(open, shutdown, late)| [open, vec![shutdown], late].concat()),
    )
}

fn op(kind: Kind) -> impl Strategy<Value = Op> {
    let submit = (pick(), way(kind), tags(), prop::bool::weighted(0.15));
    prop_oneof![
        50 => submit.prop_map(|(workload, way, tags, panics)| Op::Submit { workload, way, tags, panics }),
        if kind == Kind::Driven { 6 } else { 22 } => pick().prop_map(Op::Finish),
        12 => pick().prop_map(Op::Suspend),
        6 => pick().prop_map(Op::Wake),
        2 => (pick(), any::<bool>()).prop_map(|(workload, on)| Op::SetNoWait(workload, on)),
        6 => pick().prop_map(Op::Cancel),
        3 => (pick(), tenant()).prop_map(|(workload, tenant)| Op::CancelTenant(workload, tenant)),
        2 => pick().prop_map(Op::TryReserve),
        3 => pick().prop_map(Op::Reserve),
        3 => pick().prop_map(Op::DropPermit),
        2 => pick().prop_map(Op::LeaveLine),
        2 => pick().prop_map(Op::RunJob),
        1 => pick().prop_map(Op::DropJob),
        2 => (pick(), 0..12_usize).prop_map(|(from, count)| Op::InvokeAll(from, count)),
        3 => sizes(kind).prop_map(Op::Resize),
        3 => (pick(), tuning()).prop_map(|(workload, tuning)| Op::Retune(workload, tuning)),
        3 => (pick(), policy()).prop_map(|(workload, policy)| Op::SetPolicy(workload, policy)),
        4 => (pick(), fairness()).prop_map(|(workload, new)| Op::SetFairness(workload, new)),
        2 => (sizes(kind), pick(), fairness()).prop_map(|(sizes, at, new)| Op::Apply(sizes, at, new)),
        2 => Just(Op::Reap),
        1 => Just(Op::Prestart),
    ]
}

fn way(kind: Kind) -> impl Strategy<Value = Way> {
    let repeat = select(&[Repeat::FixedRate, Repeat::FixedDelay][..]);
    let nested = (pick(), options()).prop_map(|(from, options)| Way::Nested(from, options));
    prop_oneof![
        8 => options().prop_map(Way::Submit),
        4 => options().prop_map(Way::Execute),
        3 => options().prop_map(Way::Async),
        2 => options().prop_map(Way::Try),
        6 => options().prop_map(Way::Spawn),
        if kind == Kind::Stealing { 12 } else { 2 } => nested,
        2 => pick().prop_map(Way::Permit),
        2 => Just(Way::Scoped),
        2 => time().prop_map(Way::Schedule),
        2 => (time(), repeat).prop_map(|(first, repeat)| Way::Series(first, repeat)),
    ]
}

fn options() -> impl Strategy<Value = Options> {
    let weight =
        prop_oneof![4 => (0..=3_usize).prop_map(Weight::Units), 1 => Just(Weight::Exclusive)];
    let chosen = (
        option::weighted(0.6, priority()),
        option::weighted(0.6, weight),
        option::weighted(0.4, policy()),
        option::weighted(0.3, time()),
        any::<bool>(),
        prop::bool::weighted(0.3),
        prop::bool::weighted(0.2),
    );
    let chosen = chosen.prop_map(
        |(priority, weight, policy, deadline, to_finish, no_tenant, fair)| Options {
            priority,
            weight,
            policy,
            deadline,
            to_finish,
            no_tenant,
            fair,
        },
    );
    option::of(chosen).prop_map(Option::unwrap_or_default)
}

fn sizes(kind: Kind) -> impl Strategy<Value = Sizes> {
    let growth = select(&[Growth::QueueFirst, Growth::ThreadsFirst][..]);
    let elastic = (0..=4_usize, 1..=4_usize, any::<bool>(), growth, capacity());
    elastic.prop_map(move |(core, max, core_timeout, growth, capacity)| {
        let (core, max) = match kind {
            Kind::Elastic => (core % (max + 1), max),
            Kind::Shared | Kind::Stealing => (max, max),
            Kind::Driven => (1, 1),
        };
        Sizes {
            core,
            max,
            core_timeout,
            growth,
            capacity,
        }
    })
}

fn tuning() -> impl Strategy<Value = Tuning> {
    let settings = (option::weighted(0.7, 1..=3_usize), capacity(), priority());
    settings.prop_map(|(limit, capacity, priority)| Tuning {
        limit,
        capacity,
        priority,
    })
}

fn fairness() -> impl Strategy<Value = Fairness> {
    let shares = option::weighted(0.2, 1..=10_000_u32);
    let limit = || option::of(1..=2_usize);
    let settings = (
        [limit(), limit(), limit()],
        shares,
        select(&[0, 0, 1, 2][..]),
    );
    settings.prop_map(
        |([tenant_limit, acme, globex], shares, reserved)| Fairness {
            tenant_limit,
            own_limits: [None, acme, globex],
            shares,
            reserved,
        },
    )
}

fn tags() -> impl Strategy<Value = Tags> {
    let tags = (
        option::weighted(0.6, tenant()),
        option::weighted(0.4, 0..2_u8),
    );
    tags.prop_map(|(tenant, key)| Tags { tenant, key })
}

/// An index into [`TENANTS`]. They are uneven, so that one often meets its limit.
fn tenant() -> impl Strategy<Value = u8> {
    select(&[0, 0, 1, 1, 1, 2][..])
}

fn capacity() -> impl Strategy<Value = usize> {
    select(&[0, 1, 2, 3, 8][..])
}

fn policy() -> impl Strategy<Value = Policy> {
    use Policy::*;
    select(
        &[
            Abort,
            CallerRuns,
            Discard,
            DiscardOldest,
            BlockNoTime,
            BlockForever,
            Keep,
        ][..],
    )
}

fn priority() -> impl Strategy<Value = Priority> {
    select(&[Priority::Normal, Priority::Low, Priority::High][..])
}

fn time() -> impl Strategy<Value = Time> {
    select(&[Time::Far, Time::Near][..])
}

fn pick() -> impl Strategy<Value = Pick> {
    (0..60_usize).prop_map(Pick)
}
