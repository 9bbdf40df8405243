//! Carrying the submitter's span and dispatcher to the thread that runs the task.
//!
//! Most services have one global subscriber, which every thread has already. So a dispatcher is
//! carried only if it is a thread's own: setting one makes tracing slower for the whole process.
//!
//! A thread that runs a task may be in the middle of something else, such as a join. It then leaves
//! its own spans for the length of the run, as an instrumented future does between polls.

use std::cell::Cell;
use std::ptr;
use std::sync::OnceLock;

use tracing::dispatcher::{self, DefaultGuard};
use tracing::level_filters::LevelFilter;
use tracing::span::EnteredSpan;
use tracing::subscriber::NoSubscriber;
use tracing::{Dispatch, Span};

use crate::unwind;

/// A task that has none runs in no span, with the global dispatcher.
#[derive(Clone, Default)]
pub(crate) struct Trace {
    /// `None` is the global one.
    dispatch: Option<Dispatch>,
    span: Option<Span>,
    /// Each run gets a new span that follows from `span`, which is never entered.
    periodic: bool,
}

/// Whether any subscriber in the process wants anything. It is one load.
#[inline]
pub(crate) fn is_on() -> bool {
    LevelFilter::current() != LevelFilter::OFF
}

impl Trace {
    #[inline]
    pub(crate) fn current() -> Option<Self> {
        if is_on() {
            Self::within(Span::current())
        } else {
            None
        }
    }

    /// The current dispatcher, with `span` in place of the current one.
    pub(crate) fn within(span: Span) -> Option<Self> {
        let dispatch = ThreadDispatch::find(|_| {}).into_own();
        let span = (!span.is_none()).then_some(span);
        (dispatch.is_some() || span.is_some()).then_some(Self {
            dispatch,
            span,
            periodic: false,
        })
    }

    /// The current dispatcher alone.
    pub(crate) fn outside_spans() -> Option<Self> {
        Self::within(Span::none())
    }

    /// For a series: each run gets a root span, linked to `origin` without holding it open.
    ///
    /// A subscriber can link only to a span that is still open. So the runs follow from an empty
    /// span that lasts as long as the series, and that one follows from `origin`.
    pub(crate) fn linked(origin: Span) -> Option<Self> {
        let series = tracing::info_span!(target: "workyard", parent: None, "series");
        series.follows_from(&origin);
        // Without a subscriber the span's id is a dummy, which one that is set later must not see.
        let real = series.with_subscriber(|(_, dispatch)| !dispatch.is::<NoSubscriber>());
        Some(Self {
            dispatch: ThreadDispatch::find(|_| {}).into_own(),
            span: (real == Some(true)).then_some(series),
            periodic: true,
        })
    }

    /// Runs `f` with the dispatcher of `trace` current.
    pub(crate) fn dispatching(trace: Option<&Self>, f: impl FnOnce()) {
        let dispatch = trace.and_then(|trace| trace.dispatch.as_ref());
        let _default = ThreadDispatch::find(|_| {}).switch_to(dispatch);
        f();
    }

    /// Drops the span while its dispatcher is current, because closing a span may close its parent
    /// through the current dispatcher.
    pub(super) fn release(mut self) {
        let span = self.span.take();
        Self::dispatching(Some(&self), || drop(span));
    }

    /// Gives this thread the task's dispatcher and span, and no other span. It never unwinds.
    pub(crate) fn enter(trace: Option<Self>) -> Option<Entered> {
        unwind::contain("subscriber", || {
            let mut in_span = false;
            let thread = ThreadDispatch::find(|lent| in_span = lent.current_span().id().is_some());
            let default = thread.switch_to(trace.as_ref().and_then(|t| t.dispatch.as_ref()));
            // The thread may also be in spans of the dispatcher that it has just switched to.
            let maybe_in_span = in_span || default.is_some();
            (trace.is_some() || maybe_in_span)
                .then(|| Entered::new(trace.unwrap_or_default(), default, maybe_in_span))
        })?
    }
}

/// One run of a task. The fields are in the order in which they are undone.
pub(crate) struct Entered {
    /// `None` if the task has no span, or if the thread was in that span already.
    span: Option<EnteredSpan>,
    trace: Trace,
    suspended: Suspended,
    default: Option<ScopedDefault>,
}

impl Entered {
    #[inline]
    fn new(trace: Trace, default: Option<ScopedDefault>, maybe_in_span: bool) -> Self {
        let mut this = Self {
            span: None,
            trace,
            suspended: Suspended(Vec::new()),
            default,
        };
        let Trace { span, periodic, .. } = &mut this.trace;
        let own = span.as_ref().filter(|_| !*periodic);
        let in_own_span = maybe_in_span && this.suspended.leave_until(own);
        if *periodic {
            let run = tracing::info_span!(target: "workyard", parent: None, "periodic");
            run.follows_from(span.as_ref().and_then(Span::id));
            this.span = Some(run.entered());
        } else if !in_own_span {
            this.span = span.take().map(Span::entered);
        }
        this
    }

    /// Leaves the span, and gives the trace back if it is to be used again. It never unwinds.
    pub(crate) fn exit(self, keep: bool) -> Option<Trace> {
        let Self {
            span,
            mut trace,
            suspended,
            default,
        } = self;
        let kept = unwind::contain("subscriber", || {
            let span = span.map(EnteredSpan::exit);
            if keep && !trace.periodic && span.is_some() {
                trace.span = span;
            }
            keep.then_some(trace)
        });
        drop(suspended);
        unwind::discard(default);
        kept.flatten()
    }
}

