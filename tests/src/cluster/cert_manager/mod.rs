//! A stand-in for cert-manager, which orders from a real CA and writes the same objects.
//!
//! Like the original, it tells the CA only once its self check passes, does not try again after a
//! failure, and does not reissue when an Issuer's server changes or a Certificate is restored. It
//! makes no pod or Ingress, and deletes no old CertificateRequest. It acts only in
//! [`CertManager::step`], so a test decides how far it gets.

mod issuance;
mod status;

use std::{collections::HashMap, net::IpAddr};

use anyhow::{Result, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use self::{
    issuance::Issuance,
    status::{Update, condition, is_due},
};
use super::{
    CLUSTER_TIMEOUT, Kubectl,
    fixtures::{self, CHALLENGE, Kind},
};
use crate::{
    Host,
    acme::{Ca, Key, client::Client},
    json::{items, text},
    lan::API_NAME,
    wait::wait_within,
};

pub const CERTIFICATE: Kind =
    fixtures::namespaced("cert-manager.io", "Certificate", "certificates");
pub const CLUSTER_ISSUER: Kind =
    fixtures::global("cert-manager.io", "ClusterIssuer", "clusterissuers");
pub const ISSUER: Kind = fixtures::namespaced("cert-manager.io", "Issuer", "issuers");
pub const ORDER: Kind = fixtures::namespaced("acme.cert-manager.io", "Order", "orders");
pub const REQUEST: Kind =
    fixtures::namespaced("cert-manager.io", "CertificateRequest", "certificaterequests");
const NAMES_ANNOTATION: &str = "cert-manager.io/alt-names";

pub struct CertManager {
    /// Without one, as with `--controllers=*,-certificaterequests-approver`, each request waits.
    pub has_approver: bool,
    /// Whether the CA may reuse them for the next order. If not, they end with each order, as if
    /// the weeks until a renewal had passed.
    pub keeps_authorizations: bool,
    kubectl: Kubectl,
    host: Host,
    vip: IpAddr,
    /// By the Certificate's uid.
    issuances: HashMap<String, Issuance>,
}

impl CertManager {
    /// Installs the kinds. The self check goes from `host` to `vip`. Unless an Issuer's ingress
    /// class is "none", the solver listens where an [`Ingress`](crate::ingress) on `host` expects.
    pub fn install(kubectl: &Kubectl, host: &Host, vip: IpAddr) -> Result<Self> {
        for kind in [CERTIFICATE, ISSUER] {
            let mut definition = kind.definition();
            definition["spec"]["versions"][0]["subresources"] = json!({"status": {}});
            kubectl.apply(&definition)?;
        }
        kubectl.define(&[CHALLENGE, ORDER, REQUEST])?;
        let (kubectl, host) = (kubectl.clone(), host.clone());
        Ok(Self {
            has_approver: true,
            keeps_authorizations: false,
            kubectl,
            host,
            vip,
            issuances: HashMap::new(),
        })
    }

    /// Creates an Issuer and a Certificate for the API's name, both called `name`. The account's
    /// key is in the Secret `<name>-account`: delete that, and the next order has a new account.
    pub fn request(&self, namespace: &str, name: &str, ca: &Ca, class: &str) -> Result<()> {
        let acme = json!({
            "server": ca.directory,
            "caBundle": BASE64_STANDARD.encode(std::fs::read(ca.https_certificate())?),
            "privateKeySecretRef": {"name": format!("{name}-account")},
            "solvers": [{"http01": {"ingress": {"ingressClassName": class}}}],
        });
        let certificate =
            json!({"secretName": name, "dnsNames": [API_NAME], "issuerRef": {"name": name}});
        [(ISSUER, json!({"acme": acme})), (CERTIFICATE, certificate)].iter().try_for_each(
            |(kind, spec)| {
                let content = json!({"metadata": {"namespace": namespace}, "spec": spec});
                self.kubectl.apply(&kind.object(name, content))
            },
        )
    }

    /// What `cmctl renew` does.
    pub fn renew(&self, namespace: &str, name: &str) -> Result<()> {
        let certificate = self.kubectl.get(&format!("certificate/{name} -n {namespace}"))?;
        let message = "Certificate re-issuance manually triggered";
        Update::of(&certificate)
            .set("Issuing", true, "ManuallyTriggered", message)
            .send(&self.kubectl)
    }

    /// Steps until the Certificate is issued, and gives the thumbprint of the account that got it.
    pub fn wait_until_issued(&mut self, namespace: &str, name: &str) -> Result<String> {
        let certificate = wait_within(CLUSTER_TIMEOUT, "the certificate", || {
            self.step()?;
            let certificate = self.kubectl.get(&format!("certificate/{name} -n {namespace}"))?;
            let is_busy = condition(&certificate, "Issuing")["status"] == "True";
            ensure!(
                !is_busy && !certificate["status"].is_null(),
                "{:#}",
                self.kubectl.get("challenges -A")?
            );
            Ok(certificate)
        })?;
        ensure!(condition(&certificate, "Issuing").is_null(), "it failed: {certificate:#}");
        let issuer = text(&certificate["spec"]["issuerRef"]["name"]);
        Ok(self
            .account(&self.kubectl.get(&format!("issuer/{issuer} -n {namespace}"))?)?
            .thumbprint())
    }

    /// Takes each Issuer and Certificate one step on.
    pub fn step(&mut self) -> Result<()> {
        let all = self.kubectl.list("issuers,certificates,secrets -A")?;
        let of_kind = |kind| all.iter().filter(move |object| object["kind"] == kind);
        let is_stale = |it: &&Value| {
            condition(it, "Ready")["observedGeneration"] != it["metadata"]["generation"]
        };
        for issuer in of_kind("Issuer").filter(is_stale) {
            let account = self.account(issuer).map(|client| client.uri);
            let update = Update::of(issuer).with(json!({"acme": {"uri": account.as_ref().ok()}}));
            let (reason, message) = match &account {
                Ok(_) => ("ACMEAccountRegistered", "The ACME account was registered".to_owned()),
                Err(why) => ("ErrRegisterACMEAccount", format!("Failed to register: {why:#}")),
            };
            update.set("Ready", account.is_ok(), reason, &message).send(&self.kubectl)?;
        }
        for certificate in of_kind("Certificate") {
            let beside = |kind, name: &Value| {
                let namespace = &certificate["metadata"]["namespace"];
                of_kind(kind).find(|it| {
                    it["metadata"]["namespace"] == *namespace && it["metadata"]["name"] == *name
                })
            };
            let secret = beside("Secret", &certificate["spec"]["secretName"]);
            let issuer = beside("Issuer", &certificate["spec"]["issuerRef"]["name"]);
            let names = names(certificate).join(",");
            let current =
                secret.filter(|found| found["metadata"]["annotations"][NAMES_ANNOTATION] == names);
            let update = Update::of(certificate);
            match (condition(certificate, "Issuing")["status"].as_str(), current) {
                (None, None) => {
                    let reason = if secret.is_some() { "RequestChanged" } else { "DoesNotExist" };
                    let message = "Issuing certificate as the Secret does not match the spec";
                    let update = update.set("Ready", false, reason, message);
                    update.set("Issuing", true, reason, message).send(&self.kubectl)?;
                }
                (None, Some(secret)) if is_stale(&certificate) => {
                    let chain = BASE64_STANDARD.decode(text(&secret["data"]["tls.crt"]))?;
                    update.ready(&self.host, &String::from_utf8(chain)?)?.send(&self.kubectl)?;
                }
                (None, Some(_)) if is_due(certificate) => {
                    let message = "Renewing certificate as renewal was scheduled";
                    update.set("Issuing", true, "Renewing", message).send(&self.kubectl)?;
                }
                (Some("True"), _) => self.issue(certificate, issuer)?,
                _ => {}
            }
        }
        Ok(())
    }

    fn account(&self, issuer: &Value) -> Result<Client> {
        let (acme, namespace) = (&issuer["spec"]["acme"], text(&issuer["metadata"]["namespace"]));
        let name = text(&acme["privateKeySecretRef"]["name"]);
        let line = format!(
            "get secret/{name} -n {namespace} --ignore-not-found -o jsonpath={{.data.key}}"
        );
        let mut key = self.kubectl.run(&line)?;
        if key.is_empty() {
            key = BASE64_STANDARD.encode(Key::generate_pkcs8()?);
            let metadata = json!({"namespace": namespace, "name": name});
            self.kubectl.apply(&json!({
                "apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": {"key": key},
            }))?;
        }
        let trust = BASE64_STANDARD.decode(text(&acme["caBundle"]))?;
        let key = Key::from_pkcs8(&BASE64_STANDARD.decode(key)?)?;
        Client::register(&self.host, &text(&acme["server"]), &trust, key)
    }
}

fn names(certificate: &Value) -> Vec<String> {
    items(&certificate["spec"]["dnsNames"]).map(text).collect()
}

/// As kubectl names an object.
fn reference(object: &Value) -> String {
    let [namespace, name] = ["namespace", "name"].map(|part| text(&object["metadata"][part]));
    format!("{}/{name} -n {namespace}", text(&object["kind"]))
}
