//! The agent as it ships, between network namespaces.

#![expect(clippy::unwrap_used, reason = "helpers of tests may panic too")]

mod account;
mod admin;
mod certificate;
mod closing;
mod fairness;
mod faults;
mod floods;
mod ingress;
mod netlink;
mod path_check;
mod requests;
mod startup;
mod upgrades;
