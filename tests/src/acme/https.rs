//! One HTTPS request to pebble, by way of openssl.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::Host;

pub struct Reply {
    head: String,
    pub body: String,
}

/// The server's certificate must lead to one in the file `trust`, and its status must be 2xx.
pub fn send(host: &Host, trust: &Path, method: &str, url: &str, body: &str) -> Result<Reply> {
    let parts = url.strip_prefix("https://").and_then(|rest| rest.split_once('/'));
    let (authority, path) = parts.with_context(|| format!("{url:?} is not an HTTPS URL"))?;
    // HTTP/1.0 keeps the reply's body in one piece.
    let request = format!(
        "{method} /{path} HTTP/1.0\r\nHost: {authority}\r\nUser-Agent: lab\r\n\
         Content-Type: application/jose+json\r\nContent-Length: {}\r\n\r\n{body}",
        body.len()
    );
    let trust = trust.display();
    let line = format!("openssl s_client -quiet -verify_return_error -CAfile {trust} {authority}");
    let reply = host.feed(&line, &request)?;
    let (head, body) =
        reply.split_once("\r\n\r\n").with_context(|| format!("{url} answered {reply:?}"))?;
    // The reason is in the body, and a status or a log may show only the start of a message.
    ensure!(head.starts_with("HTTP/1.0 2"), "the CA refused: {body} ({url})");
    Ok(Reply { head: head.to_owned(), body: body.to_owned() })
}

impl Reply {
    pub fn header(&self, name: &str) -> Result<String> {
        let value = self.head.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "));
        Ok(value.with_context(|| format!("the CA sent no {name}"))?.to_owned())
    }

    pub fn json(&self) -> Result<Value> {
        Ok(self.body.parse()?)
    }
}
