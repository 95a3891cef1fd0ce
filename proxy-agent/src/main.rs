//! Forwards ACME HTTP-01 challenges from a cluster's API VIP to its ingress VIP, and nothing else.

mod admin;
mod cli;
mod datapath;
mod listeners;
mod logging;
mod node;
mod privileges;
mod proxy;
mod run;

use std::{io, process::ExitCode};

use anyhow::Result;
use clap::{CommandFactory, Parser};
use tokio::runtime::{Builder, LocalOptions};

use crate::cli::Command;

fn main() -> ExitCode {
    execute(Command::parse()).unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}

fn execute(command: Command) -> Result<ExitCode> {
    // One thread: nothing needs a lock, and no other thread can keep a capability.
    let runtime = Builder::new_current_thread().enable_all().build_local(LocalOptions::default())?;
    match command {
        Command::Run { settings, admin } => runtime.block_on(run::run(settings, admin))?,
        Command::Status(query) => return Ok(runtime.block_on(admin::print_status(&query))?),
        Command::Completions { shell } => {
            clap_complete::generate(
                shell,
                &mut Command::command(),
                "proxy-agent",
                &mut io::stdout(),
            );
        }
    }
    Ok(ExitCode::SUCCESS)
}
