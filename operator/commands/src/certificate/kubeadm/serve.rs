//! What `serve` does on kubeadm: it has the operator run the copier, and prints what is left.

use model::{
    Chain, Seen,
    decide::{
        certificate::api_port,
        copier::{self, NAME, Settings},
    },
    list,
};
use proxy_common::settings::HostName;
use serde_json::json;

use super::{
    commands,
    steps::{self, numbered, step},
};
use crate::{
    Awaited, Plan, Reading, Result, Step,
    certificate::{options::Serve, safeguard},
    control_plane::{
        copiers::{self, is_in},
        kubeadm::Configuration,
    },
    fail,
    wait::CopierWait,
};

pub struct ServePlanner<'a> {
    pub reading: &'a Reading,
    pub stored: &'a Configuration,
    pub options: &'a Serve,
    pub hosts: &'a [HostName],
    pub chain: &'a Chain,
}

impl ServePlanner<'_> {
    pub fn add_to(&self, plan: &mut Plan) -> Result<()> {
        let Self { reading, stored, hosts, options, .. } = *self;
        let (control_plane, cluster) = (&reading.control_plane, &options.common.cluster);
        let entry = stored.entry(hosts);
        let left = steps::to_add(control_plane, stored, &entry, cluster)?;
        let settings = Settings {
            certificates_dir: stored.certificates_dir().to_owned(),
            secret: reading.secret_name().to_owned(),
            hosts: hosts.to_vec(),
        };
        let copiers = &control_plane.copiers;
        let is_granted = |object_ref: &cluster::Selection| {
            object_ref.namespace.as_deref() == Some(reading.namespace())
        };
        if !copiers.grants.iter().any(is_granted) {
            plan.questions.push(self.consent(&settings));
        }
        start_copier(reading, settings, plan)?;

        let mut paragraphs = vec![if left.is_empty() {
            "Every API server has our entry, and loads each renewal by itself.".to_owned()
        } else {
            let left = numbered("One change is left, which restarts each API server once.", &left);
            let again = cluster.command("proxy-operator certificate serve");
            format!("{left}\n\nThen `{again}` shows the result.")
        }];
        if control_plane.api_servers.iter().any(|server| server.has(&entry)) {
            paragraphs.extend(self.how_to_call());
        }
        plan.closing.push(Step::Print(paragraphs.join("\n\n")));
        Ok(())
    }

    fn consent(&self, settings: &Settings) -> String {
        let reading = self.reading;
        format!(
            "The operator will run DaemonSet {}/{NAME}, which keeps {} in {} on {}, so that the \
             API serves each renewal by itself. It runs as root with no capability and no API \
             token, and sees no other folder of the node's.",
            reading.namespace(),
            reading.secret_title(),
            settings.folder(),
            list(reading.control_plane.api_servers.iter().map(|server| &server.name)),
        )
    }

    /// `None` if the kubeconfig calls a public name already.
    fn how_to_call(&self) -> Option<String> {
        let Self { reading, options, hosts, chain, .. } = *self;
        let workstation = &reading.workstation;
        if hosts.iter().any(|host| host.as_str() == workstation.server.name) {
            return None;
        }
        let port = reading.stated_api_port().unwrap_or(api_port(&reading.snapshot));
        let is_public = chain.is_trusted_by(&workstation.system_roots, reading.now());
        let given = options.kubeconfig.roots.as_ref().map(|file| file.display().to_string());
        let (roots, note) = match given {
            None if !is_public => (Some("ROOT.pem".into()), " ROOT.pem is the CA's root."),
            given => (given, ""),
        };
        let command = commands::add_context(
            (hosts.first()?, port),
            &workstation.user,
            roots.as_deref(),
            &options.common.cluster,
        );
        Some(step(&format!("To call the API by its public name, add a context.{note}"), &command))
    }
}

/// Has the operator keep a copier in the Secret's namespace, once none runs in any other.
pub fn start_copier(reading: &Reading, settings: Settings, plan: &mut Plan) -> Result<()> {
    check_the_operator_looks_there(reading)?;
    let (namespace, copiers) = (reading.namespace(), &reading.control_plane.copiers);
    let grants = copiers
        .grants
        .iter()
        .filter(|object_ref| object_ref.namespace.as_deref() != Some(namespace));
    let earlier = copiers.daemon_sets.iter().filter(|daemon_set| !is_in(*daemon_set, namespace));
    let earlier = grants.cloned().chain(earlier.map(|copier| copiers::query(copier).selection));
    let deletions = Vec::from_iter(earlier.map(Step::Delete));
    if !deletions.is_empty() || copiers.pods.iter().any(|pod| !is_in(pod, namespace)) {
        plan.part("Stop the copier of the Certificate's earlier namespace", deletions);
        plan.extend([Step::Wait(Awaited::Copier(CopierWait::Gone {
            except: Some(namespace.into()),
        }))]);
    }

    plan.part(
        "Have the operator copy the certificate to the control-plane nodes",
        safeguard::protect(reading)?,
    );
    plan.extend(
        copiers::grant(namespace, reading.location.operator().ok(), &settings).map(Step::Write),
    );
    let port = reading.stated_api_port();
    plan.extend(Step::record(reading, json!({"apiServesCertificate": true, "apiPort": port})));
    plan.extend([Step::Wait(Awaited::Copier(CopierWait::Serving(settings)))]);
    Ok(())
}

fn check_the_operator_looks_there(reading: &Reading) -> Result<()> {
    let mut snapshot = reading.snapshot.clone();
    if let Seen::Found(proxy) = &mut snapshot.proxy {
        proxy.spec.iter_mut().for_each(|spec| spec.api_serves_certificate = true);
    }
    match copier::namespace(&snapshot) {
        Some(other) if other != reading.namespace() => Err(fail(
            format!("The HTTP01Proxy has its Certificate in namespace {other}."),
            "To move it, run `proxy-operator certificate order` first.",
        )),
        _ => Ok(()),
    }
}
