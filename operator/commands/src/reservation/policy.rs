//! An admission policy that refuses other namespaces the objects that name a reserved host.

use cluster::Query;
use k8s_openapi::api::admissionregistration::v1::NamedRuleWithOperations;
use kube::ResourceExt;
use model::list;
use proxy_common::settings::HostName;
use serde_json::json;

use super::{Binding, Claims, Policy};
use crate::{Result, Write, listed};

pub struct Rule {
    /// API groups, each with its resources.
    pub kinds: &'static [(&'static str, &'static [&'static str])],
    /// Made from `HostName`s, which hold nothing that could end a CEL string.
    pub reserved: Vec<String>,
    /// In CEL.
    pub allows: &'static str,
    pub message: String,
}

pub fn expressions(policy: &Policy) -> impl Iterator<Item = &String> {
    policy.spec.iter().flat_map(|spec| {
        let variables = spec.variables.iter().flatten().map(|variable| &variable.expression);
        spec.validations.iter().flatten().map(|check| &check.expression).chain(variables)
    })
}

impl Rule {
    /// A policy of this name that exempts `namespace`, and its binding.
    pub fn enforce(self, name: &str, namespace: &str) -> [Write; 2] {
        let rules = self.kinds.iter().map(|(group, resources)| {
            json!({
                "apiGroups": [group],
                "apiVersions": ["*"],
                "resources": resources,
                "operations": ["CREATE", "UPDATE"],
                "scope": "*",
            })
        });
        let others = json!({"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": [namespace]});
        let reserved = list(self.reserved.iter().map(|name| format!("'{name}'")));
        let spec = json!({
            "failurePolicy": "Fail",
            "matchConstraints": {
                "namespaceSelector": {"matchExpressions": [others]},
                "resourceRules": Vec::from_iter(rules),
            },
            // An object from before the policy can be deleted only if its finalizer can be removed.
            "matchConditions": [{
                "name": "spec-is-written",
                "expression": "request.operation == 'CREATE' || object.spec != oldObject.spec",
            }],
            "variables": [{"name": "reserved", "expression": format!("[{reserved}]")}],
            "validations": [{"expression": self.allows, "message": self.message, "reason": "Forbidden"}],
        });
        [Write::new(Query::<Policy>::named(name), json!({"spec": spec})), binding(name)]
    }
}

/// Has the API enforce the policy of this name.
pub fn binding(name: &str) -> Write {
    let spec = json!({"policyName": name, "validationActions": ["Deny"]});
    Write::new(Query::<Binding>::named(name), json!({"spec": spec}))
}

/// A policy that keeps this resource from `host`. We do not evaluate CEL: a policy counts
/// if it is enforced, covers new objects, and has the host as a string in one of its expressions.
pub fn reserving<'a>(
    Claims { policies, bindings, .. }: &'a Claims,
    group: &str,
    resource: &str,
    host: &HostName,
) -> Result<Option<&'a Policy>> {
    let has = |list: &Option<Vec<String>>, wanted| {
        list.iter().flatten().any(|item| item == wanted || item == "*")
    };
    let covers_new_objects = |rule: &NamedRuleWithOperations| {
        has(&rule.api_groups, group)
            && has(&rule.resources, resource)
            && has(&rule.operations, "CREATE")
    };
    let names_host = |policy: &&Policy| {
        let constraints = policy.spec.iter().flat_map(|spec| &spec.match_constraints);
        let mut rules = constraints.flat_map(|constraints| &constraints.resource_rules).flatten();
        let mut strings = expressions(policy).flat_map(|cel| cel.split(['\'', '"']));
        rules.any(covers_new_objects) && strings.any(|string| string == host.as_str())
    };
    let specs = listed(bindings)?.iter().flat_map(|binding| &binding.spec);
    let denying = specs.filter(|spec| has(&spec.validation_actions, "Deny"));
    let enforced = Vec::from_iter(denying.flat_map(|spec| spec.policy_name.clone()));
    let mut naming = listed(policies)?.iter().filter(names_host);
    Ok(naming.find(|policy| enforced.contains(&policy.name_any())))
}

/// The namespace that our policy exempts, unless someone has added another.
pub fn reserved_for(policy: &Policy) -> Option<String> {
    let selector = policy.spec.clone()?.match_constraints?.namespace_selector?;
    let [only] = selector.match_expressions?.try_into().ok()?;
    let [namespace] = only.values?.try_into().ok()?;
    Some(namespace)
}
