//! Serves ACME HTTP-01 challenges on a cluster's API VIP, and nothing else.
//!
//! Modules import one way. From the bottom: `source`, `logging`, `netlink` and `listeners`; `node` and
//! `sweeper`; then `datapath` and `proxy`, which do not know each other; then `admin`; and `run` on top.

mod admin;
mod cli;
mod datapath;
mod listeners;
mod logging;
mod netlink;
mod node;
mod privileges;
mod proxy;
mod run;
mod source;
mod sweeper;

use std::{io, process::ExitCode};

use anyhow::Result;
use clap::{CommandFactory, Parser};

use crate::cli::Command;

fn main() -> ExitCode {
    execute(Command::parse()).unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}

fn execute(command: Command) -> Result<ExitCode> {
    match command {
        Command::Run { settings, admin, sweep_interval } => {
            run::run(settings, admin, sweep_interval.unwrap_or(sweeper::INTERVAL))?
        }
        Command::Status(query) => return Ok(run::runtime()?.block_on(admin::print_status(&query))?),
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
