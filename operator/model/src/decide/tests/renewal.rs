//! From the Certificate, the CRD and what each node serves to the conditions.

use std::time::Duration;

use jiff::SignedDuration;
use serde_json::{Value, json};

use super::{api_error, edit, message, passed, reconcile, state, status};
use crate::{
    ConditionType::{CertificateCurrent, CertificateServed, Degraded, Ready, RenewalHealthy},
    Handshake, Probes, Seen, Snapshot,
    decide::{
        status::until_next_change,
        testing::{API_PEM, SHORT_LIVED_PEM, deployed, found, served},
    },
};

const QUIET: &str = "False AsExpected";

/// A condition that has had this status since that time on the day of the snapshot, which is at noon.
fn condition(type_: &str, status: &str, since: &str) -> Value {
    let since = format!("2030-01-01T{since}:00Z");
    json!({"type": type_, "status": status, "message": "as it\nsays: ", "lastTransitionTime": since})
}

/// The Certificate has `API_PEM`, but for these fields of its status.
fn watching(changes: Value) -> Snapshot {
    let mut status = json!({
        "conditions": [condition("Ready", "True", "00:00")],
        "notAfter": "2030-03-01T00:00:00Z",
        "renewalTime": "2030-02-19T00:00:00Z",
    });
    changes.as_object().unwrap().iter().for_each(|(key, value)| status[key] = value.clone());
    let metadata = json!({"namespace": "certs", "name": "api"});
    let spec = json!({"dnsNames": ["api.example.com"], "issuerRef": {"name": "api"}});
    Snapshot {
        certificate: found(json!({"metadata": metadata, "spec": spec, "status": status})),
        issuer: issuer("True", "00:00"),
        ..deployed(json!({"certificate": metadata, "apiServesCertificate": true}))
    }
}

fn issuer(ready: &str, since: &str) -> Seen<crate::Issuer> {
    found(json!({"status": {"conditions": [condition("Ready", ready, since)]}}))
}

/// The VIP and the first node serve `API_PEM`.
fn second_node(handshake: Handshake) -> Probes {
    let nodes = vec![("first".into(), vec![served(API_PEM)]), ("second".into(), vec![handshake])];
    Probes { certificates: Some(vec![served(API_PEM)]), node_certificates: Some(nodes), ..passed() }
}

fn everywhere() -> Probes {
    second_node(served(API_PEM))
}

fn pass_time(snapshot: &mut Snapshot, minutes: i64) {
    snapshot.now += SignedDuration::from_mins(minutes);
}

#[test]
fn each_dead_renewal_is_degraded_with_cert_managers_reason() {
    let healthy = || watching(json!({}));
    let with =
        |type_, status, since| watching(json!({"conditions": [condition(type_, status, since)]}));
    let without_namespace = Snapshot {
        certificate: Seen::Forbidden(api_error(403)),
        challenges: Seen::Forbidden(api_error(403)),
        ..healthy()
    };
    let retrying = json!({"conditions": [condition("Issuing", "True", "11:59")], "lastFailureTime": "2030-01-01T10:00:00Z"});
    for (snapshot, reason, words) in [
        (Snapshot { certificate: Seen::Absent, ..healthy() }, "CertificateMissing", "certs/api"),
        (Snapshot { certificate: Seen::KindNotServed, ..healthy() }, "CertManagerMissing", "CRDs"),
        (Snapshot { issuer: Seen::Absent, ..healthy() }, "IssuerMissing", "Issuer certs/api"),
        (Snapshot { issuer: issuer("False", "11:50"), ..healthy() }, "IssuerNotReady", "it says."),
        (without_namespace, "CertificatesForbidden", "in namespace certs"),
        (with("Issuing", "False", "11:59"), "OrderFailed", "failed: as it says. cert-manager"),
        (watching(retrying), "OrderFailed", "trying again"),
        (with("Issuing", "True", "11:50"), "IssuanceStuck", "11:50 UTC: as it says."),
        (with("Ready", "False", "11:50"), "RenewalNotStarted", "is not ready: as it says."),
        (watching(json!({"renewalTime": "2030-01-01T11:50:00Z"})), "RenewalNotStarted", "was due"),
    ] {
        let status = status(&snapshot, &everywhere());
        let states = [Ready, RenewalHealthy, Degraded].map(|type_| state(&status, type_));
        assert_eq!(
            states,
            ["True ChallengePasses".into(), format!("False {reason}"), format!("True {reason}")]
        );
        assert!(message(&status, Degraded).contains(words), "{}", message(&status, Degraded));
    }
}

