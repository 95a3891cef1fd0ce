//! cert-manager's Certificates, Orders and Challenges, which an admission policy keeps from the names.

use kube::ResourceExt;
use model::{Seen, list};
use proxy_common::settings::HostName;

use super::{
    Claims, Policy, Reservation,
    policy::{self, Rule},
};
use crate::{Checked, warn};

pub const POLICY: &str = "api-name-acme";
const TOO_OLD: &str = "Admission policies need Kubernetes 1.30 or OpenShift 4.17.";

pub fn reserve(
    policies: &Seen<Vec<Policy>>,
    namespace: &str,
    hosts: &[HostName],
    reservation: &mut Reservation,
) {
    if let Seen::KindNotServed = policies {
        let open = "Here any namespace can block renewal with a Challenge for the name.";
        return reservation.left_open.push(format!("{TOO_OLD} {open}"));
    }
    let rule = Rule {
        kinds: &[
            ("cert-manager.io", &["certificates"]),
            ("acme.cert-manager.io", &["orders", "challenges"]),
        ],
        reserved: hosts.iter().flat_map(|host| [host.to_string(), format!("{host}.")]).collect(),
        allows: "(object.spec.?dnsNames.orValue([]) + \
                 [object.spec.?commonName.orValue(''), object.spec.?dnsName.orValue('')])\
                 .all(name, !(name.trim().lowerAscii() in variables.reserved))",
        message: format!("{} is reserved for namespace {namespace}", list(hosts)),
    };
    reservation.writes.extend(rule.enforce(POLICY, namespace));
}

pub fn judge(claims: &Claims, host: &HostName) -> Checked {
    let open = format!("so any namespace can block renewal with a Challenge for {host}");
    if let Seen::KindNotServed = claims.policies {
        let fix = format!("{TOO_OLD} Until then, run this check regularly.");
        return Err(warn(format!("This cluster has no admission policies, {open}."), fix));
    }
    match policy::reserving(claims, "acme.cert-manager.io", "challenges", host)? {
        Some(policy) => {
            Ok(format!("ValidatingAdmissionPolicy {} reserves {host}.", policy.name_any()))
        }
        None => Err(warn(
            format!("No admission policy reserves the name for cert-manager's kinds, {open}."),
            "`proxy-operator certificate order` creates one, and with --dry-run only prints it.",
        )),
    }
}
