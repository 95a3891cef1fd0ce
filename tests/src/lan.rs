//! One dual-stack switch, on documentation addresses: host `n` is 192.0.2.n and 2001:db8::n.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use anyhow::{Result, ensure};

use crate::{Host, wait_for};

pub const API_NAME: &str = "api.cluster.example";
/// The name by which OpenShift's nodes call the API.
pub const INTERNAL_API_NAME: &str = "api-int.cluster.example";
/// The name by which the nodes of the kubeadm cluster do.
pub const ENDPOINT_NAME: &str = "nodes.cluster.example";
pub const API_VIPS: [IpAddr; 2] = addresses(100);
pub const INGRESS_VIPS: [IpAddr; 2] = addresses(101);

/// The IPv4 and the IPv6 address of host `n`. Both are written with the same digits.
pub const fn addresses(n: u8) -> [IpAddr; 2] {
    let digits = n as u16 / 100 * 0x100 + n as u16 / 10 % 10 * 0x10 + n as u16 % 10;
    [
        IpAddr::V4(Ipv4Addr::new(192, 0, 2, n)),
        IpAddr::V6(Ipv6Addr::new(0x2001, 0xdb8, 0, 0, 0, 0, 0, digits)),
    ]
}

/// Real nodes track connections and have NAT chains, which changes how the kernel treats tc's
/// choice of socket. No rule here matches any packet in the lab.
const UNRELATED_NAT: &str = "table inet unrelated {
    chain prerouting {
        type nat hook prerouting priority -100
        tcp dport 9 dnat ip to 203.0.113.9
        tcp dport 9 dnat ip6 to 2001:db8:9::9
    }
}";

pub struct Lan {
    pub switch: Host,
}

impl Lan {
    pub fn new() -> Result<Self> {
        let switch = Host::new("switch")?;
        switch.run("ip link add name br0 up type bridge mcast_snooping 0")?;
        Ok(Self { switch })
    }

    /// A new host, plugged in as number `n`.
    pub fn host(&self, name: &str, n: u8) -> Result<Host> {
        let host = Host::new(name)?;
        self.plug(&host, n)?;
        Ok(host)
    }

    /// A host with conntrack and a NAT chain, as a cluster's nodes have.
    pub fn node(&self, name: &str, n: u8) -> Result<Host> {
        let node = unplugged_node(name)?;
        self.plug(&node, n)?;
        Ok(node)
    }

    /// Gives `host` an `eth0` with the addresses of number `n`. Its switch port is `port<n>`.
    pub fn plug(&self, host: &Host, n: u8) -> Result<()> {
        let peer = format!("peer name eth0 address {} netns {}", mac(n), host.namespace_path());
        self.switch.run(&format!("ip link add port{n} up master br0 type veth {peer}"))?;
        add_addresses(host, "eth0", n)
    }
}

/// A [`Lan::node`] with no link yet.
pub fn unplugged_node(name: &str) -> Result<Host> {
    let node = Host::new(name)?;
    node.feed("nft -f -", UNRELATED_NAT)?;
    Ok(node)
}

/// Brings `link` up with the addresses of number `n`.
pub fn add_addresses(host: &Host, link: &str, n: u8) -> Result<()> {
    let [v4, v6] = addresses(n);
    bring_up(host, link, &format!("{v4}/24"), &format!("{v6}/64"))
}

/// The hardware address of host `n`.
pub fn mac(n: u8) -> String {
    format!("02:00:00:00:00:{n:02x}")
}

/// A pod: a namespace whose only way out is a veth to `node`.
pub fn pod(node: &Host) -> Result<Host> {
    let pod = Host::new("pod")?;
    node.run(&format!("ip link add pod0 up type veth peer eth0 netns {}", pod.namespace_path()))?;
    bring_up(&pod, "eth0", "198.51.100.2/24", "2001:db8:1::2/64")?;
    bring_up(node, "pod0", "198.51.100.1/24", "2001:db8:1::1/64")?;
    pod.feed(
        "ip -batch -",
        "route add default via 198.51.100.1\nroute add ::/0 via 2001:db8:1::1",
    )?;
    Ok(pod)
}

fn bring_up(host: &Host, link: &str, v4: &str, v6: &str) -> Result<()> {
    let script =
        format!("link set {link} up\naddr add {v4} dev {link}\naddr add {v6} dev {link} nodad");
    host.feed("ip -batch -", &script)?;
    // The kernel notices the carrier a little later, and drops what is sent before.
    wait_for("the link to come up", || {
        let shown = host.run(&format!("ip link show {link}"))?;
        // A bridge of Open vSwitch has no carrier, and so no state.
        let is_up = shown.contains("state UP") || link == crate::open_vswitch::BRIDGE;
        ensure!(is_up, "it is down");
        Ok(())
    })
}
