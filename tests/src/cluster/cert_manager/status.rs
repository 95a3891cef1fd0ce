//! The status of an Issuer or a Certificate, with the fields and times that cert-manager writes.

use anyhow::{Context, Result};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::reference;
use crate::{
    Host,
    cluster::Kubectl,
    json::{items, text},
};

/// One write of an object's status.
pub struct Update<'a> {
    object: &'a Value,
    fields: Value,
    conditions: Vec<Value>,
}

impl<'a> Update<'a> {
    pub fn of(object: &'a Value) -> Self {
        let conditions = items(&object["status"]["conditions"]).cloned().collect();
        Self { object, fields: json!({}), conditions }
    }

    pub fn with(mut self, fields: Value) -> Self {
        for (key, value) in fields.as_object().into_iter().flatten() {
            self.fields[key] = value.clone();
        }
        self
    }

    /// A condition keeps its time while it keeps its status.
    pub fn set(self, type_: &str, is_true: bool, reason: &str, message: &str) -> Self {
        let (mut new, old) =
            (new_condition(type_, is_true, reason, message), condition(self.object, type_));
        new["observedGeneration"] = self.object["metadata"]["generation"].clone();
        if old["status"] == new["status"] && old["lastTransitionTime"].is_string() {
            new["lastTransitionTime"] = old["lastTransitionTime"].clone();
        }
        let mut this = self.remove(type_);
        this.conditions.push(new);
        this
    }

    pub fn remove(mut self, type_: &str) -> Self {
        self.conditions.retain(|condition| condition["type"] != type_);
        self
    }

    /// For a Certificate whose Secret has this chain.
    pub fn ready(self, host: &Host, chain: &str) -> Result<Self> {
        let dates = host.feed("openssl x509 -noout -dates -dateopt iso_8601", chain)?;
        let mut times = dates.lines().filter_map(|line| line.split_once('=')?.1.parse().ok());
        let (from, until): (Timestamp, Timestamp) =
            times.next().zip(times.next()).context(dates.clone())?;
        let third = SignedDuration::from_secs(until.duration_since(from).as_secs() / 3);
        let before = self.object["spec"]["renewBefore"].as_str().map_or(Ok(third), str::parse)?;
        let times = json!({"notBefore": from, "notAfter": until, "renewalTime": until - before});
        Ok(self.with(times).set("Ready", true, "Ready", "Certificate is up to date"))
    }

    pub fn send(mut self, kubectl: &Kubectl) -> Result<()> {
        self.fields["conditions"] = self.conditions.into();
        let what = format!("{} --subresource status", reference(self.object));
        kubectl.patch(&what, &json!({"status": self.fields})).context("cannot write a status")
    }
}

pub fn new_condition(type_: &str, is_true: bool, reason: &str, message: &str) -> Value {
    let status = if is_true { "True" } else { "False" };
    json!({
        "type": type_, "status": status, "reason": reason, "message": message,
        "lastTransitionTime": now(),
    })
}

pub fn condition<'a>(object: &'a Value, type_: &str) -> &'a Value {
    let mut conditions = items(&object["status"]["conditions"]);
    conditions.find(|condition| condition["type"] == type_).unwrap_or(&Value::Null)
}

pub fn is_due(certificate: &Value) -> bool {
    text(&certificate["status"]["renewalTime"])
        .parse()
        .is_ok_and(|due: Timestamp| due <= Timestamp::now())
}

pub fn now() -> String {
    format!("{:.0}", Timestamp::now())
}
