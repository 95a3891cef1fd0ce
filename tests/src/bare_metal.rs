//! A bare-metal cluster in miniature: three nodes under keepalived, an haproxy ingress and a CA.

use std::net::IpAddr;

use anyhow::Result;

use crate::{
    Agent, Host, Lan,
    acme::{Account, Ca},
    ingress::Ingress,
    lan::{API_VIPS, INGRESS_VIPS, addresses},
    site::{CLIENT, ROUTER},
    vrrp::{Keepalived, wait_until_held},
};

pub struct BareMetal {
    /// In order of priority. The first of them has the API VIPs.
    keepalived: Vec<Keepalived>,
    pub nodes: Vec<Host>,
    /// The CA's host.
    pub outside: Host,
    pub router: Host,
    pub ca: Ca,
    pub owner: Account,
    ingress: Option<Ingress>,
    _lan: Lan,
}

impl BareMetal {
    /// The API's name resolves to `records`. No agent runs yet.
    pub fn start(records: &[IpAddr]) -> Result<Self> {
        let lan = Lan::new()?;
        let nodes =
            (1..=3).map(|n| lan.node(&format!("node{n}"), n)).collect::<Result<Vec<_>>>()?;
        let keepalived = nodes
            .iter()
            .zip([200, 150, 100])
            .map(|(node, priority)| Keepalived::start(node, priority, &API_VIPS));
        let keepalived = keepalived.collect::<Result<_>>()?;
        let (router, outside) = (lan.host("router", ROUTER)?, lan.host("the CA", CLIENT)?);
        INGRESS_VIPS.into_iter().try_for_each(|vip| router.hold(vip))?;
        let ingress = Ingress::start(&router, &INGRESS_VIPS)?;
        let ca = Ca::start(&outside, addresses(CLIENT)[0], records)?;
        wait_until_held(&nodes[0], &API_VIPS)?;
        let owner = ca.account()?;
        Ok(Self {
            keepalived,
            nodes,
            outside,
            router,
            ca,
            owner,
            ingress: Some(ingress),
            _lan: lan,
        })
    }

    /// They forward for the account that [`Self::order`] uses.
    pub fn start_agents(&self) -> Result<Vec<Agent>> {
        let flags = format!("--allow-account {}", self.owner.thumbprint);
        self.nodes.iter().map(|node| Agent::start(node, &flags)).collect()
    }

    /// In account mode.
    pub fn start_agents_for(&self, account: &Account) -> Result<Vec<Agent>> {
        let flags = format!("--account {}", account.thumbprint);
        self.nodes.iter().map(|node| Agent::start(node, &flags)).collect()
    }

    /// A line for each request that has reached the ingress.
    pub fn ingress_log(&self) -> String {
        self.ingress.as_ref().map(|ingress| ingress.daemon.log()).unwrap_or_default()
    }

    pub fn stop_ingress(&mut self) {
        self.ingress = None;
    }

    /// Stops keepalived on the node that has the VIPs, and waits for the next to take them.
    pub fn fail_over(&mut self) -> Result<()> {
        self.keepalived.remove(0);
        wait_until_held(&self.nodes[self.nodes.len() - self.keepalived.len()], &API_VIPS)
    }

    pub fn order(&self) -> Result<String> {
        self.order_as(&self.owner)
    }

    pub fn order_as(&self, account: &Account) -> Result<String> {
        self.ca.order_as(&self.router, account)
    }
}
