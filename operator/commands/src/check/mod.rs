//! `proxy-operator check`: everything between a CA and the API's certificate. It only reads.

mod findings;
mod read;
mod report;
mod survey;

use clap::Args;
use proxy_common::settings::Format;

pub use self::report::Report;
use self::survey::{CertManager, Survey};
use crate::{ClusterOptions, Connection, Result};

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    pub cluster: ClusterOptions,

    #[arg(long, short, value_enum, ignore_case = true, default_value = "text")]
    pub output: Format,
}

pub async fn run(options: &ClusterOptions) -> Result<Report> {
    Ok(report(&Connection::open(options, &[]).await?, options).await)
}

pub(crate) async fn report(connection: &Connection, options: &ClusterOptions) -> Report {
    let (survey, target) = read::survey(connection, options).await;
    let mut sections = findings::all(&survey, &target);
    let findings = sections.iter_mut().flat_map(|section| &mut section.findings);
    findings.flat_map(|finding| &mut finding.fix).for_each(|fix| *fix = options.qualify(fix));
    Report(sections)
}
