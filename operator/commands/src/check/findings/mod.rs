//! What `proxy-operator check` finds: each link from DNS to the served certificate, in order.

mod alerts;
mod cert_manager;
mod certificate_claim;
mod challenges;
mod connection;
mod deployment;
mod issuance;
mod kubeadm;
mod network;
mod own_certificate;
mod renewal;
mod serving;
mod solver_network;
mod solver_pod;
mod solver_route;
mod subject;
#[cfg(test)]
mod tests;

use model::{Target, decide::Mode};
use proxy_common::settings::HostName;

use self::issuance::Issuance;
pub use self::subject::{certificate_namespace, target};
use super::survey::Survey;
use crate::{Checked, Finding, dns, listed, reservation, skip};

/// The findings that answer one question.
#[derive(Debug)]
pub struct Section {
    pub title: &'static str,
    pub findings: Vec<Finding>,
}

pub fn all(survey: &Survey, target: &Target) -> Vec<Section> {
    let each_host = |check: &dyn Fn(&HostName) -> Vec<Checked>| match target.hosts.as_slice() {
        [] => vec![Err(skip("The API's name is unknown."))],
        hosts => hosts.iter().flat_map(check).collect(),
    };
    let per_host = |check: &dyn Fn(&HostName) -> Checked| each_host(&|host| vec![check(host)]);
    let per_certificate =
        |check: fn(Issuance) -> Checked| each_host(&|host| issuance::each(survey, host, check));
    let if_forwarding = |results| match target.mode {
        Mode::Account(_) => vec![Err(skip("In account mode no challenge goes to the solver."))],
        Mode::Forwarding | Mode::Unknown => results,
    };
    let handshakes = survey.probes.certificates.as_deref().unwrap_or_default();
    let (claims, namespace) = (&survey.reservation, survey.certificate_namespace());
    let lookups = |host: &HostName| {
        Vec::from_iter(
            survey
                .dns
                .iter()
                .filter(|it| it.host == *host)
                .map(|lookup| dns::judge(lookup, &target.api_vips)),
        )
    };

    let setup = [
        ("api", vec![connection::is_trusted(survey)]),
        ("platform", vec![deployment::platform(survey)]),
        ("alerts", vec![alerts::are_evaluated(survey)]),
    ];
    let path = [
        ("dns", each_host(&lookups)),
        ("agents", vec![deployment::agents(survey)]),
        ("machine-configs", vec![network::machine_configs(survey)]),
        ("path", network::path(target, &survey.probes)),
    ];
    let reservation = [
        ("host-claim", each_host(&|host| reservation::judge_routes(claims, namespace, host))),
        ("certificate-claim", per_host(&|host| certificate_claim::is_ours(survey, host))),
        (
            "admission-policy",
            per_host(&|host| {
                listed(&survey.challenges).and(reservation::acme::judge(claims, host))
            }),
        ),
    ];
    let renewal = [
        ("cert-manager", per_certificate(cert_manager::is_running)),
        ("issuer", per_certificate(issuance::issuer)),
        ("solver-pod", per_certificate(solver_pod::is_allowed)),
        (
            "solver-ingresses",
            if_forwarding(per_host(&|host| solver_route::is_routed(survey, host))),
        ),
        ("solver-network", if_forwarding(per_certificate(solver_network::is_reachable))),
        ("cluster-proxy", vec![network::cluster_proxy(survey, target)]),
        ("challenges", per_host(&|host| challenges::none_is_stuck(survey, host))),
        ("renewal", renewal::none_is_missing(survey, per_certificate(renewal::is_on_time))),
        ("renewal-watch", vec![renewal::is_watched(survey, &target.hosts)]),
    ];
    let serving = [
        ("named-certificates", vec![serving::named_certificates(survey, handshakes)]),
        ("certificate", handshakes.iter().map(|it| serving::is_current(survey, it)).collect()),
        ("api-servers", vec![serving::is_everywhere(survey)]),
        ("copier", Vec::from_iter(kubeadm::copier(survey))),
        ("api-server-flag", Vec::from_iter(kubeadm::flag(survey, &target.hosts))),
        ("cluster-certificate", Vec::from_iter(own_certificate::on_each_node(survey))),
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
