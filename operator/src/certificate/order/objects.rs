//! The objects that get the certificate: the proxy's, and cert-manager's.

use k8s_openapi::ByteString;
use proxy_common::settings::HostName;
use serde_json::{Value, json};

use crate::{
    api::{self, ManagementState},
    certificate::{
        change::{object, with},
        setup::{NAME, REPLACES, Setup},
    },
    cli::certificate::Order,
    kinds::cert_manager::{SOLVER_LABEL, SOLVER_PORT},
    names,
    text::strings,
};

const ACCOUNT_SECRET: &str = "api-acme-account";
/// The class of the solver's Ingress in account mode. Nothing is meant to serve it.
pub const NO_CLASS: &str = "none";

/// Lets the operator learn the account's thumbprint from the Issuer's Challenges.
pub fn challenge_role(namespace: &str, operator_namespace: &str) -> [Value; 2] {
    let (group, name) = ("rbac.authorization.k8s.io", names::CHALLENGE_ROLE);
    let rbac = |kind| object(&format!("{group}/v1"), kind, Some(namespace), name);
    let rule = json!({
        "apiGroups": ["acme.cert-manager.io"],
        "resources": ["challenges"],
        "verbs": ["list", "watch"],
    });
    let binding = json!({
        "roleRef": {"apiGroup": group, "kind": "Role", "name": name},
        "subjects": [{"kind": "ServiceAccount", "namespace": operator_namespace, "name": names::OPERATOR}],
    });
    [with(rbac("Role"), json!({"rules": [rule]})), with(rbac("RoleBinding"), binding)]
}

/// Lets the ingress reach the solver where a namespace denies by default, as `openshift-config`
/// does from OpenShift 4.22. Routers on the host's network match no selector, so it names no source.
pub fn solver_policy(namespace: &str) -> Value {
    let spec = json!({
        "podSelector": {"matchLabels": {SOLVER_LABEL: "true"}},
        "policyTypes": ["Ingress"],
        "ingress": [{"ports": [{"protocol": "TCP", "port": SOLVER_PORT}]}],
    });
    let policy =
        object("networking.k8s.io/v1", "NetworkPolicy", Some(namespace), "http01-proxy-solver");
    with(policy, json!({"spec": spec}))
}

pub fn proxy(group: &str, namespace: &str, setup: &Setup, options: &Order) -> Value {
    let issuer =
        json!({"issuer": {"namespace": setup.namespace, "name": NAME}, "thumbprint": null});
    let mut spec = json!({"account": (!options.forward).then_some(issuer)});
    match setup.proxy.as_ref().map(|proxy| &proxy.spec) {
        None => spec["mode"] = "DefaultDeployment".into(),
        Some(Ok(old)) if old.management_state != ManagementState::Managed => {
            spec["managementState"] = json!(ManagementState::Managed);
        }
        Some(_) => {}
    }
    for (field, given) in [
        ("hosts", strings(&options.hosts)),
        ("apiVIPs", strings(&options.api_vips)),
        ("ingressVIPs", strings(&options.ingress_vips)),
    ] {
        if !given.is_empty() {
            spec[field] = given.into();
        }
    }
    let api_version = api::resource(group).api_version;
    with(object(&api_version, api::KIND, Some(namespace), api::NAME), json!({"spec": spec}))
}

/// Their identities.
pub fn certificate_and_issuer(namespace: &str) -> [Value; 2] {
    ["Certificate", "Issuer"].map(|kind| object("cert-manager.io/v1", kind, Some(namespace), NAME))
}

/// What the Issuer needs besides the command line.
pub struct IssuerSettings {
    /// `None` in account mode.
    pub ingress_class: Option<String>,
    pub ca_bundle: Option<ByteString>,
    /// The serial number of a certificate from another CA, which must be replaced.
    pub replaces: Option<String>,
}

/// Whatever the command line leaves out stays as it is, unless it belongs to a CA that we leave.
pub fn issuer(setup: &Setup, options: &Order, settings: &IssuerSettings) -> Value {
    let ingress = match &settings.ingress_class {
        Some(class) => json!({"ingressClassName": class, "serviceType": "ClusterIP"}),
        // Agents answer, but cert-manager insists on a solver. This one starts no pod.
        None => json!({
            "ingressClassName": NO_CLASS,
            "serviceType": "ClusterIP",
            "podTemplate": {"spec": {"nodeSelector": {"http01-proxy/never": "true"}}},
        }),
    };
    let mut acme = json!({"solvers": [{"http01": {"ingress": ingress}}]});
    let server = json!(options.server.to_string());
    match setup.issuer.as_ref().and_then(|issuer| issuer.spec.acme.as_ref()) {
        None => {
            acme = with(
                acme,
                json!({"server": server, "privateKeySecretRef": {"name": ACCOUNT_SECRET}}),
            )
        }
        Some(old) if old.server.parse().as_ref() != Ok(&options.server) => {
            let of_the_old_ca =
                json!({"caBundle": null, "externalAccountBinding": null, "skipTLSVerify": null});
            acme = with(with(acme, of_the_old_ca), json!({"server": server}));
        }
        Some(_) => {}
    }
    if let Some(email) = &options.email {
        acme["email"] = json!(email);
    }
    if let Some(bundle) = &settings.ca_bundle {
        acme = with(acme, json!({"caBundle": bundle, "skipTLSVerify": null}));
    }
    if let (Some(id), Some(secret)) = (&options.eab_key_id, &options.eab_secret) {
        let key = json!({"name": secret, "key": options.eab_secret_key});
        acme["externalAccountBinding"] = json!({"keyID": id, "keySecretRef": key});
    }
    let [_, mut issuer] = certificate_and_issuer(&setup.namespace);
    if let Some(serial_number) = &settings.replaces {
        issuer["metadata"]["annotations"] = json!({REPLACES: serial_number});
    }
    with(issuer, json!({"spec": {"acme": acme}}))
}

pub fn certificate(setup: &Setup, hosts: &[HostName]) -> Value {
    let mut issuer = json!({"name": NAME});
    if setup.certificate.as_ref().is_some_and(|old| !old.spec.issuer_ref.is_issuer()) {
        issuer = with(issuer, json!({"kind": "Issuer", "group": "cert-manager.io"}));
    }
    let spec =
        json!({"secretName": setup.secret_name(), "dnsNames": strings(hosts), "issuerRef": issuer});
    let [certificate, _] = certificate_and_issuer(&setup.namespace);
    with(certificate, json!({"spec": spec}))
}
