//! `proxy-operator certificate`: orders the API's certificate, serves it, and withdraws it.
//!
//! Each command reads the cluster, decides, and only then writes, so a refusal changes nothing.
//! Each keeps all of its state in the cluster, so a second run finishes an interrupted one.

mod change;
mod failure;
mod kubeconfig;
mod named;
mod order;
mod progress;
mod purge;
mod rollout;
mod servable;
mod serve;
mod session;
mod setup;
mod trust;
mod withdraw;

pub use self::failure::Failure;
use crate::cli::certificate::Command;

pub async fn run(command: &Command, group: &str) -> Result<(), Failure> {
    match command {
        Command::Order(options) => order::run(options, group).await,
        Command::Serve(options) => serve::run(options, group).await,
        Command::Withdraw(options) => withdraw::run(options, group).await,
    }
}
