//! The smallest whole site: a node with the API VIPs, a router with the ingress VIPs, and a client.

use anyhow::Result;

use crate::{
    Agent, Host, Lan, http,
    lan::{API_VIPS, INGRESS_VIPS},
    solver::Server,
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
}

impl Site {
    /// Nothing runs on it yet.
    pub fn new() -> Result<Self> {
        let lan = Lan::new()?;
        let (node, router) = (lan.node("node", NODE)?, lan.host("router", ROUTER)?);
        API_VIPS.into_iter().try_for_each(|vip| node.hold(vip))?;
        INGRESS_VIPS.into_iter().try_for_each(|vip| router.hold(vip))?;
        Ok(Self { client: lan.host("client", CLIENT)?, lan, node, router })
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
