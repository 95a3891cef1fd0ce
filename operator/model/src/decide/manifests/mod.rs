//! The objects that the operator owns, as pure functions of a plan.

mod container;
mod daemon_set;
mod policies;

use std::collections::BTreeMap;

use clap::{Args, ValueEnum};
use k8s_openapi::{
    api::core::v1::{LocalObjectReference, ServiceAccount},
    apimachinery::pkg::apis::meta::v1::{LabelSelector, OwnerReference},
};
use kube_core::{ObjectMeta, ResourceExt};

pub use self::{
    daemon_set::{daemon_set, on_the_control_plane},
    policies::{allow_policy, deny_policy, permits, tcp},
};
use crate::{AGENT, FIELD_MANAGER, NAME_LABEL, ProxyObject, api, word};

// What the chart, and not the spec, decides about the agents' pods.
#[derive(Args, Clone, Debug)]
pub struct AgentOptions {
    /// The image that agents run
    #[arg(long = "agent-image", env = "RELATED_IMAGE_CERT_MANAGER_HTTP01PROXY", value_parser = word)]
    pub image: String,

    /// When nodes pull that image
    #[arg(long = "agent-pull-policy", value_name = "POLICY", default_value = "IfNotPresent", value_parser = ["Always", "IfNotPresent", "Never"])]
    pub pull_policy: String,

    /// A Secret for pulling that image; repeat it, or use commas
    #[arg(long = "agent-pull-secret", value_name = "NAME", value_delimiter = ',', value_parser = word)]
    pub pull_secrets: Vec<String>,

    /// How tightly agents are confined
    #[arg(long = "agent-security-profile", value_name = "PROFILE", default_value = "default")]
    #[arg(value_enum, ignore_case = true)]
    pub security_profile: SecurityProfile,
}

impl AgentOptions {
    pub fn image_pull_secrets(&self) -> Option<Vec<LocalObjectReference>> {
        let secrets = self.pull_secrets.iter().cloned().map(|name| LocalObjectReference { name });
        Some(Vec::from_iter(secrets)).filter(|secrets| !secrets.is_empty())
    }
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum SecurityProfile {
    /// Not root, three capabilities, and the runtime's seccomp profile
    Default,
    /// The same without seccomp, for runtimes whose profile denies bpf()
    SeccompUnconfined,
    /// A privileged container, as the last resort
    Privileged,
}

pub fn service_account(owner: &ProxyObject) -> ServiceAccount {
    ServiceAccount {
        metadata: metadata(AGENT, owner),
        automount_service_account_token: Some(false),
        ..ServiceAccount::default()
    }
}

/// A DaemonSet's selector cannot be edited, so this must be the same in every release.
pub fn selector() -> LabelSelector {
    let labels = BTreeMap::from([(NAME_LABEL.to_owned(), AGENT.to_owned())]);
    LabelSelector { match_labels: Some(labels), match_expressions: None }
}

fn labels() -> BTreeMap<String, String> {
    let labels = [
        (NAME_LABEL, AGENT),
        ("app.kubernetes.io/part-of", "http01-proxy"),
        ("app.kubernetes.io/managed-by", FIELD_MANAGER),
    ];
    labels.map(|(key, value)| (key.to_owned(), value.to_owned())).into()
}

fn metadata(name: &str, owner: &ProxyObject) -> ObjectMeta {
    ObjectMeta {
        name: Some(name.to_owned()),
        labels: Some(labels()),
        owner_references: Some(vec![OwnerReference {
            api_version: api::API_VERSION.to_owned(),
            kind: api::KIND.to_owned(),
            name: owner.name_any(),
            uid: owner.uid().unwrap_or_default(),
            controller: Some(true),
            block_owner_deletion: None,
        }]),
        ..ObjectMeta::default()
    }
}
