//! Our Certificate and its Issuer: whether cert-manager will order a renewal, and with what.

use jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;
use model::{
    Certificate, IngressSolver, IssuerSpec, IssuerStatus, Solver, covers, date, full_name,
    sanitized,
};
use proxy_common::settings::HostName;

use crate::{Checked, Finding, check::Survey, fail, listed, skip};

/// How long after a Certificate's `renewalTime` cert-manager must have begun.
const RENEWAL_GRACE: SignedDuration = SignedDuration::from_mins(10);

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

    /// Such as "Issuer openshift-config/api".
    pub fn issuer_title(&self) -> String {
        let issuer = &self.certificate.spec.issuer_ref;
        if issuer.is_issuer() {
            format!("Issuer {}/{}", self.namespace(), sanitized(&issuer.name))
        } else {
            sanitized(&format!("{} {}", issuer.kind, issuer.name))
        }
    }

    /// `None` if the Certificate names an issuer that does not exist.
    fn issuer(&self) -> Result<Option<(&'a IssuerSpec, &'a IssuerStatus)>, Finding> {
        let (survey, wanted) = (self.survey, &self.certificate.spec.issuer_ref);
        if wanted.is_issuer() {
            let issuer = listed(&survey.issuers)?.iter().find(|it| it.name_any() == wanted.name);
            Ok(issuer.map(|issuer| (&issuer.spec, &issuer.status)))
        } else if wanted.is_cluster_issuer() {
            let mut issuers = listed(&survey.cert_manager.cluster_issuers)?.iter();
            let issuer = issuers.find(|issuer| issuer.name_any() == wanted.name);
            Ok(issuer.map(|issuer| (&issuer.spec, &issuer.status)))
        } else {
            Err(skip(format!("{} is not one of cert-manager's own kinds.", self.issuer_title())))
        }
    }

    /// The settings with which cert-manager will create a solver's pod, Service and Ingress.
    pub fn solver(&self) -> Result<&'a IngressSolver, Finding> {
        let solver = self.issuer()?.and_then(|(spec, _)| spec.solver(self.certificate, self.host));
        let (title, host) = (self.issuer_title(), self.host);
        let missing = || skip(format!("{title} has no HTTP-01 ingress solver for {host}."));
        solver.and_then(Solver::ingress).ok_or_else(missing)
    }
}

pub fn issuer(issuance: Issuance) -> Checked {
    let Issuance { survey, certificate, host } = issuance;
    let (title, name) = (issuance.issuer_title(), full_name(certificate));
    let (spec, status) = issuance.issuer()?.ok_or_else(|| {
        let fix = "Create it, or correct the Certificate's issuerRef.";
        fail(format!("Certificate {name} names {title}, which does not exist."), fix)
    })?;
    let ready = status.conditions.get("Ready");
    if !ready.is_some_and(|ready| ready.is_true()) {
        let why = ready.map_or("cert-manager has not looked at it", |ready| &ready.message);
        return Err(fail(
            format!("{title} is not ready: {}", sanitized(why)),
            "Correct that. cert-manager must be able to reach the CA, and to trust its certificate.",
        ));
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

/// What cert-manager says of the Certificate. An order can fail before it has a Challenge.
pub fn renewal(issuance: Issuance) -> Checked {
    let Issuance { survey, certificate, .. } = issuance;
    let name = full_name(certificate);
    let is_late = |due: &Timestamp| survey.snapshot.now.duration_since(*due) > RENEWAL_GRACE;
    if let Some(why) = certificate.failure() {
        let renew = format!("cmctl renew -n {} {}", issuance.namespace(), certificate.name_any());
        return Err(fail(
            format!("The last order of Certificate {name} failed: {}", sanitized(why)),
            format!(
                "cert-manager waits 1 to 32 hours before it tries again. Correct the cause, then run `{renew}`."
            ),
        ));
    }
    match certificate.status.renewal_time {
        Some(due) if is_late(&due) => Err(fail(
            format!("Certificate {name} was due for renewal on {}.", date(due)),
            "Correct the failures above. If there are none, read cert-manager's log.",
        )),
        _ if certificate.is_issuing() => Err(skip(format!("Certificate {name} is being issued."))),
        Some(due) => Ok(format!("Certificate {name} will be renewed on {}.", date(due))),
        None => Err(skip(format!("Certificate {name} has no renewal time yet."))),
    }
}
