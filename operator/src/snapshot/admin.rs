//! The part of a snapshot that only an administrator may read.

use k8s_openapi::api::networking::v1::{Ingress, IngressClass};

use super::Seen;
use crate::{
    api::ProxyObject,
    kinds::{
        cert_manager::Challenge,
        openshift::{ApiServer, IngressController, MachineConfig, Route},
    },
};

#[derive(Clone, Debug, Default)]
pub struct AdminSnapshot {
    /// The first request, which shows whether the API answers and trusts us.
    pub api: Seen<()>,
    /// Every `HTTP01Proxy` that could be the proxy. If there is just one, it is `Snapshot::proxy`.
    pub proxies: Seen<Vec<ProxyObject>>,

    pub api_server: Seen<ApiServer>,
    /// Those that other designs for this job install.
    pub machine_configs: Seen<Vec<MachineConfig>>,
    pub ingress_controllers: Seen<Vec<IngressController>>,
    pub ingress_classes: Seen<Vec<IngressClass>>,

    // These lists cover every namespace, and keep only what concerns the API's names.
    pub routes: Seen<Vec<Route>>,
    pub ingresses: Seen<Vec<Ingress>>,
    pub challenges: Seen<Vec<Challenge>>,
}
