//! The kinds that the operator knows, and selections of their objects.

use std::{borrow::Cow, fmt};

use kube::{
    Resource,
    api::{ApiResource, DynamicObject},
};

use crate::api;

#[derive(Clone, Debug)]
pub struct Kind {
    pub api_version: Cow<'static, str>,
    pub name: &'static str,
    plural: &'static str,
}

const fn kind(api_version: &'static str, name: &'static str, plural: &'static str) -> Kind {
    Kind { api_version: Cow::Borrowed(api_version), name, plural }
}

pub const CORE_EVENT: Kind = kind("v1", "Event", "events");
pub const DAEMON_SET: Kind = kind("apps/v1", "DaemonSet", "daemonsets");
pub const EVENT: Kind = kind("events.k8s.io/v1", "Event", "events");
pub const INGRESS: Kind = kind("networking.k8s.io/v1", "Ingress", "ingresses");
pub const INGRESS_CLASS: Kind = kind("networking.k8s.io/v1", "IngressClass", "ingressclasses");
pub const LEASE: Kind = kind("coordination.k8s.io/v1", "Lease", "leases");
pub const NETWORK_POLICY: Kind = kind("networking.k8s.io/v1", "NetworkPolicy", "networkpolicies");
pub const POD: Kind = kind("v1", "Pod", "pods");
pub const SERVICE_ACCOUNT: Kind = kind("v1", "ServiceAccount", "serviceaccounts");

pub const CHALLENGE: Kind = kind("acme.cert-manager.io/v1", "Challenge", "challenges");

pub const API_SERVER: Kind = kind("config.openshift.io/v1", "APIServer", "apiservers");
pub const INFRASTRUCTURE: Kind =
    kind("config.openshift.io/v1", "Infrastructure", "infrastructures");
pub const INGRESS_CONTROLLER: Kind =
    kind("operator.openshift.io/v1", "IngressController", "ingresscontrollers");
pub const MACHINE_CONFIG: Kind =
    kind("machineconfiguration.openshift.io/v1", "MachineConfig", "machineconfigs");
pub const PROXY: Kind = kind("config.openshift.io/v1", "Proxy", "proxies");
pub const ROUTE: Kind = kind("route.openshift.io/v1", "Route", "routes");
pub const SCC: Kind =
    kind("security.openshift.io/v1", "SecurityContextConstraints", "securitycontextconstraints");

pub fn http01_proxy(group: &str) -> Kind {
    let api_version = format!("{group}/{}", api::VERSION).into();
    Kind { api_version, name: api::KIND, plural: api::PLURAL }
}

impl Kind {
    pub fn all(&self) -> Query {
        Query {
            kind: self.clone(),
            namespace: None,
            name: String::new(),
            fields: None,
            labels: None,
        }
    }

    pub fn named(&self, name: &str) -> Query {
        Query { name: name.to_owned(), ..self.all().fields(&format!("metadata.name={name}")) }
    }

    pub(super) fn resource(&self) -> ApiResource {
        let (group, version) = self.api_version.split_once('/').unwrap_or(("", &self.api_version));
        ApiResource {
            group: group.to_owned(),
            version: version.to_owned(),
            api_version: self.api_version.to_string(),
            kind: self.name.to_owned(),
            plural: self.plural.to_owned(),
        }
    }
}

/// The server does the selecting, so the size of the cluster costs the operator nothing.
#[derive(Clone, Debug)]
pub struct Query {
    pub kind: Kind,
    /// Empty unless the query is for one object.
    pub name: String,
    pub(super) namespace: Option<String>,
    pub(super) fields: Option<String>,
    pub(super) labels: Option<String>,
}

impl Query {
    pub fn within(self, namespace: &str) -> Self {
        Self { namespace: Some(namespace.to_owned()), ..self }
    }

    pub fn fields(self, selector: &str) -> Self {
        Self { fields: Some(selector.to_owned()), ..self }
    }

    pub fn labels(self, selector: &str) -> Self {
        Self { labels: Some(selector.to_owned()), ..self }
    }

    pub(super) fn request(&self) -> kube::core::Request {
        let path = DynamicObject::url_path(&self.kind.resource(), self.namespace.as_deref());
        kube::core::Request::new(path)
    }
}

impl fmt::Display for Query {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.name.as_str() {
            "" => f.write_str(self.kind.plural),
            name => write!(f, "{}/{name}", self.kind.name),
        }
    }
}
