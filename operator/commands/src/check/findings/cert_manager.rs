//! cert-manager itself: whether it runs, and whether it uses a proxy.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::{
    apps::v1::Deployment,
    coordination::v1::Lease,
    core::v1::{Container, Pod},
};
use kube::ResourceExt;
use model::full_name;

use super::issuance::HostCertificate;
use crate::{Checked, fail, listed, reading::CertManager};

/// A lease that is older than this is not explained by a takeover, or by this machine's clock.
const STALE_LEASE: SignedDuration = SignedDuration::from_mins(5);

/// A current lease shows a controller at work wherever it runs. A ready pod is enough where there
/// is no lease to go by.
pub fn is_running(HostCertificate { reading, .. }: HostCertificate) -> Checked {
    let installed = &reading.surroundings.cert_manager;
    let (pods, leases) = (listed(&installed.controllers)?, listed(&installed.leases)?);
    let expired_for = leases.iter().flat_map(expiry).max();
    let expired_for = expired_for.map(|expiry| reading.snapshot.now.duration_since(expiry));
    // With leader election turned off, a lease may be left from another pod.
    let has_held_lease = |pod: &Pod| {
        let mut holders =
            leases.iter().flat_map(|lease| lease.spec.as_ref()?.holder_identity.as_ref());
        holders.any(|holder| holder.starts_with(&pod.name_any()))
    };

    let evidence = match pods
        .iter()
        .find(|pod| is_ready(pod) && pod.metadata.deletion_timestamp.is_none())
    {
        Some(pod) if has_held_lease(pod) && expired_for.is_some_and(|time| time > STALE_LEASE) => {
            return Err(fail(
                format!("cert-manager's pod {} has stopped renewing its lease.", full_name(pod)),
                "Read its log, and restart it. If this machine's clock is wrong, set that instead.",
            ));
        }
        Some(pod) => format!("runs in pod {}", full_name(pod)),
        None if pods.is_empty() && expired_for.is_some_and(|time| time.is_negative()) => {
            "holds its lease".to_owned()
        }
        None => {
            let unready = pods.first().map(|pod| format!("pod {} is not ready", full_name(pod)));
            let state = unready.as_deref().unwrap_or("it has no pod, and holds no lease");
            let fix = "Start its controller. Until then no certificate is renewed.";
            return Err(fail(format!("cert-manager is not running: {state}."), fix));
        }
    };
    let is_down = |webhook: &&Deployment| {
        pods.iter().any(|pod| pod.namespace() == webhook.namespace())
            && webhook.status.as_ref().and_then(|status| status.available_replicas).unwrap_or(0)
                == 0
    };
    match installed.webhooks.items().iter().find(is_down) {
        None => Ok(format!("cert-manager {evidence}.")),
        Some(webhook) => Err(fail(
            format!("cert-manager's webhook, Deployment {}, has no ready pod.", full_name(webhook)),
            "Start it. Until then the API refuses the CertificateRequest of a renewal.",
        )),
    }
}

/// Whether its pods are known to make their HTTP requests directly. Only Red Hat's operator gives
/// them the settings of `Proxy/cluster`.
pub fn has_no_proxy_variables(installed: &CertManager) -> bool {
    let may_have_one = |container: &Container| {
        container.env_from.iter().flatten().next().is_some()
            || container.env.iter().flatten().any(|variable| {
                matches!(&*variable.name, "HTTP_PROXY" | "http_proxy")
                    && (variable.value_from.is_some()
                        || variable.value.iter().any(|value| !value.is_empty()))
            })
    };
    containers(installed).next().is_some() && !containers(installed).any(may_have_one)
}

fn containers(installed: &CertManager) -> impl Iterator<Item = &Container> {
    let specs = installed.controllers.items().iter().flat_map(|pod| &pod.spec);
    specs.flat_map(|spec| &spec.containers)
}

fn is_ready(pod: &Pod) -> bool {
    let mut conditions = pod.status.iter().flat_map(|status| &status.conditions).flatten();
    conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True")
}

/// A controller that stops in good order leaves its lease with a duration of one second.
pub fn expiry(lease: &Lease) -> Option<Timestamp> {
    let spec = lease.spec.as_ref()?;
    let duration = SignedDuration::from_secs(spec.lease_duration_seconds?.into());
    spec.renew_time.as_ref()?.0.checked_add(duration).ok()
}
