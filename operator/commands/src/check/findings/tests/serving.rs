//! What the API servers are given, and what they serve.

use model::{
    ApiError, Chain, Seen,
    decide::testing::{API_PEM, SHORT_LIVED_PEM, WILDCARD_PEM, served},
};
use serde_json::{Value, json};

use super::{Case, Grade::*, HOST};

fn named(names: Value, secret: Seen<Result<Chain, String>>) -> Case {
    let mut case = Case::openshift()
        .and("named", json!({"names": names, "servingCertificate": {"name": "tls"}}));
    case.named_secrets.insert("tls".to_owned(), secret);
    case
}

#[test]
fn a_named_certificates_secret_must_load_spare_api_int_and_be_served() {
    let holding = |pem| Seen::Found(served(pem).result);
    let forbidden =
        Seen::Forbidden(ApiError { action: "list".into(), cause: "no".into(), code: Some(403) });
    for (names, secret, grade, words) in [
        (json!([HOST]), holding(API_PEM), Pass, "none covers"),
        (json!(["other.example"]), holding(SHORT_LIVED_PEM), Pass, "none covers"),
        (json!([HOST]), Seen::Absent, Fail, "is missing, so API servers may fail to restart"),
        (json!([HOST]), Seen::Found(Err("it has no tls.key".into())), Fail, "no tls.key"),
        (json!([HOST]), forbidden, Skip, "You lack the right"),
        (json!(["API-INT.example.com"]), holding(API_PEM), Fail, "Remove API-INT"),
        (json!([]), holding(WILDCARD_PEM), Fail, "lists *.example.com"),
        (
            json!([HOST]),
            holding(SHORT_LIVED_PEM),
            Fail,
            "not the one in Secret openshift-config/tls",
        ),
        (json!([]), holding(SHORT_LIVED_PEM), Fail, "not the one in Secret"),
    ] {
        named(names, secret).expect("named-certificates", grade, words);
    }
}

#[test]
fn a_renewed_certificate_that_is_not_served_is_a_warning() {
    let case =
        Case::kubernetes().set("certificates", "status.notAfter", json!("2030-05-01T00:00:00Z"));
    case.expect("certificate", Warn, "not the one that Certificate openshift-config/api now has");
}
