//! One order, from its Challenges to its Secret.

use std::{collections::HashMap, io::Write};

use anyhow::{Result, ensure};
use proxy_common::probe::CHALLENGE_PREFIX;
use serde_json::{Value, json};

use super::{CertManager, NAMES_ANNOTATION, names, reference};
use crate::{
    acme::client::{Challenge, Client, Order},
    cluster::fixtures::{self, CHALLENGE},
    http,
    ingress::SOLVER_ADDRESS,
    json::text,
    solver::{self, Server},
};

pub(super) struct Pending {
    client: Client,
    order: Order,
    /// The Challenge objects, in the order of `order.challenges`.
    objects: Vec<Value>,
    _solver: Option<Server>,
}

impl CertManager {
    /// Begins an order, or finishes it if the self check passes.
    pub(super) fn issue(&mut self, certificate: &Value, issuer: &Value) -> Result<()> {
        let uid = text(&certificate["metadata"]["uid"]);
        let Some(pending) = self.orders.remove(&uid) else {
            let pending = self.present(certificate, issuer)?;
            self.orders.insert(uid, pending);
            return Ok(());
        };
        let challenges = || pending.order.challenges.iter().zip(&pending.objects);
        let report = |object: &Value, state: &str, reason: String| {
            let status = json!({"status": {"state": state, "reason": reason, "processing": state == "pending"}});
            self.kubectl.patch(&reference(object), &status)
        };
        for (challenge, object) in challenges() {
            if let Err(error) = self.self_check(challenge) {
                let result = report(
                    object,
                    "pending",
                    format!("Waiting for HTTP-01 challenge propagation: {error}"),
                );
                self.orders.insert(uid, pending);
                return result;
            }
        }
        for (challenge, object) in challenges() {
            if let Err(error) = pending.client.accept(challenge) {
                report(object, "invalid", format!("Error accepting authorization: {error}"))?;
                return self.set(
                    certificate,
                    "Issuing",
                    Some((false, "The certificate request has failed")),
                );
            }
        }
        let (chain, key) = pending.client.finalize(&pending.order)?;
        let (namespace, name) =
            (&certificate["metadata"]["namespace"], &certificate["spec"]["secretName"]);
        let mut secret = fixtures::tls_secret(&text(namespace), &text(name), &chain, &key);
        secret["metadata"]["annotations"] = json!({NAMES_ANNOTATION: names(certificate).join(","), "cert-manager.io/certificate-name": certificate["metadata"]["name"]});
        self.kubectl.apply(&secret)?;
        for object in &pending.objects {
            self.kubectl.run(&format!("delete {}", reference(object)))?;
        }
        self.set(certificate, "Ready", Some((true, "Up to date")))?;
        self.set(certificate, "Issuing", None)
    }

    /// Places an order, and creates its Challenges and their solver.
    fn present(&self, certificate: &Value, issuer: &Value) -> Result<Pending> {
        let client = self.account(issuer)?;
        let order = client.order(&names(certificate))?;
        let settings = &issuer["spec"]["acme"]["solvers"][0];
        let (mut objects, mut answers) = (Vec::new(), HashMap::new());
        for Challenge { name, token, answer, url, authorization } in &order.challenges {
            let spec = json!({
                "type": "HTTP-01", "dnsName": name, "token": token, "key": answer, "url": url,
                "authorizationURL": authorization, "wildcard": false, "solver": settings,
                "issuerRef": certificate["spec"]["issuerRef"],
            });
            let suffix: String = token.chars().filter(char::is_ascii_lowercase).collect();
            let object = CHALLENGE.object(
                &format!("{}-{suffix}", text(&certificate["metadata"]["name"])),
                json!({"metadata": {"namespace": certificate["metadata"]["namespace"]}, "spec": spec}),
            );
            self.kubectl.apply(&object)?;
            objects.push(object);
            answers.insert(token.clone(), answer.clone());
        }
        let respond = move |head: &str, mut stream: &std::net::TcpStream| {
            let answer = answers.get(solver::token(head));
            let (status, body) = answer.map_or(("404 Not Found", ""), |it| ("200 OK", it));
            // The ingress must not keep the connection, or the next order would reach this solver.
            let headers = format!("Connection: close\r\nContent-Length: {}", body.len());
            Ok(write!(stream, "HTTP/1.1 {status}\r\n{headers}\r\n\r\n{body}")?)
        };
        let is_routed = settings["http01"]["ingress"]["ingressClassName"] != "none";
        let solver = is_routed.then(|| Server::start(&self.host, SOLVER_ADDRESS, respond));
        Ok(Pending { client, order, objects, _solver: solver.transpose()? })
    }

    fn self_check(&self, challenge: &Challenge) -> Result<()> {
        let request =
            http::request(&challenge.name, &format!("{CHALLENGE_PREFIX}{}", challenge.token));
        let reply = http::send(&self.host, (self.vip, 80), &request)?;
        ensure!(reply.status == 200, "wrong status code '{}', expected '200'", reply.status);
        ensure!(
            reply.body == challenge.answer,
            "did not get expected response when querying endpoint"
        );
        Ok(())
    }
}
