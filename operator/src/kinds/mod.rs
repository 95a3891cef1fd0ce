//! Other projects' kinds. Each struct holds only the fields that we read, and tolerates unknown
//! fields and values. Kubernetes' own kinds come from `k8s_openapi`.

use proxy_common::settings::HostName;

/// Makes a struct with a `metadata` field usable with kube's `Api`.
macro_rules! kind {
    ($type:ty, $group:literal, $version:literal, $kind:literal, $plural:literal, Namespaced) => {
        kind!($type, $group, $version, $kind, $plural, k8s_openapi::NamespaceResourceScope);
    };
    ($type:ty, $group:literal, $version:literal, $kind:literal, $plural:literal, Cluster) => {
        kind!($type, $group, $version, $kind, $plural, k8s_openapi::ClusterResourceScope);
    };
    ($type:ty, $group:literal, $version:literal, $kind:literal, $plural:literal, $scope:ty) => {
        impl k8s_openapi::Resource for $type {
            const API_VERSION: &'static str = concat!($group, "/", $version);
            const GROUP: &'static str = $group;
            const KIND: &'static str = $kind;
            const VERSION: &'static str = $version;
            const URL_PATH_SEGMENT: &'static str = $plural;
            type Scope = $scope;
        }

        impl k8s_openapi::Metadata for $type {
            type Ty = kube::api::ObjectMeta;

            fn metadata(&self) -> &Self::Ty {
                &self.metadata
            }

            fn metadata_mut(&mut self) -> &mut Self::Ty {
                &mut self.metadata
            }
        }
    };
}

pub mod cert_manager;
pub mod cluster_operator;
pub mod condition;
pub mod infrastructure;
pub mod ingress;
pub mod issuance;
pub mod monitoring;
pub mod openshift;
pub mod secret;

/// Whether a name in one of these objects is `host`, however it is spelt.
pub fn is_host(name: &str, host: &HostName) -> bool {
    name.trim().trim_end_matches('.').eq_ignore_ascii_case(host.as_str())
}
