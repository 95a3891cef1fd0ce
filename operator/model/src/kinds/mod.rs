//! Other projects' kinds. Each struct holds only the fields that we read, and tolerates
//! unknown fields and values. Kubernetes' own kinds come from `k8s_openapi`.

use k8s_openapi::{ClusterResourceScope as Cluster, NamespaceResourceScope as Namespaced};
use proxy_common::settings::HostName;

/// Makes a struct with a `metadata` field usable with kube's `Api`. Each kind here is of version 1.
macro_rules! kind {
    ($type:ident, $plural:literal, $group:literal, $scope:ident) => {
        kind!($type as stringify!($type), $plural, $group, $scope);
    };
    ($type:ident as $kind:expr, $plural:literal, $group:literal, $scope:ident) => {
        impl k8s_openapi::Resource for $type {
            const API_VERSION: &'static str = concat!($group, "/v1");
            const GROUP: &'static str = $group;
            const KIND: &'static str = $kind;
            const VERSION: &'static str = "v1";
            const URL_PATH_SEGMENT: &'static str = $plural;
            type Scope = $crate::kinds::$scope;
        }

        impl k8s_openapi::Metadata for $type {
            type Ty = kube_core::ObjectMeta;

            fn metadata(&self) -> &Self::Ty {
                &self.metadata
            }

            fn metadata_mut(&mut self) -> &mut Self::Ty {
                &mut self.metadata
            }
        }
    };
}

mod cert_manager;
mod condition;
mod infrastructure;
pub mod ingress;
mod issuance;
mod openshift;
mod request;
pub mod secret;

pub use self::{
    cert_manager::*, condition::*, infrastructure::*, ingress::Match, issuance::*, openshift::*,
    request::*,
};

/// Whether a name in one of these objects is `host`, however it is spelt.
pub fn is_host(name: &str, host: &HostName) -> bool {
    name.trim().trim_end_matches('.').eq_ignore_ascii_case(host.as_str())
}
