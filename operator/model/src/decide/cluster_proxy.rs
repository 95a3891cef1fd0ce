//! Whether cert-manager's self check gets past OpenShift's cluster-wide proxy.

use proxy_common::settings::HostName;

use super::Verdict;
use crate::{ClusterProxy, ClusterProxyProbe, ClusterProxyResults, Reason, strings};

/// The probe that would show it, or the verdict if the self check meets no proxy.
pub fn needed(
    proxy: Option<&ClusterProxy>,
    hosts: &[HostName],
) -> Result<ClusterProxyProbe, Verdict> {
    let status = proxy.map(|proxy| &proxy.status);
    let Some(status) = status.filter(|status| !status.http_proxy.0.trim().is_empty()) else {
        return Err(Reason::NoClusterProxy.good("No HTTP proxy is set."));
    };
    let mut hosts = hosts.to_vec();
    hosts.retain(|host| !is_exempt(host.as_str(), &status.no_proxy));
    if hosts.is_empty() {
        return Err(Reason::ClusterProxyBypassed.good("noProxy covers every host."));
    }
    Ok(ClusterProxyProbe { url: status.http_proxy.clone(), hosts })
}

pub fn judge(results: &ClusterProxyResults) -> Verdict {
    let Some(why) = results.iter().find_map(|(_, result)| result.as_ref().err()) else {
        return Reason::ChallengePasses.good("A challenge passes through the cluster-wide proxy.");
    };
    let blocked = results.iter().filter(|(_, result)| result.is_err()).map(|(host, _)| host);
    Verdict::Bad(Reason::ClusterProxyBlocks.problem(
        format!("cert-manager's self check would fail at the cluster-wide proxy ({why})."),
        format!("Add {} to spec.noProxy of Proxy/cluster.", strings(blocked).join(",")),
    ))
}

/// Go's rules for a name on port 80, which differ from curl's: a leading dot excludes the domain
/// itself, and an entry may have a port. Names are never resolved, so no address entry matches.
fn is_exempt(host: &str, no_proxy: &str) -> bool {
    no_proxy.to_ascii_lowercase().split(',').map(str::trim).any(|entry| {
        let (domain, port) = entry.split_once(':').unwrap_or((entry, ""));
        let matches = match domain.strip_prefix("*.").or_else(|| domain.strip_prefix('.')) {
            Some(parent) => host.ends_with(&format!(".{parent}")),
            None => host == domain || host.ends_with(&format!(".{domain}")),
        };
        entry == "*" || (matches && matches!(port, "" | "80"))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_proxy_follows_go() {
        for (no_proxy, exempt) in [
            ("api.c.example.com", true),
            ("other, API.C.example.com\n", true),
            ("example.com", true),
            (".c.example.com", true),
            ("*.example.com", true),
            ("a,*", true),
            ("example.com:80", true),
            ("example.com:6443", false),
            (".api.c.example.com", false),
            ("api-int.c.example.com", false),
            ("ample.com", false),
            ("*example.com", false),
            ("a example.com", false),
            ("0.0.0.0/0,::/0", false),
            (",", false),
        ] {
            assert_eq!(is_exempt("api.c.example.com", no_proxy), exempt, "{no_proxy}");
        }
    }
}
