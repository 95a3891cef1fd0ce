//! What `order` makes besides the `HTTP01Proxy`, the Issuer and the Certificate. A later order
//! deletes those that it no longer needs, and `withdraw --purge` deletes them all.

use cluster::{Query, Selection};
use k8s_openapi::api::{
    networking::v1::NetworkPolicy,
    rbac::v1::{Role, RoleBinding},
};
use kube::{ResourceExt, api::DynamicObject};
use model::{READER_ROLE, Route};

use crate::{
    reservation::{self, Binding, Policy},
    write::is_ours,
};

/// The NetworkPolicy that lets the ingress reach a solver.
pub const SOLVER_POLICY: &str = "http01-proxy-solver";

/// Where to look for them, in the order in which they are deleted.
pub fn kinds(namespace: &str) -> [Selection; 6] {
    [
        Query::<NetworkPolicy>::named(SOLVER_POLICY).within(namespace).selection,
        Query::<Role>::named(READER_ROLE).within(namespace).selection,
        Query::<RoleBinding>::named(READER_ROLE).within(namespace).selection,
        Query::<Route>::all().within(namespace).selection,
        Query::<Binding>::all().selection,
        Query::<Policy>::all().selection,
    ]
}

/// It goes by the name too, as a user's copy of one of our objects has our label.
pub fn is_one(object: &DynamicObject) -> bool {
    let name = object.name_any();
    is_ours(&object.metadata)
        && (reservation::has_name(&name) || [SOLVER_POLICY, READER_ROLE].contains(&&*name))
}
