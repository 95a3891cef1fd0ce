//! Asks port 80 of each API VIP for the reserved token, and names what stood in the way.

use std::{
    io::ErrorKind,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, UdpSocket},
};

use futures_util::future::join_all;
use hyper::{Request, header::HOST};
use proxy_common::{
    probe::Answer,
    settings::{DEFAULT_ADMIN_PORT, HostName},
};

use super::request::{self, Failure};
use crate::{
    api::{Outcome, Reason, Truth},
    text,
};

#[derive(Clone, Debug, PartialEq)]
pub struct Path {
    pub vips: Vec<IpAddr>,
    pub host: HostName,
    /// The agents' node addresses. They are asked who holds a VIP that does not connect.
    pub agents: Vec<IpAddr>,
}

impl Path {
    /// One outcome for each VIP.
    pub async fn probe(&self) -> Vec<(IpAddr, Outcome)> {
        join_all(self.vips.iter().map(async |&vip| (vip, self.probe_one(vip).await))).await
    }

    async fn probe_one(&self, vip: IpAddr) -> Outcome {
        if !is_routable(vip) {
            let message = format!("There is no route to {vip} from here, so it is not checked.");
            return Reason::FamilyNotRoutable.outcome(Truth::Unknown, message);
        }
        match request::send((vip, 80), super::probe("", &self.host)).await {
            Ok((status, body)) => answered(vip, &self.host, status, &body),
            Err(Failure::NoReply) => wrong_responder(vip, "took the connection but spoke no HTTP"),
            Err(Failure::Connect(error)) => unconnected(vip, error.kind(), self.is_held(vip).await),
        }
    }

    /// `None` unless one agent says yes or all say no. From outside, a VIP that nobody holds
    /// looks like a firewall until the neighbours' ARP entries expire.
    async fn is_held(&self, vip: IpAddr) -> Option<bool> {
        let series = format!("http01_proxy_vip_held{{vip=\"{vip}\"}} ");
        let ask = async |&agent: &IpAddr| {
            let request = Request::get("/metrics").header(HOST, "agent");
            let (_, body) = request::send((agent, DEFAULT_ADMIN_PORT), request).await.ok()?;
            let metrics = String::from_utf8_lossy(&body);
            Some(metrics.lines().find_map(|line| line.strip_prefix(&series))? == "1")
        };
        let answers = join_all(self.agents.iter().map(ask)).await;
        let is_held = answers.contains(&Some(true));
        (is_held || !(answers.is_empty() || answers.contains(&None))).then_some(is_held)
    }
}

/// The condition for all VIPs: the first failure, or else what passed and what went unchecked.
pub fn verdict(outcomes: &[(IpAddr, Outcome)]) -> Outcome {
    let having = |truth| outcomes.iter().filter(move |(_, outcome)| outcome.truth == truth);
    if let Some((_, failure)) = having(Truth::False).next() {
        return failure.clone();
    }
    let vips = |truth| text::list(having(truth).map(|(vip, _)| vip));
    let (passed, unchecked) = (vips(Truth::True), vips(Truth::Unknown));
    if unchecked.is_empty() {
        return passes(passed);
    }
    let mut message = format!("The operator's pod has no route to {unchecked}.");
    if !passed.is_empty() {
        message = format!("{} {message}", passes(passed).message);
    }
    message += " Run `proxy-operator check` from a host that has one.";
    Reason::FamilyNotRoutable.outcome(Truth::Unknown, message)
}

/// Connecting a UDP socket looks up the route and sends nothing.
fn is_routable(vip: IpAddr) -> bool {
    let any: IpAddr =
        if vip.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    UdpSocket::bind((any, 0)).and_then(|socket| socket.connect((vip, 80))).is_ok()
}

fn passes(vips: impl std::fmt::Display) -> Outcome {
    let message = format!("A challenge to {vips} reaches the ingress.");
    Reason::ChallengePasses.outcome(Truth::True, message)
}

fn answered(vip: IpAddr, host: &HostName, status: u16, body: &[u8]) -> Outcome {
    match Answer::recognise(status, body) {
        Some(Answer::Passed) => passes(vip),
        Some(Answer::IngressDown) => Reason::IngressDown.failure(format!(
            "The agent at {vip} got no reply from the ingress. Check the routers, and that \
             spec.ingressVIPs, spec.ingressPort and spec.ingressProxyProtocol fit them."
        )),
        Some(Answer::UnknownHost) => Reason::HostNotServed.failure(format!(
            "The agent at {vip} does not serve {host}. Check spec.hosts, and that the agents' \
             rollout has finished."
        )),
        None => wrong_responder(vip, &format!("answered with HTTP {status}")),
    }
}

fn wrong_responder(vip: IpAddr, did: &str) -> Outcome {
    Reason::WrongResponder.failure(format!(
        "Something other than the agent {did} on port 80 of {vip}. On the node that holds it, look \
         for a leftover redirect in `nft list ruleset`, or a router with no agent beside it."
    ))
}

fn unconnected(vip: IpAddr, error: ErrorKind, is_held: Option<bool>) -> Outcome {
    match (error, is_held) {
        (_, Some(false)) | (ErrorKind::HostUnreachable, None) => {
            Reason::VIPNotHeld.failure(format!(
                "No node with an agent holds {vip}. Check keepalived or kube-vip, and that \
             spec.nodeSelector covers every node that can hold it."
            ))
        }
        (ErrorKind::ConnectionRefused, _) => Reason::NothingListens.failure(format!(
            "Port 80 of {vip} refuses connections. On the node that holds it, check that an agent \
             runs, and look for a reject or redirect rule in `nft list ruleset`."
        )),
        _ => Reason::PacketsDropped.failure(format!(
            "Packets to port 80 of {vip} are dropped. Allow that port in the nodes' firewall, and \
             in any firewall or egress policy on the way."
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const V4: IpAddr = IpAddr::V4(Ipv4Addr::new(192, 0, 2, 1));
    const V6: IpAddr = IpAddr::V6(Ipv6Addr::new(0x2001, 0xdb8, 0, 0, 0, 0, 0, 1));

    #[test]
    fn the_agents_word_on_the_vip_outweighs_the_error() {
        for (error, is_held, reason) in [
            (ErrorKind::TimedOut, Some(false), Reason::VIPNotHeld),
            (ErrorKind::TimedOut, None, Reason::PacketsDropped),
            (ErrorKind::HostUnreachable, None, Reason::VIPNotHeld),
            // firewalld rejects with "host prohibited".
            (ErrorKind::HostUnreachable, Some(true), Reason::PacketsDropped),
            (ErrorKind::ConnectionRefused, Some(true), Reason::NothingListens),
        ] {
            assert_eq!(unconnected(V4, error, is_held).reason, reason);
        }
    }

    #[test]
    fn an_unchecked_family_hides_no_failure() {
        let unchecked = (V6, Reason::FamilyNotRoutable.outcome(Truth::Unknown, ""));
        assert_eq!(verdict(&[unchecked.clone(), (V4, passes(V4))]).truth, Truth::Unknown);
        assert_eq!(verdict(&[unchecked, (V4, wrong_responder(V4, ""))]).truth, Truth::False);
    }
}
