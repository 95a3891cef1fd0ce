//! Each object that we render has the fields that its real CRD requires. The lab's CRDs take anything.

use std::{collections::BTreeSet, fs};

use anyhow::{Context, Result};
use proxy_lab::{cluster::fixtures, json::items, workspace};
use serde_json::Value;

use super::{ORDER, SERVE, Setup, VALID};

/// By OpenShift 4.16 to 4.22, cert-manager 1.12 to 1.21 and the Prometheus Operator.
const REQUIRED: [(&str, &str); 7] = [
    ("APIServer", "/spec/servingCerts/namedCertificates/0/servingCertificate/name"),
    ("Certificate", "/spec/issuerRef/name /spec/secretName"),
    ("Issuer", "/spec/acme/privateKeySecretRef/name /spec/acme/server"),
    ("PrometheusRule", "/spec/groups/0/name /spec/groups/0/rules/0/expr"),
    ("Route", "/spec/to/kind /spec/to/name /spec/port/targetPort /spec/tls/termination"),
    (
        "SecurityContextConstraints",
        "/allowHostDirVolumePlugin /allowHostIPC /allowHostNetwork /allowHostPID /allowHostPorts \
         /allowPrivilegedContainer /allowedCapabilities /defaultAddCapabilities /priority \
         /readOnlyRootFilesystem /requiredDropCapabilities /volumes",
    ),
    ("ServiceMonitor", "/spec/endpoints /spec/selector"),
];

#[test]
fn each_rendered_object_has_what_its_kind_requires() -> Result<()> {
    let mut setup = Setup::before_order()?;
    setup.start_afresh()?;
    let kubectl = &setup.lab.kubectl;
    kubectl.define(&fixtures::MONITORING)?;
    kubectl.define(&[fixtures::SCC])?;
    let mut yaml = fs::read_to_string(workspace().join("deploy/openshift.yaml"))?;
    yaml += &setup.run(&format!("{ORDER} --forward --dry-run"))?.success("")?.stdout;
    setup.run(&format!("{ORDER} --timeout 0"))?.success("")?;
    setup.report_issued("openshift-config", VALID, None)?;
    yaml += &setup.run(&format!("{SERVE} --dry-run"))?.success("")?.stdout;

    // The API server itself judges Kubernetes' kinds and ours.
    let applied: Value =
        kubectl.feed("apply --validate=strict --dry-run=server -o json -f -", &yaml)?.parse()?;
    let is_anothers = |object: &&Value| {
        let version = object["apiVersion"].as_str().unwrap_or_default();
        version.contains('.') && !version.contains(".k8s.io/") && !version.starts_with("http01")
    };
    let mut seen = BTreeSet::new();
    for object in items(&applied["items"]).filter(is_anothers) {
        let rules = REQUIRED.iter().find(|(kind, _)| object["kind"] == *kind);
        let (kind, required) = rules.with_context(|| format!("no rules for {}", object["kind"]))?;
        for field in required.split_whitespace() {
            assert!(
                object.pointer(field).is_some_and(|value| !value.is_null()),
                "{kind} lacks {field}"
            );
        }
        seen.insert(kind);
    }
    assert_eq!(seen.len(), REQUIRED.len(), "{seen:?}");
    Ok(())
}
