//! tinyproxy, as a company's forward proxy.

use std::{fs, net::IpAddr};

use anyhow::Result;
use tempfile::NamedTempFile;

use super::workstation::resolving;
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
