//! Reads all that a command plans by, and reads again what it waits for.

use std::{collections::BTreeSet, fs, path::Path};

use cluster::{Cluster, Query, probe::path::PathProbe};
use jiff::Timestamp;
use k8s_openapi::api::{
    apps::v1::DaemonSet,
    core::v1::{ConfigMap, Secret},
    networking::v1::IngressClass,
};
use model::{
    ApiServer, CONFIG_NAMESPACE, Certificate, Challenge, ClusterIssuer, ClusterOperator,
    DAEMON_SET, Der, Handshake, Infrastructure, Issuer, NamedCertificate,
    decide::certificate::api_port, strings, x509,
};
use proxy_common::settings::HostName;

use super::{
    Command, Installation, NAME, Order, Serve, Withdraw, installation::Workstation, order, say,
};
use crate::{
    ClusterOptions, Connection, Error, Location, Objects, Result, Source, connection::is_distrust,
    dns, reservation,
};

pub async fn all(command: &Command) -> Result<(Connection, Installation)> {
    let options = &command.common().cluster;
    let (given_roots, connection) = match command {
        Command::Order(order) => {
            (read_pem("--ca-bundle", order.ca_bundle.as_deref())?, connect(options, &[]).await?)
        }
        Command::Serve(Serve { trust, .. }) | Command::Withdraw(Withdraw { trust, .. }) => {
            let roots = read_pem("--roots", trust.roots.as_deref())?;
            (roots.clone(), connect(options, &roots).await?)
        }
    };
    let Connection { cluster, kubeconfig, .. } = &connection;
    let (location, records) = Location::read(cluster, options).await;
    records.all_known()?;
    let mut found = installation(cluster, &location).await?;
    if options.certificate_namespace.as_ref().is_some_and(|given| *given != found.namespace) {
        let cause = format!("OpenShift's API takes a certificate only from {CONFIG_NAMESPACE}.");
        return Err(Error::new(cause, "Leave out --certificate-namespace."));
    }
    found.handshakes = handshakes(&connection, &found, &[]).await;
    let listed_roots = kubeconfig.config.root_cert.clone();
    found.workstation = Workstation {
        server_name: kubeconfig.server_name(),
        listed_roots: listed_roots.map(|roots| roots.into_iter().map(Der::from).collect()),
        skips_verification: kubeconfig.config.accept_invalid_certs,
        system_roots: rustls_native_certs::load_native_certs().certs,
        given_roots,
        ..Workstation::default()
    };
    match command {
        Command::Order(order) => add_for_order(cluster, &mut found, order).await?,
        Command::Serve(_) => {}
        Command::Withdraw(withdraw) => {
            let own_ca = Query::<ConfigMap>::named("kube-root-ca.crt").within(&found.namespace);
            found.objects.read(cluster, own_ca).await;
            if withdraw.purge {
                found.objects.read(cluster, Query::<DaemonSet>::named(DAEMON_SET)).await;
                found.helpers = helpers(cluster, &found.namespace, &[]).await?;
            }
        }
    }
    Ok((connection, found))
}

/// The objects that every command and every wait needs.
pub async fn installation(cluster: &Cluster, location: &Location) -> Result<Installation> {
    let (mut objects, namespace) = (Objects::default(), location.namespace_to_write());
    objects.read(cluster, Query::<Infrastructure>::named("cluster")).await;
    objects.read(cluster, Query::<ApiServer>::named("cluster")).await;
    objects.read_all(cluster, location.proxy().map(Source::from)).await;
    objects.read(cluster, Query::<Issuer>::all().within(namespace)).await;
    objects.read(cluster, Query::<Certificate>::named(NAME).within(namespace)).await;
    objects.read(cluster, Query::<Challenge>::all().within(namespace)).await;
    objects.read(cluster, Query::<ClusterOperator>::named("kube-apiserver")).await;

    let mut found = Installation::new(Timestamp::now(), location.clone(), objects)?;
    let listed = found.entries().iter().map(NamedCertificate::secret);
    for name in strings(BTreeSet::from_iter(listed.chain([found.secret_name()]))) {
        found.objects.read(cluster, Query::<Secret>::named(&name).within(namespace)).await;
    }
    found.objects.list(&Query::<Secret>::all()).known()?;
    Ok(found)
}

/// The API's own certificate, and that of each of our hosts and of `more`.
pub async fn handshakes(
    api: &Connection,
    found: &Installation,
    more: &[HostName],
) -> Vec<Handshake> {
    let (vips, hosts) = found.target().map(|it| (it.api_vips, it.hosts)).unwrap_or_default();
    let mut names = BTreeSet::from_iter(strings([&hosts, &found.served_hosts(), more].concat()));
    names.insert(found.own_name());
    api.served(&strings(names), &vips, api_port(&found.snapshot())).await
}

async fn connect(options: &ClusterOptions, spare_roots: &[Der]) -> Result<Connection> {
    let connection = Connection::open(options, spare_roots).await?;
    let Some(refusal) = &connection.error else { return Ok(connection) };
    let error = Error::from(refusal.clone());
    if let Some(name) = &connection.detour {
        say(format!("{}\nGoing on with the cluster's own certificate, for {name}.\n", error.cause));
        return Ok(connection);
    }
    let flag = " `serve` and `withdraw` also take that CA with --roots FILE.";
    let fix = "Use a kubeconfig that trusts the cluster's own CA, such as the installer's.";
    let fix = [fix, if spare_roots.is_empty() { flag } else { "" }].concat();
    Err(if is_distrust(refusal) { Error { fix, ..error } } else { error })
}

async fn add_for_order(cluster: &Cluster, found: &mut Installation, order: &Order) -> Result<()> {
    let (_, target) = order::proxy(found, order)?;
    let Installation { objects, namespace, workstation, .. } = found;
    let is_rival = |certificate: &Certificate| certificate.is_for(&target.hosts);
    objects.read(cluster, Source::filtered(Query::all(), is_rival)).await;
    objects.read(cluster, Query::<ClusterIssuer>::all()).await;
    objects.read(cluster, Query::<IngressClass>::all()).await;
    if let Some(name) = &order.eab_secret {
        objects.read(cluster, Query::<Secret>::named(name).within(namespace)).await;
    }
    // A dry run may be made where the API's name is unknown, as in a pipeline.
    if !order.skip_dns_check && !order.common.dry_run {
        let (vips, host) = (target.api_vips.clone(), target.hosts[0].clone());
        let path = PathProbe { vips, host, agents: Vec::new() }.run().await;
        workstation.reaches_agents = path.iter().all(|(_, result)| result.is_agent());
        workstation.dns = dns::look_up(&target).await;
    }
    found.helpers = helpers(cluster, namespace, &target.hosts).await?;
    Ok(())
}

async fn helpers(cluster: &Cluster, namespace: &str, hosts: &[HostName]) -> Result<Objects> {
    let mut helpers = Objects::default();
    helpers.read_all(cluster, reservation::sources(hosts).chain(order::helpers(namespace))).await;
    helpers.all_known()?;
    Ok(helpers)
}

/// The certificates in the file that `flag` names, or none if it was not given.
fn read_pem(flag: &str, file: Option<&Path>) -> Result<Vec<Der>> {
    let Some(file) = file else { return Ok(Vec::new()) };
    let pem = fs::read(file).map_err(|error| error.to_string());
    pem.and_then(|pem| x509::certificates(&pem).map_err(|error| error.to_string())).map_err(|why| {
        let fix = "Give a file of certificates that each begin with -----BEGIN CERTIFICATE-----.";
        Error::new(format!("Cannot use {flag} {}: {why}.", file.display()), fix)
    })
}
