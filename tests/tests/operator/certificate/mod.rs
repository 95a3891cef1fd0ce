//! `proxy-operator certificate` against a real API server. Unless a test starts one, no operator
//! runs, so that the commands are the only writers, and a test can hold one at any step.

mod authorities;
mod faults;
mod keys;
mod kubeadm;
mod kubeconfig;
mod order;
mod reference;
mod refusals;
mod renewal;
mod reservation;
mod rollout;
mod rules;
mod safeguard;
mod serve;
mod trust;
mod whereabouts;

use std::{collections::BTreeSet, env, fs};

use anyhow::{Result, ensure};
use proxy_lab::{
    Daemon,
    cluster::{
        Administrator, OBJECT, Transcript, Workstation,
        cert_manager::CertManager,
        fixtures,
        openshift_api::{self, CONFIG_NAMESPACE},
    },
    lan::{API_NAME, API_VIPS, INGRESS_VIPS},
    wait_for,
};
use serde_json::{Value, json};

use crate::Lab;

/// Nothing in the lab calls it.
const ORDER: &str = "order --server https://ca.example/dir";
const SERVE: &str = "serve --update-kubeconfig --roots root.pem --yes";
const SECRET: &str = "api-certificate";
const NAMES: &str = "DNS:api.cluster.example";
const VALID: [&str; 2] = ["-1day", "90days"];
const MADE_BY: &str = "app.kubernetes.io/managed-by=proxy-operator-certificate";

type Case = fn(&mut Setup) -> Result<()>;

/// Of cases that share a slow set-up, the one that `LAB_CASE` names, or else all.
fn chosen<'a, T>(cases: &'a [(&str, T)]) -> impl Iterator<Item = &'a (&'a str, T)> {
    let wanted = env::var("LAB_CASE").ok();
    let is_wanted = move |name: &str| wanted.as_ref().is_none_or(|wanted| wanted == name);
    assert!(cases.iter().any(|(name, _)| is_wanted(name)), "this test has no such LAB_CASE");
    cases.iter().filter(move |(name, _)| is_wanted(name))
}

struct Setup {
    administrator: Administrator,
    _load_balancer: Daemon,
    lab: Lab,
}

impl Setup {
    fn kubernetes() -> Result<Self> {
        Self::at(Lab::new()?)
    }

    fn at(lab: Lab) -> Result<Self> {
        let load_balancer =
            openshift_api::load_balancer(&lab.site.node, API_VIPS[0], &lab.control_plane)?;
        let administrator = Administrator::new(&lab.site.client, &lab.control_plane)?;
        Ok(Self { administrator, _load_balancer: load_balancer, lab })
    }

    fn openshift() -> Result<Self> {
        Self::openshift_at(Lab::new()?)
    }

    fn openshift_at(lab: Lab) -> Result<Self> {
        let setup = Self::at(lab)?;
        setup.lab.kubectl.define(&[fixtures::INFRASTRUCTURE, fixtures::ROUTE])?;
        setup.lab.kubectl.apply(&fixtures::bare_metal(&API_VIPS[..1], &INGRESS_VIPS[..1]))?;
        openshift_api::install(&setup.lab.control_plane)?;
        setup.lab.kubectl.install("")?;
        Ok(setup)
    }

    /// OpenShift, with the chart and cert-manager's kinds.
    fn before_order() -> Result<Self> {
        let setup = Self::openshift()?;
        setup.cert_manager().map(|_| setup)
    }

    /// With a proxy, and with the root of [`Setup::fill`] in `root.pem`.
    fn before_serve(lab: Lab) -> Result<Self> {
        let mut setup = Self::openshift_at(lab)?;
        setup.lab.kubectl.apply(&fixtures::object(json!({})))?;
        setup.start_afresh()?;
        Ok(setup)
    }

    /// Runs a command while the API server's operator does its part.
    fn roll_out(&mut self, arguments: &str) -> Result<Transcript> {
        self.administrator.follow(arguments, |is_waiting| match is_waiting {
            true => openshift_api::step(&mut self.lab.control_plane),
            false => Ok(()),
        })
    }

