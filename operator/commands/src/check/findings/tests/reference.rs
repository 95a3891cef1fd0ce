//! What the real cert-manager and OpenShift's router wrote. Each file's name gives its state.

use std::{env, fs};

use serde_json::{Value, json};

use super::{Case, Grade::*, HOME, HOST};

#[test]
#[ignore = "needs other projects' objects: see docs/contributing.md"]
fn each_recorded_state_is_read_as_its_name_says() {
    let dir = env::var("REFERENCE_DIR").expect("set REFERENCE_DIR");
    let read = |name: &str| {
        let text = fs::read_to_string(format!("{dir}/cert-manager/objects/{name}.yaml")).unwrap();
        // Where a file has several objects, the first is the one that `check` reads.
        let first = text.split("\n---\n").next().unwrap();
        let file: Value =
            serde_saphyr::from_str(&first.replace("api.cluster.example", HOST)).unwrap();
        file.get("items").cloned().unwrap_or(json!([file]))
    };
    for (file, kind, check, grade, words) in [
        ("certificate-ready", "certificates", "renewal", Pass, "will be renewed"),
        ("certificate-ready-server-side-apply", "certificates", "renewal", Pass, "will be renewed"),
        ("certificate-renewing", "certificates", "renewal", Skip, "is being issued"),
        ("certificate-awaiting-approval", "certificates", "renewal", Skip, "is being issued"),
        ("certificate-failed", "certificates", "renewal", Fail, "last order"),
        ("certificate-failed-server-side-apply", "certificates", "renewal", Fail, "last order"),
        ("order-errored-with-its-certificate", "certificates", "renewal", Fail, "last order"),
        ("issuer-ready", "issuers", "issuer", Pass, "is ready"),
        ("challenge-valid", "challenges", "challenges", Pass, "No Challenge"),
        ("challenge-pending", "challenges", "challenges", Pass, "is pending"),
        ("challenge-unscheduled", "challenges", "challenges", Pass, "is new"),
        ("challenge-pod-refused", "challenges", "challenges", Pass, "exceeded quota"),
        ("challenge-pending-tenant", "challenges", "challenges", Fail, "Challenge tenant/"),
        ("challenge-invalid", "challenges", "challenges", Fail, "connection refused"),
        ("routes-admitted", "routes", "host-claim", Pass, "api-name-reservation holds"),
        ("reservation-rejected", "routes", "host-claim", Fail, "has rejected"),
        ("reservation-unserved", "routes", "host-claim", Fail, "No router has admitted"),
    ] {
        let mut case = Case::openshift()
            .with("certificates", read("certificate-renewing"))
            .with(kind, read(file));
        // It is the moment at which the object was created, and the API serves nothing newer.
        case.snapshot.now =
            super::from_json(read(file)[0]["metadata"]["creationTimestamp"].clone());
        case.probes.certificates = None;
        case.expect(check, grade, words);
    }
    let mut unapproved = Case::openshift()
        .with("certificates", read("certificate-awaiting-approval"))
        .with("requests", read("request-unapproved"));
    unapproved.snapshot.now = "2026-12-29T03:50:45Z".parse().unwrap();
    unapproved.expect("renewal", Fail, "CertificateRequest openshift-config/api-p67dc waits");
    for (namespace, ingress, routes, grade) in [
        (HOME, "solver-ingress", "routes-admitted", Pass),
        ("tenant", "solver-ingress-rejected", "route-rejected", Fail),
    ] {
        let mut case =
            Case::openshift().with("ingresses", read(ingress)).with("routes", read(routes));
        case.certificate_namespace = Some(namespace);
        case.expect(
            "solver-ingresses",
            grade,
            if grade == Fail { "No router has admitted" } else { "" },
        );
    }
}
