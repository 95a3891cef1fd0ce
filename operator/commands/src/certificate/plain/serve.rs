//! What `serve` does and prints. On kubeadm it runs the copier, and elsewhere it only prints.

use model::{Chain, decide::certificate::api_port, list};
use proxy_common::settings::HostName;

use super::{
    commands,
    served::{describe, progress_of_copier},
    steps::{self, numbered, step},
};
use crate::{
    Error, Result,
    certificate::{Awaited, Installation, Plan, Serve, Step, wait::Progress},
    control_plane::{
        ApiServerInstance, copier,
        kubeadm::{self, Configuration, FLAG, USUAL_CERTIFICATES},
    },
    title,
};

pub struct ServePlanner<'a> {
    pub found: &'a Installation,
    pub options: &'a Serve,
    pub hosts: &'a [HostName],
    pub chain: &'a Chain,
}

impl ServePlanner<'_> {
    pub fn add_to(&self, plan: &mut Plan, is_offer_accepted: bool) -> Result<()> {
        let control_plane = &self.found.control_plane;
        let text = match control_plane.kubeadm() {
            Some(stored) if is_offer_accepted || control_plane.copier.daemon_set.is_some() => {
                return self.with_copier(stored, plan);
            }
            Some(stored) => {
                plan.offer = Some(self.offer(stored));
                self.without_copier(stored)
            }
            None => self.on_another_distribution(),
        };
        plan.push("Give the certificate to the API servers", [Step::Print(text)]);
        plan.push_record(self.found, |spec| spec.api_serves_certificate = true);
        Ok(())
    }

    fn offer(&self, stored: &Configuration) -> String {
        let control_plane = &self.found.control_plane;
        format!(
            "This cluster is kubeadm's. {} can keep {} in {} on {}, so that the API serves each \
             renewal by itself. It runs as root with no capability and no API token, and sees no \
             other folder of the node's.\nRun it?",
            title(&control_plane.copier.query().selection),
            self.found.secret_title(),
            stored.folder(),
            list(control_plane.api_servers.iter().map(|server| &server.name)),
        )
    }

    fn with_copier(&self, stored: &Configuration, plan: &mut Plan) -> Result<()> {
        let Self { found, hosts, chain, .. } = *self;
        let (control_plane, copier) = (&found.control_plane, &found.control_plane.copier);
        control_plane.objects.all_known()?;
        copier.check_pod_security()?;
        let wanted =
            copier.wanted(found.secret_name(), &stored.folder(), hosts).ok_or_else(|| {
                let cause = "There is no Deployment of the operator, whose image the copier needs.";
                Error::new(cause, "Install the chart, or give its namespace with --namespace.")
            })?;
        let change = control_plane.objects.change(copier.query(), None, &wanted);
        let has_copied =
            !change.is_needed() && matches!(progress_of_copier(found), Ok(Progress::Done(_)));
        let heading = "Copy the certificate to the control-plane nodes, now and at each renewal";
        plan.push(heading, [Step::Apply(change), Step::Wait(Awaited::Copier)]);
        plan.push_record(found, |spec| spec.api_serves_certificate = true);
        // An API server that is given the flag before the file does not start.
        if !has_copied && !self.options.common.waits() {
            let later = "Run this command again once the copier is ready. It prints what is left.";
            plan.steps.push(Step::Tell(later.into()));
            return Ok(());
        }

        let (servers, flag) = (&control_plane.api_servers, self.flag(&stored.folder()));
        let states = servers.iter().map(|server| Step::Tell(describe(server, chain, hosts, &flag)));
        plan.push("See which API servers have it", states);
        let (mut left, join) = (self.flag_steps(stored), steps::before_a_join(&stored.folder()));
        let mut paragraphs = vec![if left.is_empty() {
            format!("Every API server has the flag, and loads each renewal by itself.\n\n{join}")
        } else {
            left.push(join);
            let again = self.options.common.cluster.command("proxy-operator certificate serve");
            let left = numbered("One change is left, which restarts each API server once.", &left);
            format!("{left}\n\nThen `{again}` shows the result.")
        }];
        if servers.iter().any(|server| server.has_flag(&flag)) {
            paragraphs.extend(self.how_to_call());
        }
        plan.steps.push(Step::Print(paragraphs.join("\n\n")));
        Ok(())
    }

    fn without_copier(&self, stored: &Configuration) -> String {
        let mut left = vec![self.copy_step(&stored.folder())];
        left.extend(self.flag_steps(stored));
        let introduction = format!(
            "With --yes, DaemonSet {} does the first of these steps for you. Without it, they are \
             up to you.",
            copier::NAME
        );
        numbered(&introduction, &left)
    }

    fn on_another_distribution(&self) -> String {
        let folder = kubeadm::folder(USUAL_CERTIFICATES);
        let unread = self.found.control_plane.objects.all_known().err();
        let why = unread.map(|error| format!(" We {error}.")).unwrap_or_default();
        let introduction = format!(
            "This cluster is neither OpenShift nor, as far as we can see, kubeadm's.{why}\n\
             So the rest is up to you, and these steps are untested on your distribution."
        );
        let names = format!(
            "Make sure that no kubelet, kube-proxy or network plugin calls the API as {}.\n\
             They trust only the cluster's CA. If one does, order for a second name of the VIP.",
            list(self.hosts)
        );
        let flag = step(
            "One node at a time, give kube-apiserver this flag, in the way that your distribution\n\
             keeps through an upgrade. It must be able to read that folder, and reloads the file by itself.",
            &format!("--{FLAG}={}", self.flag(&folder)),
        );
        numbered(&introduction, &[names, self.copy_step(&folder), flag])
    }

    fn copy_step(&self, folder: &str) -> String {
        let explanation = "Run this as root on each control-plane node, now and after each renewal.\n\
             If any part fails, the file stays as it is. Copy that file to a new node before it joins.";
        step(
            explanation,
            &commands::copy(self.found, folder, self.hosts, &self.options.common.cluster),
        )
    }

    /// Those that have not been done yet.
    fn flag_steps(&self, stored: &Configuration) -> Vec<String> {
        let flag = self.flag(&stored.folder());
        let is_stored = stored.named_certificates().contains(&&*flag);
        let entry =
            (!is_stored).then(|| steps::add_entry(stored, &flag, &self.options.common.cluster));
        let lacks_flag = |server: &&ApiServerInstance| !server.has_flag(&flag);
        let nodes =
            steps::regenerate(self.found.control_plane.api_servers.iter().filter(lacks_flag));
        entry.into_iter().chain(nodes).collect()
    }

    /// `None` if the kubeconfig calls a public name already.
    fn how_to_call(&self) -> Option<String> {
        let Self { found, options, hosts, chain } = *self;
        let workstation = &found.workstation;
        if hosts.iter().any(|host| host.as_str() == workstation.server.name) {
            return None;
        }
        let endpoint = found.control_plane.callers.iter().find_map(|caller| caller.port);
        let server = (hosts.first()?, endpoint.unwrap_or(api_port(&found.snapshot())));
        let is_public = chain.is_trusted_by(&workstation.system_roots, found.now);
        let given = options.kubeconfig.roots.as_ref().map(|file| file.display().to_string());
        let (roots, note) = match given {
            None if !is_public => (Some("ROOT.pem".into()), " ROOT.pem is the CA's root."),
            given => (given, ""),
        };
        let command = commands::add_context(
            server,
            &workstation.user,
            roots.as_deref(),
            &options.common.cluster,
        );
        Some(step(&format!("To call the API by its public name, add a context.{note}"), &command))
    }

    fn flag(&self, folder: &str) -> String {
        kubeadm::flag_value(folder, self.hosts)
    }
}
