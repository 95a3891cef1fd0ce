//! Each row changes a healthy cluster, and gives the one finding that must then say so.

mod kubeadm;
mod reference;
mod renewal;
mod reservation;
mod serving;

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Secret;
use model::{
    PathResult, Probes, Seen, Snapshot,
    decide::testing::{API_PEM, NOW, deployed, found, from_json, served},
};
use proxy_common::probe::PathCheck;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{Finding, Grade, all, certificate_namespace, target};
use crate::{
    Reading,
    dns::Lookup,
    kubeconfig::Server,
    reading::{CertManager, Issuance, Location, Monitoring, Surroundings, Workstation},
    reservation::Claims,
};

const HOST: &str = "api.example.com";
const HOME: &str = "openshift-config";
const THUMBPRINT: &str = "AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA";

#[derive(Clone)]
struct Case {
    snapshot: Snapshot,
    probes: Probes,
    named_secrets: BTreeMap<String, Seen<Secret>>,
    /// The rest of the reading, by kind.
    objects: Value,
    certificate_namespace: Option<&'static str>,
}

fn object(namespace: &str, name: &str, mut content: Value) -> Value {
    content["metadata"]["namespace"] = namespace.into();
    content["metadata"]["name"] = name.into();
    content
}

fn certificate(namespace: &str, spec: Value) -> Value {
    let status = json!({
        "conditions": [{"type": "Ready", "status": "True"}],
        "notAfter": "2030-03-01T00:00:00Z",
        "renewalTime": "2030-01-30T00:00:00Z",
    });
    object(namespace, "api", json!({"spec": spec, "status": status}))
}

fn issuer(solvers: Value) -> Value {
    let status = json!({"conditions": [{"type": "Ready", "status": "True"}]});
    object(HOME, "api", json!({"spec": {"acme": {"solvers": solvers}}, "status": status}))
}

/// A Route, and what each router has said of it.
fn route(namespace: &str, spec: Value, routers: &[(&str, &str)]) -> Value {
    let said = routers.iter().map(|(router, admitted)| {
        let condition = json!({"type": "Admitted", "status": admitted, "message": "it is held"});
        json!({"routerName": router, "conditions": [condition]})
    });
    let metadata = json!({"creationTimestamp": "2029-06-01T00:00:00Z"});
    let status = json!({"ingress": Value::from_iter(said)});
    object(namespace, "route", json!({"metadata": metadata, "spec": spec, "status": status}))
}

fn controller(container: Value, ready: &str) -> Value {
    let status = json!({"conditions": [{"type": "Ready", "status": ready}]});
    object(
        "cert-manager",
        "controller",
        json!({"spec": {"containers": [container]}, "status": status}),
    )
}

/// As `order` and `serve` leave the HTTP01Proxy, once the operator has seen that.
fn watching(mut spec: Value) -> Snapshot {
    spec["certificate"] = json!({"namespace": HOME, "name": "api"});
    spec["apiServesCertificate"] = true.into();
    let mut snapshot = deployed(spec);
    report(&mut snapshot, "RenewalHealthy", "True", "RenewalScheduled");
    snapshot
}

fn report(snapshot: &mut Snapshot, type_: &str, status: &str, reason: &str) {
    let Seen::Found(proxy) = &mut snapshot.proxy else { unreachable!() };
    let condition = json!({"type": type_, "status": status, "reason": reason, "message": "node second (so it says)", "lastTransitionTime": NOW});
    proxy.status.conditions.insert(0, from_json(condition));
}

