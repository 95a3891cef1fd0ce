//! What an administrator runs on a workstation: [`check`], and the [`certificate`] commands.
//! The other modules are what they share.

mod change;
mod connection;
mod control_plane;
mod dns;
mod error;
mod finding;
mod kubeconfig;
mod location;
mod objects;
mod options;
mod pod;
mod reservation;

pub mod certificate;
pub mod check;
pub mod migrate;

use self::{
    change::{Change, title},
    connection::Connection,
    control_plane::ControlPlane,
    dns::Lookup,
    error::{Error, Result},
    finding::*,
    location::Location,
    objects::{FilteredQuery, Objects},
    options::ClusterOptions,
};
