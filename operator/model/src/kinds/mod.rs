//! Other projects' kinds. Each struct holds only the fields that we read or write, and tolerates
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

/// The same for a namespaced kind whose group is known only at run time. With `metadata_only`, the
/// server leaves out the spec and the status.
#[macro_export]
macro_rules! dynamic_kind {
    ($type:ty, metadata_only: $metadata_only:literal) => {
        $crate::dynamic_kind!($type, $metadata_only, kind group version plural);
    };
    ($type:ty, $metadata_only:literal, $($field:ident)*) => {
        impl kube_core::Resource for $type {
            type DynamicType = kube_core::ApiResource;
            type Scope = k8s_openapi::NamespaceResourceScope;

            $(fn $field(resource: &Self::DynamicType) -> std::borrow::Cow<'_, str> {
                (&resource.$field).into()
            })*

            fn metadata_api() -> bool {
                $metadata_only
            }

            fn meta(&self) -> &kube_core::ObjectMeta {
                &self.metadata
            }

            fn meta_mut(&mut self) -> &mut kube_core::ObjectMeta {
                &mut self.metadata
            }
        }
    };
}

mod cert_manager;
mod condition;
mod definition;
mod infrastructure;
pub mod ingress;
mod issuance;
mod openshift;
mod request;
pub mod secret;

pub use self::{
    cert_manager::*, condition::*, definition::*, infrastructure::*, ingress::Match, issuance::*,
    openshift::*, request::*,
};

/// Whether a name in one of these objects is `host`, however it is spelt.
pub fn is_host(name: &str, host: &HostName) -> bool {
    name.trim().trim_end_matches('.').eq_ignore_ascii_case(host.as_str())
}
