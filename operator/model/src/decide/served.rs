//! Whether every API server has the Certificate's current certificate. The VIP shows only one.

use jiff::SignedDuration;

use super::{Problem, Verdict, agents};
use crate::{
    Certificate, Handshake, Probes, Reason, Snapshot, covers, date, full_name, list, some_of,
    strings,
};

/// How long some API server may serve another. This outlasts a rollout of them all.
pub const ROLLOUT: SignedDuration = SignedDuration::from_hours(1);

/// The Certificate, while the spec says that the API should serve it.
pub fn expected(snapshot: &Snapshot) -> Option<&Certificate> {
    snapshot.certificate.found().filter(|_| is_wanted(snapshot))
}

pub fn is_wanted(snapshot: &Snapshot) -> bool {
    let proxy = snapshot.proxy.found();
    proxy.is_some_and(|proxy| proxy.api_serves_certificate() && proxy.certificate().is_some())
}

/// The nodes to ask besides the VIP. `None` if there is nothing to compare with.
pub fn nodes(snapshot: &Snapshot) -> Option<agents::Nodes> {
    is_wanted(snapshot).then(|| agents::assess(snapshot).map(|all| all.nodes).unwrap_or_default())
}

/// The verdict of this moment. `None` if nobody has answered, or nothing has been issued.
pub fn judge(snapshot: &Snapshot, probes: &Probes) -> Option<Verdict> {
    let certificate = expected(snapshot).filter(|found| found.status.not_after.is_some())?;
    let (name, nodes) = (full_name(certificate), probes.node_certificates.as_ref()?.iter());
    let places = nodes
        .map(|(node, handshakes)| (format!("node {node}"), handshakes))
        .chain([("the API VIP".to_owned(), probes.certificates.as_ref()?)]);

    let is_named = |host: &str| certificate.names().any(|name| covers(name, host));
    let hosts = strings(probes.certificates.iter().flatten().map(|handshake| &handshake.host));
    if !hosts.iter().any(|host| is_named(host)) {
        let cause = format!("Certificate {name} is not for {}.", list(hosts));
        let fix = "Run `proxy-operator certificate order`, or correct its dnsNames.";
        return Some(Verdict::Bad(Reason::OtherCertificateServed.problem(cause, fix)));
    }
    let (mut has_answer, mut others) = (false, Vec::new());
    for (place, handshakes) in places {
        let mut answers = handshakes
            .iter()
            .filter(|handshake| is_named(&handshake.host))
            .filter_map(|Handshake { host, result }| Some((host, result.as_ref().ok()?)))
            .peekable();
        has_answer |= answers.peek().is_some();
        if let Some((host, chain)) = answers.find(|(_, chain)| !certificate.has(chain)) {
            let (issuer, end) = (chain.issuer(), date(chain.not_after()));
            others.push(format!("{place} (for {host}, one from {issuer} that ends on {end})"));
        }
    }
    has_answer.then(|| match others.is_empty() {
        true => Reason::ServedEverywhere
            .good(format!("Each API server that answers has the certificate of {name}.")),
        false => Verdict::Bad(mismatch(&name, &others, snapshot)),
    })
}

fn mismatch(name: &str, places: &[String], snapshot: &Snapshot) -> Problem {
    let fix = match snapshot.infrastructure.found() {
        Some(_) => {
            "Run `proxy-operator certificate serve`. If that changes nothing, read the conditions \
             in `oc describe clusteroperator kube-apiserver`."
        }
        None => {
            "An API server with the cluster's own certificate lacks our --tls-sni-cert-key flag, \
             and one with an old one has an old file. Run `proxy-operator certificate serve`, \
             which prints the steps."
        }
    };
    let places = some_of(places);
    let cause =
        format!("Another certificate than Certificate {name} now has is served by {places}.");
    Reason::OtherCertificateServed.problem(cause, fix)
}
