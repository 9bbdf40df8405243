//! The moves that spawn futures.

use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::task::{Poll, Waker};

use crate::courier::Errand;
use crate::fairness::Tags;
use crate::ledger::Fact;
use crate::listener::Listener;
use crate::moves::try_cancel;
use crate::plan::{self, moment, pick};
use crate::player::{Pending, Player, told};
use crate::round::Round;
use crate::ticket::{Quirk, Receipt, Ticket};

/// What wakes a future that is pending.
#[derive(Clone, Copy)]
enum Pause {
    Yield,
    Courier,
    SlowCourier,
    /// Nothing does, so it has to be cancelled.
    Forever,
    /// The player that shuts the pool down does, unless `shutdown_now` is to drop it.
    Ending,
}

impl Pause {
    /// Returns whether the future is to be pending.
    fn begin(self, round: &Round, waker: &Waker) -> bool {
        match self {
            Self::Yield => waker.wake_by_ref(),
            Self::Courier => round.send(Errand::Wake(waker.clone())),
            Self::SlowCourier => round.send(Errand::WakeLater(waker.clone())),
            Self::Forever => {}
            Self::Ending => {
                let mut survivors = round.survivors.lock().unwrap();
                survivors.push(waker.clone());
                return !round.closed.load(SeqCst);
            }
        }
        true
    }
}

/// It keeps its key's turn throughout, and counts against the limits only while it is polled.
async fn future(mut ticket: Ticket, tags: Option<Tags>, pause: Pause, mut pauses: u8) -> Receipt {
    ticket.round.ledger.note(ticket.id, Fact::Polled);
    // The guard lasts through the pauses.
    let listener = (ticket.quirk == Quirk::Listens).then(|| {
        ticket.quirk = Quirk::None;
        Listener::new(&ticket, || ())
    });
    let _turn = tags.as_ref().map(|tags| tags.take_turn(&ticket));
    let take_slot = |ticket: &Ticket| tags.as_ref().map(|tags| tags.take_slot(ticket));
    poll_fn(|cx| {
        let _running = (take_slot(&ticket), ticket.poll());
        if pauses == 0 || !pause.begin(&ticket.round, cx.waker()) {
            return Poll::Ready(());
        }
        pauses -= 1;
        Poll::Pending
    })
    .await;
    listener.into_iter().for_each(Listener::finish);
    let _slot = take_slot(&ticket);
    ticket.run()
}

/// A future that ends without the player's help.
fn finite(
    player: &mut Player<'_>,
    ticket: Ticket,
    tags: Option<Tags>,
) -> impl Future<Output = Receipt> + use<> {
    let pause = match player.rng.u8(..16) {
        0 => Pause::SlowCourier,
        1..8 => Pause::Courier,
        _ => Pause::Yield,
    };
    future(ticket, tags, pause, player.rng.u8(..4))
}

pub fn spawn(player: &mut Player<'_>) -> Option<()> {
    let workload = player.workload();
    for _ in 0..player.rng.u8(1..16) {
        let ticket = player.ticket()?;
        let (id, future) = (ticket.id, finite(player, ticket, None));
        let accepted = player.offer_as(id, || workload.spawn(future));
        player.keep(accepted);
    }
    Some(())
}

pub fn spawn_with_options(player: &mut Player<'_>) -> Option<()> {
    for _ in 0..player.rng.u8(1..8) {
        let mut ticket = player.ticket()?;
        let tags = Tags::new(player, &mut ticket);
        let mut task = tags.apply(player.options(&mut ticket));
        if player.rng.bool() {
            task = task.rejection_policy(plan::policy(&mut player.rng));
        }
        let (id, future) = (ticket.id, finite(player, ticket, Some(tags)));
        let accepted = player.offer_as(id, || task.spawn(future));
        player.keep(accepted);
    }
    Some(())
}

/// It never waits or meets a policy, so the player is free to end the future afterwards.
fn spawn_with_permit(player: &mut Player<'_>, pause: Pause) -> Option<Pending> {
    let permit = player.granted(player.workload().try_reserve())?;
    let mut ticket = player.ticket()?;
    let tags = Tags::new(player, &mut ticket);
    let task = tags.apply(permit.task());
    if player.rng.bool() {
        ticket.quirk = Quirk::Listens;
    }
    let (id, handle) = player.offer(ticket, |ticket| {
        task.spawn(future(ticket, Some(tags), pause, u8::MAX))
    })?;
    // It may be queued, in a poll or suspended afterwards.
    match handle.join_timeout(moment(&mut player.rng)) {
        Ok(outcome) => told(player.round, id, outcome),
        Err(timeout) => {
            let handle = timeout.into_handle();
            return Some(Pending { id, handle });
        }
    }
    None
}

pub fn spawn_and_cancel(player: &mut Player<'_>) -> Option<()> {
    let pause = pick(
        &mut player.rng,
        [Pause::Forever, Pause::Yield, Pause::Courier],
    );
    let pending = spawn_with_permit(player, pause)?;
    match player.rng.bool() {
        true => try_cancel(player, &pending),
        false => (player.round).send(Errand::Cancel(pending.id, pending.handle.canceller())),
    }
    player.pending.push(pending);
    Some(())
}

/// Leaves futures for the shutdown to find. The caller must be the one to shut the pool down.
pub fn spawn_survivors(player: &mut Player<'_>) {
    let round = Arc::clone(player.round);
    for _ in 0..player.rng.u8(..6) {
        player.target = player.rng.usize(..round.books.len());
        let survivor = spawn_with_permit(player, Pause::Ending);
        player.distant.extend(survivor);
    }
}
