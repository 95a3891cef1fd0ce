//! Sends the path check through OpenShift's cluster-wide proxy, as cert-manager's self check goes.
//!
//! No result holds any part of the proxy's URL or of its replies: either may hold the password.

use futures_util::future::join_all;
use hyper::{Uri, header::PROXY_AUTHORIZATION};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use model::{ClusterProxyProbe, ClusterProxyResults, ProxyUrl};
use proxy_common::settings::HostName;

use super::request;

pub async fn run(ClusterProxyProbe { url, hosts }: &ClusterProxyProbe) -> ClusterProxyResults {
    join_all(hosts.iter().map(async |host| (host.clone(), ask(url, host).await))).await
}

async fn ask(url: &ProxyUrl, host: &HostName) -> Result<(), String> {
    let proxy = parse(url.0.trim()).ok_or("httpProxy is not an http:// URL")?;
    let mut request = request::path_check(&format!("http://{host}"), host);
    if let Some(credentials) = proxy.basic_auth() {
        request = request.header(PROXY_AUTHORIZATION, credentials);
    }
    let name = proxy.uri().host().unwrap_or_default().trim_matches(['[', ']']);
    let address = (name, proxy.uri().port_u16().unwrap_or(80));
    let reply = request::send(address, request).await.map_err(|error| error.to_string())?;
    // Any answer of an agent's shows that the proxy did its part.
    let answer = request::agents_answer(&reply);
    answer.map(drop).ok_or(format!("it answered with HTTP {}", reply.status().as_u16()))
}

fn parse(url: &str) -> Option<Intercept> {
    // Go takes every "@" but the last for a part of the password.
    let url = url.replacen('@', "%40", url.matches('@').count().saturating_sub(1));
    let proxy = Matcher::builder().http(url).build().intercept(&Uri::from_static("http://host"))?;
    (proxy.uri().scheme_str() == Some("http")).then_some(proxy)
}

#[cfg(test)]
mod tests {
    use super::*;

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
