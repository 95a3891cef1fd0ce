//! ACME (RFC 8555) one step at a time. The stand-in for cert-manager must pause between getting a
//! challenge and accepting it, which lego cannot do.

use std::{fs, str::FromStr};

use anyhow::{Context, Result, bail, ensure};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD as BASE64};
use ring::{
    digest::{SHA256, digest},
    rand::SystemRandom,
    signature::{ECDSA_P256_SHA256_FIXED_SIGNING as ES256, EcdsaKeyPair, KeyPair},
};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{Host, wait_for};

pub struct Client {
    /// The account's URL.
    pub uri: String,
    host: Host,
    key: EcdsaKeyPair,
    directory: Value,
    dir: TempDir,
}

pub struct Order {
    url: String,
    finalize: String,
    pub challenges: Vec<Challenge>,
}

pub struct Challenge {
    pub name: String,
    pub token: String,
    /// `TOKEN.THUMBPRINT`.
    pub answer: String,
    pub url: String,
    pub authorization: String,
}

/// An account's key, in PKCS #8.
pub fn new_key() -> Result<Vec<u8>> {
    let key = EcdsaKeyPair::generate_pkcs8(&ES256, &SystemRandom::new());
    Ok(key.ok().context("cannot make a key")?.as_ref().to_vec())
}

impl Client {
    /// Finds or creates the key's account at a CA whose HTTPS certificate leads to `trust` (PEM).
    pub fn register(host: &Host, directory: &str, trust: &[u8], key: &[u8]) -> Result<Self> {
        let dir = TempDir::with_prefix("http01-lab-")?;
        fs::write(dir.path().join("trust.pem"), trust)?;
        let key = EcdsaKeyPair::from_pkcs8(&ES256, key, &SystemRandom::new());
        let (host, key) = (host.clone(), key.ok().context("the account's key is damaged")?);
        let mut this = Self { uri: String::new(), host, key, directory: Value::Null, dir };
        this.directory = this.send("GET", directory, "")?.json()?;
        let terms = json!({"termsOfServiceAgreed": true});
        this.uri =
            this.post(&text(&this.directory["newAccount"]), Some(terms))?.header("Location")?;
        Ok(this)
    }

    pub fn thumbprint(&self) -> String {
        BASE64.encode(digest(&SHA256, self.public_key().as_bytes()))
    }

    pub fn order(&self, names: &[String]) -> Result<Order> {
        let identifiers =
            Value::from_iter(names.iter().map(|it| json!({"type": "dns", "value": it})));
        let request = json!({"identifiers": identifiers});
        let reply = self.post(&text(&self.directory["newOrder"]), Some(request))?;
        let order = reply.json()?;
        let mut challenges = Vec::new();
        for url in order["authorizations"].as_array().into_iter().flatten().map(text) {
            let authorization = self.post(&url, None)?.json()?;
            let mut offered = authorization["challenges"].as_array().into_iter().flatten();
            let http = offered.find(|it| it["type"] == "http-01").context("no HTTP-01")?;
            let token = text(&http["token"]);
            challenges.push(Challenge {
                name: text(&authorization["identifier"]["value"]),
                answer: format!("{token}.{}", self.thumbprint()),
                token,
                url: text(&http["url"]),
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

    fn wait_while(&self, url: &str, states: &[&str]) -> Result<Value> {
        wait_for("the CA", || {
            let object = self.post(url, None)?.json()?;
            ensure!(!states.contains(&&*text(&object["status"])), "it is still {object}");
            Ok(object)
        })
    }

    /// In the one spelling that RFC 7638 hashes.
    fn public_key(&self) -> String {
        let (x, y) = self.key.public_key().as_ref()[1..].split_at(32);
        let [x, y] = [x, y].map(|coordinate| BASE64.encode(coordinate));
        format!(r#"{{"crv":"P-256","kty":"EC","x":"{x}","y":"{y}"}}"#)
    }

    /// A signed request. Without a payload it only reads.
    fn post(&self, url: &str, payload: Option<Value>) -> Result<Reply> {
        let nonce = self.send("HEAD", &text(&self.directory["newNonce"]), "")?;
        let mut header =
            json!({"alg": "ES256", "url": url, "nonce": nonce.header("Replay-Nonce")?});
        match self.uri.as_str() {
            "" => header["jwk"] = Value::from_str(&self.public_key())?,
            uri => header["kid"] = uri.into(),
        }
        let protected = BASE64.encode(header.to_string());
        let payload = BASE64.encode(payload.map(|it| it.to_string()).unwrap_or_default());
        let signed = format!("{protected}.{payload}");
        let signature = self.key.sign(&SystemRandom::new(), signed.as_bytes());
        let signature = BASE64.encode(signature.ok().context("cannot sign")?);
        let body = json!({"protected": protected, "payload": payload, "signature": signature});
        self.send("POST", url, &body.to_string())
    }

    fn send(&self, method: &str, url: &str, body: &str) -> Result<Reply> {
        https(
            &self.host,
            &self.dir.path().join("trust.pem").display().to_string(),
            method,
            url,
            body,
        )
    }
}

pub(crate) struct Reply {
    head: String,
    pub body: String,
}

/// One request to pebble, whose certificate must lead to one in the file `trust`.
pub(crate) fn https(
    host: &Host,
    trust: &str,
    method: &str,
    url: &str,
    body: &str,
) -> Result<Reply> {
    let parts = url.strip_prefix("https://").and_then(|rest| rest.split_once('/'));
    let (authority, path) = parts.with_context(|| format!("{url:?} is not an HTTPS URL"))?;
    // HTTP/1.0 keeps the reply's body in one piece.
    let request = format!(
        "{method} /{path} HTTP/1.0\r\nHost: {authority}\r\nUser-Agent: lab\r\n\
         Content-Type: application/jose+json\r\nContent-Length: {}\r\n\r\n{body}",
        body.len()
    );
    let line = format!("openssl s_client -quiet -verify_return_error -CAfile {trust} {authority}");
    let reply = host.feed(&line, &request)?;
    match reply.split_once("\r\n\r\n") {
        Some((head, body)) if head.starts_with("HTTP/1.0 2") => {
            Ok(Reply { head: head.to_owned(), body: body.to_owned() })
        }
        _ => bail!("{url} answered {reply}"),
    }
}

impl Reply {
    fn header(&self, name: &str) -> Result<String> {
        let value = self.head.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "));
        Ok(value.with_context(|| format!("the CA sent no {name}"))?.to_owned())
    }

    fn json(&self) -> Result<Value> {
        Ok(self.body.parse()?)
    }
}

/// A JSON string's content, or nothing.
pub(crate) fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}
