//! The operator's command line. Its parts are crates, which can use only those below them:
//!
//! ```text
//! controller   commands
//!      cluster     copier
//!            model
//! ```

use std::{
    io::{self, Write},
    process::ExitCode,
};

use anyhow::{Context, anyhow};
use clap::{CommandFactory, Parser, Subcommand, ValueEnum};
use cluster::Cluster;
use commands::{certificate, check, migrate};
use controller::RunOptions;
use model::{Problem, api, first_line};
use proxy_common::settings::Format;
use tracing_subscriber::{filter::Targets, fmt, prelude::*};

const EXAMPLES: &str = "\
Examples:
  Give the API a trusted certificate:
    proxy-operator certificate order --server letsencrypt
    proxy-operator certificate serve --update-kubeconfig

  Find out why a certificate is not issued:
    proxy-operator check

  Run outside the cluster, with the current kubeconfig:
    proxy-operator run --namespace cert-manager-operator \\
        --agent-image registry.example.com/http01-proxy:0.4.0";

/// Runs http01-proxy's agent on every control-plane node, and finds what blocks a challenge.
#[derive(Parser)]
#[command(name = "proxy-operator", version, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the operator
    Run(RunOptions),
    /// Check everything between a CA and the API's certificate, changing nothing
    #[command(after_help = "Exits with 1 if a check fails.\n\nExample:\n  \
        proxy-operator check --output json | jq '.[] | select(.result == \"fail\")'")]
    Check(check::Options),
    /// Order the API's certificate, serve it, or withdraw it
    #[command(subcommand, after_help = certificate::EXAMPLES)]
    Certificate(certificate::Command),
    /// Bring what an earlier release stored up to date, after the chart has been upgraded
    Migrate(migrate::Options),
    /// Keep a mounted Secret's certificate in a file, as the operator has it done on kubeadm
    #[command(subcommand)]
    Copier(copier::Command),
    /// Print the CustomResourceDefinition
    Crd {
        #[arg(long, short, value_enum, default_value = "yaml")]
        output: Document,
    },
    /// Print completions for a shell
    #[command(after_help = "Example:\n  source <(proxy-operator completions bash)")]
    Completions { shell: clap_complete::Shell },
}

#[derive(Clone, Copy, ValueEnum)]
enum Document {
    Yaml,
    Json,
}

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
    match cli.command {
        Command::Run(options) => {
            start_logging(&options);
            let unusable = |error| anyhow!("cannot use the kubeconfig: {}", first_line(error));
            let config = kube::Config::infer().await.map_err(unusable)?;
            controller::run(Cluster::connect(&config)?, &options).await?;
        }
        Command::Check(options) => {
            let report = check::run(&options.cluster).await.map_err(explain)?;
            print(match options.output {
                Format::Text => report.to_string(),
                Format::Json => {
                    serde_json::to_string_pretty(&Vec::from_iter(report.findings()))? + "\n"
                }
            })?;
            if report.failures().next().is_some() {
                return Ok(ExitCode::FAILURE);
            }
        }
        Command::Certificate(command) => {
            let options = &command.common().cluster;
            certificate::run(&command)
                .await
                .map_err(|problem| explain(options.qualified(problem)))?
        }
        Command::Migrate(options) => migrate::run(&options)
            .await
            .map_err(|problem| explain(options.cluster.qualified(problem)))?,
        Command::Copier(command) => copier::run(&command).await?,
        Command::Crd { output } => print(match output {
            Document::Yaml => serde_saphyr::to_string(&api::definition())?,
            Document::Json => serde_json::to_string_pretty(&api::definition())? + "\n",
        })?,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "proxy-operator", &mut script);
            print(script)?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn explain(Problem { cause, fix, .. }: Problem) -> anyhow::Error {
    anyhow!("{cause}\nFix: {fix}")
}

/// Colours are kept only on a terminal. A reader that has seen enough, such as `head`, is no error.
fn print(output: impl AsRef<[u8]>) -> io::Result<()> {
    match anstream::stdout().write_all(output.as_ref()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        other => other,
    }
}

fn start_logging(options: &RunOptions) {
    // Only our own crates, whose names begin with this one's: libraries log whole objects,
    // and `Proxy/cluster` holds a password.
    let ours = Targets::new().with_target(env!("CARGO_CRATE_NAME"), options.log_level);
    // A failed write would be reported on the same broken stream, by a call that panics.
    let lines = fmt::layer().with_writer(io::stderr).with_target(false).log_internal_errors(false);
    let lines = match options.log_format {
        Format::Text => lines.boxed(),
        Format::Json => lines.json().flatten_event(true).boxed(),
    };
    tracing_subscriber::registry().with(lines).with(ours).init();
}
