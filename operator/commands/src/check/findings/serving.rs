//! The certificates that the API servers are given, and the one that they serve.

use model::{
    CONFIG_NAMESPACE, Certificate, Chain, ConditionType, Handshake, NamedCertificate, Reason,
    SAFEGUARD, Seen, Truth, Verdict, covers,
    decide::{certificate, served},
    full_name, sanitized, secret,
};

use super::{issuance, own_certificate};
use crate::{Checked, Reading, Result, fail, from_verdict, looked_up, skip, warn};

const SERVE: &str = "Run `proxy-operator certificate serve`, which shows what is left to do.";
const FIELD: &str = "spec.servingCerts.namedCertificates of APIServer/cluster";

pub fn named_certificates(reading: &Reading, handshakes: &[Handshake]) -> Checked {
    let entries =
        looked_up(&reading.api_server)?.map_or(&[][..], |config| config.named_certificates());
    let internal =
        looked_up(&reading.snapshot.infrastructure)?.and_then(|cluster| cluster.internal_host());
    let internal = internal
        .ok_or_else(|| skip("Infrastructure/cluster gives no internal name for the API."))?;

    let mut names = entries.iter().flat_map(|entry| &entry.names);
    if let Some(name) = names.find(|name| covers(name, &internal)) {
        return Err(fail(
            format!(
                "A named certificate covers {internal}, where nodes trust only the cluster's CA."
            ),
            format!("Remove {} from {FIELD}.", sanitized(name)),
        ));
    }
    let mut chains = Vec::new();
    for entry in entries {
        let (secret, chain) = loaded(reading, entry.secret())?;
        if let Some(name) = chain.name_covering(&internal) {
            return Err(fail(
                format!(
                    "{secret} lists {}, which covers the name at which nodes trust only the \
                     cluster's CA.",
                    sanitized(&name)
                ),
                "Replace it with a certificate for the API's public name alone.",
            ));
        }
        chains.push((entry, secret, chain));
    }
    // For the watched Certificate, `is_everywhere` tells a lasting mismatch from a recent renewal.
    let watched = Vec::from_iter(
        served::expected(&reading.snapshot).into_iter().flat_map(Certificate::names),
    );
    let is_unwatched =
        |handshake: &&Handshake| !watched.iter().any(|name| covers(name, &handshake.host));
    for Handshake { host, result } in handshakes.iter().filter(is_unwatched) {
        let applies = |entry: &NamedCertificate, chain: &Chain| match entry.names.as_slice() {
            [] => chain.name_covering(host).is_some(),
            names => names.iter().any(|name| covers(name, host)),
        };
        let given = Vec::from_iter(chains.iter().filter(|(entry, _, chain)| applies(entry, chain)));
        if let (Ok(served), [(_, secret, _), ..]) = (result, given.as_slice())
            && !given.iter().any(|(.., chain)| chain.has_same_leaf(served))
        {
            return Err(fail(
                format!(
                    "For {host} the API serves a certificate from {}, which is not the one in {secret}.",
                    served.issuer()
                ),
                "This lasts for a minute after a renewal, and after another change until the API \
                 servers have restarted. If `oc get \
                 clusteroperator kube-apiserver` shows no progress, read its conditions.",
            ));
        }
    }
    Ok(format!("Each named certificate can be loaded, and none covers {internal}."))
}

/// The title of a named Secret, and its certificate.
fn loaded(reading: &Reading, name: &str) -> Result<(String, Chain)> {
    let title = format!("Secret {CONFIG_NAMESPACE}/{}", sanitized(name));
    let stored = reading.secrets.get(name).map(looked_up).transpose()?.flatten();
    let fault = match stored.map(secret::loadable) {
        Some(Ok(chain)) => return Ok((title, chain)),
        Some(Err(why)) => format!("cannot be loaded ({why})"),
        None => "is missing".to_owned(),
    };
    Err(fail(
        format!("{title} of a named certificate {fault}, so API servers may fail to restart."),
        format!("Restore the Secret, or remove its entry from {FIELD}."),
    ))
}

/// The rule of the `CertificateCurrent` condition, and then whether it is the one that we renew.
pub fn is_current(reading: &Reading, handshake: &Handshake) -> Checked {
    if let (Ok(served), Some((own, finding))) =
        (&handshake.result, own_certificate::expired(reading))
        && served.has_same_leaf(own)
    {
        return Err(finding);
    }
    let ours = handshake.host.parse().map(|host| issuance::certificates(reading, &host));
    let ours = ours.unwrap_or_default();
    let message = from_verdict(certificate::judge(handshake, &ours, reading.snapshot.now))?;
    let Ok(served) = &handshake.result else { return Ok(message) };
    let mut issued = ours.iter().filter(|ours| ours.status.not_after.is_some());
    match issued.clone().next() {
        Some(first) if issued.all(|ours| !ours.has(served)) => {
            let name = full_name(*first);
            Err(warn(
                format!("{message} It is not the one that Certificate {name} now has."),
                SERVE,
            ))
        }
        _ => Ok(message),
    }
}

/// A mismatch is usual just after a change. Only the operator knows how long one has lasted.
pub fn is_everywhere(reading: &Reading) -> Checked {
    let Reading { snapshot, probes, .. } = reading;
    let proxy = snapshot.proxy.found().filter(|_| served::is_wanted(snapshot));
    let proxy =
        proxy.ok_or_else(|| skip("The spec does not say that the API serves a Certificate."))?;
    let state = proxy.status.state(ConditionType::CertificateServed);
    let grade = if matches!(state, Some((Truth::False, _))) { fail } else { warn };
    // The operator's word may be a minute old, so it counts only if a node is silent here.
    let mut nodes = probes.node_certificates.iter().flatten();
    let has_silent_node =
        nodes.any(|(_, all)| all.iter().all(|handshake| handshake.result.is_err()));
    let has_mismatch =
        matches!(state, Some((_, Reason::AwaitingReload | Reason::OtherCertificateServed)));
    let said = proxy
        .status
        .condition(ConditionType::CertificateServed)
        .filter(|_| has_silent_node && has_mismatch);
    match (said, served::judge(snapshot, probes)) {
        (_, Some(Verdict::Bad(problem))) => Err(grade(problem.cause, problem.fix)),
        (Some(said), _) => {
            Err(grade(format!("The operator reports: {}", sanitized(&said.message)), SERVE.into()))
        }
        (_, Some(verdict)) => from_verdict(verdict),
        (_, None) => Err(skip("No API server answers, or nothing has been issued.")),
    }
}

/// `None` unless the API should serve our certificate, and the cluster has admission policies.
pub fn is_protected(reading: &Reading) -> Option<Checked> {
    reading.proxy().filter(|proxy| proxy.api_serves_certificate())?;
    Some(match (&reading.safeguard, &reading.safeguard_binding) {
        (Seen::Found(_), Seen::Found(_)) => {
            Ok(format!("ValidatingAdmissionPolicy {SAFEGUARD} protects what the API serves."))
        }
        (Seen::Absent, _) | (_, Seen::Absent) => Err(warn(
            "No admission policy keeps the API's Secret, or what renews it, from being deleted.",
            "Run `proxy-operator certificate serve`, which makes one.",
        )),
        _ => return None,
    })
}
