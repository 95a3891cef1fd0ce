//! `proxy-operator migrate`: brings what an earlier release stored up to date. No other code reads
//! an earlier format.

mod copier;
mod earlier;
mod group;
mod objects;

use cluster::Cluster;
use serde_json::Value;

use self::{earlier::Earlier, group::Move};
pub use crate::options::Common as Options;
use crate::{
    Plan, Reading, Result, Step,
    certificate::read::connect,
    console::{Console, output_yaml},
    execute::Executor,
    reading::read::{self, Assumed},
    title,
    write::Change,
};

pub async fn run(options: &Options) -> Result<()> {
    let mut console = Console::new(options);
    let connection = connect(&console, &[]).await?;
    let cluster = &connection.cluster.clone();
    let namespace = reading(cluster, options, None).await?.location.operator()?.to_owned();
    earlier::wait_for_new_operator(cluster, &namespace, &mut console).await?;

    let moves = group::plan(&Earlier::read(cluster, &namespace).await?)?;
    let mut executor =
        Executor::new(connection, console, reading(cluster, options, moves.proxy.as_ref()).await?);
    let later = objects::plan(&executor.reading, &options.cluster)?;
    let mut changes = executor.changes(&later).await?;
    changes.retain(Change::is_needed);
    let mut lines = Vec::from_iter(moves.first.iter().map(Move::to_string));
    lines.extend(changes.iter().map(|change| format!("Write {}", title(&change.at))));
    lines.extend(later.deletions().map(|at| format!("Delete {}", title(at))));
    lines.extend(moves.last.iter().map(Move::to_string));
    if lines.is_empty() && later.closing.is_empty() {
        executor.console.say("Everything is up to date.");
        return Ok(());
    }
    let summary = format!("The agents serve throughout. The plan is:\n  {}", lines.join("\n  "));
    let questions = [summary].into_iter().filter(|_| !lines.is_empty()).chain(moves.questions);
    executor.console.confirm(&Vec::from_iter(questions.chain(executor.rehearse(&later).await?)))?;

    if options.dry_run {
        moves.proxy.iter().for_each(output_yaml);
        return executor.perform(&later).await;
    }
    perform(&executor, &moves.first).await?;
    for step in later.parts.iter().flat_map(|(_, steps)| steps) {
        executor.take(step).await?;
        let Step::Write(write) = step else { continue };
        for change in changes.extract_if(.., |change| change.at == write.at) {
            executor.console.detail(&format!("Write {}: done.", title(&change.at)));
        }
    }
    perform(&executor, &moves.last).await?;
    executor.console.say(
        "The stored objects are up to date. The operator replaces each agent in turn, and \
         `proxy-operator check` shows the result.",
    );
    executor.perform(&Plan { closing: later.closing, ..Plan::default() }).await
}

async fn perform(executor: &Executor<'_>, moves: &[Move]) -> Result<()> {
    for step in moves {
        step.perform(&executor.connection.cluster, &executor.reading.location.proxy()?).await?;
        executor.console.detail(&format!("{step}: done."));
    }
    Ok(())
}

/// What the other commands would find, if the `HTTP01Proxy` were already as given.
async fn reading(cluster: &Cluster, options: &Options, proxy: Option<&Value>) -> Result<Reading> {
    let proxy =
        proxy.map(|proxy| serde_json::from_value(proxy.clone()).expect("any content is read"));
    let mut reading =
        read::cluster(cluster, &options.cluster, Assumed { proxy, ..Assumed::default() }).await;
    reading.known()?;
    reading.surroundings = read::surroundings(cluster, &reading.location, &[]).await;
    Ok(reading)
}