impl Case {
    /// OpenShift with cert-manager, forwarding, set up as the manual says.
    fn openshift() -> Self {
        let challenges = json!({"apiGroups": ["acme.cert-manager.io"], "resources": ["challenges"], "operations": ["CREATE"]});
        let objects = json!({
            "routes": [route(HOME, json!({"host": HOST}), &[("default", "True")])],
            "routers": [object("openshift-ingress-operator", "default", json!({}))],
            "certificates": [certificate(HOME, json!({"dnsNames": [HOST], "issuerRef": {"name": "api"}}))],
            "issuers": [issuer(json!([{"http01": {"ingress": {"ingressClassName": "openshift-default"}}}]))],
            "controllers": [controller(json!({}), "True")],
            "policies": [{"metadata": {"name": "reserve"}, "spec": {
                "matchConstraints": {"resourceRules": [challenges]},
                "validations": [{"expression": "object.spec.dnsName != 'api.example.com'"}],
            }}],
            "bindings": [{"spec": {"policyName": "reserve", "validationActions": ["Deny"]}}],
            "safeguard": [{}],
            "operator": [{"status": {"observedGeneration": 1, "readyReplicas": 1}}],
            "namespaceLabels": {"openshift.io/cluster-monitoring": "true"},
        });
        let probes = Probes {
            own_certificate: None,
            node_certificates: Some(vec![("first".into(), vec![served(API_PEM)])]),
            path: Some(vec![([192, 0, 2, 1].into(), PathResult::Agent(PathCheck::Passed(None)))]),
            certificates: Some(vec![served(API_PEM)]),
            cluster_proxy: None,
        };
        Self {
            snapshot: watching(json!({})),
            probes,
            named_secrets: BTreeMap::new(),
            objects,
            certificate_namespace: Some(HOME),
        }
    }

    fn kubernetes() -> Self {
        Self {
            certificate_namespace: None,
            ..Self::openshift().with("routes", json!("not served"))
        }
    }

    fn in_account_mode(mut self, account: Value) -> Self {
        let answer = match account["thumbprint"].as_str() {
            Some(thumbprint) => PathCheck::Account(thumbprint.parse().unwrap()),
            None => PathCheck::AccountPending,
        };
        self.probes.path = Some(vec![([192, 0, 2, 1].into(), PathResult::Agent(answer))]);
        Self { snapshot: watching(json!({"account": account})), ..self }
    }

    /// As it is with another ACME client.
    fn unwatched(self) -> Self {
        Self { snapshot: deployed(json!({})), ..self }
    }

    /// Replaces all objects of a kind.
    fn with(mut self, kind: &str, objects: Value) -> Self {
        self.objects[kind] = objects;
        self
    }

    fn and(mut self, kind: &str, object: Value) -> Self {
        let present = self.objects[kind].as_array().cloned().unwrap_or_default();
        self.objects[kind] = present.into_iter().chain([object]).collect();
        self
    }

    /// Sets one field, which need not exist yet, of the first object of a kind.
    fn set(mut self, kind: &str, path: &str, value: Value) -> Self {
        *path.split('.').fold(&mut self.objects[kind][0], |parent, key| &mut parent[key]) = value;
        self
    }

    fn list<T: DeserializeOwned>(&self, kind: &str) -> Seen<Vec<T>> {
        match &self.objects[kind] {
            Value::Null => Seen::Found(Vec::new()),
            Value::String(_) => Seen::KindNotServed,
            objects => found(objects.clone()),
        }
    }

