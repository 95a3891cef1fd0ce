//! Whether cert-manager will renew the Certificate, whose status sums up every link of a renewal.

use jiff::{SignedDuration, Timestamp};
use kube_core::ObjectMeta;

use super::{Problem, Verdict, account::how_to_grant, tampering};
use crate::{
    Certificate, CertificateRequest, Conditions, Reason, Seen, Snapshot, api::CertificateReference,
    date, full_name, sanitized,
};

/// How long cert-manager may take over any step. A renewal that goes well is over in a minute.
pub const GRACE: SignedDuration = SignedDuration::from_mins(10);

pub const RETRY: &str = "cert-manager waits 1 to 32 hours before it tries again. Correct the cause, \
    then run `proxy-operator certificate renew`, or for a Certificate of your own, cmctl renew.";
const RESTORE: &str =
    "Run `proxy-operator certificate order`, or restore it from where you keep it.";

/// The `RenewalHealthy` condition. `None` unless the spec names a Certificate and it was read.
pub fn overall(snapshot: &Snapshot) -> Option<Verdict> {
    let named = snapshot.proxy.found()?.certificate()?;
    if is_forbidden(snapshot) {
        return Some(Verdict::Bad(forbidden(
            &named.namespace,
            snapshot.proxy.found()?.namespace(),
        )));
    }
    let Some(certificate) = snapshot.certificate.found() else {
        return missing(&named, &snapshot.certificate).map(Verdict::Bad);
    };
    let problem = match &snapshot.issuer {
        Seen::Failed(_) => return None,
        Seen::Absent | Seen::KindNotServed => Some(missing_issuer(certificate)),
        Seen::Found(issuer) => {
            let conditions = &issuer.status.conditions;
            let deadline = issuer_deadline(&issuer.metadata, conditions);
            let is_late = deadline.is_some_and(|deadline| deadline <= snapshot.now);
            is_late.then(|| unready_issuer(certificate, conditions))
        }
        Seen::NotRead | Seen::Forbidden(_) => None,
    };
    let problem = tampering::problem(snapshot).or(problem);
    Some(problem.map_or_else(|| judge(certificate, snapshot.now), Verdict::Bad))
}

pub fn is_forbidden(snapshot: &Snapshot) -> bool {
    matches!(snapshot.certificate, Seen::Forbidden(_))
        || matches!(snapshot.issuer, Seen::Forbidden(_))
}

fn forbidden(namespace: &str, ours: &str) -> Problem {
    let cause = format!(
        "The operator may not list and watch Certificates and Issuers in namespace {namespace}, so \
         it cannot tell whether renewal works."
    );
    Reason::CertificatesForbidden.problem(cause, how_to_grant(namespace, ours))
}

/// What the Certificate itself says.
pub fn judge(certificate: &Certificate, now: Timestamp) -> Verdict {
    let (name, status) = (full_name(certificate), &certificate.status);
    let said = |type_| sentence(status.conditions.get(type_).map_or("", |found| &found.message));
    let is_late = deadline(certificate).is_some_and(|deadline| deadline <= now);
    let problem = if certificate.spec.renewal.policy == "Disabled" {
        Reason::RenewalDisabled.problem(
            format!("Certificate {name} has spec.renewal.policy Disabled, so it will expire."),
            "Remove that field.",
        )
    } else if certificate.failure().is_some() {
        Reason::OrderFailed.problem(
            format!("The last order of Certificate {name} failed: {}", said("Issuing")),
            RETRY,
        )
    } else if certificate.is_issuing() && is_late {
        let since = date(status.conditions.since("Issuing", &certificate.metadata));
        Reason::IssuanceStuck.problem(
            format!("Certificate {name} has been issuing since {since}: {}", said("Issuing")),
            "Correct what it waits for, which `proxy-operator check` names.",
        )
    } else if let Some(failed) = status.last_failure_time.filter(|_| certificate.is_issuing()) {
        // Otherwise each of cert-manager's attempts would end the alert, and begin its wait again.
        Reason::OrderFailed.problem(
            format!("An order of Certificate {name} failed on {}.", date(failed)),
            "cert-manager is trying again, so wait for the result.",
        )
    } else if certificate.is_issuing() {
        return Reason::Issuing.good(format!("Certificate {name} is being issued."));
    } else if is_late {
        let state = match status.renewal_time.filter(|_| status.conditions.is_true("Ready")) {
            Some(due) => format!("was due for renewal on {}.", date(due)),
            None => format!("is not ready: {}", said("Ready")),
        };
        Reason::RenewalNotStarted.problem(
            format!("Certificate {name} {state} cert-manager has not begun to issue it."),
            "Start cert-manager, or read its log. `proxy-operator check` shows whether it runs.",
        )
    } else if let Some(due) = status.renewal_time {
        let message = format!("Certificate {name} will be renewed on {}.", date(due));
        return Reason::RenewalScheduled.good(message);
    } else {
        return Reason::Issuing.good(format!("Certificate {name} has no renewal time yet."));
    };
    Verdict::Bad(problem)
}

