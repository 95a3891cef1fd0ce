//! What the eBPF programs, the agent and the operator must agree on, defined once.

#![cfg_attr(not(feature = "std"), no_std)]

pub mod datapath;
#[cfg(feature = "std")]
pub mod probe;
#[cfg(feature = "std")]
pub mod settings;
