//! The data path on a real kernel. `cargo xtask test --kernel` runs these on older ones too.

#![expect(clippy::unwrap_used, reason = "helpers of tests may panic too")]

mod answer_packets;
mod answers;
mod budgets;
mod bystanders;
mod conntrack;
mod cookies;
mod crowds;
mod floods;
mod frames;
mod guarded;
mod layouts;
mod lifecycle;
mod losses;
mod packets;
mod steering;
mod sweeper;
mod trunks;
mod with_tcx;
mod without_tcx;
mod xdp;