/// The spans that a thread has left in order to run a task, innermost first. Dropping it enters
/// them again.
struct Suspended(Vec<Span>);

impl Suspended {
    /// Ends the search under a subscriber whose current span stays the same after an exit.
    const MAX: usize = 1024;

    /// Leaves spans until `own` is current, or none is. Returns whether `own` is.
    ///
    /// Entering `own` on top of the others would not do: `tracing-subscriber` does not make a span
    /// current when the thread is in it already, further out.
    fn leave_until(&mut self, own: Option<&Span>) -> bool {
        while self.0.len() < Self::MAX {
            let current = Span::current();
            if current.is_none() || own == Some(&current) {
                return !current.is_none();
            }
            unwind::contain("subscriber", || {
                current.with_subscriber(|(id, dispatch)| dispatch.exit(id))
            });
            self.0.push(current);
        }
        false
    }
}

impl Drop for Suspended {
    #[inline]
    fn drop(&mut self) {
        while let Some(span) = self.0.pop() {
            unwind::contain("subscriber", move || {
                span.with_subscriber(|(id, dispatch)| dispatch.enter(id))
            });
        }
    }
}

/// The global dispatcher and its address, once some thread has seen it.
static GLOBAL: OnceLock<(usize, Dispatch)> = OnceLock::new();

/// Where the calling thread's events go.
enum ThreadDispatch {
    /// To the global dispatcher, whether or not one is set yet.
    Global,
    Own(Dispatch),
    /// Nowhere: the thread is inside a subscriber's callback, and `tracing` allows no change there.
    InCallback,
}

impl ThreadDispatch {
    /// `inspect` is shown the dispatcher, which saves the caller a second `get_default`.
    ///
    /// `tracing` does not say where a dispatcher comes from, but the address that it lends does.
    /// The global dispatcher is in a static, and a thread's own is in a thread-local. A third
    /// address holds a `NoSubscriber`, which is lent when there is neither, and inside a callback
    /// while any thread has a dispatcher of its own.
    #[inline]
    fn find(mut inspect: impl FnMut(&Dispatch)) -> Self {
        let global = GLOBAL.get().map(|(address, _)| *address);
        let other = dispatcher::get_default(|lent| {
            inspect(lent);
            (global != Some(address_of(lent))).then(|| {
                let lent_twice = dispatcher::get_default(|again| ptr::eq(lent, again));
                (lent.clone(), address_of(lent), lent_twice)
            })
        });
        let Some((dispatch, address, lent_twice)) = other else {
            return Self::Global;
        };
        // A thread's own dispatcher is never lent twice at once, but the global one may not be either.
        if !lent_twice && (global.is_some() || own_address().is_none_or(|own| own == address)) {
            Self::Own(dispatch)
        } else if !dispatch.is::<NoSubscriber>() {
            GLOBAL.get_or_init(|| (address, dispatch));
            Self::Global
        } else if global.is_some() || ScopedDefault::is_set() {
            Self::InCallback
        } else {
            Self::Global
        }
    }

    fn into_own(self) -> Option<Dispatch> {
        match self {
            Self::Own(dispatch) => Some(dispatch),
            Self::Global | Self::InCallback => None,
        }
    }

    /// Makes `dispatch` current, or the global dispatcher for `None`, if that takes a change.
    #[inline]
    fn switch_to(self, dispatch: Option<&Dispatch>) -> Option<ScopedDefault> {
        match (self, dispatch) {
            (Self::InCallback, _) | (Self::Global, None) => None,
            (_, Some(dispatch)) => ScopedDefault::set(dispatch),
            // A task that runs inside another must not report to that one's dispatcher.
            (Self::Own(_), None) => match GLOBAL.get() {
                Some((_, global)) => ScopedDefault::set(global),
                None => ScopedDefault::set(&Dispatch::none()),
            },
        }
    }
}

fn address_of(dispatch: &Dispatch) -> usize {
    ptr::from_ref(dispatch).addr()
}

/// The address at which `tracing` keeps this thread's own dispatcher.
#[cold]
fn own_address() -> Option<usize> {
    let _default = ScopedDefault::set(&Dispatch::none())?;
    Some(dispatcher::get_default(address_of))
}

thread_local! {
    /// How many `ScopedDefault`s this thread has.
    static SCOPED_DEFAULTS: Cell<usize> = const { Cell::new(0) };
}

/// A dispatcher that this module has made the thread's own, until it is dropped.
struct ScopedDefault {
    _guard: DefaultGuard,
}

impl ScopedDefault {
    /// `set_default` panics inside a callback. `ThreadDispatch::find` cannot recognise a callback
    /// when there is no global dispatcher and the user set the thread's own, so this may fail.
    fn set(dispatch: &Dispatch) -> Option<Self> {
        let guard = unwind::catch(|| dispatcher::set_default(dispatch)).ok()?;
        SCOPED_DEFAULTS.set(SCOPED_DEFAULTS.get() + 1);
        Some(Self { _guard: guard })
    }

    fn is_set() -> bool {
        SCOPED_DEFAULTS.get() > 0
    }
}

impl Drop for ScopedDefault {
    fn drop(&mut self) {
        SCOPED_DEFAULTS.set(SCOPED_DEFAULTS.get() - 1);
    }
}
