//! Real requests, for the controller and for `check`. Each returns what it found, unjudged.

pub mod certificate;
pub mod cluster_proxy;
pub mod dns;
pub mod path;
mod request;
