//! Keeps the API's names for one namespace: `order` makes the reservation, and `check` judges it.
//!
//! Agents pass only our own account's answers. But a router beside them still answers on port 443,
//! and on port 80 of a node that has no agent. And cert-manager works on one
//! Challenge for a name at a time, so anyone's pending Challenge blocks our renewal.

pub mod acme;
mod ingress;
mod policy;
mod route;

use k8s_openapi::api::admissionregistration::v1::{
    ValidatingAdmissionPolicy as Policy, ValidatingAdmissionPolicyBinding as Binding,
};
use model::ApiError;
use proxy_common::settings::HostName;

use self::policy::Rule;
use crate::{Change, Checked, Error, FilteredQuery, Objects};

const ROUTE_KINDS: [&dyn RouteKind; 2] = [&route::Routes, &ingress::Ingresses];
/// Of the Route or the policy that keeps the names. A second host's Route adds a dot and that host.
const NAME: &str = "api-name-reservation";
const STRANGER_FIX: &str = "Delete it, and look for certificates that you did not order. If your \
                            Certificate is in that namespace, --certificate-namespace must name it.";

/// One way to claim a name at the ingress. Where a cluster does not route by it, it does nothing.
trait RouteKind {
    fn sources<'a>(&self, hosts: &'a [HostName]) -> Vec<FilteredQuery<'a>>;
    fn reserve(&self, request: &Request, reservation: &mut Reservation) -> Result<(), ApiError>;
    /// Whether `host` is kept for the namespace `ours`, which may be unknown.
    fn judge(&self, objects: &Objects, ours: Option<&str>, host: &HostName) -> Option<Checked>;
}

pub struct Request<'a> {
    /// What was read from [`sources`].
    pub objects: &'a Objects,
    pub namespace: &'a str,
    pub hosts: &'a [HostName],
}

#[derive(Default)]
pub struct Reservation {
    pub changes: Vec<Change>,
    pub left_open: Vec<String>,
    /// Who holds a name already, so that a router will reject our claim to it.
    pub taken: Option<Error>,
}

pub fn sources(hosts: &[HostName]) -> impl Iterator<Item = FilteredQuery<'_>> {
    ROUTE_KINDS.iter().flat_map(|kind| kind.sources(hosts)).chain(policy::sources())
}

pub fn plan(request: &Request) -> Result<Reservation, ApiError> {
    let mut reservation = Reservation::default();
    ROUTE_KINDS.iter().try_for_each(|kind| kind.reserve(request, &mut reservation))?;
    acme::reserve(request, &mut reservation);
    Ok(reservation)
}

/// Whether the reservation gives this name to one of its objects.
pub fn has_name(name: &str) -> bool {
    name == acme::POLICY || name.split('.').next() == Some(NAME)
}

pub fn judge_routes(objects: &Objects, namespace: Option<&str>, host: &HostName) -> Vec<Checked> {
    ROUTE_KINDS.iter().filter_map(|kind| kind.judge(objects, namespace, host)).collect()
}