    fn reading(&self) -> Reading {
        let dns = vec![Lookup {
            host: HOST.parse().unwrap(),
            addresses: [[192, 0, 2, 1].into()].into(),
            others: vec![],
        }];
        let named = self.list::<Value>("named");
        let surroundings = Surroundings {
            claims: Claims {
                routes: self.list("routes"),
                routers: self.list("routers"),
                ingresses: self.list("ingresses"),
                policies: self.list("policies"),
                bindings: self.list("bindings"),
            },
            certificates: self.list("certificates"),
            challenges: self.list("challenges"),
            proxies: self.snapshot.proxy.clone().and_then(|proxy| Seen::Found(vec![proxy])),
            operator: self.list("operator").first(),
            dnat_machine_config: self.list("machineConfigs").first(),
            cert_manager: CertManager {
                controllers: self.list("controllers"),
                leases: self.list("leases"),
                webhooks: self.list("webhooks"),
                cluster_issuers: self.list("clusterIssuers"),
            },
            monitoring: Monitoring {
                operator_namespace: found(
                    json!({"metadata": {"labels": self.objects["namespaceLabels"]}}),
                ),
                alert_rules: Seen::Found(Default::default()),
                user_workload_prometheus: Seen::Absent,
            },
            ..Surroundings::default()
        };
        Reading {
            location: Location {
                certificate_namespace: self.certificate_namespace.map(str::to_owned),
                operator_namespace: Some("proxy".into()),
                ..Location::default()
            },
            snapshot: Snapshot {
                certificate: self.list("certificates").first(),
                ..self.snapshot.clone()
            },
            issuance: Issuance {
                issuers: self.list("issuers"),
                requests: self.list("requests"),
                challenges: self.list("challenges"),
                solver_pods: self.list("solverPods"),
                ..Issuance::default()
            },
            secrets: self.named_secrets.clone(),
            safeguard: Seen::Found(Default::default()),
            safeguard_binding: self.list("safeguard").first(),
            api_server: found(
                json!({"spec": {"servingCerts": {"namedCertificates": named.items()}}}),
            ),
            control_plane: self.control_plane(),
            surroundings,
            probes: self.probes.clone(),
            workstation: Workstation {
                server: Server { name: HOST.into(), port: 6443 },
                dns,
                ..Workstation::default()
            },
            ..Reading::default()
        }
    }

    fn findings(&self) -> Vec<Finding> {
        let mut reading = self.reading();
        let target = target(&reading);
        reading.location.certificate_namespace = certificate_namespace(&reading, &target.hosts);
        all(&reading, &target).into_iter().flat_map(|section| section.findings).collect()
    }

    #[track_caller]
    fn expect(&self, check: &str, grade: Grade, words: &str) {
        let findings = self.findings();
        let found = Vec::from_iter(findings.iter().filter(|finding| finding.check == check));
        let says = |it: &Finding| {
            format!("{} {}", it.message, it.fix.as_deref().unwrap_or_default()).contains(words)
        };
        assert!(matches!(found[..], [it] if it.result == grade && says(it)), "{found:#?}");
    }

    /// The checks that do not pass.
    fn others(&self) -> Vec<(&'static str, Grade)> {
        let findings = self.findings().into_iter().filter(|it| it.result != Grade::Pass);
        findings.map(|finding| (finding.check, finding.result)).collect()
    }
}

#[test]
fn a_healthy_cluster_passes_in_each_mode() {
    assert_eq!(Case::openshift().others(), []);
    assert_eq!(Case::kubernetes().others(), [("host-claim", Grade::Skip)]);
    for account in
        [json!({"thumbprint": THUMBPRINT}), json!({"issuer": {"namespace": HOME, "name": "api"}})]
    {
        assert_eq!(Case::openshift().in_account_mode(account).others(), []);
    }
}

#[test]
fn the_chain_runs_from_dns_to_the_served_certificate() {
    let checks = Vec::from_iter(Case::openshift().findings().iter().map(|finding| finding.check));
    assert_eq!(
        checks.join(" "),
        "api platform operator alerts dns agents machine-configs path host-claim certificate-claim \
         admission-policy cert-manager issuer solver-pod solver-ingresses cluster-proxy challenges \
         renewal renewal-watch named-certificates certificate api-servers safeguard"
    );
}

#[test]
fn alerts_need_the_namespaces_label() {
    Case::openshift().with("namespaceLabels", json!({})).expect(
        "alerts",
        Grade::Warn,
        "cluster-monitoring=true",
    );
}

#[test]
fn an_operator_that_is_gone_fails_and_a_missing_safeguard_warns() {
    Case::openshift().with("operator", json!([])).expect(
        "operator",
        Grade::Fail,
        "no alert can fire",
    );
    let stopped = Case::openshift().set("operator", "status.readyReplicas", json!(0));
    stopped.expect("operator", Grade::Fail, "no ready pod");
    Case::openshift().with("safeguard", json!([])).expect(
        "safeguard",
        Grade::Warn,
        "certificate serve",
    );
}
