//! What `serve` does on kubeadm: it has the operator run the copier, and prints what is left.

use kube::api::DeleteParams;
use model::{
    Chain, Snapshot,
    decide::{
        certificate::api_port,
        copier::{self, NAME, Settings},
    },
    list,
};
use proxy_common::settings::HostName;

use super::{
    CopierWait, commands,
    steps::{self, numbered, step},
};
use crate::{
    Error, Result,
    certificate::{Awaited, Installation, Plan, Serve, Step},
    control_plane::{
        copiers::{self, is_in},
        kubeadm::Configuration,
    },
};

pub struct ServePlanner<'a> {
    pub found: &'a Installation,
    pub stored: &'a Configuration,
    pub options: &'a Serve,
    pub hosts: &'a [HostName],
    pub chain: &'a Chain,
}

impl ServePlanner<'_> {
    pub fn add_to(&self, plan: &mut Plan) -> Result<()> {
        let Self { found, stored, hosts, options, .. } = *self;
        let (control_plane, cluster) = (&found.control_plane, &options.common.cluster);
        let entry = stored.entry(hosts);
        let left = steps::to_add(control_plane, stored, &entry, cluster)?;
        let settings = Settings {
            certificates_dir: stored.certificates_dir().to_owned(),
            secret: found.secret_name().to_owned(),
            hosts: hosts.to_vec(),
        };
        let copiers = &control_plane.copiers;
        let is_granted = |at: &cluster::Selection| at.namespace.as_ref() == Some(&found.namespace);
        if !copiers.grants.iter().any(is_granted) {
            plan.concerns.push(self.consent(&settings));
        }
        push_copier(found, &settings, plan)?;
        plan.steps.push(Step::Wait(Awaited::Copier(CopierWait::Serving(settings))));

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
        plan.steps.push(Step::Print(paragraphs.join("\n\n")));
        Ok(())
    }

    fn consent(&self, settings: &Settings) -> String {
        let found = self.found;
        format!(
            "The operator will run DaemonSet {}/{NAME}, which keeps {} in {} on {}, so that the \
             API serves each renewal by itself. It runs as root with no capability and no API \
             token, and sees no other folder of the node's.",
            found.namespace,
            found.secret_title(),
            settings.folder(),
            list(found.control_plane.api_servers.iter().map(|server| &server.name)),
        )
    }

    /// `None` if the kubeconfig calls a public name already.
    fn how_to_call(&self) -> Option<String> {
        let Self { found, options, hosts, chain, .. } = *self;
        let workstation = &found.workstation;
        if hosts.iter().any(|host| host.as_str() == workstation.server.name) {
            return None;
        }
        let given = found.proxy.as_ref().and_then(|proxy| proxy.spec.as_ref().ok()?.api_port);
        let port = given.or(found.control_plane.api_port()).unwrap_or(api_port(&found.snapshot()));
        let is_public = chain.is_trusted_by(&workstation.system_roots, found.now);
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
pub fn push_copier(found: &Installation, settings: &Settings, plan: &mut Plan) -> Result<()> {
    let Installation { namespace, control_plane, location, .. } = found;
    check_the_operator_looks_there(found)?;
    let copiers = &control_plane.copiers;
    let grants = copiers.grants.iter().filter(|at| at.namespace.as_ref() != Some(namespace));
    let earlier = copiers.daemon_sets.iter().filter(|daemon_set| !is_in(*daemon_set, namespace));
    let earlier = grants.cloned().chain(earlier.map(|copier| copiers::query(copier).selection));
    let deletions = Vec::from_iter(earlier.map(|at| Step::Delete(at, DeleteParams::background())));
    if !deletions.is_empty() || copiers.pods.iter().any(|pod| !is_in(pod, namespace)) {
        plan.push("Stop the copier of the Certificate's earlier namespace", deletions);
        let except = Some(namespace.clone());
        plan.steps.push(Step::Wait(Awaited::Copier(CopierWait::Gone { except })));
    }

    let operator_namespace = location.operator_namespace.clone();
    let grant = copiers::grant(&control_plane.objects, namespace, operator_namespace, settings);
    let heading = "Have the operator copy the certificate to the control-plane nodes";
    plan.push(heading, grant.map(Step::Apply));
    plan.push_record(found, |spec| {
        spec.api_serves_certificate = true;
        spec.api_port = spec.api_port.or(control_plane.api_port());
    });
    Ok(())
}

fn check_the_operator_looks_there(found: &Installation) -> Result<()> {
    let mut proxy = found.proxy.clone();
    let specs = proxy.iter_mut().flat_map(|proxy| &mut proxy.spec);
    specs.for_each(|spec| spec.api_serves_certificate = true);
    let snapshot = Snapshot { proxy: proxy.into(), ..Snapshot::default() };
    match copier::namespace(&snapshot) {
        Some(other) if other != found.namespace => Err(Error::new(
            format!("The HTTP01Proxy has its Certificate in namespace {other}."),
            "To move it, run `proxy-operator certificate order` first.",
        )),
        _ => Ok(()),
    }
}
