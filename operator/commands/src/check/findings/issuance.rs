//! Our Certificate and its Issuer: whether cert-manager will order a renewal, and with what.

use model::{Certificate, Issuer, Problem, covers, decide::renewal, full_name};
use proxy_common::settings::HostName;

use crate::{Checked, Reading, fail, listed, looked_up, skip, warn};

/// One of our Certificates, for one of its hosts.
#[derive(Clone, Copy)]
pub struct HostCertificate<'a> {
    pub reading: &'a Reading,
    pub certificate: &'a Certificate,
    pub host: &'a HostName,
}

/// The Certificates for `host` in our own namespace.
pub fn certificates<'a>(reading: &'a Reading, host: &HostName) -> Vec<&'a Certificate> {
    let is_ours = |certificate: &&Certificate| {
        certificate.metadata.namespace == reading.location.certificate_namespace
            && certificate.names().any(|name| covers(name, host.as_str()))
    };
    reading.surroundings.certificates.items().iter().filter(is_ours).collect()
}

/// Runs `check` on each of our Certificates for `host`, or says why there is none to check.
pub fn each(
    reading: &Reading,
    host: &HostName,
    check: fn(HostCertificate) -> Checked,
) -> Vec<Checked> {
    let ours = certificates(reading, host);
    let for_host = |certificate| HostCertificate { reading, certificate, host };
    match listed(&reading.surroundings.certificates) {
        Err(finding) => vec![Err(finding)],
        Ok(_) if ours.is_empty() => {
            vec![Err(skip(format!("You have no cert-manager Certificate for {host}.")))]
        }
        Ok(_) => ours.into_iter().map(for_host).map(check).collect(),
    }
}

pub fn issuer(HostCertificate { reading, certificate, host }: HostCertificate) -> Checked {
    let (title, name) = (certificate.issuer_title(), full_name(certificate));
    let Some(seen) = reading.issuer_of(certificate) else {
        return Err(skip(format!("{title} is not one of cert-manager's own kinds.")));
    };
    let Issuer { metadata, spec, status } =
        looked_up(&seen)?.ok_or_else(|| renewal::missing_issuer(certificate))?;
    if let Some(deadline) = renewal::issuer_deadline(metadata, &status.conditions) {
        let Problem { cause, fix, .. } = renewal::unready_issuer(certificate, &status.conditions);
        return Err(if deadline <= reading.snapshot.now {
            fail(cause, fix)
        } else {
            warn(cause, fix)
        });
    }
    let solver = spec.solver(certificate, host);
    if spec.acme.is_some() && solver.is_none() {
        let fix = "Add an http01 solver to it, or widen a solver's selector.";
        return Err(fail(format!("{title} has no solver for {host}."), fix));
    }
    let from = &certificate.spec.issuer_ref;
    if let Some(answered) = reading.snapshot.proxy.found().and_then(|proxy| proxy.issuer())
        && solver.as_ref().is_some_and(|solver| solver.http01.is_some())
        && !(from.is_issuer_named(&answered.name)
            && certificate.metadata.namespace.as_ref() == Some(&answered.namespace))
    {
        return Err(fail(
            format!(
                "Certificate {name} comes from {title}, but the agents answer for Issuer {answered}."
            ),
            "Make the Certificate's issuerRef and the HTTP01Proxy's spec.account.issuer agree.",
        ));
    }
    Ok(format!("{title} is ready."))
}
