//! The smallest whole site: a node with the API VIPs, a router with the ingress VIPs, and a client.

use anyhow::Result;

use crate::{
    Agent, Host, Lan, http,
    lan::{self, API_VIPS, INGRESS_VIPS},
    open_vswitch::{self, OpenVswitch},
    solver::Server,
    trunk::{self, Nic},
};

/// The hosts' numbers on the LAN.
pub const NODE: u8 = 1;
pub const ROUTER: u8 = 20;
pub const CLIENT: u8 = 50;

pub struct Site {
    pub lan: Lan,
    pub node: Host,
    pub router: Host,
    pub client: Host,
    _open_vswitch: Option<OpenVswitch>,
}

impl Site {
    /// Nothing runs on it yet.
    pub fn new() -> Result<Self> {
        let lan = Lan::new()?;
        let node = lan.node("node", NODE)?;
        Self::around(lan, node, "eth0", None)
    }

    /// The node's addresses are on a [`trunk`]'s VLAN.
    pub fn on_vlan() -> Result<Self> {
        let (lan, node) = (Lan::new()?, lan::unplugged_node("node")?);
        trunk::plug(&lan, &node, NODE, Nic::Veth)?;
        lan::add_addresses(&node, trunk::VLAN, NODE)?;
        Self::around(lan, node, trunk::VLAN, None)
    }

    /// They are on a bridge of Open vSwitch, whose port is that VLAN.
    pub fn on_open_vswitch(nic: Nic) -> Result<Self> {
        let (lan, node) = (Lan::new()?, lan::unplugged_node("node")?);
        trunk::plug(&lan, &node, NODE, nic)?;
        let switch = OpenVswitch::start(&node, NODE, trunk::VLAN)?;
        lan::add_addresses(&node, open_vswitch::BRIDGE, NODE)?;
        Self::around(lan, node, open_vswitch::BRIDGE, Some(switch))
    }

    fn around(lan: Lan, node: Host, interface: &str, switch: Option<OpenVswitch>) -> Result<Self> {
        for vip in API_VIPS {
            node.run(&format!("ip address add {vip} dev {interface}"))?;
        }
        let (router, client) = (lan.host("router", ROUTER)?, lan.host("client", CLIENT)?);
        INGRESS_VIPS.into_iter().try_for_each(|vip| router.hold(vip))?;
        Ok(Self { lan, node, router, client, _open_vswitch: switch })
    }

    /// With an agent, and a solver in the place of the ingress.
    pub fn serving(flags: &str) -> Result<(Self, Agent, Server)> {
        let site = Self::new()?;
        let (agent, solver) = (Agent::start(&site.node, flags)?, site.solver()?);
        Ok((site, agent, solver))
    }

    pub fn solver(&self) -> Result<Server> {
        Server::solver(&self.router, "[::]:80")
    }

    /// Passes a challenge from the client in each family.
    pub fn validate(&self) -> Result<()> {
        API_VIPS.into_iter().try_for_each(|vip| http::validate(&self.client, vip, "token"))
    }

    /// One request from the client to port 80 of the IPv4 API VIP.
    pub fn send(&self, request: &str) -> Result<http::Reply> {
        http::send(&self.client, (API_VIPS[0], 80), request)
    }
}
