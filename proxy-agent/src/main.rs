//! Serves ACME HTTP-01 challenges on a cluster's API VIP, and nothing else.
//!
//! Modules import one way. From the bottom: `source`, `logging`, `node` and `listeners`; then
//! `datapath` and `proxy`, which do not know each other; then `admin`; and `run` on top.

mod admin;
mod cli;
mod datapath;
mod listeners;
mod logging;
mod node;
mod privileges;
mod proxy;
mod run;
mod source;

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
    // All of the work is on one thread, so nothing needs a lock.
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