#[test]
fn each_step_gets_ten_minutes_and_the_controller_is_told_when_they_end() {
    for mut snapshot in [
        Snapshot { issuer: issuer("False", "11:51"), ..watching(json!({})) },
        watching(json!({"conditions": [condition("Issuing", "True", "11:51")]})),
        watching(json!({"conditions": [condition("Ready", "False", "11:51")]})),
        watching(json!({"renewalTime": "2030-01-01T11:51:00Z"})),
    ] {
        assert_eq!(state(&reconcile(&mut snapshot, &everywhere()), Degraded), QUIET);
        assert_eq!(until_next_change(&snapshot), Some(Duration::from_mins(1)));
        pass_time(&mut snapshot, 1);
        assert_ne!(state(&reconcile(&mut snapshot, &everywhere()), Degraded), QUIET);
    }
}

#[test]
fn a_challenge_gives_the_cas_words_and_counts_only_while_the_certificate_agrees() {
    let failed = json!([{
        "metadata": {"creationTimestamp": "2030-01-01T11:00:00Z"},
        "status": {"state": "invalid", "reason": "CAA forbids it"},
    }]);
    let forbidden =
        Snapshot { certificate: Seen::Forbidden(api_error(403)), ..watching(json!({})) };
    for (snapshot, degraded) in [
        (
            watching(json!({"conditions": [condition("Issuing", "False", "11:01")]})),
            "True ChallengeFailed",
        ),
        (watching(json!({})), QUIET),
        (forbidden, "True CertificatesForbidden"),
    ] {
        let snapshot = Snapshot { challenges: found(failed.clone()), ..snapshot };
        assert_eq!(state(&status(&snapshot, &everywhere()), Degraded), degraded);
    }
}

/// The alert goes by the reason, and would otherwise end and begin its wait again.
#[test]
fn a_retry_keeps_the_reason_of_the_failure() {
    let failure = |status| json!({"conditions": [condition("Issuing", status, "11:59")], "lastFailureTime": "2030-01-01T11:00:00Z"});
    let mut snapshot = watching(failure("False"));
    snapshot.challenges = found(json!([{"status": {"state": "invalid"}}]));
    assert_eq!(state(&reconcile(&mut snapshot, &everywhere()), Degraded), "True ChallengeFailed");
    snapshot.certificate = watching(failure("True")).certificate;
    snapshot.challenges = found(json!([]));
    assert_eq!(state(&reconcile(&mut snapshot, &everywhere()), Degraded), "True ChallengeFailed");
}

#[test]
fn a_missing_right_is_a_problem_and_an_object_without_a_certificate_is_none() {
    let mut snapshot = watching(json!({}));
    snapshot.certificate = Seen::Forbidden(api_error(403));
    let status = reconcile(&mut snapshot, &everywhere());
    assert_eq!(
        [RenewalHealthy, Degraded].map(|type_| state(&status, type_)),
        ["False CertificatesForbidden", "True CertificatesForbidden"]
    );

    edit(&mut snapshot, json!({}));
    snapshot.certificate = Seen::NotRead;
    assert_eq!(reconcile(&mut snapshot, &everywhere()).conditions.len(), 6);
}