    /// Puts a new leaf from `authority` in our Secret, followed by these CAs, and gives that leaf.
    fn store_chain(&self, authority: &str, above: &[&str]) -> Result<String> {
        let (leaf, key) = self.lab.control_plane.issue(authority, NAMES, VALID)?;
        let chain = leaf.clone() + &above.concat();
        self.lab.kubectl.apply(&fixtures::tls_secret(CONFIG_NAMESPACE, SECRET, &chain, &key))?;
        Ok(leaf)
    }

    /// Does [`Self::store_chain`], and waits until the API serves that.
    fn renew(&mut self, authority: &str, above: &[&str]) -> Result<String> {
        let (before, leaf) = (self.administrator.served()?, self.store_chain(authority, above)?);
        openshift_api::step(&mut self.lab.control_plane)?;
        wait_for("the API to reload", || {
            ensure!(self.administrator.served()? != before, "it still serves {before}");
            Ok(leaf.clone())
        })
    }

    fn cert_manager(&self) -> Result<CertManager> {
        CertManager::install(&self.lab.kubectl, &self.lab.site.router, API_VIPS[0])
    }

    /// Demands a finding of `check` that begins as in "fail dns", and has these words.
    fn finds(&self, start: &str, words: &str) -> Result<()> {
        let workstation =
            Workstation::new(&self.lab.site.client, &self.lab.control_plane, &API_VIPS[..1]);
        let findings = workstation.findings("")?;
        let is_wanted = |finding: &String| finding.starts_with(start) && finding.contains(words);
        ensure!(findings.iter().any(is_wanted), "no {start:?} with {words:?} in {findings:#?}");
        Ok(())
    }

    /// Runs a command while nothing else in the cluster acts.
    fn run(&self, arguments: &str) -> Result<Transcript> {
        self.administrator.run(arguments, || Ok(()))
    }

    /// Runs a command that must change neither the cluster nor a file.
    fn read_only(&self, arguments: &str) -> Result<Transcript> {
        let before = self.state()?;
        let transcript = self.run(arguments)?;
        let changed = Vec::from_iter(self.state()?.symmetric_difference(&before).cloned());
        ensure!(changed.is_empty(), "it changed {changed:#?}, and said:\n{}", transcript.stderr);
        Ok(transcript)
    }

    fn refuses(&self, arguments: &str, words: &str) -> Result<Transcript> {
        self.read_only(arguments)?.failure(words)
    }

    /// The version of each object of a kind that the commands write, and the administrator's files.
    fn state(&self) -> Result<BTreeSet<(String, String)>> {
        let mut kinds = self.lab.kubectl.run("get crd -o jsonpath={.items[*].metadata.name}")?;
        kinds += " secrets roles rolebindings networkpolicies";
        kinds += " validatingadmissionpolicies validatingadmissionpolicybindings";
        let mut state = BTreeSet::new();
        for object in self.lab.kubectl.list(&format!("{} -A", kinds.replace(' ', ",")))? {
            let [namespace, name, version] =
                ["namespace", "name", "resourceVersion"].map(|it| &object["metadata"][it]);
            state.insert((format!("{} {namespace} {name}", object["kind"]), version.to_string()));
        }
        for file in fs::read_dir(&self.administrator.home)?.flatten().map(|entry| entry.path()) {
            state
                .insert((file.display().to_string(), fs::read_to_string(file).unwrap_or_default()));
        }
        Ok(state)
    }

    /// Takes our admission policy out of force, as its message says.
    fn override_safeguard(&self) -> Result<()> {
        let kubectl = &self.lab.kubectl;
        kubectl.run("delete validatingadmissionpolicybinding http01-proxy-in-use")?;
        let patch = r#"{"spec":{"secretName":"other"}}"#;
        let probe = format!(
            "patch certificate/api -n {CONFIG_NAMESPACE} --dry-run=server --type merge -p {patch}"
        );
        wait_for("the policy to lapse", || kubectl.run(&probe).map(drop))
    }

