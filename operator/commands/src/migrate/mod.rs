//! `proxy-operator migrate`: brings what an earlier release stored up to date. No other code knows
//! an earlier format.
//!
//! The earlier CRD goes last. So for as long as any work is left, [`none_is_pending`] can tell.

mod copier;
mod earlier;
mod group;
mod objects;

use cluster::{Cluster, Query, observe};
use model::{Seen, list};
use serde_json::Value;

use self::{earlier::Earlier, group::Move};
pub use crate::certificate::options::Common as Options;
use crate::{
    ControlPlane, Error, Location, Result,
    certificate::{
        console::{Console, detail, output, say},
        execute::Executor,
        installation::Installation,
        plan::Step,
        read,
    },
    title,
};

/// Fails if the cluster has an earlier release's CRD, and we have the right to see that.
pub(crate) async fn none_is_pending(cluster: &Cluster) -> Result<()> {
    match earlier::groups(cluster).await {
        Seen::Found(groups) if !groups.is_empty() => Err(Error::new(
            format!("An earlier release's HTTP01Proxy API is left, in group {}.", list(groups)),
            "Upgrade the chart if you have not, and run `proxy-operator migrate`.",
        )),
        Seen::Failed(error) => Err(error.into()),
        _ => Ok(()),
    }
}

pub async fn run(options: &Options) -> Result<()> {
    let result = migrate(options).await;
    result.map_err(|error| Error { fix: options.cluster.qualify(&error.fix), ..error })
}

async fn migrate(options: &Options) -> Result<()> {
    let connection = read::connect(&options.cluster, &[]).await?;
    let cluster = &connection.cluster.clone();
    let mut console = Console::new(options);
    let (location, records) = Location::read(cluster, &options.cluster).await;
    records.all_known()?;
    let fix = "Install the chart, or give its namespace with --namespace.";
    let missing = Error::new("The operator is not installed.", fix);
    let namespace = location.operator_namespace.ok_or(missing)?;
    earlier::wait_for_new_operator(cluster, &namespace, &mut console).await?;

    let earlier = Earlier::read(cluster, &namespace).await?;
    let moves = group::plan(&earlier)?;
    let found = installation(cluster, options, moves.proxy.as_ref()).await?;
    let later = objects::plan(&found, &options.cluster)?;
    let mut lines = Vec::from_iter(moves.first.iter().map(Move::to_string));
    lines.extend(later.steps.iter().filter_map(|step| match step {
        Step::Apply(change) | Step::Record(change) => Some(format!("Update {}", title(&change.at))),
        Step::Delete(at, _) => Some(format!("Delete {}", title(at))),
        _ => None,
    }));
    lines.extend(moves.last.iter().map(Move::to_string));
    if lines.is_empty() && later.steps.is_empty() {
        say("Everything is up to date.");
        return Ok(());
    }
    let summary = format!("The agents serve throughout. The plan is:\n  {}", lines.join("\n  "));
    let questions = [summary].into_iter().filter(|_| !lines.is_empty()).chain(moves.concerns);
    console.confirm(&Vec::from_iter(questions.chain(later.questions())))?;

    if options.dry_run {
        let yaml = moves.proxy.map(|proxy| serde_saphyr::to_string(&proxy).expect("JSON is YAML"));
        yaml.iter().for_each(|yaml| output(format!("---\n{}", yaml.trim_end())));
        return Executor { connection, console, outcome: None }.perform_all(&later, &found).await;
    }
    perform(cluster, &namespace, &moves.first).await?;
    let found = installation(cluster, options, None).await?;
    Executor { connection, console, outcome: None }
        .perform_all(&objects::plan(&found, &options.cluster)?, &found)
        .await?;
    perform(cluster, &namespace, &moves.last).await?;
    say("Everything that this command can change is up to date.");
    Ok(())
}

async fn perform(cluster: &Cluster, namespace: &str, moves: &[Move]) -> Result<()> {
    for step in moves {
        step.perform(cluster, &observe::proxy(namespace)).await?;
        detail(format!("{step}: done."));
    }
    Ok(())
}

/// What the other commands would find, if the `HTTP01Proxy` were already as given.
async fn installation(
    cluster: &Cluster,
    options: &Options,
    proxy: Option<&Value>,
) -> Result<Installation> {
    let (mut location, mut records) = Location::read(cluster, &options.cluster).await;
    let assumed = proxy.map(|proxy| (Query::<model::ProxyObject>::all().selection, proxy));
    if let Some((kind, proxy)) = assumed.clone() {
        records.assume(kind, proxy.clone());
        location = Location::of(&records, &options.cluster);
    }
    let mut found = read::installation(cluster, &location).await?;
    if let Some((kind, proxy)) = assumed {
        found.objects.assume(kind, proxy.clone());
        found = Installation::new(found.now, location, found.objects)?;
    }
    found.helpers = read::helpers(cluster, &found.namespace, &[]).await?;
    found.control_plane = ControlPlane::read(cluster, &found.location).await;
    found.control_plane.objects.none_failed()?;
    Ok(found)
}
