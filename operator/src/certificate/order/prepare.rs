//! Works out all that an order will write, and refuses one that would do harm. It only reads.

use k8s_openapi::api::admissionregistration::v1::ValidatingAdmissionPolicy;
use kube::ResourceExt;
use proxy_common::settings::HostName;
use serde::Deserialize;

use super::{issuer, objects, reservation};
use crate::{
    api::ProxyObject,
    certificate::{
        change::{Change, concerns},
        failure::Failure,
        session::Session,
        setup::{NAME, Setup},
    },
    cli::certificate::Order,
    cluster::Query,
    kinds::{issuance::Certificate, openshift::Route},
    text::{full_name, list, sanitized},
};

pub struct Prepared {
    pub hosts: Vec<HostName>,
    pub reservation: Vec<Change>,
    /// What the reservation cannot close on this cluster.
    pub left_open: Option<String>,
    pub agents: Vec<Change>,
    pub issuance: Vec<Change>,
    /// The serial number of a certificate from another CA, which must be replaced.
    pub replaces: Option<String>,
    /// What the user must agree to.
    pub concerns: Vec<String>,
}

pub async fn prepare(
    session: &Session,
    setup: &Setup,
    options: &Order,
    group: &str,
) -> Result<Prepared, Failure> {
    let home = &setup.namespace;
    let operator_namespace = setup.operator_namespace.as_deref().ok_or_else(|| {
        Failure::new(
            "The operator is not installed.",
            "Install the chart, or give its namespace with --namespace.",
        )
    })?;
    if session
        .cluster
        .list(&Query::proxies(group).within(operator_namespace))
        .await
        .known()?
        .is_none()
    {
        let cause = format!("This cluster has no kind HTTP01Proxy in group {group}.");
        return Err(Failure::new(cause, "Install the chart, or give its group with --api-group."));
    }
    if session.cluster.serves::<Certificate>().await.known()?.is_none() {
        return Err(Failure::new(
            "cert-manager is not installed.",
            "Install it, in version 1.12 or later.",
        ));
    }

    let mut wanted = match options.forward {
        true => vec![objects::solver_policy(home)],
        false => objects::challenge_role(home, operator_namespace).into(),
    };
    wanted.push(objects::proxy(group, operator_namespace, setup, options));
    let agents = session.compare(wanted).await?;
    let hosts = hosts(&agents[agents.len() - 1], setup)?;

    let settings = issuer::settings(session, setup, options, &hosts).await?;
    let wanted =
        vec![objects::issuer(setup, options, &settings), objects::certificate(setup, &hosts)];
    let issuance = session.compare(wanted).await?;
    let (reservation, left_open) = reserve(session, home, &hosts).await?;

    let mut concerns = concerns(reservation.iter().chain(&agents).chain(&issuance));
    let issuer = setup.proxy.as_ref().and_then(ProxyObject::issuer);
    let starts_account_mode =
        !options.forward && issuer.is_none_or(|it| it.namespace != *home || it.name != NAME);
    let starts_policy = reservation
        .iter()
        .any(|it| it.is_needed() && it.wanted["metadata"]["name"] == reservation::ACME_POLICY);
    for rival in rivals(session, home, &hosts).await? {
        if starts_account_mode || (starts_policy && rival.namespace().as_ref() != Some(home)) {
            concerns.push(format!(
                "Certificate {} orders one of our hosts from another Issuer, {}. It will no longer be renewed.",
                full_name(&rival),
                sanitized(&rival.spec.issuer_ref.name)
            ));
        }
    }
    Ok(Prepared {
        hosts,
        reservation,
        left_open,
        agents,
        issuance,
        replaces: settings.replaces,
        concerns,
    })
}

/// The hosts that the operator will serve once it has the changed HTTP01Proxy.
fn hosts(proxy: &Change, setup: &Setup) -> Result<Vec<HostName>, Failure> {
    let proxy =
        ProxyObject::deserialize(proxy.result()).expect("it has an apiVersion and metadata");
    let hosts = setup.hosts_of(&proxy).map_err(|problem| {
        let flags = "This command sets those lists with --host, --api-vip and --ingress-vip.";
        Failure::new(problem.cause, format!("{} {flags}", problem.fix))
    })?;
    let internal = setup.internal_name(&hosts);
    if let Some(host) = hosts.iter().find(|host| internal.as_deref() == Some(host.as_str())) {
        return Err(Failure::new(
            format!("Nodes call the API as {host}, and trust only the cluster's CA."),
            "Leave that name out of --host and spec.hosts.",
        ));
    }
    let is_kept = |name: &&String| name.parse().is_ok_and(|name| hosts.contains(&name));
    let lost = list(setup.listed_names().unwrap_or_default().iter().filter(|name| !is_kept(name)));
    if !lost.is_empty() {
        return Err(Failure::new(
            format!(
                "The API serves {} for {}, which the new certificate would lack.",
                setup.secret_title(),
                sanitized(&lost)
            ),
            "Keep that name, or first run `proxy-operator certificate withdraw`.",
        ));
    }
    Ok(hosts)
}

async fn reserve(
    session: &Session,
    home: &str,
    hosts: &[HostName],
) -> Result<(Vec<Change>, Option<String>), Failure> {
    let cluster = &session.cluster;
    let has_routes = cluster.serves::<Route>().await.known()?.is_some();
    let has_policies = cluster.serves::<ValidatingAdmissionPolicy>().await.known()?.is_some();
    let first = cluster.find(&Query::<Route>::named(reservation::ROUTE).within(home)).await;
    let held = first.known()?.map(|route| route.spec.host.as_str());
    let (wanted, left_open) = reservation::for_cluster(home, hosts, has_routes, has_policies, held);
    Ok((session.compare(wanted).await?, left_open))
}

/// Certificates for one of our hosts that will not come from our Issuer.
async fn rivals(
    session: &Session,
    home: &str,
    hosts: &[HostName],
) -> Result<Vec<Certificate>, Failure> {
    let is_rival = |it: &Certificate| {
        let from_ours = it.spec.issuer_ref.is_issuer() && it.spec.issuer_ref.name == NAME;
        let is_ours =
            it.namespace().as_deref() == Some(home) && (from_ours || it.name_any() == NAME);
        !is_ours && it.names().any(|name| name.parse().is_ok_and(|name| hosts.contains(&name)))
    };
    let found = session.cluster.list_where(&Query::all(), &is_rival).await;
    Ok(found.known()?.cloned().unwrap_or_default())
}
