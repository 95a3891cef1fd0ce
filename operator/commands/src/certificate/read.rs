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
    AcmeOrder, ApiServer, CONFIG_NAMESPACE, Certificate, CertificateRequest, Challenge,
    ClusterIssuer, ClusterOperator, DAEMON_SET, Der, Handshake, Infrastructure, Issuer,
    NamedCertificate, decide::certificate::api_port, strings, x509,
};
use proxy_common::settings::HostName;

use super::{
    Command, Installation, NAME, Order, Serve, Trust, Withdraw,
    installation::{PARKED, Workstation},
    order, say,
};
use crate::{
    ClusterOptions, Connection, ControlPlane, Error, FilteredQuery, Location, Objects, Result,
    connection::{is_distrust, limitation, usual_internal_name},
    dns,
    location::USUAL_NAMESPACE,
    migrate, reservation,
};

pub async fn all(command: &Command) -> Result<(Connection, Installation)> {
    let options = &command.common().cluster;
    let (given_roots, connection) = match command {
        Command::Order(order) => {
            (read_pem("--ca-bundle", order.ca_bundle.as_deref())?, connect(options, &[]).await?)
        }
        Command::Serve(Serve { kubeconfig, .. })
        | Command::Withdraw(Withdraw { kubeconfig, .. }) => {
            let roots = read_pem("--roots", kubeconfig.roots.as_deref())?;
            (roots.clone(), connect(options, &roots).await?)
        }
        Command::Renew(_) => (Vec::new(), connect(options, &[]).await?),
        Command::Trust(trust) => return for_trust(trust).await,
    };
    let cluster = &connection.cluster;
    migrate::none_is_pending(cluster).await?;
    let mut location = locate(cluster, options).await?;
    // What goes into git may be made before the chart is installed.
    if matches!(command, Command::Order(order) if order.common.dry_run)
        && location.operator_namespace.is_none()
    {
        say(format!(
            "The operator is not installed, so this takes its namespace to be {USUAL_NAMESPACE}. \
             --namespace names another.\n"
        ));
        location.operator_namespace = Some(USUAL_NAMESPACE.into());
    }
    let mut found = installation(cluster, &location).await?;
    if options.certificate_namespace.as_ref().is_some_and(|given| *given != found.namespace) {
        let cause = format!("OpenShift's API takes a certificate only from {CONFIG_NAMESPACE}.");
        return Err(Error::new(cause, "Leave out --certificate-namespace."));
    }
    found.handshakes = handshakes(&connection, &found, &[]).await;
    found.workstation = workstation(&connection, given_roots);
    if !matches!(command, Command::Renew(_)) {
        let hosts = found.served_hosts();
        found.control_plane = ControlPlane::read(cluster, &location).await;
        found.control_plane.objects.none_failed()?;
        found.control_plane.shake_hands(&hosts).await;
    }
    if let Command::Order(order) = command {
        add_for_order(cluster, &mut found, order).await?;
    } else if let Command::Withdraw(withdraw) = command {
        found.objects.read(cluster, published_roots(&found)).await;
        if withdraw.purge {
            found.objects.read(cluster, Query::<DaemonSet>::named(DAEMON_SET)).await;
            found.helpers = helpers(cluster, &found.namespace, &[]).await?;
        }
    }
    Ok((connection, found))
}

/// Only --print tries to log in, and it does without the cluster's objects if it may not read them.
async fn for_trust(trust: &Trust) -> Result<(Connection, Installation)> {
    let (options, roots) = (&trust.common.cluster, read_pem("--roots", trust.roots.as_deref())?);
    let connection = Connection::anonymous(options).await?;
    let host = connection.kubeconfig.server.name.clone();
    let presented = Handshake { host, result: Ok(connection.presented().await?) };
    let mut found = Installation { now: Timestamp::now(), ..Installation::default() };
    if trust.print {
        if let Ok(Connection { cluster, .. }) = connect(options, &roots).await {
            match async { installation(&cluster, &locate(&cluster, options).await?).await }.await {
                Ok(installation) => {
                    found = installation;
                    found.objects.read(&cluster, published_roots(&found)).await;
                }
                Err(error) if error.is_transient => return Err(error),
                Err(_) => {}
            }
        }
        found.handshakes = handshakes(&connection, &found, &[]).await;
        let usual = Vec::from_iter(usual_internal_name(&presented.host));
        found.handshakes.extend(connection.served(&usual, &[], 0).await);
    }
    found.handshakes.insert(0, presented);
    found.workstation = workstation(&connection, roots);
    Ok((connection, found))
}

