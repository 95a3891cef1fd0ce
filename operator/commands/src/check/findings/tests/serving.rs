//! What the API servers are given, and what they serve.

use k8s_openapi::{ByteString, api::core::v1::Secret};
use model::{
    ApiError, Handshake, Seen,
    decide::testing::{API_PEM, SHORT_LIVED_PEM, found, served},
};
use rcgen::{CertificateParams, KeyPair};
use serde_json::{Value, json};

use super::{Case, Grade::*, HOST, report};

/// A certificate for this name, and its key.
fn issue(name: &str) -> [String; 2] {
    let key = KeyPair::generate().unwrap();
    let certificate = CertificateParams::new([name.to_owned()]).unwrap().self_signed(&key).unwrap();
    [certificate.pem(), key.serialize_pem()]
}

fn holding(pair: &[String; 2]) -> Seen<Secret> {
    let [certificate, key] = pair.clone().map(|pem| ByteString(pem.into()));
    found(json!({"data": {"tls.crt": certificate, "tls.key": key}}))
}

fn named(names: Value, secret: Seen<Secret>) -> Case {
    let mut case = Case::openshift()
        .and("named", json!({"names": names, "servingCertificate": {"name": "tls"}}));
    case.named_secrets.insert("tls".to_owned(), secret);
    case
}

#[test]
fn a_named_certificates_secret_must_load_spare_api_int_and_be_served() {
    let [ours, other, wildcard] = [HOST, HOST, "*.example.com"].map(issue);
    let forbidden =
        Seen::Forbidden(ApiError { action: "list".into(), cause: "no".into(), code: Some(403) });
    for (names, secret, grade, words) in [
        (json!([HOST]), holding(&ours), Pass, "none covers"),
        (json!(["other.example"]), holding(&other), Pass, "none covers"),
        (json!([HOST]), Seen::Absent, Fail, "is missing, so API servers may fail to restart"),
        (json!([HOST]), holding(&[ours[0].clone(), String::new()]), Fail, "no private key"),
        (json!([HOST]), forbidden, Skip, "You lack the right"),
        (json!(["API-INT.example.com"]), holding(&ours), Fail, "Remove API-INT"),
        (json!([]), holding(&wildcard), Fail, "lists *.example.com"),
        (json!([HOST]), holding(&other), Fail, "not the one in Secret openshift-config/tls"),
        (json!([]), holding(&other), Fail, "not the one in Secret"),
    ] {
        let mut case = named(names, secret).unwatched();
        case.probes.certificates = Some(vec![served(&ours[0])]);
        case.expect("named-certificates", grade, words);
    }
}

#[test]
fn nothing_fails_while_the_api_has_yet_to_load_a_renewal() {
    let mut case = named(json!([HOST]), holding(&issue(HOST)));
    case = case.set("certificates", "status.notAfter", json!("2030-05-01T00:00:00Z"));
    assert_eq!(case.others(), [("certificate", Warn), ("api-servers", Warn)]);
    let for_another_name = case.set("certificates", "spec.dnsNames", json!(["shop.example"]));
    for_another_name.expect("named-certificates", Fail, "not the one in Secret");
}

#[test]
fn a_renewed_certificate_that_is_not_served_is_a_warning() {
    let case =
        Case::kubernetes().set("certificates", "status.notAfter", json!("2030-05-01T00:00:00Z"));
    case.expect("certificate", Warn, "not the one that Certificate openshift-config/api now has");
}

#[test]
fn a_node_with_another_certificate_is_a_warning_until_the_operator_has_waited_long_enough() {
    let mut case = Case::openshift();
    let nodes = case.probes.node_certificates.get_or_insert_default();
    nodes.push(("second".into(), vec![served(SHORT_LIVED_PEM)]));
    case.expect("api-servers", Warn, "served by node second (");
    report(&mut case.snapshot, "CertificateServed", "False", "OtherCertificateServed");
    case.expect("api-servers", Fail, "served by node second (");

    // The operator's word counts only for a node that does not answer here.
    for (result, grade) in [(Err("timed out".into()), Fail), (served(API_PEM).result, Pass)] {
        let handshake = Handshake { host: HOST.into(), result };
        case.probes.node_certificates = Some(vec![("second".into(), vec![handshake])]);
        case.expect("api-servers", grade, "");
    }
    let renamed = Case::openshift().set("certificates", "spec.dnsNames", json!(["shop.example"]));
    renamed.expect("api-servers", Warn, "is not for api.example.com");
}

#[test]
fn the_renewal_time_decides_if_the_api_serves_the_certificates_own() {
    let mut case =
        Case::openshift().set("certificates", "status.renewalTime", json!("2030-02-19T00:00:00Z"));
    case.snapshot.now = "2030-02-17T00:00:00Z".parse().unwrap();
    case.expect("certificate", Pass, "is valid until");
    let replaced = case.set("certificates", "status.notAfter", json!("2030-05-01T00:00:00Z"));
    replaced.expect("certificate", Fail, "should have been renewed");
}
