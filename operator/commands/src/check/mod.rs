//! `proxy-operator check`: everything between a CA and the API's certificate. It only reads.

mod findings;
mod read;
mod report;

use clap::Args;
use proxy_common::settings::Format;

pub use self::report::Report;
use crate::{ClusterOptions, Connection, Result};

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    pub cluster: ClusterOptions,

    #[arg(long, short, value_enum, ignore_case = true, default_value = "text")]
    pub output: Format,
}

pub async fn run(options: &ClusterOptions) -> Result<Report> {
    let mut report = report(&Connection::open(options, &[]).await?, options).await;
    let findings = report.0.iter_mut().flat_map(|section| &mut section.findings);
    findings.flat_map(|finding| &mut finding.fix).for_each(|fix| *fix = options.qualify(fix));
    Ok(report)
}

pub(crate) async fn report(connection: &Connection, options: &ClusterOptions) -> Report {
    let (reading, target) = read::all(connection, options).await;
    Report(findings::all(&reading, &target))
}
