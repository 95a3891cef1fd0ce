//! Our Certificate and its Issuer: whether cert-manager will order a renewal, and with what.

use kube::{ResourceExt, api::ObjectMeta};
use model::{Certificate, IssuerSpec, IssuerStatus, Problem, covers, decide::renewal, full_name};
use proxy_common::settings::HostName;

use crate::{Checked, Reading, Result, fail, listed, skip, warn};

/// What an Issuer and a ClusterIssuer have in common.
type IssuerParts<'a> = (&'a ObjectMeta, &'a IssuerSpec, &'a IssuerStatus);

/// One of our Certificates, for one of its hosts.
#[derive(Clone, Copy)]
pub struct Issuance<'a> {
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
pub fn each(reading: &Reading, host: &HostName, check: fn(Issuance) -> Checked) -> Vec<Checked> {
    let ours = certificates(reading, host);
    let issuance = |certificate| Issuance { reading, certificate, host };
    match listed(&reading.surroundings.certificates) {
        Err(finding) => vec![Err(finding)],
        Ok(_) if ours.is_empty() => {
            vec![Err(skip(format!("You have no cert-manager Certificate for {host}.")))]
        }
        Ok(_) => ours.into_iter().map(issuance).map(check).collect(),
    }
}

impl<'a> Issuance<'a> {
    pub fn namespace(&self) -> &'a str {
        self.certificate.metadata.namespace.as_deref().unwrap_or_default()
    }

    /// `None` if the Certificate names an issuer that does not exist.
    fn issuer(&self) -> Result<Option<IssuerParts<'a>>> {
        let (reading, wanted) = (self.reading, &self.certificate.spec.issuer_ref);
        if wanted.is_issuer() {
            let mut issuers = listed(&reading.issuance.issuers)?.iter();
            let issuer = issuers.find(|issuer| issuer.name_any() == wanted.name);
            Ok(issuer.map(|issuer| (&issuer.metadata, &issuer.spec, &issuer.status)))
        } else if wanted.is_cluster_issuer() {
            let mut issuers = listed(&reading.surroundings.cert_manager.cluster_issuers)?.iter();
            let issuer = issuers.find(|issuer| issuer.name_any() == wanted.name);
            Ok(issuer.map(|issuer| (&issuer.metadata, &issuer.spec, &issuer.status)))
        } else {
            let title = self.certificate.issuer_title();
            Err(skip(format!("{title} is not one of cert-manager's own kinds.")))
        }
    }
}

pub fn issuer(issuance: Issuance) -> Checked {
    let Issuance { reading, certificate, host } = issuance;
    let (title, name) = (certificate.issuer_title(), full_name(certificate));
    let (metadata, spec, status) =
        issuance.issuer()?.ok_or_else(|| renewal::missing_issuer(certificate))?;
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
        && !(from.is_issuer_named(&answered.name) && issuance.namespace() == answered.namespace)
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
