//! kube's client on sockets of our own, for things that its builder does not offer: TCP
//! keepalive, proxy variables inside a pod, and kubectl's trust in a listed certificate.

use std::{env, sync::Arc, time::Duration};

use hyper::Uri;
use hyper_rustls::{FixedServerNameResolver, HttpsConnector, HttpsConnectorBuilder};
use hyper_util::{
    client::{
        legacy::{
            self,
            connect::{
                HttpConnector,
                proxy::{SocksV5, Tunnel},
            },
        },
        proxy::matcher::{Intercept, Matcher},
    },
    rt::{TokioExecutor, TokioIo, TokioTimer},
};
use kube::{Client, Config, client::ConfigExt};
use tokio::{net::TcpStream, time::timeout};
use tower::{BoxError, ServiceBuilder, ServiceExt, util::BoxCloneSyncService};

use super::verifier::Verifier;

/// A connection whose peer has acknowledged nothing for this long is closed, and its watch is
/// reopened. Keepalive probes give a quiet watch something to acknowledge, at no API call.
const SILENCE: Duration = Duration::from_secs(20);
const KEEPALIVE: Duration = Duration::from_secs(5);
/// The longest wait for a reply, or for the start of a watch.
const REPLY: Duration = Duration::from_secs(10);

#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    // The URL is left out, because it may hold a password.
    #[error("the proxy for the API server must be an http:// or socks5:// URL")]
    ProxyScheme,
    #[error("the kubeconfig's tls-server-name is no host name")]
    ServerName,
    #[error("cannot use the cluster's certificates or credentials")]
    Credentials(#[from] kube::Error),
}

type Connector = BoxCloneSyncService<Uri, TokioIo<TcpStream>, BoxError>;

pub fn client(config: &Config) -> Result<Client, ConnectError> {
    let https = legacy::Client::builder(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        // An idle connection may have died unnoticed, and each dead one costs a request its deadline.
        .pool_max_idle_per_host(1)
        .build(with_tls(config, connector(config, &config.cluster_url)?)?);
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .timeout(REPLY)
        .service(https);
    Ok(Client::new(service, &config.default_namespace))
}

/// A bare connection, through the proxy that requests to the API take.
pub async fn dial(config: &Config, url: Uri) -> Result<TcpStream, BoxError> {
    Ok(timeout(REPLY, connector(config, &url)?.oneshot(url)).await??.into_inner())
}

fn tcp() -> HttpConnector {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(Some(REPLY / 2));
    tcp.set_keepalive(Some(KEEPALIVE));
    tcp.set_keepalive_interval(Some(KEEPALIVE));
    #[cfg(target_os = "linux")]
    tcp.set_tcp_user_timeout(Some(SILENCE));
    tcp
}

fn connector(config: &Config, url: &Uri) -> Result<Connector, ConnectError> {
    let Some(proxy) = proxy(config, url) else {
        return Ok(Connector::new(tcp().map_err(BoxError::from)));
    };
    match proxy.uri().scheme_str() {
        Some("http") => {
            let mut tunnel = Tunnel::new(proxy.uri().clone(), tcp());
            if let Some(credentials) = proxy.basic_auth() {
                tunnel = tunnel.with_auth(credentials.clone());
            }
            Ok(Connector::new(tunnel.map_err(BoxError::from)))
        }
        // As with kubectl, the proxy resolves the name under either scheme.
        Some("socks5" | "socks5h") => {
            let mut socks = SocksV5::new(proxy.uri().clone(), tcp());
            if let Some((user, password)) = proxy.raw_auth() {
                socks = socks.with_auth(user.to_owned(), password.to_owned());
            }
            Ok(Connector::new(socks.map_err(BoxError::from)))
        }
        _ => Err(ConnectError::ProxyScheme),
    }
}

pub async fn in_time<T>(call: impl Future<Output = kube::Result<T>>) -> kube::Result<T> {
    let late = |_| kube::Error::Service(format!("no reply in {REPLY:?}").into());
    timeout(REPLY, call).await.map_err(late)?
}

/// A kubeconfig's own `proxy-url` always applies; the variables yield to `NO_PROXY`.
fn proxy(config: &Config, to: &Uri) -> Option<Intercept> {
    let variable = |name: &str| {
        let mut values = [name.to_owned(), name.to_lowercase()].into_iter().flat_map(env::var);
        values.find(|value| !value.trim().is_empty()).unwrap_or_default().trim().to_owned()
    };
    let (from_variable, mut exempt) = (variable("HTTPS_PROXY"), variable("NO_PROXY"));
    if exempt.split(',').any(|entry| entry.trim() == "*") {
        // The matcher takes it for every name, but a pod calls the API by address.
        exempt += ",0.0.0.0/0,::/0";
    }
    let matcher = match &config.proxy_url {
        // kube copies the variable into `proxy_url` as well.
        Some(url) if from_variable.parse::<Uri>().ok().as_ref() != Some(url) => {
            Matcher::builder().all(url.to_string())
        }
        _ => Matcher::builder().https(from_variable).no(exempt),
    };
    matcher.build().intercept(to)
}

fn with_tls<C>(config: &Config, connector: C) -> Result<HttpsConnector<C>, ConnectError> {
    let mut tls = config.rustls_client_config()?;
    // In a pod, kube's own verifier follows the CA's file as it changes.
    let is_fixed = config.root_cert_file.is_none() && !config.accept_invalid_certs;
    let listed = config.root_cert.as_deref().filter(|_| is_fixed);
    if let Some(verifier) =
        listed.and_then(|roots| Verifier::of_kubeconfig(roots, tls.crypto_provider()))
    {
        tls.dangerous().set_certificate_verifier(Arc::new(verifier));
    }
    let mut builder = HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http();
    if let Some(name) = config.tls_server_name.clone() {
        let name = name.try_into().map_err(|_| ConnectError::ServerName)?;
        builder = builder.with_server_name_resolver(FixedServerNameResolver::new(name));
    }
    Ok(builder.enable_http1().wrap_connector(connector))
}
