//! Changes that put the served certificate at risk, which an admission policy usually refuses.
//!
//! None is given time to pass, and all show in cert-manager's objects, so no Secret is read.

use super::Problem;
use crate::{
    Certificate, Directory, Issuer, Reason, Snapshot, api::CertificateReference, full_name,
    sanitized,
};

pub fn problem(snapshot: &Snapshot) -> Option<Problem> {
    let (proxy, certificate) = (snapshot.proxy.found()?, snapshot.certificate.found()?);
    let (recorded, issuer) = (proxy.certificate()?, snapshot.issuer.found());
    let while_served = lost_secret(certificate).or_else(|| other_ca(&recorded, issuer?));
    while_served
        .filter(|_| proxy.api_serves_certificate())
        .or_else(|| other_account(&recorded, issuer?))
}

fn lost_secret(certificate: &Certificate) -> Option<Problem> {
    let ready = certificate.status.conditions.get("Ready").filter(|ready| !ready.is_true())?;
    let state = match ready.reason.as_str() {
        "DoesNotExist" => "has been deleted",
        "MissingData" | "InvalidKeyPair" | "InvalidCertificate" => "is damaged",
        _ => return None,
    };
    Some(Reason::SecretMissing.problem(
        format!(
            "Secret {} of Certificate {} {state}, and the API is set to serve it. On OpenShift, an \
             API server that restarts now would fail.",
            sanitized(&certificate.spec.secret_name),
            full_name(certificate),
        ),
        "Restore it, or run `proxy-operator certificate renew`. If the CA is down, run \
         `proxy-operator certificate withdraw`.",
    ))
}

fn other_ca(recorded: &CertificateReference, issuer: &Issuer) -> Option<Problem> {
    let before = recorded.server.as_ref().filter(|_| !has_recorded_ca(recorded, issuer))?;
    Some(Reason::IssuerChanged.problem(
        format!(
            "Issuer {} no longer orders from {}. The API would serve the next renewal at once, \
             whether or not its clients trust the new CA.",
            full_name(issuer),
            sanitized(before),
        ),
        "Put that server back. To change the CA, run `proxy-operator certificate withdraw`, and \
         then `order` and `serve`.",
    ))
}

fn other_account(recorded: &CertificateReference, issuer: &Issuer) -> Option<Problem> {
    let before = recorded.account.as_ref().filter(|_| has_recorded_ca(recorded, issuer))?;
    let (name, now) = (full_name(issuer), &issuer.status.acme.uri);
    if now.is_empty() {
        // cert-manager forgets the account when its key has gone, and the CA may be down.
        let ready = issuer.status.conditions.get("Ready").filter(|ready| !ready.is_true())?;
        return Some(Reason::IssuerNotReady.problem(
            format!("Issuer {name} has lost its ACME account: {}", sanitized(&ready.message)),
            "If its key was deleted, restore it: a CAA record shuts a new account out. Then run \
             `proxy-operator certificate order`.",
        ));
    }
    (now != before).then(|| {
        Reason::AccountChanged.problem(
            format!(
                "Issuer {name} has a new ACME account. A CAA record that names the earlier one, {}, \
                 shuts it out, so the next renewal would fail.",
                sanitized(before)
            ),
            "Restore the account's key, or run `proxy-operator certificate order` and publish the \
             record that it prints.",
        )
    })
}

fn has_recorded_ca(recorded: &CertificateReference, issuer: &Issuer) -> bool {
    let parse = |url: &String| url.parse::<Directory>().ok();
    let present = issuer.spec.acme.as_ref().and_then(|acme| parse(&acme.server));
    recorded.server.as_ref().is_none_or(|server| parse(server) == present)
}
