//! What `proxy-operator check` finds: each link from DNS to the served certificate, in order.

mod alerts;
mod cert_manager;
mod certificate_claim;
mod challenges;
mod connection;
mod deployment;
mod finding;
mod issuance;
mod kubeadm;
mod network;
mod own_certificate;
mod renewal;
mod serving;
mod solver;
mod subject;
#[cfg(test)]
mod tests;

use model::{Seen, Target, decide::Mode};
use proxy_common::settings::HostName;

use self::issuance::HostCertificate;
pub use self::{
    finding::{Finding, Grade, Section},
    subject::{certificate_namespace, target},
};
use crate::{Checked, Reading, dns, listed, reservation::acme, skip};

/// A check that does not apply to this cluster or this mode has no row.
pub fn all(reading: &Reading, target: &Target) -> Vec<Section> {
    let each_host = |check: &dyn Fn(&HostName) -> Vec<Checked>| match target.hosts.as_slice() {
        [] => vec![Err(skip("The API's name is unknown."))],
        hosts => hosts.iter().flat_map(check).collect(),
    };
    let per_host = |check: &dyn Fn(&HostName) -> Checked| each_host(&|host| vec![check(host)]);
    let per_certificate = |check: fn(HostCertificate) -> Checked| {
        each_host(&|host| issuance::each(reading, host, check))
    };
    let is_openshift = !matches!(reading.snapshot.infrastructure, Seen::KindNotServed);
    let on_openshift = |checked: Checked| Vec::from_iter(is_openshift.then_some(checked));
    let if_routed = |results| match target.mode {
        Mode::Forwarding | Mode::Unknown if reading.surroundings.claims.has_routes() => results,
        _ => Vec::new(),
    };
    let handshakes = reading.probes.certificates.as_deref().unwrap_or_default();
    let (claims, namespace) =
        (&reading.surroundings.claims, reading.location.certificate_namespace.as_deref());
    let lookups = |host: &HostName| {
        let ours = reading.workstation.dns.iter().filter(|lookup| lookup.host == *host);
        ours.map(|lookup| dns::judge(lookup, &target.api_vips)).collect()
    };
    let has_policy =
        |host: &HostName| listed(&reading.surroundings.challenges).and(acme::judge(claims, host));

    let setup = [
        ("api", vec![connection::is_trusted(reading)]),
        ("platform", vec![deployment::platform(reading)]),
        ("operator", vec![deployment::operator(reading)]),
        ("alerts", on_openshift(alerts::are_evaluated(reading))),
    ];
    let path = [
        ("dns", each_host(&lookups)),
        ("agents", vec![deployment::agents(reading)]),
        ("machine-configs", on_openshift(network::machine_configs(reading))),
        ("path", network::path(target, &reading.probes)),
    ];
    let reservation = [
        ("host-claim", per_host(&|host| claims.judge(namespace, host))),
        ("certificate-claim", per_host(&|host| certificate_claim::is_ours(reading, host))),
        ("admission-policy", per_host(&has_policy)),
    ];
    let renewal = [
        ("cert-manager", per_certificate(cert_manager::is_running)),
        ("issuer", per_certificate(issuance::issuer)),
        ("solver-pod", per_certificate(solver::has_started)),
        ("solver-ingresses", if_routed(per_host(&|host| solver::is_routed(reading, host)))),
        ("cluster-proxy", on_openshift(network::cluster_proxy(reading, target))),
        ("challenges", per_host(&|host| challenges::none_is_stuck(reading, host))),
        ("renewal", renewal::of_named(reading, per_certificate(renewal::is_on_time))),
        ("renewal-watch", vec![renewal::is_watched(reading, &target.hosts)]),
    ];
    let serving = [
        ("named-certificates", on_openshift(serving::named_certificates(reading, handshakes))),
        (
            "certificate",
            handshakes.iter().map(|handshake| serving::is_current(reading, handshake)).collect(),
        ),
        ("api-servers", vec![serving::is_everywhere(reading)]),
        ("safeguard", Vec::from_iter(serving::is_protected(reading))),
        ("copier", Vec::from_iter(kubeadm::copier(reading))),
        ("api-server-flag", Vec::from_iter(kubeadm::flag(reading, &target.hosts))),
        ("cluster-certificate", Vec::from_iter(own_certificate::on_each_node(reading))),
    ];
    vec![
        Section::new("The cluster", setup),
        Section::new("A challenge arrives", path),
        Section::new("The name is reserved", reservation),
        Section::new("cert-manager renews", renewal),
        Section::new("The API serves the certificate", serving),
    ]
}
