//! What `proxy-operator check` finds: each link from DNS to the served certificate, in order.

mod alerts;
mod cert_manager;
mod certificate_claim;
mod challenges;
mod connection;
mod deployment;
mod finding;
mod host_claim;
mod issuance;
mod network;
mod serving;
mod solver_network;
mod solver_pod;
mod solver_route;
mod subject;
#[cfg(test)]
mod tests;

use proxy_common::settings::HostName;

use self::{
    finding::{Checked, skip},
    issuance::Issuance,
};
pub use self::{
    finding::{Finding, Grade},
    subject::{home_namespace, target},
};
use super::{Mode, Target};
use crate::snapshot::{Probes, Snapshot, Workstation};

/// The findings that answer one question.
#[derive(Debug)]
pub struct Section {
    pub title: &'static str,
    pub findings: Vec<Finding>,
}

pub fn all(
    snapshot: &Snapshot,
    target: &Target,
    probes: &Probes,
    workstation: &Workstation,
) -> Vec<Section> {
    let admin = &snapshot.admin;
    let each_host = |check: &dyn Fn(&HostName) -> Vec<Checked>| match target.hosts.as_slice() {
        [] => vec![Err(skip("The API's name is unknown."))],
        hosts => hosts.iter().flat_map(check).collect(),
    };
    let per_host = |check: &dyn Fn(&HostName) -> Checked| each_host(&|host| vec![check(host)]);
    let per_certificate =
        |check: fn(Issuance) -> Checked| each_host(&|host| issuance::each(snapshot, host, check));
    let if_forwarding = |results| match target.mode {
        Mode::Account(_) => vec![Err(skip("In account mode no challenge goes to the solver."))],
        Mode::Forwarding | Mode::Unknown => results,
    };
    let handshakes = probes.certificates.as_deref().unwrap_or_default();

    let setup = [
        ("api", vec![connection::is_trusted(&admin.api, &workstation.server)]),
        ("platform", vec![deployment::platform(snapshot, workstation)]),
        ("alerts", vec![alerts::are_evaluated(snapshot)]),
    ];
    let path = [
        ("dns", per_host(&|host| network::dns(workstation, host))),
        ("agents", vec![deployment::agents(snapshot, workstation)]),
        ("machine-configs", vec![network::machine_configs(admin)]),
        ("path", network::path(target, probes)),
    ];
    let reservation = [
        ("host-claim", per_host(&|host| host_claim::is_ours(admin, host))),
        ("certificate-claim", per_host(&|host| certificate_claim::is_ours(admin, host))),
        ("admission-policy", per_host(&|host| certificate_claim::is_reserved(admin, host))),
    ];
    let renewal = [
        ("cert-manager", per_certificate(cert_manager::is_running)),
        ("issuer", per_certificate(issuance::issuer)),
        ("solver-pod", per_certificate(solver_pod::is_allowed)),
        (
            "solver-ingresses",
            if_forwarding(per_host(&|host| solver_route::is_routed(snapshot, host))),
        ),
        ("solver-network", if_forwarding(per_certificate(solver_network::is_reachable))),
        ("cluster-proxy", vec![network::cluster_proxy(snapshot, target, probes)]),
        ("challenges", per_host(&|host| challenges::none_is_stuck(snapshot, host))),
        ("renewal", per_certificate(issuance::renewal)),
    ];
    let serving = [
        ("named-certificates", vec![serving::named_certificates(snapshot, handshakes)]),
        ("certificate", handshakes.iter().map(|it| serving::is_current(snapshot, it)).collect()),
    ];
    vec![
        Section::new("The cluster", setup),
        Section::new("A challenge arrives", path),
        Section::new("The name is reserved", reservation),
        Section::new("cert-manager renews", renewal),
        Section::new("The API serves the certificate", serving),
    ]
}

impl Section {
    /// Hosts often share a Certificate, so a finding that repeats itself is listed once.
    fn new<const N: usize>(title: &'static str, checks: [(&'static str, Vec<Checked>); N]) -> Self {
        let mut findings = Vec::new();
        for (check, results) in checks {
            for finding in results.into_iter().map(|checked| Finding::new(check, checked)) {
                if !findings.contains(&finding) {
                    findings.push(finding);
                }
            }
        }
        Self { title, findings }
    }
}
