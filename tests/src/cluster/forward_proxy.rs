//! tinyproxy and microsocks as forward proxies, and haproxy as a proxy that ends TLS.

use std::{fs, net::IpAddr};

use anyhow::Result;
use tempfile::NamedTempFile;

use super::{ControlPlane, workstation::resolving};
use crate::{Daemon, Host};

/// Serves port 3128 to "user" with this password, and resolves the API's name to `records`.
pub fn start(host: &Host, password: &str, records: &[IpAddr]) -> Result<Daemon> {
    let config = NamedTempFile::with_prefix("http01-lab-")?;
    fs::write(&config, format!("Port 3128\nTimeout 60\nBasicAuth user {password}\n"))?;
    let mut command = resolving(host, records, "tinyproxy");
    let daemon = Daemon::start("tinyproxy", command.arg("-d").arg("-c").arg(config.path()))?;
    daemon.wait_until(|| host.listens_on(3128))?;
    Ok(daemon)
}

/// Serves SOCKS5 on port 1080, to the same user.
pub fn socks(host: &Host, password: &str, records: &[IpAddr]) -> Result<Daemon> {
    let mut command = resolving(host, records, "microsocks");
    let daemon = Daemon::start("microsocks", command.args(["-u", "user", "-P", password]))?;
    daemon.wait_until(|| host.listens_on(1080))?;
    Ok(daemon)
}

/// Passes port 8443 of `address` to the API server, as Rancher does: callers see a certificate of
/// its own, which is from the authority "accounts".
pub fn ending_tls(host: &Host, address: IpAddr, api: &ControlPlane) -> Result<Daemon> {
    let (certificate, key) =
        api.issue("accounts", &format!("IP:{address}"), ["-1day", "90days"])?;
    let [pem, config] = ["proxy.pem", "proxy.cfg"].map(|name| api.path(name));
    fs::write(&pem, certificate + &key)?;
    let text = format!(
        "global
            maxconn 100
        listen api
            timeout connect 2s
            timeout client 10m
            timeout server 10m
            bind {address}:8443 ssl crt {}
            server api {}:443 ssl verify none\n",
        pem.display(),
        ControlPlane::ADDRESS
    );
    fs::write(&config, text)?;
    let daemon = Daemon::start("haproxy", host.command("haproxy").args(["-db", "-f"]).arg(config))?;
    daemon.wait_until(|| host.listens_on(8443))?;
    Ok(daemon)
}