    /// Fills a Secret from the authority "accounts", which the kubeconfig does not trust.
    fn fill(&self, secret: &str, names: &str, period: [&str; 2]) -> Result<()> {
        let (certificate, key) = self.lab.control_plane.issue("accounts", names, period)?;
        self.lab.kubectl.apply(&fixtures::tls_secret(CONFIG_NAMESPACE, secret, &certificate, &key))
    }

    /// Says what the operator would.
    fn report_ready(&self) -> Result<()> {
        let ready = json!({
            "type": "Ready",
            "status": "True",
            "reason": "ChallengePasses",
            "message": "It passes.",
            "lastTransitionTime": "2026-01-01T00:00:00Z",
            "observedGeneration": self.lab.kubectl.get(OBJECT)?["metadata"]["generation"],
        });
        self.lab.kubectl.patch(
            &format!("{OBJECT} --subresource status"),
            &json!({"status": {"conditions": [ready]}}),
        )
    }

    /// Says what cert-manager would once it has filled the Secret, with this further condition.
    fn report_issued(
        &self,
        namespace: &str,
        period: [&str; 2],
        further: Option<Value>,
    ) -> Result<()> {
        let (kubectl, names) = (&self.lab.kubectl, format!("DNS:{API_NAME}"));
        let (certificate, key) = self.lab.control_plane.issue("accounts", &names, period)?;
        kubectl.apply(&fixtures::tls_secret(namespace, "api-certificate", &certificate, &key))?;
        for (kind, further) in [("issuer", None), ("certificate", further)] {
            let conditions = Vec::from_iter(
                further.into_iter().chain([json!({"type": "Ready", "status": "True"})]),
            );
            let status = json!({"status": {"conditions": conditions}});
            kubectl.patch(&format!("{kind}/api -n {namespace} --subresource status"), &status)?;
        }
        self.report_ready()
    }

    /// Stores these objects as 0.2.0's `order` did, and migrates them. Today's then has nothing to do.
    fn take_over(&self, stored: &str, order: &str) -> Result<()> {
        let stored = stored.replace("operator.openshift.io", "http01-proxy.io");
        self.lab.kubectl.feed("create --field-manager proxy-operator -f -", &stored)?;
        self.run("migrate --yes")?.success("")?;
        ensure!(self.lab.kubectl.get(OBJECT)?["spec"]["certificate"]["name"] == "api");
        self.read_only(&format!("{order} --timeout 0"))?.success("").map(drop)
    }

    /// Runs each case and then `reset`, and names all that fail. The others build on the first.
    fn run_each(&mut self, cases: &[(&str, Case)], reset: Case) -> Result<()> {
        let mut failures = String::new();
        for (name, case) in cases[..1].iter().chain(chosen(&cases[1..])) {
            if let Err(error) = case(self) {
                failures += &format!("\n--- {name}: {error:#}");
            }
            reset(self)?;
        }
        ensure!(failures.is_empty(), "{failures}");
        Ok(())
    }

    /// Gives the administrator the kubeconfig of the start again, with `root.pem` beside it.
    fn start_afresh(&mut self) -> Result<()> {
        self.administrator = Administrator::new(&self.lab.site.client, &self.lab.control_plane)?;
        fs::copy(self.lab.control_plane.path("accounts.pem"), self.administrator.path("root.pem"))?;
        Ok(())
    }

    fn write(&self, file: &str, content: &str) -> Result<()> {
        Ok(fs::write(self.administrator.path(file), content)?)
    }

    fn read(&self, file: &str) -> Result<String> {
        Ok(fs::read_to_string(self.administrator.path(file))?)
    }

    /// Fails unless the real kubectl trusts the API, given these flags.
    fn gets_in(&self, flags: &str) -> Result<()> {
        self.administrator.kubectl(&format!("get --raw /version {flags}")).map(drop)
    }

    /// The CAs that the current context's entry holds, as kubectl reads them.
    fn listed(&self) -> Result<String> {
        let data = "jsonpath={.clusters[0].cluster.certificate-authority-data}";
        self.administrator
            .kubectl(&format!("config view --minify --flatten -o '{data}' | base64 -d"))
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
