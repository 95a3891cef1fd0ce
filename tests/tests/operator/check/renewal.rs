//! What stops a renewal although the path works. These show that `check` reads each kind from a
//! real API server; the operator's unit tests have the variations.

use anyhow::Result;
use proxy_lab::{
    Agent,
    cluster::{
        ControlPlane, Kubectl, NAMESPACE, Workstation,
        cert_manager::{CERTIFICATE, CLUSTER_ISSUER, ISSUER},
        fixtures::*,
    },
    lan::{API_NAME, API_VIPS},
};
use serde_json::{Value, json};

use super::{HOME, delete, list_of, route, solver_ingress, working_cluster};

const THUMBPRINT: &str = "AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA";

fn native(api_version: &str, kind: &str, namespace: &str, name: &str, spec: Value) -> Value {
    let metadata = json!({"namespace": namespace, "name": name});
    json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec})
}

fn within(kind: Kind, namespace: &str, name: &str, spec: Value, status: Value) -> Value {
    kind.object(name, json!({"metadata": {"namespace": namespace}, "spec": spec, "status": status}))
}

fn ready(status: &str) -> Value {
    let since = "2020-01-01T00:00:00Z";
    json!({"conditions": [{"type": "Ready", "status": status, "message": "the CA is down", "lastTransitionTime": since}]})
}

fn issuer(kind: Kind, class: &str, is_ready: &str) -> Value {
    let solver = json!({"http01": {"ingress": {"ingressClassName": class}}});
    within(kind, HOME, "api", json!({"acme": {"solvers": [solver]}}), ready(is_ready))
}

fn certificate(namespace: &str, issuer_kind: &str) -> Value {
    let spec = json!({"dnsNames": [API_NAME], "issuerRef": {"name": "api", "kind": issuer_kind}});
    within(CERTIFICATE, namespace, "api", spec, json!({"renewalTime": "2100-01-01T00:00:00Z"}))
}

fn challenge(namespace: &str, name: &str, host: &str, state: &str) -> Value {
    let status = json!({"state": state, "processing": state == "pending"});
    within(CHALLENGE, namespace, name, json!({"dnsName": host}), status)
}

/// Each of cert-manager's controllers holds one.
fn lease(renewed: &str) -> Value {
    let spec = json!({"renewTime": format!("{renewed}-01-01T00:00:00.000000Z"), "leaseDurationSeconds": 60});
    native("coordination.k8s.io/v1", "Lease", "kube-system", "cert-manager-controller", spec)
}

fn binding(action: &str) -> Value {
    let spec = json!({"policyName": "reserve", "validationActions": [action]});
    native(
        "admissionregistration.k8s.io/v1",
        "ValidatingAdmissionPolicyBinding",
        "",
        "reserve",
        spec,
    )
}

fn named_certificate(secret: &str) -> Value {
    let entry = json!({"names": [API_NAME], "servingCertificate": {"name": secret}});
    API_SERVER.object("cluster", json!({"spec": {"servingCerts": {"namedCertificates": [entry]}}}))
}

fn healthy() -> Vec<Value> {
    // It lets the name through in upper case, which one of the rows makes use of.
    let rule = json!({"apiGroups": ["acme.cert-manager.io"], "apiVersions": ["v1"], "resources": ["challenges"], "operations": ["CREATE"]});
    let policy = json!({
        "matchConstraints": {"resourceRules": [rule]},
        "validations": [{"expression": format!("request.namespace == '{HOME}' || object.spec.dnsName != '{API_NAME}'")}],
    });
    vec![
        route(HOME, "reservation"),
        issuer(ISSUER, "openshift-default", "True"),
        issuer(CLUSTER_ISSUER, "openshift-default", "True"),
        certificate(HOME, "Issuer"),
        lease("2100"),
        native(
            "admissionregistration.k8s.io/v1",
            "ValidatingAdmissionPolicy",
            "",
            "reserve",
            policy,
        ),
        binding("Deny"),
        named_certificate("served"),
        MONITORING[0].object("http01-proxy-operator", json!({})),
    ]
}

/// Applies each row's objects, and undoes that. Returns the rows whose finding was not the only one.
fn wrong_rows(
    kubectl: &Kubectl,
    workstation: &Workstation,
    rows: &[(Value, &str, &str)],
) -> Result<Vec<String>> {
    let mut wrong = Vec::new();
    for (object, expected, words) in rows {
        kubectl.apply(object)?;
        let mut findings = workstation.findings("")?;
        findings.retain(|it| it.starts_with("fail") || it.starts_with("warn"));
        let is_right = match findings.as_slice() {
            [only] => only.starts_with(&format!("{expected}: ")) && only.contains(words),
            others => others.is_empty() && *expected == "nothing",
        };
        if !is_right {
            wrong.push(format!("expected {expected} with {words:?}, and found {findings:?}"));
        }
        let is_same = |it: &Value| {
            ["/kind", "/metadata/name", "/metadata/namespace"]
                .iter()
                .all(|at| it.pointer(at) == object.pointer(at))
        };
        match healthy().into_iter().find(is_same) {
            Some(original) => kubectl.apply(&original)?,
            None => delete(kubectl, object)?,
        }
    }
    Ok(wrong)
}

