//! The operations of a [`Core`](super::Core). Each combines components, and leaves the rest to the
//! settling that follows.

mod adapt;
mod admit;
mod configure;
mod end;
mod inspect;
mod run;
mod settle;
mod shutdown;
mod submit;
mod tick;
mod work;

pub(crate) use admit::{Terms, Turn};
pub(crate) use run::Ended;
pub(super) use run::Seat;
pub(crate) use submit::Accepted;
pub(crate) use work::Step;
