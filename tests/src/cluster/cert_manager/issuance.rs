//! One issuance: its CertificateRequest, its Order, its Challenges, and then the Secret.

use std::{collections::HashMap, io::Write, net::TcpStream};

use anyhow::{Result, ensure};
use proxy_common::probe::CHALLENGE_PREFIX;
use serde_json::{Value, json};

use super::{
    CertManager, NAMES_ANNOTATION, ORDER, REQUEST, names, reference,
    status::{Update, condition, new_condition, now},
};
use crate::{
    acme::client::{Challenge, Client, Order},
    cluster::fixtures::{self, CHALLENGE, Kind},
    http,
    ingress::SOLVER_ADDRESS,
    json::text,
    solver::{self, Server},
};

const NAME_ANNOTATION: &str = "cert-manager.io/certificate-name";

#[derive(Default)]
pub(super) struct Issuance {
    /// The CertificateRequest, the Order and the Challenges, as far as they have been made.
    objects: Vec<Value>,
    placed: Option<Placed>,
    has_failed: bool,
}

struct Placed {
    client: Client,
    order: Order,
    _solver: Option<Server>,
}

impl CertManager {
    /// Takes a Certificate that is issuing as far as it gets without waiting.
    pub(super) fn issue(&mut self, certificate: &Value, issuer: Option<&Value>) -> Result<()> {
        let uid = text(&certificate["metadata"]["uid"]);
        let mut issuance = self.issuances.remove(&uid).unwrap_or_default();
        // cert-manager deletes a request that has failed, and the garbage collector what it owns.
        if issuance.has_failed {
            self.delete(&std::mem::take(&mut issuance).objects)?;
        }
        if issuance.objects.is_empty() {
            let name = format!("{}-{}", text(&certificate["metadata"]["name"]), &uid[..5]);
            let name = format!("{name}{}", next_revision(certificate));
            let spec = json!({"issuerRef": certificate["spec"]["issuerRef"]});
            issuance.objects.push(self.create(REQUEST, &name, certificate, certificate, spec)?);
        }
        let issuer = issuer.filter(|issuer| condition(issuer, "Ready")["status"] == "True");
        let is_issued = match (issuance.placed.take(), issuer) {
            (Some(placed), _) => self.finish(certificate, &mut issuance, placed)?,
            _ if !self.has_approver => false,
            (None, Some(issuer)) => {
                self.place(certificate, issuer, &mut issuance).map(|()| false)?
            }
            (None, None) => {
                let message = "Referenced issuer is missing or not ready";
                self.report_request(&issuance, "Pending", message).map(|()| false)?
            }
        };
        if !is_issued {
            self.issuances.insert(uid, issuance);
        }
        Ok(())
    }

    /// Places the order, and creates its Challenges and their solver.
    fn place(&self, certificate: &Value, issuer: &Value, issuance: &mut Issuance) -> Result<()> {
        let (request, reference) = (issuance.objects[0].clone(), &certificate["spec"]["issuerRef"]);
        let name = format!("{}-1", text(&request["metadata"]["name"]));
        let spec = json!({"dnsNames": names(certificate), "issuerRef": reference});
        let object = self.create(ORDER, &name, certificate, &request, spec)?;
        issuance.objects.push(object.clone());
        self.report_request(issuance, "Pending", "Waiting on certificate issuance from order")?;

        let client = self.account(issuer)?;
        let order = match client.order(&names(certificate)) {
            Ok(order) => order,
            Err(why) => {
                let reason = format!("Failed to create Order: {why}");
                return self.fail(certificate, issuance, "errored", &reason);
            }
        };
        let settings = &issuer["spec"]["acme"]["solvers"][0];
        let (mut authorizations, mut answers) = (Vec::new(), HashMap::new());
        for challenge in &order.challenges {
            let Challenge { name: host, token, answer, url, authorization, initial_state } =
                challenge;
            let spec = json!({
                "type": "HTTP-01", "dnsName": host, "token": token, "key": answer, "url": url,
                "authorizationURL": authorization, "wildcard": false, "solver": settings,
                "issuerRef": reference,
            });
            let suffix: String = token.chars().filter(char::is_ascii_lowercase).collect();
            let name = format!("{name}-{suffix}");
            if challenge.is_needed() {
                issuance.objects.push(self.create(CHALLENGE, &name, certificate, &object, spec)?);
            }
            authorizations.push(json!({
                "identifier": host, "initialState": initial_state, "url": authorization,
                "challenges": [{"token": token, "type": "http-01", "url": url}], "wildcard": false,
            }));
            answers.insert(token.clone(), answer.clone());
        }
        let status = json!({
            "state": "pending", "url": order.url, "finalizeURL": order.finalize,
            "authorizations": authorizations,
        });
        self.report(&object, status)?;
        let is_routed = settings["http01"]["ingress"]["ingressClassName"] != "none";
        let _solver = is_routed.then(|| self.start_solver(answers)).transpose()?;
        issuance.placed = Some(Placed { client, order, _solver });
        Ok(())
    }

