//! The data path on a real kernel. `cargo xtask test --kernel` runs these on older ones too.

#![expect(clippy::unwrap_used, reason = "helpers of tests may panic too")]

mod budgets;
mod bystanders;
mod cookies;
mod floods;
mod frames;
mod layouts;
mod lifecycle;
mod packets;
mod steering;
mod with_tcx;
mod without_tcx;
mod xdp;
