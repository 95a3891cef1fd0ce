//! The operator's command: it reads the command line, and calls the library.

use std::{
    io::{self, Write},
    process::ExitCode,
};

use anyhow::Context;
use clap::{CommandFactory, Parser};
use proxy_operator::{
    api, certificate, check,
    cli::{Cli, Command, Document, Format, RunOptions},
    cluster::{Cluster, Kubeconfig, UnusableKubeconfig},
    controller,
};
use tracing_subscriber::{filter::Targets, fmt, prelude::*};

fn main() -> ExitCode {
    let outcome = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let outcome = outcome.context("cannot start the runtime").and_then(|runtime| {
        let outcome = runtime.block_on(execute(Cli::parse()));
        // A name lookup that hangs must not hold up the exit.
        runtime.shutdown_background();
        outcome
    });
    outcome.unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}

async fn execute(cli: Cli) -> anyhow::Result<ExitCode> {
    let group = cli.api_group.as_str();
    match cli.command {
        Command::Run(options) => {
            start_logging(&options);
            let config = kube::Config::infer().await.map_err(UnusableKubeconfig::new)?;
            controller::run(Cluster::connect(&config)?, group, &options).await?;
        }
        Command::Check(options) => {
            let (file, context) = (&options.cluster.kubeconfig, &options.cluster.context);
            let config = Kubeconfig::load(file.as_deref(), context.as_deref()).await?.config;
            let report =
                check::run(&Cluster::connect(&config)?, &config, group, &options.cluster).await;
            print(match options.output {
                Format::Text => report.to_string(),
                Format::Json => {
                    serde_json::to_string_pretty(&Vec::from_iter(report.findings()))? + "\n"
                }
            })?;
            if report.first_failure().is_some() {
                return Ok(ExitCode::FAILURE);
            }
        }
        Command::Certificate(command) => certificate::run(&command, group).await?,
        Command::Crd { output } => print(match output {
            Document::Yaml => serde_saphyr::to_string(&api::definition(group))?,
            Document::Json => serde_json::to_string_pretty(&api::definition(group))? + "\n",
        })?,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "proxy-operator", &mut script);
            print(script)?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// Colours are kept only on a terminal. A reader that has seen enough, such as `head`, is no error.
fn print(output: impl AsRef<[u8]>) -> io::Result<()> {
    match anstream::stdout().write_all(output.as_ref()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        other => other,
    }
}

fn start_logging(options: &RunOptions) {
    // Only our own lines: libraries log whole objects, and `Proxy/cluster` holds a password.
    let ours = Targets::new().with_target(env!("CARGO_CRATE_NAME"), options.log_level);
    // A failed write would be reported on the same broken stream, by a call that panics.
    let lines = fmt::layer().with_writer(io::stderr).with_target(false).log_internal_errors(false);
    let lines = match options.log_format {
        Format::Text => lines.boxed(),
        Format::Json => lines.json().flatten_event(true).boxed(),
    };
    tracing_subscriber::registry().with(lines).with(ours).init();
}
