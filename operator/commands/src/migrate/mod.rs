//! `proxy-operator migrate`: brings what an earlier release stored up to date. No other code reads
//! an earlier format.

mod copier;
mod earlier;
mod group;
mod objects;

use cluster::Cluster;
use model::{ProxyObject, strings};

use self::earlier::Earlier;
pub use crate::options::Common as Options;
use crate::{
    Plan, Reading, Result, Step,
    certificate::read::connect,
    console::Console,
    execute::Executor,
    reading::read::{self, Assumed},
    write::Change,
};

const DONE: &str = "The stored objects are up to date. The operator replaces each agent in turn, \
                    and `proxy-operator check` shows the result.";

pub async fn run(options: &Options) -> Result<()> {
    let mut console = Console::new(options);
    let connection = connect(&console, &[]).await?;
    let cluster = &connection.cluster;
    let namespace = reading(cluster, options, None).await?.location.operator()?.to_owned();
    earlier::wait_for_new_operator(cluster, &namespace, &mut console).await?;
    let earlier = Earlier::read(cluster, &namespace).await?;

    let (mut plan, proxy) = group::copy_and_hand_over(&earlier)?;
    let reading = reading(cluster, options, proxy).await?;
    objects::update(&reading, &options.cluster, &mut plan)?;
    group::delete_earlier(&earlier, &mut plan);

    let mut executor = Executor::new(connection, console, reading);
    let changes = executor.changes(&plan).await?;
    drop_what_is_done(&mut plan, &changes);
    if plan.parts.is_empty() {
        executor.console.say("Everything is up to date.");
    } else {
        let headings = strings(plan.parts.iter().map(|(heading, _)| heading)).join("\n  ");
        plan.questions
            .insert(0, format!("The agents serve throughout. The plan is:\n  {headings}"));
        if !options.dry_run {
            plan.closing.insert(0, Step::Say(DONE.into()));
        }
    }
    executor.execute(&plan).await
}

/// Leaves out each part whose writes would all change nothing.
fn drop_what_is_done(plan: &mut Plan, changes: &[Change]) {
    let is_left = |step: &Step| match step {
        Step::Write(write) => {
            changes.iter().any(|change| change.object_ref == write.object_ref && change.is_needed())
        }
        _ => true,
    };
    plan.parts.retain(|(_, steps)| steps.iter().any(is_left));
}

/// What the other commands would find, if the `HTTP01Proxy` were already as given.
async fn reading(
    cluster: &Cluster,
    options: &Options,
    proxy: Option<ProxyObject>,
) -> Result<Reading> {
    let assumed = Assumed { proxy, ..Assumed::default() };
    let mut reading = read::cluster(cluster, &options.cluster, assumed).await;
    reading.known()?;
    reading.surroundings = read::surroundings(cluster, &reading.location, &[]).await;
    Ok(reading)
}
