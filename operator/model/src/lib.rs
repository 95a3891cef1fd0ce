//! What the operator knows and decides: our API, other projects' kinds, what was read of them, and
//! pure functions of that. It has no client and opens no socket.

pub mod api;
pub mod decide;
pub mod directory;
mod kinds;
mod names;
mod snapshot;
mod text;
pub mod x509;

pub use self::{
    api::{ConditionType, IssuerName, ManagementState, ProxyObject, Reason, Spec, Status, Truth},
    decide::{AgentPlan, Decision, Problem, Target, Verdict},
    directory::Directory,
    kinds::*,
    names::*,
    snapshot::*,
    text::*,
    x509::{Chain, Der, covers},
};
