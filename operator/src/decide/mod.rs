//! Pure functions of a [`Snapshot`](crate::snapshot::Snapshot): what should run, and how well it does. Nothing here reads a
//! clock or opens a connection, so a test needs only a literal.

pub mod account;
pub mod agents;
pub mod certificate;
pub mod challenges;
pub mod cluster_proxy;
mod decision;
pub mod drift;
pub mod findings;
pub mod manifests;
pub mod path;
pub mod plan;
mod platform;
mod problem;
pub mod status;
mod target;
#[cfg(test)]
pub mod testing;
#[cfg(test)]
mod tests;

pub use self::{
    decision::{Decision, decide},
    plan::Plan,
    problem::{Problem, Verdict},
    target::{Mode, Target},
};