    /// Gives true once the Secret is filled. Nothing is sent to the CA until the self check passes.
    fn finish(&self, certificate: &Value, issuance: &mut Issuance, placed: Placed) -> Result<bool> {
        let objects = issuance.objects[2..].to_vec();
        let challenges = || {
            placed.order.challenges.iter().filter(|challenge| challenge.is_needed()).zip(&objects)
        };
        for (challenge, object) in challenges() {
            if let Err(error) = self.self_check(challenge) {
                let reason = format!("Waiting for HTTP-01 challenge propagation: {error}");
                let status = json!({"state": "pending", "reason": reason, "processing": true});
                self.report(object, status)?;
                issuance.placed = Some(placed);
                return Ok(false);
            }
        }
        for (challenge, object) in challenges() {
            if let Err(error) = placed.client.accept(challenge) {
                let reason = format!("Error accepting authorization: {error}");
                self.report(
                    object,
                    json!({"state": "invalid", "reason": reason, "processing": false}),
                )?;
                return self.fail(certificate, issuance, "invalid", "").map(|()| false);
            }
        }
        let (chain, key) = placed.client.finalize(&placed.order)?;
        if !self.keeps_authorizations {
            placed.client.deactivate(&placed.order)?;
        }
        self.report(&issuance.objects[1], json!({"state": "valid"}))?;
        self.delete(&objects)?;
        self.report_request(issuance, "Issued", "Certificate fetched from issuer successfully")?;

        let metadata = &certificate["metadata"];
        let (namespace, name) = (text(&metadata["namespace"]), &certificate["spec"]["secretName"]);
        let mut secret = fixtures::tls_secret(&namespace, &text(name), &chain, &key);
        secret["metadata"]["annotations"] = json!({NAMES_ANNOTATION: names(certificate).join(","), NAME_ANNOTATION: metadata["name"]});
        self.kubectl.apply(&secret)?;
        let done = json!({
            "revision": next_revision(certificate), "lastFailureTime": null,
            "failedIssuanceAttempts": null,
        });
        let update = Update::of(certificate).with(done).remove("Issuing");
        update.ready(&self.host, &chain)?.send(&self.kubectl).map(|()| true)
    }

    /// An Order that is invalid gives no reason: only its Challenge has the CA's words.
    fn fail(
        &self,
        certificate: &Value,
        issuance: &mut Issuance,
        state: &str,
        why: &str,
    ) -> Result<()> {
        issuance.has_failed = true;
        let order = &issuance.objects[1];
        self.report(order, json!({"state": state, "reason": why, "failureTime": now()}))?;
        let message = format!("Order {} is in \"{state}\" state: {why}", order["metadata"]["name"]);
        self.report_request(issuance, "Failed", &message)?;
        let attempts = certificate["status"]["failedIssuanceAttempts"].as_u64().unwrap_or(0) + 1;
        let failure = json!({"lastFailureTime": now(), "failedIssuanceAttempts": attempts});
        let message = format!("The certificate request has failed and will be retried: {message}");
        let update = Update::of(certificate).with(failure);
        update.set("Issuing", false, "Failed", &message).send(&self.kubectl)
    }

    fn create(
        &self,
        kind: Kind,
        name: &str,
        certificate: &Value,
        owner: &Value,
        spec: Value,
    ) -> Result<Value> {
        let owner = json!({
            "apiVersion": owner["apiVersion"], "kind": owner["kind"], "controller": true,
            "name": owner["metadata"]["name"], "uid": owner["metadata"]["uid"],
        });
        let annotations = json!({
            NAME_ANNOTATION: certificate["metadata"]["name"],
            "cert-manager.io/certificate-revision": next_revision(certificate).to_string(),
        });
        let namespace = &certificate["metadata"]["namespace"];
        let metadata =
            json!({"namespace": namespace, "annotations": annotations, "ownerReferences": [owner]});
        let object = kind.object(name, json!({"metadata": metadata, "spec": spec}));
        Ok(self.kubectl.feed("create -o json -f -", &object.to_string())?.parse()?)
    }

    /// Of a request that has been approved.
    fn report_request(&self, issuance: &Issuance, reason: &str, message: &str) -> Result<()> {
        let approved = new_condition("Approved", true, "cert-manager.io", "It has been approved");
        let ready = new_condition("Ready", reason == "Issued", reason, message);
        self.report(&issuance.objects[0], json!({"conditions": [approved, ready]}))
    }

    fn report(&self, object: &Value, status: Value) -> Result<()> {
        self.kubectl.patch(&reference(object), &json!({"status": status}))
    }

    fn delete(&self, objects: &[Value]) -> Result<()> {
        let delete =
            |object| self.kubectl.run(&format!("delete --ignore-not-found {}", reference(object)));
        objects.iter().try_for_each(|object| delete(object).map(drop))
    }

    fn start_solver(&self, answers: HashMap<String, String>) -> Result<Server> {
        Server::start(&self.host, SOLVER_ADDRESS, move |head: &str, mut stream: &TcpStream| {
            let answer = answers.get(solver::token(head));
            let (status, body) = answer.map_or(("404 Not Found", ""), |body| ("200 OK", body));
            // The ingress must not keep the connection, or the next order would reach this solver.
            let headers = format!("Connection: close\r\nContent-Length: {}", body.len());
            Ok(write!(stream, "HTTP/1.1 {status}\r\n{headers}\r\n\r\n{body}")?)
        })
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

fn next_revision(certificate: &Value) -> u64 {
    certificate["status"]["revision"].as_u64().unwrap_or(0) + 1
}
