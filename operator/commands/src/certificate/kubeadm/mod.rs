//! `serve` and `withdraw` on plain Kubernetes, where an API server takes its certificate from a file.
//!
//! We never change a static pod or the configuration that it is made from, as that right is root on
//! the control plane. The commands print those steps.

mod commands;
mod refusals;
pub mod serve;
pub mod steps;
pub mod withdraw;

pub use self::refusals::{check_kubeadm, check_servable};
