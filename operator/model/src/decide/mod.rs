//! Pure functions of a `Snapshot`: what should run, and how well it does. Nothing here reads a
//! clock, so a test needs only a literal.

pub mod account;
pub mod agents;
pub mod certificate;
pub mod challenges;
pub mod cluster_proxy;
pub mod copier;
mod decision;
pub mod drift;
pub mod manifests;
pub mod path;
pub mod plan;
mod platform;
mod problem;
pub mod renewal;
pub mod root;
pub mod served;
pub mod status;
pub mod tampering;
mod target;
#[cfg(any(test, feature = "testing"))]
pub mod testing;
#[cfg(test)]
mod tests;

pub use self::{
    decision::{Decision, decide},
    plan::AgentPlan,
    problem::{Problem, Verdict},
    target::{Mode, Target},
};
