//! One request: filtered, forwarded if it is a challenge, answered and counted.

mod answer;
mod challenge;
mod connections;
mod dial;
mod ingress;
mod listeners;
mod reply;
mod server;
mod stream;
mod tally;
mod upstream;

use std::{
    cell::{Cell, RefCell},
    net::IpAddr,
    rc::Rc,
};

use bytes::Bytes;
use hyper::Response;
use tokio::sync::Notify;

pub use self::{answer::text, listeners::Listeners, tally::Outcome};
use self::{
    challenge::{Challenge, Hosts, NotAChallenge},
    connections::Connections,
    ingress::Ingress,
    tally::Tally,
};
use crate::{config::Config, datapath::Node};

pub struct Proxy {
    hosts: Hosts,
    ingress: Ingress,
    pub tally: RefCell<Tally>,
    connections: RefCell<Connections>,
    opened: Notify,
    is_draining: Cell<bool>,
}

impl Proxy {
    pub fn new(config: Rc<Config>, node: Rc<Node>) -> Self {
        Self {
            hosts: Hosts::new(&config.hosts),
            connections: Connections::new(config.guard.on).into(),
            ingress: Ingress::new(config, node),
            tally: RefCell::default(),
            opened: Notify::new(),
            is_draining: false.into(),
        }
    }

    pub fn open_connections(&self) -> usize {
        self.connections.borrow().len()
    }

    async fn respond(
        &self,
        client: IpAddr,
        verdict: Result<Challenge, NotAChallenge>,
    ) -> Response<Bytes> {
        let challenge = match verdict {
            Ok(challenge) => challenge,
            Err(reason) => {
                self.tally.borrow_mut().refused(client, reason.into());
                return answer::refusal(reason);
            }
        };
        let reply = self.ingress.fetch(&challenge, client.is_ipv6()).await;
        let result = reply.as_ref().map(Response::status).map_err(|failure| *failure);
        let is_path_check = challenge.is_path_check();
        self.tally.borrow_mut().forwarded(client, challenge, result);
        if is_path_check {
            answer::path_check(result)
        } else {
            reply.unwrap_or_else(answer::failure)
        }
    }
}