#[test]
fn a_node_with_another_certificate_gets_an_hour_and_one_that_is_silent_is_ignored() {
    let silent = Handshake { host: "api.example.com".into(), result: Err("refused".into()) };
    let (stale, restarted) = (second_node(served(SHORT_LIVED_PEM)), Probes::default());
    let mut snapshot = watching(json!({}));
    for (minutes, probes, expected, degraded) in [
        (0, &second_node(silent), "True ServedEverywhere", QUIET),
        (120, &stale, "Unknown AwaitingReload", QUIET),
        (30, &restarted, "Unknown AwaitingReload", QUIET),
        (29, &stale, "Unknown AwaitingReload", QUIET),
        (1, &stale, "False OtherCertificateServed", "True OtherCertificateServed"),
        (1, &stale, "False OtherCertificateServed", "True OtherCertificateServed"),
        (1, &everywhere(), "True ServedEverywhere", QUIET),
    ] {
        pass_time(&mut snapshot, minutes);
        let status = reconcile(&mut snapshot, probes);
        assert_eq!(
            [CertificateServed, Degraded].map(|type_| state(&status, type_)),
            [expected, degraded]
        );
        let said = message(&status, CertificateServed);
        assert_eq!(
            said.contains("served by node second ("),
            !expected.starts_with("True"),
            "{said}"
        );
        if minutes == 29 {
            assert_eq!(until_next_change(&snapshot), Some(Duration::from_mins(1)));
        }
    }
}

#[test]
fn the_renewal_time_decides_while_the_api_serves_the_certificates_own() {
    // Twelve days are left, and cert-manager is to renew with ten.
    let mut snapshot = watching(json!({}));
    snapshot.now = "2030-02-17T00:00:00Z".parse().unwrap();
    let current =
        |snapshot: &mut Snapshot| state(&reconcile(snapshot, &everywhere()), CertificateCurrent);
    assert_eq!(current(&mut snapshot), "True CertificateValid");

    let renewed =
        json!({"notAfter": "2030-05-01T00:00:00Z", "renewalTime": "2030-04-21T00:00:00Z"});
    snapshot.certificate = watching(renewed).certificate;
    assert_eq!(current(&mut snapshot), "True CertificateValid", "the API needs time to reload");
    pass_time(&mut snapshot, 5);
    assert_eq!(current(&mut snapshot), "False RenewalOverdue");
}

#[test]
fn each_change_that_risks_the_served_certificate_is_degraded_at_once() {
    let (ca, account) = ("https://ca.example/dir", "https://ca.example/1");
    let ready = || condition("Ready", "True", "00:00");
    let mut gone = condition("Ready", "False", "12:00");
    gone["reason"] = "DoesNotExist".into();
    for (secret, server, uri, registered, expected, if_not_served) in [
        (ready(), "HTTPS://CA.example:443/dir", account, ready(), QUIET, QUIET),
        (gone.clone(), ca, account, ready(), "True SecretMissing", QUIET),
        (ready(), "https://other.example/dir", "other", ready(), "True IssuerChanged", QUIET),
        (
            ready(),
            ca,
            "https://ca.example/2",
            ready(),
            "True AccountChanged",
            "True AccountChanged",
        ),
        (ready(), ca, "", gone.clone(), "True IssuerNotReady", "True IssuerNotReady"),
    ] {
        for (is_served, expected) in [(true, expected), (false, if_not_served)] {
            let recorded =
                json!({"namespace": "certs", "name": "api", "server": ca, "account": account});
            let account = json!({"acme": {"uri": uri}, "conditions": [registered]});
            let snapshot = Snapshot {
                certificate: watching(json!({"conditions": [secret]})).certificate,
                issuer: found(json!({"spec": {"acme": {"server": server}}, "status": account})),
                ..deployed(json!({"certificate": recorded, "apiServesCertificate": is_served}))
            };
            assert_eq!(state(&status(&snapshot, &everywhere()), Degraded), expected);
        }
    }
}

#[test]
fn a_renewal_that_is_turned_off_is_not_healthy() {
    let mut snapshot = watching(json!({}));
    let Seen::Found(certificate) = &mut snapshot.certificate else { unreachable!() };
    certificate.spec =
        crate::decide::testing::from_json(json!({"renewal": {"policy": "Disabled"}}));
    assert_eq!(state(&status(&snapshot, &everywhere()), RenewalHealthy), "False RenewalDisabled");
}
