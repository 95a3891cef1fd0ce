//! ACME (RFC 8555) one step at a time. The stand-in for cert-manager must pause between getting a
//! challenge and accepting it, which lego cannot do.

use std::{fs, str::FromStr};

use anyhow::{Context, Result, ensure};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD as BASE64};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{
    Key,
    https::{self, Reply},
};
use crate::{
    Host,
    json::{items, text},
    wait_for,
};

pub struct Client {
    /// The account's URL.
    pub uri: String,
    host: Host,
    key: Key,
    directory: Value,
    dir: TempDir,
}

pub struct Order {
    pub url: String,
    pub finalize: String,
    pub challenges: Vec<Challenge>,
}

pub struct Challenge {
    pub name: String,
    pub token: String,
    /// `TOKEN.THUMBPRINT`.
    pub answer: String,
    pub url: String,
    pub authorization: String,
    /// The authorization's state when the order was placed.
    pub initial_state: String,
}

impl Challenge {
    /// It is not, if the CA has reused an earlier validation.
    pub fn is_needed(&self) -> bool {
        self.initial_state != "valid"
    }
}

impl Client {
    /// Finds or creates the key's account at a CA whose HTTPS certificate leads to `trust` (PEM).
    pub fn register(host: &Host, directory: &str, trust: &[u8], key: Key) -> Result<Self> {
        let dir = TempDir::with_prefix("http01-lab-")?;
        fs::write(dir.path().join("trust.pem"), trust)?;
        let host = host.clone();
        let mut this = Self { uri: String::new(), host, key, directory: Value::Null, dir };
        this.directory = this.send("GET", directory, "")?.json()?;
        let terms = json!({"termsOfServiceAgreed": true});
        this.uri =
            this.post(&text(&this.directory["newAccount"]), Some(terms))?.header("Location")?;
        Ok(this)
    }

    pub fn thumbprint(&self) -> String {
        self.key.thumbprint()
    }

    pub fn order(&self, names: &[String]) -> Result<Order> {
        let identifiers =
            Value::from_iter(names.iter().map(|it| json!({"type": "dns", "value": it})));
        let request = json!({"identifiers": identifiers});
        let reply = self.post(&text(&self.directory["newOrder"]), Some(request))?;
        let order = reply.json()?;
        let mut challenges = Vec::new();
        for url in items(&order["authorizations"]).map(text) {
            let authorization = self.post(&url, None)?.json()?;
            let mut offered = items(&authorization["challenges"]);
            let http = offered.find(|it| it["type"] == "http-01").context("no HTTP-01")?;
            let token = text(&http["token"]);
            challenges.push(Challenge {
                name: text(&authorization["identifier"]["value"]),
                answer: format!("{token}.{}", self.thumbprint()),
                token,
                url: text(&http["url"]),
                initial_state: text(&authorization["status"]),
                authorization: url,
            });
        }
        Ok(Order { url: reply.header("Location")?, finalize: text(&order["finalize"]), challenges })
    }

    /// Has the CA validate a challenge. An error holds the CA's reason.
    pub fn accept(&self, challenge: &Challenge) -> Result<()> {
        self.post(&challenge.url, Some(json!({})))?;
        let result = self.wait_while(&challenge.url, &["pending", "processing"])?;
        ensure!(result["status"] == "valid", "{}", text(&result["error"]["detail"]));
        Ok(())
    }

    /// Gives the certificate's chain and its key, in PEM.
    pub fn finalize(&self, order: &Order) -> Result<(String, String)> {
        let names = Vec::from_iter(order.challenges.iter().map(|it| format!("DNS:{}", it.name)));
        let (path, names) = (self.dir.path().display(), names.join(","));
        self.host.run(&format!(
            "openssl req -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj / \
             -addext subjectAltName={names} -keyout {path}/key.pem -outform DER -out {path}/csr"
        ))?;
        let request = BASE64.encode(fs::read(format!("{path}/csr"))?);
        self.post(&order.finalize, Some(json!({"csr": request})))?;
        let done = self.wait_while(&order.url, &["ready", "processing"])?;
        let chain = self.post(&text(&done["certificate"]), None)?.body;
        Ok((chain, fs::read_to_string(format!("{path}/key.pem"))?))
    }

    /// Gives up the order's authorizations, so that the next order must pass a challenge.
    pub fn deactivate(&self, order: &Order) -> Result<()> {
        for challenge in &order.challenges {
            self.post(&challenge.authorization, Some(json!({"status": "deactivated"})))?;
        }
        Ok(())
    }

    fn wait_while(&self, url: &str, states: &[&str]) -> Result<Value> {
        wait_for("the CA", || {
            let object = self.post(url, None)?.json()?;
            ensure!(!states.contains(&&*text(&object["status"])), "it is still {object}");
            Ok(object)
        })
    }

    /// A signed request. Without a payload it only reads.
    fn post(&self, url: &str, payload: Option<Value>) -> Result<Reply> {
        let nonce = self.send("HEAD", &text(&self.directory["newNonce"]), "")?;
        let mut header =
            json!({"alg": "ES256", "url": url, "nonce": nonce.header("Replay-Nonce")?});
        match self.uri.as_str() {
            "" => header["jwk"] = Value::from_str(&self.key.jwk())?,
            uri => header["kid"] = uri.into(),
        }
        let protected = BASE64.encode(header.to_string());
        let payload = BASE64.encode(payload.map(|it| it.to_string()).unwrap_or_default());
        let signature = self.key.sign(&format!("{protected}.{payload}"))?;
        let body = json!({"protected": protected, "payload": payload, "signature": signature});
        self.send("POST", url, &body.to_string())
    }

    fn send(&self, method: &str, url: &str, body: &str) -> Result<Reply> {
        https::send(&self.host, &self.dir.path().join("trust.pem"), method, url, body)
    }
}
