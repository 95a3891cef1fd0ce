//! What an administrator runs on a workstation: [`check`], the [`certificate`] commands and
//! [`migrate`].
//!
//! ```text
//! reading --> check                findings, by pure functions
//!         --> certificate, migrate a plan, by a pure function --> execute --> write, wait
//! ```

pub mod certificate;
pub mod check;
mod connection;
mod console;
mod control_plane;
mod dns;
mod execute;
mod kubeconfig;
pub mod migrate;
mod options;
mod plan;
mod problem;
mod reading;
mod reservation;
mod wait;
mod write;

use self::{
    connection::Connection,
    control_plane::ControlPlane,
    options::{ClusterOptions, Common},
    plan::{Plan, Step},
    problem::{Checked, Result, fail, from_verdict, listed, looked_up, skip, warn},
    reading::Reading,
    wait::Awaited,
    write::{Write, title},
};
