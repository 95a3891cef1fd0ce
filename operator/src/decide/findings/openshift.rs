//! Settings of OpenShift's that defeat the proxy, or make its certificate harmful.

use kube::ResourceExt;

use super::{Checked, Finding, need, need_all};
use crate::snapshot::Snapshot;

pub fn machine_configs(snapshot: &Snapshot) -> Checked {
    let found = need_all(&snapshot.admin.machine_configs, "MachineConfig")?;
    let found: Vec<_> = found.iter().map(ResourceExt::name_any).collect();
    if found.is_empty() {
        return Ok(Finding::pass("No MachineConfig of upstream's proxy is left."));
    }
    Err(Finding::fail(
        format!("Port 80 is redirected past the agent by MachineConfig {}.", found.join(" and ")),
        format!(
            "Run `oc delete machineconfig {}`. Control-plane nodes may reboot, one by one.",
            found.join(" ")
        ),
    ))
}

pub fn named_certificates(snapshot: &Snapshot) -> Checked {
    let server = need(&snapshot.admin.api_server, "APIServer")?;
    let infrastructure = need(&snapshot.infrastructure, "Infrastructure")?;
    let Some(internal) = infrastructure.and_then(|it| it.internal_host()) else {
        return Err(Finding::skip("Infrastructure/cluster gives no internal name for the API."));
    };
    let mut certificates = server.iter().flat_map(|it| &it.spec.serving_certs.named_certificates);
    let mut names = certificates.clone().flat_map(|it| &it.names);
    match names.find(|name| covers(name, &internal)) {
        None if certificates.any(|it| it.names.is_empty()) => Err(Finding::skip(format!(
            "A named certificate lists no names, so its own apply. See that none covers {internal}."
        ))),
        None => Ok(Finding::pass(format!("No named certificate lists {internal}."))),
        Some(name) => Err(Finding::fail(
            format!(
                "A named certificate covers {internal}, where nodes trust only the cluster's CA."
            ),
            format!("Remove {name} from spec.servingCerts.namedCertificates of APIServer/cluster."),
        )),
    }
}

fn covers(pattern: &str, host: &str) -> bool {
    match (pattern.strip_prefix("*."), host.split_once('.')) {
        (Some(domain), Some((_, parent))) => domain.eq_ignore_ascii_case(parent),
        _ => pattern.eq_ignore_ascii_case(host),
    }
}
