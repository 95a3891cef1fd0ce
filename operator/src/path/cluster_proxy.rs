//! cert-manager's self check obeys OpenShift's `Proxy/cluster`, so its path is proved too.
//!
//! No message holds any part of the proxy's URL or of its replies: either may hold the password.

use futures_util::future::join_all;
use hyper::{Uri, header::PROXY_AUTHORIZATION};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use proxy_common::{probe::Answer, settings::HostName};
use serde_json::Value;

use super::request;
use crate::{
    api::{Outcome, Reason, Truth},
    cluster::string,
    text,
};

/// Hosts whose self check goes through the proxy. It has no `Debug`, to keep the URL out of logs.
#[derive(Clone, PartialEq)]
pub struct Detour {
    url: String,
    hosts: Vec<HostName>,
}

impl Detour {
    /// The detour to probe, or else why there is none.
    pub fn find(proxy: Option<&Value>, hosts: &[HostName]) -> Result<Self, Outcome> {
        // The status is what workloads are given: the spec, validated and completed.
        let status = proxy.map_or(&Value::Null, |proxy| &proxy["status"]);
        let url = string(&status["httpProxy"]).trim().to_owned();
        if url.is_empty() {
            return Err(Reason::NoClusterProxy.outcome(Truth::True, "No HTTP proxy is set."));
        }
        let mut hosts = hosts.to_vec();
        hosts.retain(|host| !is_exempt(host.as_str(), string(&status["noProxy"])));
        if hosts.is_empty() {
            let message = "noProxy covers every host.";
            return Err(Reason::ClusterProxyBypassed.outcome(Truth::True, message));
        }
        Ok(Self { url, hosts })
    }

    pub async fn probe(&self) -> Outcome {
        let results = join_all(self.hosts.iter().map(|host| self.probe_one(host))).await;
        let Some(why) = results.iter().find_map(|result| result.as_ref().err()) else {
            let message = "A challenge passes through the cluster-wide proxy.";
            return Reason::ChallengePasses.outcome(Truth::True, message);
        };
        let failed = self.hosts.iter().zip(&results).filter(|(_, result)| result.is_err());
        let entry = text::strings(failed.map(|(host, _)| host)).join(",");
        Reason::ClusterProxyBlocks.failure(format!(
            "cert-manager's self check would fail at the cluster-wide proxy ({why}). Add {entry} \
             to spec.noProxy of Proxy/cluster."
        ))
    }

    async fn probe_one(&self, host: &HostName) -> Result<(), String> {
        let proxy = parse(&self.url).ok_or("httpProxy is not an http:// URL")?;
        let mut request = super::probe(&format!("http://{host}"), host);
        if let Some(credentials) = proxy.basic_auth() {
            request = request.header(PROXY_AUTHORIZATION, credentials);
        }
        let name = proxy.uri().host().unwrap_or_default().trim_matches(['[', ']']);
        let address = (name, proxy.uri().port_u16().unwrap_or(80));
        let (status, body) = request::send(address, request).await.map_err(|e| e.to_string())?;
        // Any answer of an agent's shows that the proxy did its part.
        Answer::recognise(status, &body).map(drop).ok_or(format!("it answered with HTTP {status}"))
    }
}

fn parse(url: &str) -> Option<Intercept> {
    // Go takes every "@" but the last for a part of the password.
    let url = url.replacen('@', "%40", url.matches('@').count().saturating_sub(1));
    let proxy = Matcher::builder().http(url).build().intercept(&Uri::from_static("http://host"))?;
    (proxy.uri().scheme_str() == Some("http")).then_some(proxy)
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

    #[test]
    fn spellings_of_one_proxy_agree() {
        for url in ["http://u:p%40w@proxy:3128", "http://u:p@w@proxy:3128/", "u:p@w@proxy:3128"] {
            let proxy = parse(url).unwrap();
            assert_eq!(proxy.uri().authority().unwrap(), "proxy:3128");
            assert_eq!(proxy.basic_auth().unwrap(), "Basic dTpwQHc=");
        }
        assert!(parse("socks5://proxy:1080").is_none());
    }
}
