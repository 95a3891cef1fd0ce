//! The agent as it ships, between network namespaces.

mod admin;
mod certificate;
mod faults;
mod floods;
mod ingress;
mod requests;
mod startup;
mod upgrades;
