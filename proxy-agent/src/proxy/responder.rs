//! Decides the response to a request: a refusal, the account's answer, or the ingress's reply.

use std::{cell::RefCell, net::IpAddr, rc::Rc};

use hyper::StatusCode;
use proxy_common::{
    probe::{Hint, PathCheck},
    settings::{Account, AllowedAccount, Settings},
};

use super::{
    allowed::{self, Answer},
    answers,
    challenge::{Challenge, Hosts, NotAChallenge, classify},
    head::Head,
    ingress::{Failure, Forwarder, diagnose},
    response::Response,
    tally::{Served, Tally},
};
use crate::node::Node;

pub struct Responder {
    settings: Rc<Settings>,
    hosts: Hosts,
    pub(super) ingress: Forwarder,
    pub tally: RefCell<Tally>,
}

impl Responder {
    pub fn new(settings: Rc<Settings>, node: Rc<Node>) -> Self {
        Self {
            hosts: Hosts::new(&settings.hosts),
            ingress: Forwarder::new(settings.clone(), node),
            tally: RefCell::default(),
            settings,
        }
    }

    /// Separate from [`respond`](Self::respond), so that the request is freed before any wait.
    pub(super) fn filter(&self, head: &Head) -> Result<Challenge, NotAChallenge> {
        classify(head, &self.hosts)
    }

    pub(super) async fn respond(
        &self,
        caller: IpAddr,
        filtered: Result<Challenge, NotAChallenge>,
    ) -> Response {
        let challenge = match filtered {
            Ok(challenge) => challenge,
            Err(reason) => {
                self.tally.borrow_mut().refused(caller, reason.into());
                return answers::refusal(reason);
            }
        };
        // In account mode the path check needs no case of its own: its token is answered like any.
        let (served, response) = match &self.settings.account {
            Some(Account::Known(thumbprint)) => {
                let answer = thumbprint.key_authorization(challenge.token());
                (Served::SelfAnswered, answers::key_authorization(answer))
            }
            Some(Account::Pending) => {
                (Served::AccountPending, answers::path_check(&PathCheck::AccountPending))
            }
            // Boxed, so that a connection that forwards nothing does not carry this future's state.
            None => Box::pin(self.forward(caller, &challenge)).await,
        };
        self.tally.borrow_mut().served(caller, challenge, served);
        response
    }

    async fn forward(&self, caller: IpAddr, challenge: &Challenge) -> (Served, Response) {
        let reply = match self.ingress.forward(challenge, caller).await {
            Ok(reply) if answers::is_from_an_agent(&reply) => Err(Failure::Loop),
            reply => reply,
        };
        let hint = diagnose(&reply, challenge.host(), self.settings.ingress_proxy_protocol);
        let result = reply.as_ref().map(|reply| reply.status).map_err(|failure| *failure);
        self.tally.borrow_mut().heard_from_ingress(result.err(), hint);
        if challenge.is_path_check() {
            let (served, verdict) = judge_path(result, hint);
            return (served, answers::path_check(&verdict));
        }
        match reply {
            Ok(reply) => self.pass_on(reply, challenge.token()),
            Err(failure) => (Served::Failed(failure), answers::failure(failure, hint)),
        }
    }

    fn pass_on(&self, reply: Response, token: &str) -> (Served, Response) {
        let (status, allowed) = (reply.status, &self.settings.allowed_accounts);
        if allowed.contains(&AllowedAccount::Any) {
            return (Served::Relayed(status), answers::relayed(reply));
        }
        match allowed::judge(&reply, token, allowed) {
            Answer::Allowed(account) => (
                Served::Relayed(StatusCode::OK),
                answers::key_authorization(account.key_authorization(token)),
            ),
            Answer::Refused(account) => (
                Served::AccountRefused(account),
                answers::withheld(status, "for an ACME account that is not allowed"),
            ),
            Answer::Missing => {
                (Served::NoAnswer(status), answers::withheld(status, "with no key authorization"))
            }
        }
    }
}

/// No solver knows the reserved token, so any status proves the path. The exception is a 400 that
/// follows our PROXY header: an ingress that does not expect one gives that to every request.
fn judge_path(result: Result<StatusCode, Failure>, hint: Option<Hint>) -> (Served, PathCheck) {
    let failed = |failure| (Served::Failed(failure), PathCheck::IngressDown(hint));
    match result {
        Ok(_) if hint == Some(Hint::ProxyProtocolUnexpected) => failed(Failure::NotHttp),
        Ok(_) => (Served::Relayed(StatusCode::OK), PathCheck::Passed(hint)),
        Err(Failure::Busy) => (Served::Failed(Failure::Busy), PathCheck::Busy),
        Err(failure) => failed(failure),
    }
}
