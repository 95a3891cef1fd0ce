//! Our Certificate and its Issuer: whether cert-manager will order a renewal, and with what.

use kube::{ResourceExt, api::ObjectMeta};
use model::{
    Certificate, IngressSolver, IssuerSpec, IssuerStatus, Problem, Solver, covers, decide::renewal,
    full_name,
};
use proxy_common::settings::HostName;

use crate::{Checked, Finding, check::Survey, fail, listed, skip, warn};

/// What an Issuer and a ClusterIssuer have in common.
type IssuerParts<'a> = (&'a ObjectMeta, &'a IssuerSpec, &'a IssuerStatus);

/// One of our Certificates, for one of its hosts.
#[derive(Clone, Copy)]
pub struct Issuance<'a> {
    pub survey: &'a Survey,
    pub certificate: &'a Certificate,
    pub host: &'a HostName,
}

/// The Certificates for `host` in our own namespace.
pub fn certificates<'a>(survey: &'a Survey, host: &HostName) -> Vec<&'a Certificate> {
    let is_ours = |certificate: &&Certificate| {
        certificate.metadata.namespace == survey.location.certificate_namespace
            && certificate.names().any(|name| covers(name, host.as_str()))
    };
    survey.certificates.items().iter().filter(is_ours).collect()
}

/// Runs `check` on each of our Certificates for `host`, or says why there is none to check.
pub fn each(survey: &Survey, host: &HostName, check: fn(Issuance) -> Checked) -> Vec<Checked> {
    let ours = certificates(survey, host);
    let issuance = |certificate| Issuance { survey, certificate, host };
    match listed(&survey.certificates) {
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
    fn issuer(&self) -> Result<Option<IssuerParts<'a>>, Finding> {
        let (survey, wanted) = (self.survey, &self.certificate.spec.issuer_ref);
        if wanted.is_issuer() {
            let mut issuers = listed(&survey.issuers)?.iter();
            let issuer = issuers.find(|issuer| issuer.name_any() == wanted.name);
            Ok(issuer.map(|issuer| (&issuer.metadata, &issuer.spec, &issuer.status)))
        } else if wanted.is_cluster_issuer() {
            let mut issuers = listed(&survey.cert_manager.cluster_issuers)?.iter();
            let issuer = issuers.find(|issuer| issuer.name_any() == wanted.name);
            Ok(issuer.map(|issuer| (&issuer.metadata, &issuer.spec, &issuer.status)))
        } else {
            let title = self.certificate.issuer_title();
            Err(skip(format!("{title} is not one of cert-manager's own kinds.")))
        }
    }

    /// The settings with which cert-manager will create a solver's pod, Service and Ingress.
    pub fn solver(&self) -> Result<&'a IngressSolver, Finding> {
        let solver =
            self.issuer()?.and_then(|(_, spec, _)| spec.solver(self.certificate, self.host));
        let (title, host) = (self.certificate.issuer_title(), self.host);
        let missing = || skip(format!("{title} has no HTTP-01 ingress solver for {host}."));
        solver.and_then(Solver::ingress).ok_or_else(missing)
    }
}

pub fn issuer(issuance: Issuance) -> Checked {
    let Issuance { survey, certificate, host } = issuance;
    let (title, name) = (certificate.issuer_title(), full_name(certificate));
    let (metadata, spec, status) =
        issuance.issuer()?.ok_or_else(|| renewal::missing_issuer(certificate))?;
    if let Some(deadline) = renewal::issuer_deadline(metadata, &status.conditions) {
        let Problem { cause, fix, .. } = renewal::unready_issuer(certificate, &status.conditions);
        return Err(if deadline <= survey.snapshot.now {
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
    if let Some(answered) = survey.snapshot.proxy.found().and_then(|proxy| proxy.issuer())
        && solver.is_some_and(|solver| solver.http01.is_some())
        && !(from.is_issuer()
            && from.name == answered.name
            && issuance.namespace() == answered.namespace)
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
