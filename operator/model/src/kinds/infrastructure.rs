//! OpenShift's `Infrastructure/cluster`, which has the VIPs and the API's name.

use kube_core::ObjectMeta;
use serde::{Deserialize, de::IgnoredAny};

/// A field that is read by itself, so that a bad one does not hide the others. A field of the
/// wrong type is kept apart from an unset one, which can be a reason to remove the agents.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(untagged)]
pub enum Field<T> {
    #[default]
    Unset,
    Set(T),
    WrongType(IgnoredAny),
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Infrastructure {
    pub metadata: ObjectMeta,
    pub status: Field<InfrastructureStatus>,
}
kind!(Infrastructure, "infrastructures", "config.openshift.io", Cluster);

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct InfrastructureStatus {
    #[serde(rename = "apiServerURL")]
    pub api_server_url: Field<String>,
    #[serde(rename = "apiServerInternalURI")]
    pub api_server_internal_uri: Field<String>,
    /// Where old clusters name their platform.
    pub platform: Field<String>,
    pub platform_status: Field<PlatformStatus>,
}

/// It has a block for each platform whose nodes hold the VIPs.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PlatformStatus {
    #[serde(rename = "type")]
    pub type_: Field<String>,
    pub baremetal: Field<PlatformVips>,
    pub equinix_metal: Field<PlatformVips>,
    pub kubevirt: Field<PlatformVips>,
    pub nutanix: Field<PlatformVips>,
    pub openstack: Field<PlatformVips>,
    pub ovirt: Field<PlatformVips>,
    pub vsphere: Field<PlatformVips>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PlatformVips {
    #[serde(rename = "apiServerInternalIPs")]
    pub api_vips: Field<Vec<String>>,
    #[serde(rename = "apiServerInternalIP")]
    pub api_vip: Field<String>,
    #[serde(rename = "ingressIPs")]
    pub ingress_vips: Field<Vec<String>>,
    #[serde(rename = "ingressIP")]
    pub ingress_vip: Field<String>,
    pub load_balancer: Field<LoadBalancer>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct LoadBalancer {
    #[serde(rename = "type")]
    pub type_: Field<String>,
}

impl<T> Field<T> {
    /// The value, for callers to whom a wrong type is as good as none.
    pub fn get(&self) -> Option<&T> {
        match self {
            Self::Set(value) => Some(value),
            Self::Unset | Self::WrongType(_) => None,
        }
    }
}

impl Infrastructure {
    /// The port in `apiServerURL`.
    pub fn api_port(&self) -> Option<u16> {
        Some(self.api_url()?.port_u16().unwrap_or(443))
    }

    pub fn api_url(&self) -> Option<http::Uri> {
        self.status.get()?.api_server_url.get()?.parse().ok()
    }

    /// The name by which nodes call the API, such as `api-int.cluster.example`.
    pub fn internal_host(&self) -> Option<String> {
        let uri: http::Uri = self.status.get()?.api_server_internal_uri.get()?.parse().ok()?;
        uri.host().map(str::to_owned)
    }
}
