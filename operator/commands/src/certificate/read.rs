//! Connects, and reads what each command plans by.

use std::{fs, path::Path};

use cluster::{Cluster, Query, probe::path::PathProbe};
use jiff::Timestamp;
use model::{CONFIG_NAMESPACE, Der, Handshake, Problem, x509};

use super::{
    options::{Command, Order, Serve, Trust, Withdraw},
    order,
};
use crate::{
    Connection, Reading, Result,
    connection::{is_distrust, limitation, usual_internal_name},
    console::Console,
    dns, fail,
    reading::{
        USUAL_NAMESPACE, earlier,
        read::{self, Assumed},
    },
    wait::may_pass,
};

pub async fn all(command: &Command, console: &Console<'_>) -> Result<(Connection, Reading)> {
    let (given_roots, is_for_the_api) = match command {
        Command::Order(order) => (read_pem("--ca-bundle", order.ca_bundle.as_deref())?, false),
        Command::Serve(Serve { kubeconfig, .. })
        | Command::Withdraw(Withdraw { kubeconfig, .. }) => {
            (read_pem("--roots", kubeconfig.roots.as_deref())?, true)
        }
        Command::Renew(_) => (Vec::new(), false),
        Command::Trust(trust) => return for_trust(trust, console).await,
    };
    let connection = connect(console, if is_for_the_api { &given_roots } else { &[] }).await?;
    let (cluster, options) = (&connection.cluster, &console.options.cluster);
    // What goes into git may be made before the chart is installed.
    let is_for_git = matches!(command, Command::Order(order) if order.common.dry_run);
    let assumed =
        Assumed { operator_namespace: is_for_git.then(|| USUAL_NAMESPACE.into()), proxy: None };
    let mut reading = read::cluster(cluster, options, assumed).await;
    earlier::none_is_left(&reading.earlier_groups)?;
    reading.known()?;
    if options.certificate_namespace.as_ref().is_some_and(|given| given != reading.namespace()) {
        let cause = format!("OpenShift's API takes a certificate only from {CONFIG_NAMESPACE}.");
        return Err(fail(cause, "Leave out --certificate-namespace."));
    }
    reading.workstation = read::workstation(&connection, given_roots);
    if !matches!(command, Command::Renew(_)) {
        read::handshakes(&connection, &mut reading, None).await;
    }
    match command {
        Command::Order(order) => add_for_order(cluster, &mut reading, order).await?,
        Command::Withdraw(Withdraw { purge: true, .. }) => {
            reading.surroundings = read::surroundings(cluster, &reading.location, &[]).await
        }
        _ => {}
    }
    Ok((connection, reading))
}

/// Only --print tries to log in, and it does without the cluster's objects if it may not read them.
async fn for_trust(trust: &Trust, console: &Console<'_>) -> Result<(Connection, Reading)> {
    let (options, roots) = (&trust.common.cluster, read_pem("--roots", trust.roots.as_deref())?);
    let connection = Connection::anonymous(options).await?;
    let host = connection.kubeconfig.server.name.clone();
    let presented = Handshake { host, result: Ok(connection.presented().await?) };
    let mut reading = Reading::default();
    reading.snapshot.now = Timestamp::now();
    if trust.print {
        if let Ok(Connection { cluster, .. }) = connect(console, &roots).await {
            let whole = read::cluster(&cluster, options, Assumed::default()).await;
            match whole.known().map_err(Problem::from) {
                Ok(()) => reading = whole,
                Err(problem) if may_pass(&problem) => return Err(problem),
                Err(_) => {}
            }
        }
        read::handshakes(&connection, &mut reading, usual_internal_name(&presented.host)).await;
    }
    reading.handshakes.insert(0, presented);
    reading.workstation = read::workstation(&connection, roots);
    Ok((connection, reading))
}

pub async fn connect(console: &Console<'_>, spare_roots: &[Der]) -> Result<Connection> {
    let connection = Connection::open(&console.options.cluster, spare_roots).await?;
    let Some(error) = &connection.error else { return Ok(connection) };
    let mut problem = limitation(error).unwrap_or_else(|| error.clone().into());
    if let Some(name) = &connection.internal_name {
        console.say(&format!(
            "{}\nGoing on with the cluster's own certificate, for {name}.\n",
            problem.cause
        ));
        return Ok(connection);
    }
    if is_distrust(error) && limitation(error).is_none() {
        problem.fix = "If the API's certificate is valid, run `proxy-operator certificate trust`. \
                       Otherwise use a kubeconfig that trusts the cluster's own CA, such as the \
                       installer's."
            .into();
        if spare_roots.is_empty() {
            problem.fix += " `serve` and `withdraw` also take that CA with --roots FILE.";
        }
    }
    Err(problem)
}

async fn add_for_order(cluster: &Cluster, reading: &mut Reading, order: &Order) -> Result<()> {
    reading.workstation.vip_hints = order::vip::look_up(reading, order).await;
    let target = order::agents::wanted(reading, order)?.target;
    let (mut vips, mut hosts) = (target.api_vips.clone(), target.hosts.clone());
    if let Ok(present) = reading.target() {
        vips.extend(present.api_vips.into_iter().filter(|vip| !target.api_vips.contains(vip)));
        hosts.extend(present.hosts);
    }
    reading.surroundings = read::surroundings(cluster, &reading.location, &hosts).await;
    if let Some(name) = &order.eab_secret {
        let secret = cluster.find(&Query::named(name).within(reading.namespace())).await;
        reading.secrets.insert(name.clone(), secret);
    }
    // A dry run may be made where the API's name is unknown, as in a pipeline.
    if order.common.dry_run {
        return Ok(());
    }
    let path = PathProbe { vips, host: hosts[0].clone(), agents: Vec::new() }.run().await;
    let answering = path.into_iter().filter(|(_, result)| result.is_agent());
    reading.workstation.answering_vips = answering.map(|(vip, _)| vip).collect();
    if !order.skip_dns_check {
        reading.workstation.dns = dns::look_up(&target).await;
    }
    Ok(())
}

/// The certificates in the file that `flag` names, or none if it was not given.
fn read_pem(flag: &str, file: Option<&Path>) -> Result<Vec<Der>> {
    let Some(file) = file else { return Ok(Vec::new()) };
    let pem = fs::read(file).map_err(|error| error.to_string());
    pem.and_then(|pem| x509::bundle(&pem).map_err(|error| error.to_string())).map_err(|why| {
        let fix = "Give a file of certificates that each begin with -----BEGIN CERTIFICATE-----.";
        fail(format!("Cannot use {flag} {}: {why}.", file.display()), fix)
    })
}
