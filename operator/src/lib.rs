//! The operator of http01-proxy, as one pipeline:
//!
//! ```text
//! observe -> Snapshot -> decide -> apply -> status
//! ```
//!
//! [`cluster`] reads the API into a [`snapshot::Snapshot`], and [`probe`] makes real requests.
//! [`decide`] judges both with pure functions. [`controller`] acts on the result and [`check`]
//! prints it, so the two cannot disagree.
//!
//! A module imports only from the groups above its own.

// Data.
pub mod acme;
pub mod api;
pub mod kinds;
pub mod names;
pub mod snapshot;
pub mod text;
pub mod x509;

// Input and output: only these two open connections.
pub mod cluster;
pub mod probe;

// Judgement.
pub mod decide;

// Commands.
pub mod certificate;
pub mod check;
pub mod cli;
pub mod controller;
