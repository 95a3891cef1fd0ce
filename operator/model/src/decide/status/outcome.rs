//! The conditions that watch the outcome: whether the certificate is renewed, and then served.

use jiff::{SignedDuration, Timestamp};

use super::{Pass, copier, stored::stored};
use crate::{
    Certificate,
    ConditionType::{self, CertificateCurrent, CertificateServed, Degraded, RenewalHealthy},
    Problem, Reason, Status, Truth, Verdict,
    decide::{certificate, challenges, renewal, served},
};

/// How long the API may take to load a renewed Secret, and the operator to see that.
const RELOAD: SignedDuration = SignedDuration::from_mins(5);

pub struct CertificateConditions {
    /// These three exist only where the spec asks for them.
    renewal: Option<Verdict>,
    copier: Option<Verdict>,
    served: Option<Verdict>,
    current: Verdict,
    challenge: Option<Verdict>,
}

impl CertificateConditions {
    pub fn of(pass: &Pass, earlier: Option<&Status>) -> Self {
        let Pass { snapshot, .. } = pass;
        let is_named = snapshot.proxy.found().is_some_and(|proxy| proxy.certificate().is_some());
        let renewal = renewal::overall(snapshot);
        let served = certificate_served(pass);
        Self {
            renewal: renewal.or_else(|| stored(earlier, RenewalHealthy)).filter(|_| is_named),
            current: certificate_current(pass, served.as_ref(), earlier),
            served,
            copier: copier::condition(snapshot),
            challenge: challenge_problem(pass, earlier),
        }
    }

    /// What makes `Degraded` true, with a cause before its effects.
    pub fn problem(&self) -> Option<&Problem> {
        let challenge = self.challenge.as_ref().and_then(Verdict::problem);
        let renewal = match &self.renewal {
            None | Some(Verdict::Unknown(..)) => challenge,
            // A Challenge has the CA's own words, which the Certificate lacks.
            Some(Verdict::Bad(
                failing @ Problem { reason: Reason::OrderFailed | Reason::IssuanceStuck, .. },
            )) => challenge.or(Some(failing)),
            Some(renewal) => renewal.problem(),
        };
        let effects = self.copier.iter().chain(&self.served).chain([&self.current]);
        renewal.or(effects.flat_map(Verdict::problem).next())
    }

    pub fn conditions(self) -> impl Iterator<Item = (ConditionType, Verdict)> {
        let all = [
            (CertificateCurrent, Some(self.current)),
            (RenewalHealthy, self.renewal),
            (CertificateServed, self.served),
            (ConditionType::CopierReady, self.copier),
        ];
        all.into_iter().filter_map(|(type_, verdict)| Some((type_, verdict?)))
    }
}

/// When a wait for the API servers or the copier turns into a problem.
pub fn deadlines(status: &Status) -> impl Iterator<Item = Timestamp> {
    let since = awaiting_since(status).into_iter();
    let ends =
        since.flat_map(|since| [RELOAD, served::ROLLOUT].map(|time| since.checked_add(time)));
    ends.flatten().chain(copier::deadline(status))
}

/// The condition is unknown only while it waits, so its own time outlasts a restart of the operator.
fn awaiting_since(status: &Status) -> Option<Timestamp> {
    status.state(CertificateServed).filter(|(truth, _)| *truth == Truth::Unknown)?;
    Some(status.condition(CertificateServed)?.last_transition_time.0)
}

fn has_waited(pass: &Pass, time: SignedDuration) -> bool {
    let since = pass.snapshot.proxy.found().and_then(|proxy| awaiting_since(&proxy.status));
    since.is_some_and(|since| pass.snapshot.now.duration_since(since) >= time)
}

fn certificate_served(pass: &Pass) -> Option<Verdict> {
    let proxy = pass.snapshot.proxy.found().filter(|_| served::is_wanted(pass.snapshot))?;
    let before = stored(Some(&proxy.status), CertificateServed);
    let was_false = before.as_ref().and_then(Verdict::problem).is_some();
    match served::judge(pass.snapshot, pass.probes) {
        Some(Verdict::Bad(problem)) if !was_false && !has_waited(pass, served::ROLLOUT) => {
            let message = format!("{} That is usual just after a change.", problem.cause);
            Some(Reason::AwaitingReload.unknown(message))
        }
        verdict => verdict.or(before),
    }
}

fn certificate_current(pass: &Pass, served: Option<&Verdict>, earlier: Option<&Status>) -> Verdict {
    let Pass { snapshot, probes, .. } = pass;
    let handshakes = probes.certificates.as_deref().unwrap_or_default();
    let ours = Vec::from_iter(snapshot.certificate.found());
    let verdict = certificate::overall(handshakes, &ours, snapshot.now);
    // Just after a renewal, the old certificate has no renewal time left to be judged by.
    let is_reloading = verdict.reason() == Reason::RenewalOverdue
        && served.is_some_and(|served| served.truth() == Truth::Unknown)
        && !has_waited(pass, RELOAD);
    let before = stored(earlier, CertificateCurrent);
    before.filter(|_| probes.certificates.is_none() || is_reloading).unwrap_or(verdict)
}

/// The served certificate can show that a failure is past, so this waits for the handshakes.
fn challenge_problem(pass: &Pass, earlier: Option<&Status>) -> Option<Verdict> {
    let before = |reasons: &[Reason]| {
        stored(earlier, Degraded).filter(|degraded| reasons.contains(&degraded.reason()))
    };
    let Some(handshakes) = &pass.probes.certificates else {
        return before(&[Reason::ChallengeFailed, Reason::ChallengeStuck]);
    };
    let ours = pass.snapshot.challenges.items();
    let problem = challenges::problem(ours, pass.snapshot, handshakes);
    // cert-manager deletes a failed Challenge when it tries again.
    let is_retrying = pass.snapshot.certificate.found().is_some_and(Certificate::is_issuing);
    let deleted = before(&[Reason::ChallengeFailed]).filter(|_| is_retrying);
    problem.map(Verdict::Bad).or(deleted)
}
