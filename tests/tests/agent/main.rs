//! The agent as it ships, between network namespaces.

#![expect(clippy::unwrap_used, reason = "helpers of tests may panic too")]

mod admin;
mod certificate;
mod faults;
mod floods;
mod ingress;
mod requests;
mod startup;
mod upgrades;
