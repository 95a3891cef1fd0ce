//! Decides, from the spec and the platform alone, what the agents should serve.

use std::{fmt::Display, net::IpAddr, str::FromStr};

use proxy_common::settings::{BadVip, HostName, check_vips, parse_vip};
use serde::Deserialize;
use serde_json::Value;

use crate::{
    api::{Outcome, Reason, Spec},
    discover::Infrastructure,
    text::quoted,
};

/// Settings that an agent will accept. No list is empty.
#[derive(Clone, Debug)]
pub struct Plan {
    pub spec: Spec,
    pub api_vips: Vec<IpAddr>,
    pub ingress_vips: Vec<IpAddr>,
    pub hosts: Vec<HostName>,
}

pub fn spec_of(object: &Value) -> Result<Spec, Outcome> {
    Spec::deserialize(&object["spec"]).map_err(|error| invalid("spec", error))
}

pub fn plan(spec: Spec, infrastructure: Infrastructure) -> Result<Plan, Outcome> {
    // Typing mistakes come first: they must not be reported as a cause that removes the agents.
    let api_vips = parse_all("spec.apiVIPs", &spec.api_vips, parse_vip)?;
    let ingress_vips = parse_all("spec.ingressVIPs", &spec.ingress_vips, parse_vip)?;
    let hosts = parse_all("spec.hosts", &spec.hosts, HostName::from_str)?;

    let api_vips = given_or(api_vips, || infrastructure.api_vips())?;
    let ingress_vips = given_or(ingress_vips, || infrastructure.ingress_vips())?;
    let hosts = given_or(hosts, || Ok(vec![infrastructure.host()?]))?;

    check_vips(&api_vips, &ingress_vips).map_err(|error| match error {
        BadVip::InBothLists(_) => Reason::OverlappingVIPs.failure(format!(
            "{error}. Where the API and the ingress share an address, challenges reach the \
             ingress without a proxy; otherwise correct the lists."
        )),
        // The schema bounds the spec's lists.
        _ => {
            Reason::MalformedInfrastructure.failure(format!("In Infrastructure/cluster, {error}."))
        }
    })?;
    Ok(Plan { spec, api_vips, ingress_vips, hosts })
}

/// Whether a failed plan shows that the proxy cannot work here. Input that we merely cannot
/// read shows nothing, and leaves a running proxy running.
pub fn rules_out_the_proxy(problem: &Outcome) -> bool {
    !matches!(problem.reason, Reason::InvalidSpec | Reason::MalformedInfrastructure)
}

fn parse_all<T, E: Display>(
    field: &str,
    texts: &[String],
    parse: fn(&str) -> Result<T, E>,
) -> Result<Vec<T>, Outcome> {
    texts.iter().map(|text| parse(text).map_err(|error| invalid(field, error))).collect()
}

/// The spec's list or else the discovered one, in order and without repeats.
fn given_or<T: PartialEq>(
    given: Vec<T>,
    discover: impl FnOnce() -> Result<Vec<T>, Outcome>,
) -> Result<Vec<T>, Outcome> {
    let mut distinct = Vec::new();
    for item in if given.is_empty() { discover()? } else { given } {
        if !distinct.contains(&item) {
            distinct.push(item);
        }
    }
    Ok(distinct)
}

fn invalid(field: &str, why: impl Display) -> Outcome {
    let why = quoted(&why.to_string());
    Reason::InvalidSpec.failure(format!("Correct {field}: {why}. Running agents are unchanged."))
}

#[cfg(test)]
pub mod tests {
    use serde_json::json;

    use super::*;
    use crate::text::list;

    /// The plan for a spec with these fields, on a bare-metal cluster.
    pub fn plan_with(mut fields: Value) -> Result<Plan, Outcome> {
        fields["mode"] = "DefaultDeployment".into();
        let infrastructure = json!({"status": {
            "apiServerURL": "https://api.example.com:6443",
            "platformStatus": {"type": "BareMetal", "baremetal": {
                "apiServerInternalIPs": ["192.0.2.1"],
                "ingressIPs": ["192.0.2.2", "2001:db8::2"],
            }},
        }});
        plan(spec_of(&json!({"spec": fields}))?, Infrastructure(Some(&infrastructure)))
    }

    #[test]
    fn each_list_overrides_discovery_by_itself() {
        let plan = plan_with(json!({"hosts": [" K8s.Example.com.", "k8s.example.com"]})).unwrap();
        assert_eq!([list(plan.hosts), list(plan.api_vips)], ["k8s.example.com", "192.0.2.1"]);
        let plan = plan_with(json!({"apiVIPs": ["[2001:DB8::1]", "2001:db8:0::1"]})).unwrap();
        assert_eq!([list(plan.hosts), list(plan.api_vips)], ["api.example.com", "2001:db8::1"]);
    }

    #[test]
    fn an_overlap_is_found_in_any_spelling() {
        for vip in ["2001:0DB8:0::2", "::ffff:192.0.2.2"] {
            let problem = plan_with(json!({"apiVIPs": [vip]})).unwrap_err();
            assert_eq!(problem.reason, Reason::OverlappingVIPs);
            assert!(rules_out_the_proxy(&problem));
        }
    }

    #[test]
    fn a_typing_mistake_names_its_field_and_removes_nothing() {
        let problem = plan_with(json!({"ingressVIPs": ["192.0.2.2/24"]})).unwrap_err();
        assert!(problem.message.contains("spec.ingressVIPs"), "{problem:?}");
        assert!(!rules_out_the_proxy(&problem));
    }
}
