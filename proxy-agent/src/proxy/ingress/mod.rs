//! Everything between a checked challenge and the ingress's reply to it.

mod diagnosis;
mod dial;
mod failure;
mod metered;
mod pool;
mod queue;
mod race;
mod upstream;

pub use self::{diagnosis::diagnose, failure::Failure, race::Forwarder};