async fn locate(cluster: &Cluster, options: &ClusterOptions) -> Result<Location> {
    let (location, records) = Location::read(cluster, options).await;
    records.all_known()?;
    Ok(location)
}

fn workstation(Connection { kubeconfig, .. }: &Connection, given_roots: Vec<Der>) -> Workstation {
    Workstation {
        server: kubeconfig.server.clone(),
        user: kubeconfig.user.clone(),
        entries: kubeconfig.entries.clone(),
        system_roots: rustls_native_certs::load_native_certs().certs,
        given_roots,
        ..Workstation::default()
    }
}

fn published_roots(found: &Installation) -> Query<ConfigMap> {
    Query::named("kube-root-ca.crt").within(&found.namespace)
}

/// The objects that every command and every wait needs.
pub async fn installation(cluster: &Cluster, location: &Location) -> Result<Installation> {
    let (mut objects, namespace) = (Objects::default(), location.namespace_to_write());
    objects.read(cluster, Query::<Infrastructure>::named("cluster")).await;
    objects.read(cluster, Query::<ApiServer>::named("cluster")).await;
    objects.read_all(cluster, location.proxy().map(FilteredQuery::from)).await;
    objects.read(cluster, Query::<Issuer>::all().within(namespace)).await;
    objects.read(cluster, Query::<Certificate>::named(NAME).within(namespace)).await;
    objects.read(cluster, Query::<CertificateRequest>::all().within(namespace)).await;
    objects.read(cluster, Query::<AcmeOrder>::all().within(namespace)).await;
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
    names.extend([found.own_name(), PARKED.into()]);
    api.served(&strings(names), &vips, api_port(&found.snapshot())).await
}

pub async fn connect(options: &ClusterOptions, spare_roots: &[Der]) -> Result<Connection> {
    let connection = Connection::open(options, spare_roots).await?;
    let Some(refusal) = &connection.error else { return Ok(connection) };
    let error = limitation(refusal).unwrap_or_else(|| refusal.clone().into());
    if let Some(name) = &connection.detour {
        say(format!("{}\nGoing on with the cluster's own certificate, for {name}.\n", error.cause));
        return Ok(connection);
    }
    let flag = " `serve` and `withdraw` also take that CA with --roots FILE.";
    let fix = "If the API's certificate is valid, run `proxy-operator certificate trust`. Otherwise \
               use a kubeconfig that trusts the cluster's own CA, such as the installer's.";
    let fix = [fix, if spare_roots.is_empty() { flag } else { "" }].concat();
    Err(if is_distrust(refusal) && limitation(refusal).is_none() {
        Error { fix, ..error }
    } else {
        error
    })
}

async fn add_for_order(cluster: &Cluster, found: &mut Installation, order: &Order) -> Result<()> {
    found.workstation.vip_hints = order::vip::look_up(found, order).await;
    let (_, target) = order::proxy(found, order)?;
    let Installation { objects, namespace, workstation, .. } = found;
    let is_rival = |certificate: &Certificate| certificate.is_for(&target.hosts);
    objects.read(cluster, FilteredQuery::new(Query::all(), is_rival)).await;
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

pub async fn helpers(cluster: &Cluster, namespace: &str, hosts: &[HostName]) -> Result<Objects> {
    let mut helpers = Objects::default();
    helpers.read_all(cluster, reservation::sources(hosts).chain(order::helpers(namespace))).await;
    helpers.all_known()?;
    Ok(helpers)
}

/// The certificates in the file that `flag` names, or none if it was not given.
fn read_pem(flag: &str, file: Option<&Path>) -> Result<Vec<Der>> {
    let Some(file) = file else { return Ok(Vec::new()) };
    let pem = fs::read(file).map_err(|error| error.to_string());
    pem.and_then(|pem| x509::bundle(&pem).map_err(|error| error.to_string())).map_err(|why| {
        let fix = "Give a file of certificates that each begin with -----BEGIN CERTIFICATE-----.";
        Error::new(format!("Cannot use {flag} {}: {why}.", file.display()), fix)
    })
}
