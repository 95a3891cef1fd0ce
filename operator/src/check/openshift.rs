//! Settings of OpenShift's that defeat the proxy, or make its certificate harmful.

use hyper::Uri;

use super::{Checked, Finding, Reader};
use crate::cluster::{items, kind, string};

/// What upstream's two designs install. Each redirects port 80 before an agent can see it.
const LEFTOVERS: [&str; 2] = ["98-nftables-crtmgr-proxy", "98-nftables-crtmgr-http01-dnat"];

pub async fn machine_configs(api: Reader<'_>) -> Checked {
    let mut found = Vec::new();
    for name in LEFTOVERS {
        if !api.list(&kind::MACHINE_CONFIG.named(name)).await?.is_empty() {
            found.push(name);
        }
    }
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

pub async fn named_certificates(api: Reader<'_>) -> Checked {
    let servers = api.list(&kind::API_SERVER.named("cluster")).await?;
    let infrastructure = api.list(&kind::INFRASTRUCTURE.named("cluster")).await?.pop();
    let internal: Option<Uri> = infrastructure
        .and_then(|object| string(&object["status"]["apiServerInternalURI"]).parse().ok());
    let Some(internal) = internal.as_ref().and_then(Uri::host) else {
        return Err(Finding::skip("Infrastructure/cluster gives no internal name for the API."));
    };
    let mut certificates =
        servers.iter().flat_map(|it| items(&it["spec"]["servingCerts"]["namedCertificates"]));
    let mut names = certificates.clone().flat_map(|it| items(&it["names"]).map(string));
    match names.find(|name| covers(name, internal)) {
        None if certificates.any(|it| it["names"][0].is_null()) => Err(Finding::skip(format!(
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
