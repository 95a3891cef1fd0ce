//! kubectl and helm, as an administrator uses them.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::{
    fixtures::Kind,
    image::{self, Release},
};
use crate::{Host, wait::wait_within};

pub const NAMESPACE: &str = "cert-manager-operator";
pub const OBJECT: &str = "http01proxies.http01-proxy.io/default";
pub const CRD: &str = "crd/http01proxies.http01-proxy.io";
pub const DAEMON_SET: &str = "daemonset/cert-manager-http01-proxy";
/// Long enough for pods to start on a busy machine.
pub const CLUSTER_TIMEOUT: Duration = Duration::from_secs(120);

#[derive(Clone)]
pub struct Kubectl {
    host: Host,
    kubeconfig: PathBuf,
    cache: PathBuf,
}

impl Kubectl {
    pub(super) fn new(host: &Host, dir: &Path, user: &str) -> Self {
        let (kubeconfig, cache) = (dir.join(format!("{user}.json")), dir.join("cache"));
        Self { host: host.clone(), kubeconfig, cache }
    }

    pub fn run(&self, line: &str) -> Result<String> {
        self.feed(line, "")
    }

    pub fn feed(&self, line: &str, input: &str) -> Result<String> {
        let (kubeconfig, cache) = (self.kubeconfig.display(), self.cache.display());
        self.host
            .feed(&format!("kubectl --kubeconfig {kubeconfig} --cache-dir {cache} {line}"), input)
    }

    pub fn get(&self, what: &str) -> Result<Value> {
        Ok(serde_json::from_str(&self.run(&format!("get {what} -o json"))?)?)
    }

    pub fn list(&self, what: &str) -> Result<Vec<Value>> {
        Ok(serde_json::from_value(self.get(what)?["items"].take())?)
    }

    pub fn apply(&self, object: &Value) -> Result<()> {
        self.feed("apply -f -", &object.to_string()).map(drop)
    }

    /// A merge patch, or a JSON patch if it is an array.
    pub fn patch(&self, what: &str, patch: &Value) -> Result<()> {
        let kind = if patch.is_array() { "json" } else { "merge" };
        let line = format!("patch {what} --type {kind} --patch-file /dev/stdin");
        self.feed(&line, &patch.to_string()).map(drop)
    }

    /// Changes these fields of the HTTP01Proxy's spec.
    pub fn set(&self, fields: Value) -> Result<()> {
        self.patch(OBJECT, &json!({"spec": fields}))
    }

    pub fn define(&self, kinds: &[Kind]) -> Result<()> {
        let definitions = Value::from_iter(kinds.iter().map(Kind::definition));
        self.apply(&json!({"apiVersion": "v1", "kind": "List", "items": definitions}))?;
        self.wait_until_defined()
    }

    pub fn helm(&self, line: &str) -> Result<String> {
        let kubeconfig = self.kubeconfig.display();
        self.host.run(&format!("helm --kubeconfig {kubeconfig} --namespace {NAMESPACE} {line}"))
    }

    /// Installs or upgrades the chart, and returns its notes.
    pub fn install(&self, arguments: &str) -> Result<String> {
        self.install_release(&Release::working_tree(), arguments)
    }

    pub fn install_release(&self, release: &Release, arguments: &str) -> Result<String> {
        let (chart, repository) = (release.checkout.join("operator/chart"), image::REPOSITORY);
        let notes = self.helm(&format!(
            "upgrade --install http01-proxy {} --set image.repository={repository} {arguments}",
            chart.display()
        ))?;
        self.wait_until_defined()?;
        Ok(notes)
    }

    /// Waits until `check` accepts the object, and returns that object.
    pub fn wait_until(&self, what: &str, check: impl Fn(&Value) -> bool) -> Result<Value> {
        wait_within(CLUSTER_TIMEOUT, what, || {
            let object = self.get(what)?;
            ensure!(check(&object), "it is still {object:#}");
            Ok(object)
        })
    }

    pub fn wait_until_gone(&self, what: &str) -> Result<()> {
        wait_within(CLUSTER_TIMEOUT, &format!("{what} to go"), || {
            let left = self.run(&format!("get {what} --ignore-not-found"))?;
            ensure!(left.is_empty(), "{left}");
            Ok(())
        })
    }

    /// Waits for a condition of the HTTP01Proxy's current generation, and returns its message.
    pub fn wait_for(&self, type_: &str, status: &str, reason: &str) -> Result<String> {
        let message = |object: &Value| {
            let mut conditions = object["status"]["conditions"].as_array()?.iter();
            let found = conditions.find(|condition| condition["type"] == type_)?;
            let is_current = found["observedGeneration"] == object["metadata"]["generation"];
            let is_wanted = found["status"] == status && found["reason"] == reason;
            found["message"].as_str().filter(|_| is_current && is_wanted).map(str::to_owned)
        };
        let object = self.wait_until(OBJECT, |object| message(object).is_some());
        object.and_then(|object| message(&object).context("no message")).with_context(|| {
            let pods = self.run("get pods -o wide").unwrap_or_default();
            let events = self.run("get events --field-selector type=Warning").unwrap_or_default();
            format!("{type_}={status} with reason {reason} never came\n{pods}{events}")
        })
    }

    /// Fails if the operator has ever warned. The lab's one API server may have been restarted.
    pub fn expect_no_warning(&self) -> Result<()> {
        let ours = "get events --field-selector involvedObject.kind=HTTP01Proxy";
        let warnings = self.run(&format!("{ours},type=Warning,reason!=APIError"))?;
        ensure!(warnings.is_empty() && !self.run(ours)?.is_empty(), "{warnings}");
        Ok(())
    }

    /// Says what the DaemonSet's controller would of one ready agent, where no controller runs.
    pub fn report_agents_ready(&self) -> Result<()> {
        let generation = self.wait_until(DAEMON_SET, |_| true)?["metadata"]["generation"].take();
        let status = json!({
            "observedGeneration": generation,
            "desiredNumberScheduled": 1,
            "updatedNumberScheduled": 1,
            "numberReady": 1,
            "numberAvailable": 1,
        });
        self.patch(&format!("{DAEMON_SET} --subresource status"), &json!({"status": status}))
    }

    fn wait_until_defined(&self) -> Result<()> {
        // It fails at once on a definition that has no status yet.
        wait_within(CLUSTER_TIMEOUT, "CRDs", || {
            self.run("wait --for condition=Established crd --all")
        })
        .map(drop)
    }
}