/// The times at which a verdict changes, although nothing in the cluster does.
pub fn deadlines(snapshot: &Snapshot) -> impl Iterator<Item = Timestamp> {
    let (certificate, issuer) = (snapshot.certificate.found(), snapshot.issuer.found());
    [
        certificate.and_then(deadline),
        certificate.and_then(overdue_at),
        issuer.and_then(|issuer| issuer_deadline(&issuer.metadata, &issuer.status.conditions)),
    ]
    .into_iter()
    .flatten()
}

/// When the certificate that it now has should have been replaced.
pub fn overdue_at(certificate: &Certificate) -> Option<Timestamp> {
    certificate.status.renewal_time?.checked_add(GRACE).ok()
}

/// By when cert-manager must have ended the issuance that is under way, or have begun the next.
fn deadline(certificate: &Certificate) -> Option<Timestamp> {
    let Certificate { metadata, status, .. } = certificate;
    match (certificate.is_issuing(), status.conditions.is_true("Ready")) {
        (true, _) => status.conditions.since("Issuing", metadata).checked_add(GRACE).ok(),
        (false, false) => status.conditions.since("Ready", metadata).checked_add(GRACE).ok(),
        (false, true) => overdue_at(certificate),
    }
}

/// By when an issuer must be ready. `None` if it is.
pub fn issuer_deadline(issuer: &ObjectMeta, conditions: &Conditions) -> Option<Timestamp> {
    let since = conditions.since("Ready", issuer);
    since.checked_add(GRACE).ok().filter(|_| !conditions.is_true("Ready"))
}

/// Why the Certificate that the spec names was not found, if that is known.
pub fn missing(named: &CertificateReference, seen: &Seen<Certificate>) -> Option<Problem> {
    let name = sanitized(&format!("{}/{}", named.namespace, named.name));
    match seen {
        Seen::Absent => Some(Reason::CertificateMissing.problem(
            format!("Certificate {name} does not exist, so nothing will renew the certificate."),
            RESTORE,
        )),
        Seen::KindNotServed => Some(Reason::CertManagerMissing.problem(
            format!("cert-manager's CRDs are gone, and Certificate {name} with them."),
            "Install cert-manager, and run `proxy-operator certificate order`.",
        )),
        Seen::NotRead | Seen::Found(_) | Seen::Forbidden(_) | Seen::Failed(_) => None,
    }
}

pub fn missing_issuer(certificate: &Certificate) -> Problem {
    let (name, issuer) = (full_name(certificate), certificate.issuer_title());
    let cause = format!("Certificate {name} names {issuer}, which does not exist.");
    Reason::IssuerMissing.problem(cause, RESTORE)
}

pub fn unready_issuer(certificate: &Certificate, conditions: &Conditions) -> Problem {
    let why = sentence(conditions.get("Ready").map_or("", |ready| &ready.message));
    Reason::IssuerNotReady.problem(
        format!("{} is not ready: {why}", certificate.issuer_title()),
        "Correct that. cert-manager must be able to reach the CA, and to trust its certificate.",
    )
}

/// The operator may not read CertificateRequests, so only the commands can say this.
pub fn unapproved(certificate: &Certificate, requests: &[CertificateRequest]) -> Option<Problem> {
    let request = certificate.newest(requests).filter(|request| request.awaits_approval());
    let name = full_name(request.filter(|_| certificate.is_issuing())?);
    Some(Reason::IssuanceStuck.problem(
        format!("CertificateRequest {name} waits for approval."),
        "If that lasts, cert-manager's own approver is off: have your approver's policy allow it.",
    ))
}

/// A condition's message, which may be empty or end in a colon.
fn sentence(message: &str) -> String {
    match sanitized(message).trim_end_matches(['.', ':']) {
        "" => "cert-manager says nothing of it.".to_owned(),
        words => format!("{words}."),
    }
}
