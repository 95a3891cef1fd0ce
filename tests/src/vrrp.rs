//! keepalived, which keeps the VIPs on the live node of highest priority.

use std::{fs, net::IpAddr};

use anyhow::{Result, ensure};
use tempfile::TempDir;

use crate::{Daemon, Host, wait_for};

pub struct Keepalived {
    daemon: Daemon,
    _dir: TempDir,
}

impl Keepalived {
    pub fn start(node: &Host, priority: u8, vips: &[IpAddr]) -> Result<Self> {
        let dir = TempDir::with_prefix("http01-lab-")?;
        let instances = vips.iter().zip(1..).map(|(vip, id): (_, u8)| {
            format!(
                "vrrp_instance vip{id} {{
                    version 3
                    interface eth0
                    virtual_router_id {id}
                    priority {priority}
                    advert_int 0.2
                    virtual_ipaddress {{
                        {vip}
                    }}
                }}\n"
            )
        });
        let file = |name| dir.path().join(name);
        fs::write(file("conf"), instances.collect::<String>())?;
        let mut command = node.command("keepalived");
        command.args(["--dont-fork", "--log-console", "--no-syslog", "--vrrp"]);
        command.arg("-f").arg(file("conf")).arg("-p").arg(file("pid")).arg("-r").arg(file("vrrp"));
        Ok(Self { daemon: Daemon::start("keepalived", &mut command)?, _dir: dir })
    }
}

/// Gives the VIPs up, so that the next node takes them.
impl Drop for Keepalived {
    fn drop(&mut self) {
        let _ = self.daemon.stop();
    }
}

pub fn wait_until_held(node: &Host, vips: &[IpAddr]) -> Result<()> {
    vips.iter().try_for_each(|&vip| {
        wait_for("keepalived", || {
            ensure!(node.holds(vip)?, "{} does not hold {vip}", node.name);
            Ok(())
        })
    })
}
