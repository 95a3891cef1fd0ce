//! What the eBPF programs, the agent and the operator must agree on, defined once.

#![cfg_attr(not(feature = "std"), no_std)]

#[cfg(feature = "std")]
pub mod backoff;
pub mod datapath;
#[cfg(feature = "std")]
pub mod probe;
#[cfg(feature = "std")]
pub mod route;
#[cfg(feature = "std")]
pub mod settings;
#[cfg(feature = "std")]
pub mod status;
