//! Keeps the API's names for one namespace: `order` makes the reservation, and `check` judges it.
//!
//! Agents pass only our own account's answers. But a router beside them still answers on port 443,
//! and on port 80 of a node that has no agent. And cert-manager works on one
//! Challenge for a name at a time, so anyone's pending Challenge blocks our renewal.

pub mod acme;
mod ingress;
pub mod policy;
mod route;

pub use k8s_openapi::api::admissionregistration::v1::{
    ValidatingAdmissionPolicy as Policy, ValidatingAdmissionPolicyBinding as Binding,
};
use k8s_openapi::api::networking::v1::Ingress;
use model::{IngressController, Problem, Route, Seen};
use proxy_common::settings::HostName;

use crate::{Checked, Result, Write};

/// Of the Route or the policy that keeps the names. A second host's Route adds a dot and that host.
const NAME: &str = "api-name-reservation";
const STRANGER_FIX: &str = "Delete it, and look for certificates that you did not order. If your \
                            Certificate is in that namespace, --certificate-namespace must name it.";

/// What bears on who has the API's names, in every namespace.
#[derive(Clone, Default)]
pub struct Claims {
    pub routes: Seen<Vec<Route>>,
    pub routers: Seen<Vec<IngressController>>,
    pub ingresses: Seen<Vec<Ingress>>,
    pub policies: Seen<Vec<Policy>>,
    pub bindings: Seen<Vec<Binding>>,
}

#[derive(Default)]
pub struct Reservation {
    pub writes: Vec<Write>,
    pub left_open: Vec<String>,
    /// Who holds a name already, so that a router will reject our claim to it.
    pub taken: Option<Problem>,
}

impl Claims {
    /// OpenShift turns each Ingress into a Route, so there only Routes count.
    pub fn has_routes(&self) -> bool {
        !matches!(self.routes, Seen::KindNotServed)
    }

    pub fn reserve(&self, namespace: &str, hosts: &[HostName]) -> Result<Reservation> {
        self.routes.known()?;
        self.policies.known()?;
        let mut reservation = match self.has_routes() {
            true => route::reserve(self.routes.items(), namespace, hosts),
            false => ingress::reserve(&self.policies, namespace, hosts),
        };
        acme::reserve(&self.policies, namespace, hosts, &mut reservation);
        Ok(reservation)
    }

    /// Whether the ingress keeps `host` for the namespace `ours`, which may be unknown.
    pub fn judge(&self, ours: Option<&str>, host: &HostName) -> Checked {
        match self.has_routes() {
            true => route::judge(self, ours, host),
            false => ingress::judge(self, ours, host),
        }
    }
}

/// Whether the reservation gives this name to one of its objects.
pub fn has_name(name: &str) -> bool {
    name == acme::POLICY || name.split('.').next() == Some(NAME)
}
