//! One request: filtered, forwarded if it is a challenge, answered and counted.

mod answer;
mod challenge;
mod connections;
mod dial;
mod ingress;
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
use hyper::{Response, StatusCode};
use proxy_common::{
    probe::PathCheck,
    settings::{Account, Settings},
};
use tokio::sync::Notify;

pub use self::{answer::text, tally::Outcome};
use self::{
    challenge::{Challenge, Hosts, NotAChallenge},
    connections::Connections,
    ingress::Ingress,
    tally::Tally,
};
use crate::node::Node;

pub struct Proxy {
    hosts: Hosts,
    account: Option<Account>,
    ingress: Ingress,
    pub tally: RefCell<Tally>,
    connections: RefCell<Connections>,
    opened: Notify,
    is_draining: Cell<bool>,
}

impl Proxy {
    pub fn new(settings: Rc<Settings>, node: Rc<Node>) -> Self {
        Self {
            hosts: Hosts::new(&settings.hosts),
            account: settings.account.clone(),
            connections: Connections::new(settings.guard.on).into(),
            ingress: Ingress::new(settings, node),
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
        match &self.account {
            Some(Account::Known(thumbprint)) => {
                return answer::text(
                    StatusCode::OK,
                    thumbprint.key_authorization(challenge.token()),
                );
            }
            Some(Account::Pending) => {
                let (_, _, body) = PathCheck::AccountPending.to_response();
                return answer::text(StatusCode::SERVICE_UNAVAILABLE, body);
            }
            None => {}
        }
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