#[test]
fn each_fault_is_found_at_rest_and_a_healthy_cluster_passes_in_each_mode() -> Result<()> {
    let (lab, workstation, mut agent, _ingress) = working_cluster()?;
    let (kubectl, api) = (&lab.kubectl, &lab.control_plane);
    kubectl.run(&format!("label namespace {NAMESPACE} openshift.io/cluster-monitoring=true"))?;
    kubectl.define(&[
        API_SERVER,
        CERTIFICATE,
        CHALLENGE,
        CLUSTER_ISSUER,
        INGRESS_CONTROLLER,
        ISSUER,
        MACHINE_CONFIG,
        MONITORING[0],
        PROXY,
        ROUTE,
    ])?;
    let names = format!("DNS:{API_NAME},IP:{}", ControlPlane::ADDRESS);
    let (served, key) = api.issue("ca", &names, ["-1day", "90days"])?;
    api.replace("serving.pem", format!("{served}{key}").as_bytes())?;
    kubectl.apply(&tls_secret(HOME, "served", &served, &key))?;
    for (secret, name) in [("other", API_NAME), ("wildcard", "*.cluster.example")] {
        let (certificate, key) = api.issue("ca", &format!("DNS:{name}"), ["-1day", "90days"])?;
        kubectl.apply(&tls_secret(HOME, secret, &certificate, &key))?;
        kubectl.apply(&tls_secret(HOME, "mismatched", &served, &key))?;
    }
    kubectl.apply(&list_of(healthy()))?;
    let unwatched = workstation.findings("")?.concat();
    assert!(unwatched.contains("warn renewal-watch: "), "{unwatched}");
    kubectl.set(json!({"certificate": {"namespace": HOME, "name": "api"}}))?;
    workstation.expect_failures("", &[])?;
    let (_, report) = workstation.check("")?;

    let mut rejected = route(HOME, "reservation");
    rejected["status"]["ingress"][0]["conditions"][0]["status"] = "False".into();
    let mut unserved = route(HOME, "reservation");
    unserved["status"] = json!({"ingress": []});
    let mut wildcard = route("default", "wildcard");
    wildcard["spec"] = json!({"host": "any.cluster.example", "wildcardPolicy": "Subdomain"});
    let mut refused = challenge(HOME, "ours", API_NAME, "pending");
    refused["status"]["reason"] = "exceeded quota: none".into();
    let forwarding_faults = [(
        solver_ingress(HOME, "Prefix", "openshift-default"),
        "fail solver-ingresses",
        "no Route",
    )];
    let faults = [
        (
            challenge("default", "rival", &API_NAME.to_uppercase(), "pending"),
            "fail challenges",
            "default/rival is for",
        ),
        (challenge(HOME, "ours", API_NAME, "invalid"), "fail challenges", "1 to 32 hours"),
        (certificate("default", "Issuer"), "fail certificate-claim", "default/api"),
        (certificate(HOME, "ClusterIssuer"), "fail certificate-claim", "Every namespace"),
        (binding("Audit"), "warn admission-policy", "No admission policy"),
        (lease("2020"), "fail cert-manager", "not running"),
        (issuer(ISSUER, "openshift-default", "False"), "fail issuer", "the CA is down"),
        (refused, "fail solver-pod", "exceeded quota"),
        (rejected, "fail host-claim", "has rejected"),
        (unserved, "fail host-claim", "No router has admitted"),
        (wildcard, "fail host-claim", "wildcard Route default/wildcard"),
        (named_certificate("missing"), "fail named-certificates", "may fail to restart"),
        (named_certificate("mismatched"), "fail named-certificates", "key does not match"),
        (named_certificate("wildcard"), "fail named-certificates", "lists *.cluster.example"),
        (named_certificate("other"), "fail named-certificates", "not the one in Secret"),
    ];
    let mut wrong = wrong_rows(kubectl, &workstation, &forwarding_faults)?;
    wrong.extend(wrong_rows(kubectl, &workstation, &faults)?);

    // From here on cert-manager has a pod, which lacks proxy variables.
    let containers = json!({"containers": [{"name": "controller", "image": "example"}]});
    let mut pod = native("v1", "Pod", "default", "cert-manager", containers);
    pod["metadata"]["labels"] = json!({"app.kubernetes.io/name": "cert-manager", "app.kubernetes.io/component": "controller"});
    kubectl.run("create serviceaccount default -n default")?;
    kubectl.apply(&pod)?;
    kubectl.patch(
        "pod/cert-manager -n default --subresource status",
        &json!({"status": ready("True")}),
    )?;
    let proxy = (cluster_proxy("http://192.0.2.20:3128", ""), "nothing", "");
    wrong.extend(wrong_rows(kubectl, &workstation, &[proxy])?);
    assert!(wrong.is_empty(), "{wrong:#?}");
    assert!(report.ends_with("\n19 passed, 0 failed, 3 skipped\n"), "{report}");

    agent.daemon.stop()?;
    let _agent = Agent::start(&lab.site.node, &format!("--account {THUMBPRINT}"))?;
    kubectl.set(json!({"account": {"thumbprint": THUMBPRINT}, "apiVIPs": API_VIPS[..1]}))?;
    let harmless = (list_of(forwarding_faults.map(|(object, ..)| object)), "nothing", "");
    let (succeeded, report) = workstation.check("")?;
    assert!(succeeded && report.ends_with("\n18 passed, 0 failed, 3 skipped\n"), "{report}");
    assert_eq!(wrong_rows(kubectl, &workstation, &[harmless])?, [""; 0]);
    Ok(())
}
