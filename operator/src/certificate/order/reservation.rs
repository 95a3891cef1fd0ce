//! The objects that keep the API's names for one namespace.
//!
//! Whoever can route a name at the ingress can get its certificate. And cert-manager works on one
//! Challenge for a name at a time, so anyone's pending Challenge blocks our renewal.

use proxy_common::settings::HostName;
use serde_json::{Value, json};

use crate::certificate::change::{object, with};
use crate::text::list;

pub const ROUTE: &str = "api-name-reservation";
const INGRESS_POLICY: &str = "api-name-reservation";
pub const ACME_POLICY: &str = "api-name-acme";

/// The objects that this cluster can take, and what they leave open. See [`routes`] for `held`.
pub fn for_cluster(
    namespace: &str,
    hosts: &[HostName],
    has_routes: bool,
    has_policies: bool,
    held: Option<&str>,
) -> (Vec<Value>, Option<String>) {
    const TOO_OLD: &str = "Admission policies need Kubernetes 1.30 or OpenShift 4.17. Here any \
                           namespace can block renewal with a Challenge for the name";
    let acme = acme_policy(namespace, hosts).into();
    match (has_routes, has_policies) {
        (true, true) => ([routes(namespace, hosts, held), acme].concat(), None),
        (false, true) => ([ingress_policy(namespace, hosts).into(), acme].concat(), None),
        (true, false) => (routes(namespace, hosts, held), Some(format!("{TOO_OLD}."))),
        (false, false) => {
            let open = "and claim it with an Ingress. Only a CAA record keeps its certificate ours";
            (Vec::new(), Some(format!("{TOO_OLD}, {open}.")))
        }
    }
}

/// The identities of the policies that [`for_cluster`] can give, each after its binding.
pub fn all_policies() -> impl Iterator<Item = Value> {
    [INGRESS_POLICY, ACME_POLICY].into_iter().flat_map(policy_objects).rev()
}

pub fn route_object(namespace: &str, name: &str) -> Value {
    object("route.openshift.io/v1", "Route", Some(namespace), name)
}

/// A Route for each host, as OpenShift's router gives a host to the namespace of its oldest Route.
/// `held` is the host of the Route with the plain name, which must keep it or lose its seniority.
fn routes(namespace: &str, hosts: &[HostName], held: Option<&str>) -> Vec<Value> {
    let held = held.or(hosts.first().map(HostName::as_str));
    let route = |host: &HostName| {
        let name =
            if held == Some(host.as_str()) { ROUTE.into() } else { format!("{ROUTE}.{host}") };
        let spec = json!({
            "host": host.as_str(),
            "path": "/reserved",
            "to": {"kind": "Service", "name": "none"},
            "port": {"targetPort": 80},
            "tls": {"termination": "edge"},
        });
        with(route_object(namespace, &name), json!({"spec": spec}))
    };
    hosts.iter().map(route).collect()
}

/// Refuses other namespaces an Ingress that would be given a request for one of the hosts.
fn ingress_policy(namespace: &str, hosts: &[HostName]) -> [Value; 2] {
    let wildcard = |host: &HostName| Some(format!("*.{}", host.as_str().split_once('.')?.1));
    let names = hosts.iter().map(HostName::to_string).chain(hosts.iter().filter_map(wildcard));
    let rule = Rule {
        kinds: &[("networking.k8s.io", &["ingresses"])],
        reserved: names.collect(),
        allows: "!has(object.spec.defaultBackend) && \
                 object.spec.rules.all(rule, has(rule.host) && !(rule.host in variables.reserved))",
        message: format!(
            "{} is reserved for namespace {namespace}, so each rule needs a host that does not \
             match it, and there can be no default backend",
            list(hosts)
        ),
    };
    rule.policy(INGRESS_POLICY, namespace)
}

/// Refuses other namespaces a Certificate, an Order or a Challenge for one of the hosts.
fn acme_policy(namespace: &str, hosts: &[HostName]) -> [Value; 2] {
    let rule = Rule {
        kinds: &[
            ("cert-manager.io", &["certificates"]),
            ("acme.cert-manager.io", &["orders", "challenges"]),
        ],
        reserved: hosts.iter().flat_map(|host| [host.to_string(), format!("{host}.")]).collect(),
        allows: "(object.spec.?dnsNames.orValue([]) + \
                 [object.spec.?commonName.orValue(''), object.spec.?dnsName.orValue('')])\
                 .all(name, !(name.trim().lowerAscii() in variables.reserved))",
        message: format!("{} is reserved for namespace {namespace}", list(hosts)),
    };
    rule.policy(ACME_POLICY, namespace)
}

/// The identities of a policy and its binding.
fn policy_objects(name: &str) -> [Value; 2] {
    ["ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding"]
        .map(|kind| object("admissionregistration.k8s.io/v1", kind, None, name))
}

struct Rule {
    /// API groups, each with its resources.
    kinds: &'static [(&'static str, &'static [&'static str])],
    /// Made from `HostName`s, which hold nothing that could end a CEL string.
    reserved: Vec<String>,
    /// In CEL.
    allows: &'static str,
    message: String,
}

impl Rule {
    fn policy(self, name: &str, namespace: &str) -> [Value; 2] {
        let resource_rule = |(group, resources): &(&str, &[&str])| {
            json!({
                "apiGroups": [group],
                "apiVersions": ["*"],
                "resources": resources,
                "operations": ["CREATE", "UPDATE"],
            })
        };
        let reserved = list(self.reserved.iter().map(|name| format!("'{name}'")));
        let spec = json!({
            "failurePolicy": "Fail",
            "matchConstraints": {
                "namespaceSelector": {"matchExpressions": [
                    {"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": [namespace]},
                ]},
                "resourceRules": Vec::from_iter(self.kinds.iter().map(resource_rule)),
            },
            // An object from before the policy can be deleted only if its finalizer can be removed.
            "matchConditions": [{
                "name": "spec-is-written",
                "expression": "request.operation == 'CREATE' || object.spec != oldObject.spec",
            }],
            "variables": [{"name": "reserved", "expression": format!("[{reserved}]")}],
            "validations": [{"expression": self.allows, "message": self.message, "reason": "Forbidden"}],
        });
        let binds = json!({"policyName": name, "validationActions": ["Deny"]});
        let [policy, binding] = policy_objects(name);
        [with(policy, json!({"spec": spec})), with(binding, json!({"spec": binds}))]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_old_cluster_is_told_what_stays_open() {
        let hosts = ["a.example".parse().unwrap()];
        let (objects, open) = for_cluster("home", &hosts, true, false, None);
        assert_eq!(list(objects.iter().map(|it| &it["kind"])), r#""Route""#);
        assert!(open.unwrap().ends_with("block renewal with a Challenge for the name."));
        let (objects, open) = for_cluster("home", &hosts, false, false, None);
        assert!(objects.is_empty() && open.unwrap().contains("claim it with an Ingress"));
    }

    #[test]
    fn a_route_keeps_its_host_when_the_hosts_change() {
        let hosts = ["a.example", "b.example"].map(|host| host.parse().unwrap());
        let names =
            |held| list(routes("home", &hosts, held).iter().map(|it| &it["metadata"]["name"]));
        assert_eq!(names(None), r#""api-name-reservation", "api-name-reservation.b.example""#);
        assert_eq!(
            names(Some("b.example")),
            r#""api-name-reservation.a.example", "api-name-reservation""#
        );
    }
}
