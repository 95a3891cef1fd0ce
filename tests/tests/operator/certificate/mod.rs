//! `proxy-operator certificate` against a real API server. No operator runs, so that the commands
//! are the only writers, and a test can hold one at any step.

mod order;
mod refusals;
mod reservation;
mod serve;

use std::{collections::BTreeMap, fs};

use anyhow::Result;
use proxy_lab::{
    Daemon,
    cluster::{
        Administrator, Transcript,
        cert_manager::CertManager,
        fixtures,
        openshift_api::{self, CONFIG_NAMESPACE},
    },
    lan::{API_VIPS, INGRESS_VIPS},
};
use serde_json::json;

use crate::Lab;

/// Nothing in the lab calls it.
const ORDER: &str = "order --server https://ca.example/dir";

struct Desk {
    administrator: Administrator,
    _load_balancer: Daemon,
    lab: Lab,
}

impl Desk {
    fn kubernetes() -> Result<Self> {
        let lab = Lab::new()?;
        let load_balancer =
            openshift_api::load_balancer(&lab.site.node, API_VIPS[0], &lab.control_plane)?;
        let administrator = Administrator::new(&lab.site.client, &lab.control_plane)?;
        Ok(Self { administrator, _load_balancer: load_balancer, lab })
    }

    fn openshift() -> Result<Self> {
        let desk = Self::kubernetes()?;
        desk.lab.kubectl.define(&[fixtures::INFRASTRUCTURE, fixtures::ROUTE])?;
        desk.lab.kubectl.apply(&fixtures::bare_metal(&API_VIPS[..1], &INGRESS_VIPS[..1]))?;
        openshift_api::install(&desk.lab.control_plane)?;
        Ok(desk)
    }

    fn cert_manager(&self) -> Result<CertManager> {
        CertManager::install(&self.lab.kubectl, &self.lab.site.router, API_VIPS[0])
    }

    /// Runs a command while nothing else in the cluster acts.
    fn run(&self, arguments: &str) -> Result<Transcript> {
        self.administrator.run(arguments, || Ok(()))
    }

    /// Runs a command that must change neither the cluster nor a file.
    fn read_only(&self, arguments: &str) -> Result<Transcript> {
        let before = self.state()?;
        let transcript = self.run(arguments)?;
        assert_eq!(self.state()?, before, "{transcript:#?}");
        Ok(transcript)
    }

    fn refuses(&self, arguments: &str, words: &str) -> Result<Transcript> {
        self.read_only(arguments)?.failure(words)
    }

    /// The version of each object of a kind that the commands write, and the administrator's files.
    fn state(&self) -> Result<BTreeMap<String, String>> {
        let mut kinds = self.lab.kubectl.run("get crd -o jsonpath={.items[*].metadata.name}")?;
        kinds += " secrets roles rolebindings networkpolicies";
        kinds += " validatingadmissionpolicies validatingadmissionpolicybindings";
        let mut state = BTreeMap::new();
        for object in self.lab.kubectl.list(&format!("{} -A", kinds.replace(' ', ",")))? {
            let [namespace, name, version] =
                ["namespace", "name", "resourceVersion"].map(|it| &object["metadata"][it]);
            state.insert(format!("{} {namespace} {name}", object["kind"]), version.to_string());
        }
        for file in fs::read_dir(&self.administrator.home)?.flatten().map(|entry| entry.path()) {
            state.insert(file.display().to_string(), fs::read_to_string(file).unwrap_or_default());
        }
        Ok(state)
    }

    /// Fills a Secret from the authority "accounts", which the kubeconfig does not trust.
    fn fill(&self, secret: &str, names: &str, period: [&str; 2]) -> Result<()> {
        let (certificate, key) = self.lab.control_plane.issue("accounts", names, period)?;
        self.lab.kubectl.apply(&fixtures::tls_secret(CONFIG_NAMESPACE, secret, &certificate, &key))
    }

    /// Sets the named certificates, each as its Secret and a name.
    fn name_certificates(&self, entries: &[(&str, &str)]) -> Result<()> {
        let entry = |(secret, name): &(&str, &str)| json!({"names": [name], "servingCertificate": {"name": secret}});
        let list = Vec::from_iter(entries.iter().map(entry));
        self.lab.kubectl.patch(
            "apiserver/cluster",
            &json!({"spec": {"servingCerts": {"namedCertificates": list}}}),
        )
    }
}
