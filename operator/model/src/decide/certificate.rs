//! Whether the certificate that the API serves has been renewed in time.

use jiff::{SignedDuration, Timestamp};

use super::{Verdict, renewal};
use crate::{Certificate, Handshake, Reason, Snapshot, date};

pub const DEFAULT_PORT: u16 = 6443;
const LONGEST_MARGIN: SignedDuration = SignedDuration::from_hours(14 * 24);
const FIX: &str = "Correct what `proxy-operator check` finds, then run `proxy-operator certificate \
                   renew`. Check that the API server is given that Certificate's Secret.";

/// The port of the API VIPs on which the API is served.
pub fn api_port(snapshot: &Snapshot) -> u16 {
    let given = snapshot.proxy.found().and_then(|proxy| proxy.spec.as_ref().ok()?.api_port);
    given.or_else(|| snapshot.infrastructure.found()?.api_port()).unwrap_or(DEFAULT_PORT)
}

/// If one of `ours` has this certificate, its renewal time decides.
pub fn judge(
    Handshake { host, result }: &Handshake,
    ours: &[&Certificate],
    now: Timestamp,
) -> Verdict {
    let chain = match result {
        Ok(chain) => chain,
        Err(why) => {
            let message = format!("Cannot fetch the certificate of {host}: {why}.");
            return Verdict::Unknown(Reason::HandshakeFailed, message);
        }
    };
    let subject = format!("The certificate of {host}, from {},", chain.issuer());
    let end = date(chain.not_after());
    // cert-manager renews with a third of the lifetime left, so a fifth means that it has failed.
    let margin = (chain.not_after().duration_since(chain.not_before()) / 5).min(LONGEST_MARGIN);
    let source = ours.iter().find(|certificate| certificate.has(chain));
    let deadline = source.and_then(|certificate| renewal::overdue_at(certificate));
    match chain.not_after().duration_since(now) {
        left if left.is_negative() => Verdict::Bad(
            Reason::CertificateExpired.problem(format!("{subject} expired on {end}."), FIX),
        ),
        left if deadline.map_or(left < margin, |deadline| deadline <= now) => {
            let cause = format!("{subject} should have been renewed, and expires on {end}.");
            Verdict::Bad(Reason::RenewalOverdue.problem(cause, FIX))
        }
        _ => Verdict::Good(Reason::CertificateValid, format!("{subject} is valid until {end}.")),
    }
}

/// The `CertificateCurrent` condition: the worst host decides it.
pub fn overall(handshakes: &[Handshake], ours: &[&Certificate], now: Timestamp) -> Verdict {
    let verdicts = Vec::from_iter(handshakes.iter().map(|handshake| judge(handshake, ours, now)));
    let urgency = |verdict: &&Verdict| match verdict {
        Verdict::Bad(problem) if problem.reason == Reason::CertificateExpired => 0,
        Verdict::Bad(_) => 1,
        Verdict::Unknown(..) => 2,
        Verdict::Good(..) => 3,
    };
    match verdicts.iter().min_by_key(urgency) {
        None => {
            Verdict::Unknown(Reason::NotChecked, "The certificate has not been fetched.".into())
        }
        Some(Verdict::Good(reason, _)) => {
            Verdict::Good(*reason, Vec::from_iter(verdicts.iter().map(Verdict::message)).join(" "))
        }
        Some(worst) => worst.clone(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{
        Seen,
        decide::testing::{API_PEM, SHORT_LIVED_PEM, found, served, undeployed},
    };

    fn at(time: &str) -> Timestamp {
        format!("2030-{time}:00Z").parse().unwrap()
    }

    #[test]
    fn the_margin_is_a_fifth_of_the_lifetime_and_at_most_two_weeks() {
        for (pem, now, reason) in [
            (API_PEM, "02-14T23:59", Reason::CertificateValid),
            (API_PEM, "02-15T00:01", Reason::RenewalOverdue),
            (API_PEM, "03-01T00:01", Reason::CertificateExpired),
            (SHORT_LIVED_PEM, "01-03T23:59", Reason::CertificateValid),
            (SHORT_LIVED_PEM, "01-04T00:01", Reason::RenewalOverdue),
        ] {
            assert_eq!(judge(&served(pem), &[], at(now)).reason(), reason, "{now}");
        }
        assert_eq!(
            judge(&served(API_PEM), &[], at("01-01T00:00")).message(),
            "The certificate of api.example.com, from CN=Example CA, is valid until 2030-03-01 00:00 UTC."
        );
    }

    #[test]
    fn an_overdue_host_outweighs_an_unknown_one_and_that_a_current_one() {
        let unknown = Handshake { host: "b.example.com".into(), result: Err("refused".into()) };
        let hosts = [served(API_PEM), unknown, served(SHORT_LIVED_PEM)];
        let reasons =
            [0, 1, 2, 3].map(|count| overall(&hosts[..count], &[], at("01-04T12:00")).reason());
        use Reason::*;
        assert_eq!(reasons, [NotChecked, CertificateValid, HandshakeFailed, RenewalOverdue]);
    }

    #[test]
    fn the_port_is_the_specs_or_the_urls_or_6443() {
        for (spec, url, port) in [
            (json!({"apiPort": 8443}), Some("https://api.example.com:7443"), 8443),
            (json!({}), Some("https://api.example.com:7443"), 7443),
            (json!({}), Some("https://api.example.com"), 443),
            (json!({}), None, 6443),
        ] {
            let infrastructure = url
                .map_or(Seen::KindNotServed, |url| found(json!({"status": {"apiServerURL": url}})));
            assert_eq!(api_port(&Snapshot { infrastructure, ..undeployed(spec) }), port);
        }
    }
}
