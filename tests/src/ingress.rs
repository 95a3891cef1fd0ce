//! haproxy as OpenShift's router: it sends the API's name to the solver, and answers 503 otherwise.

use std::{fs, net::IpAddr};

use anyhow::Result;
use tempfile::NamedTempFile;

use crate::{Daemon, Host, lan::API_NAME};

/// Where a solver must listen, on the ingress's own host.
pub const SOLVER_ADDRESS: &str = "127.0.0.1:8089";

pub struct Ingress {
    pub daemon: Daemon,
    _config: NamedTempFile,
}

impl Ingress {
    /// Serves port 80 of `vips`, which `host` must hold.
    pub fn start(host: &Host, vips: &[IpAddr]) -> Result<Self> {
        Self::with_options(host, vips, 80, "")
    }

    /// `options` end each `bind` line, as `accept-proxy` does.
    pub fn with_options(host: &Host, vips: &[IpAddr], port: u16, options: &str) -> Result<Self> {
        let binds: String =
            vips.iter().map(|vip| format!("bind {vip}:{port} {options}\n")).collect();
        let config = NamedTempFile::with_prefix("http01-lab-")?;
        // The match on Host is case-sensitive, as in cert-manager's solver.
        let text = format!(
            "global
                maxconn 1000
                nbthread 1
            defaults
                mode http
                retries 0
                timeout connect 2s
                timeout client 30s
                timeout server 30s
            frontend router
                {binds}
                log stdout format raw daemon
                log-format \"%ci %ST %HU\"
                use_backend solver if {{ hdr(host) {API_NAME} }}
            backend solver
                server solver {SOLVER_ADDRESS}\n"
        );
        fs::write(&config, text)?;
        let daemon = Daemon::start(
            "haproxy",
            host.command("haproxy").arg("-db").arg("-f").arg(config.path()),
        )?;
        daemon.wait_until(|| host.listens_on(port))?;
        Ok(Self { daemon, _config: config })
    }
}
