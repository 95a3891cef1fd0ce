//! tinyproxy, as a company's forward proxy.

use std::fs;

use anyhow::Result;
use tempfile::NamedTempFile;

use crate::{Daemon, Host};

/// Serves port 3128 to "user" with this password. `settings` are further lines of its file.
pub fn start(host: &Host, password: &str, settings: &str) -> Result<Daemon> {
    let config = NamedTempFile::with_prefix("http01-lab-")?;
    fs::write(&config, format!("Port 3128\nTimeout 60\nBasicAuth user {password}\n{settings}\n"))?;
    let mut command = host.command("tinyproxy");
    let daemon = Daemon::start("tinyproxy", command.arg("-d").arg("-c").arg(config.path()))?;
    daemon.wait_until(|| host.listens_on(3128))?;
    Ok(daemon)
}
