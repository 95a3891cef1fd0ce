//! Asks port 80 of each API VIP for the reserved token.

use std::net::IpAddr;

use futures_util::future::join_all;
use hyper::{Request, header::HOST};
use model::{PathResult, PathResults};
use proxy_common::{
    route,
    settings::{DEFAULT_ADMIN_PORT, HostName},
    status::Vip,
};
use serde::Deserialize;

use super::request::{self, RequestError};

#[derive(Clone, Debug, PartialEq)]
pub struct PathProbe {
    pub vips: Vec<IpAddr>,
    pub host: HostName,
    /// The agents' node addresses. They are asked who holds a VIP that does not connect.
    pub agents: Vec<IpAddr>,
}

#[derive(Deserialize)]
struct AgentStatus {
    vips: Vec<Vip>,
}

impl PathProbe {
    pub async fn run(&self) -> PathResults {
        join_all(self.vips.iter().map(async |&vip| (vip, self.ask(vip).await))).await
    }

    async fn ask(&self, vip: IpAddr) -> PathResult {
        if route::source_address((vip, 80).into()).is_err() {
            return PathResult::NotRoutable;
        }
        match request::send((vip, 80), request::path_check("", &self.host)).await {
            Ok(reply) => match request::agents_answer(&reply) {
                Some(answer) => PathResult::Agent(answer),
                None => PathResult::Stranger { status: Some(reply.status().as_u16()) },
            },
            Err(RequestError::NoReply) => PathResult::Stranger { status: None },
            Err(RequestError::Connect(error)) => {
                PathResult::Unconnected { error: error.kind(), is_held: self.is_held(vip).await }
            }
        }
    }

    /// `None` unless one agent says yes or all say no. From outside, a VIP that nobody holds
    /// looks like a firewall until the neighbours' ARP entries expire.
    async fn is_held(&self, vip: IpAddr) -> Option<bool> {
        let ask = async |&agent: &IpAddr| {
            let request = Request::get("/status").header(HOST, "agent");
            let reply = request::send((agent, DEFAULT_ADMIN_PORT), request).await.ok()?;
            let AgentStatus { vips } = serde_json::from_slice(reply.body()).ok()?;
            Some(vips.iter().find(|known| known.address == vip)?.held)
        };
        let answers = join_all(self.agents.iter().map(ask)).await;
        let is_held = answers.contains(&Some(true));
        (is_held || !(answers.is_empty() || answers.contains(&None))).then_some(is_held)
    }
}
