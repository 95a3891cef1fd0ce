//! Whether a node has the copier's file, and what stands in the way.

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use model::sanitized;

use super::{Copier, ENFORCED_LEVEL, container};
use crate::{
    Error, Result,
    control_plane::{ApiServerInstance, ROLE},
};

impl Copier {
    /// Refuses if the namespace's label is sure to keep its pods out.
    pub fn check_pod_security(&self) -> Result<()> {
        match self.level.as_deref() {
            Some(level @ ("baseline" | "restricted")) => {
                Err(self.refused(&format!("the level {level} forbids a hostPath")))
            }
            _ => Ok(()),
        }
    }

    /// A sentence for each of these API servers whose node lacks the file. What waiting cannot mend
    /// is an error.
    pub fn awaited(&self, servers: &[ApiServerInstance]) -> Result<Vec<String>> {
        let mut awaited = Vec::new();
        for ApiServerInstance { name: node, has_role, .. } in servers {
            if !has_role {
                let cause = format!("Node {node} has an API server, and no control-plane role.");
                let label = format!("kubectl label node {node} {ROLE}=");
                return Err(Error::new(cause, format!("If it should have both, run `{label}`.")));
            }
            match self.current_pod(node) {
                Some(pod) if crate::pod::is_ready(pod) => {}
                Some(pod) => awaited.push(self.why_unready(pod, node)?),
                None => awaited.push(self.why_absent(node)?),
            }
        }
        Ok(awaited)
    }

    /// A pod from before the last change of the DaemonSet says nothing of that change.
    fn current_pod(&self, node: &str) -> Option<&Pod> {
        let daemon_set = self.daemon_set.as_ref()?;
        // An admission webhook may give every pod another image than the template's.
        let are_all_current = daemon_set.status.as_ref().is_some_and(|status| {
            status.observed_generation == daemon_set.metadata.generation
                && status.updated_number_scheduled == Some(status.current_number_scheduled)
        });
        let program = |spec| container(spec).map(|copier| (&copier.image, &copier.args));
        let wanted = program(self.template()?);
        let mut staying = self.pods.iter().filter(|pod| pod.metadata.deletion_timestamp.is_none());
        staying.find(|pod| {
            let on_node = pod.spec.as_ref().filter(|spec| spec.node_name.as_deref() == Some(node));
            on_node.is_some_and(|spec| are_all_current || program(spec) == wanted)
        })
    }

    fn why_absent(&self, node: &str) -> Result<String> {
        let why = self.refusal.as_deref().unwrap_or_default();
        // The Event outlasts a change of the label.
        if why.contains("PodSecurity") && self.level.as_deref() != Some("privileged") {
            return Err(self.refused(why));
        }
        Ok(format!("Node {node} has no copier yet. {why}").trim_end().to_owned())
    }

    fn why_unready(&self, pod: &Pod, node: &str) -> Result<String> {
        let statuses = pod.status.iter().flat_map(|status| &status.container_statuses);
        let status = statuses.flatten().next().cloned().unwrap_or_default();
        let waiting = status.state.and_then(|state| state.waiting).unwrap_or_default();
        let (reason, namespace) = (waiting.reason.unwrap_or_default(), &self.namespace);
        if reason.contains("Image") {
            let image = sanitized(self.image().unwrap_or_default());
            let why = sanitized(&waiting.message.unwrap_or(reason));
            let cause = format!("Node {node} cannot pull the image {image}: {why}.");
            let secrets = format!("copy its pull secrets to namespace {namespace}");
            Err(Error::new(cause, format!("Check the chart's image values, and {secrets}.")))
        } else if reason == "CrashLoopBackOff" {
            let log = status.last_state.and_then(|state| state.terminated?.message);
            let log = log.unwrap_or_default();
            let words =
                sanitized(log.lines().rfind(|line| line.starts_with("error")).unwrap_or(&log));
            let fix = match words.contains("unrecognized subcommand") {
                true => {
                    "Upgrade the chart, as this image is from before there was a copier.".into()
                }
                false => format!("See `kubectl -n {namespace} logs {}`.", pod.name_any()),
            };
            Err(Error::new(format!("The copier on node {node} keeps stopping ({words})."), fix))
        } else {
            Ok(format!("Node {node} does not have the file yet."))
        }
    }

    fn refused(&self, why: &str) -> Error {
        let namespace = &self.namespace;
        let label =
            format!("kubectl label namespace {namespace} {ENFORCED_LEVEL}=privileged --overwrite");
        Error::new(
            format!("Pod Security refuses the copier in namespace {namespace}: {why}."),
            format!("If only administrators can create pods there, run `{label}`."),
        )
    }
}
