//! A node's uplink as data centres have it: a NIC, in a bond, under a VLAN. The switch's port is a
//! trunk, so it drops a frame that has lost its tag.

use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::{Host, Lan, lan::mac};

pub const BOND: &str = "bond0";
pub const VLAN: &str = "bond0.5";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Nic {
    /// It hides a frame's VLAN tag from XDP, as most NICs do.
    Veth,
    /// A real driver, which leaves the tag in the frame. The emulated machine has one pair of these.
    Virtio,
}

/// Gives `host` an `eth0` as number `n`, with [`BOND`] and [`VLAN`] on top and no address.
pub fn plug(lan: &Lan, host: &Host, n: u8, nic: Nic) -> Result<()> {
    let port = format!("port{n}");
    match nic {
        Nic::Veth => {
            let peer = format!("peer name eth0 netns {}", host.namespace_path());
            lan.switch.run(&format!("ip link add {port} type veth {peer}"))?;
        }
        Nic::Virtio => {
            take("virtio0", host, "eth0")?;
            take("virtio1", &lan.switch, &port)?;
        }
    }
    let switch =
        format!("link set {port} up\nlink add {port}.5 link {port} up master br0 type vlan id 5");
    lan.switch.feed("ip -batch -", &switch).context("this test needs the 8021q module")?;
    let node = format!(
        "link add {BOND} address {} type bond mode active-backup
        link set eth0 master {BOND}
        link set {BOND} up
        link add {VLAN} link {BOND} up type vlan id 5",
        mac(n)
    );
    host.feed("ip -batch -", &node).context("this test needs the bonding module").map(drop)
}

/// Moves one of the emulated machine's NICs to `host`.
fn take(nic: &str, host: &Host, name: &str) -> Result<()> {
    let arguments = ["link", "set", nic, "netns", &host.namespace_path(), "name", name];
    let is_moved = Command::new("ip").args(arguments).status()?.success();
    ensure!(is_moved, "this test needs the NIC {nic}, which `cargo xtask test --kernel` provides");
    Ok(())
}
