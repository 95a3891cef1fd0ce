//! An admission policy that refuses other namespaces the objects that name a reserved host.

use cluster::Query;
use k8s_openapi::{
    api::admissionregistration::v1::{
        MatchCondition, NamedRuleWithOperations, Validation, Variable,
    },
    apimachinery::pkg::apis::meta::v1::LabelSelectorRequirement,
};
use model::{list, strings};

use super::{Binding, Policy, Request};
use crate::{Change, FilteredQuery};

pub struct Rule {
    /// API groups, each with its resources.
    pub kinds: &'static [(&'static str, &'static [&'static str])],
    /// Made from `HostName`s, which hold nothing that could end a CEL string.
    pub reserved: Vec<String>,
    /// In CEL.
    pub allows: &'static str,
    pub message: String,
}

pub fn sources() -> [FilteredQuery<'static>; 2] {
    [Query::<Policy>::all().into(), Query::<Binding>::all().into()]
}

pub fn expressions(policy: &Policy) -> impl Iterator<Item = &String> {
    policy.spec.iter().flat_map(|spec| {
        let variables = spec.variables.iter().flatten().map(|variable| &variable.expression);
        spec.validations.iter().flatten().map(|check| &check.expression).chain(variables)
    })
}

impl Rule {
    /// A policy of this name, and its binding.
    pub fn enforce(self, name: &str, request: &Request) -> [Change; 2] {
        let mut policy = Policy::default();
        let spec = policy.spec.insert(Default::default());
        spec.failure_policy = Some("Fail".into());
        let constraints = spec.match_constraints.insert(Default::default());
        let others = LabelSelectorRequirement {
            key: "kubernetes.io/metadata.name".into(),
            operator: "NotIn".into(),
            values: Some(strings([request.namespace])),
        };
        constraints.namespace_selector.insert(Default::default()).match_expressions =
            Some(vec![others]);
        let rules = self.kinds.iter().map(|(group, resources)| NamedRuleWithOperations {
            api_groups: Some(strings([group])),
            api_versions: Some(strings(["*"])),
            resources: Some(strings(*resources)),
            operations: Some(strings(["CREATE", "UPDATE"])),
            ..Default::default()
        });
        constraints.resource_rules = Some(rules.collect());
        // An object from before the policy can be deleted only if its finalizer can be removed.
        let expression = "request.operation == 'CREATE' || object.spec != oldObject.spec".into();
        spec.match_conditions =
            Some(vec![MatchCondition { name: "spec-is-written".into(), expression }]);
        let expression =
            format!("[{}]", list(self.reserved.iter().map(|name| format!("'{name}'"))));
        spec.variables = Some(vec![Variable { name: "reserved".into(), expression }]);
        spec.validations = Some(vec![Validation {
            expression: self.allows.into(),
            message: Some(self.message),
            message_expression: None,
            reason: Some("Forbidden".into()),
        }]);

        let mut binding = Binding::default();
        let spec = binding.spec.insert(Default::default());
        (spec.policy_name, spec.validation_actions) = (Some(name.into()), Some(strings(["Deny"])));
        let policy = request.objects.change(Query::named(name), None, &policy);
        [policy, request.objects.change(Query::named(name), None, &binding)]
    }
}
