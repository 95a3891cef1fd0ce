//! The text of the steps that are left to the administrator.

use std::slice;

use model::{Problem, list, strings};
use serde_json::json;

use super::commands::{self, REGENERATE, indented, yaml};
use crate::{
    ClusterOptions, ControlPlane, Result,
    control_plane::{
        ApiServerInstance,
        hand_edits::HandEdits,
        kubeadm::{CONFIG_MAP, Configuration, Entry},
    },
    fail,
};

/// An explanation, and below it what to type.
pub fn step(explanation: &str, command: &str) -> String {
    format!("{explanation}\n\n{}", indented(command))
}

pub fn numbered(introduction: &str, steps: &[String]) -> String {
    let numbered = steps.iter().zip(1..).map(|(step, number)| format!("\n\n{number}. {step}"));
    introduction.to_owned() + &strings(numbered).concat()
}

/// Those that have not been done yet, of the steps that give each API server our entry.
pub fn to_add(
    control_plane: &ControlPlane,
    stored: &Configuration,
    entry: &Entry,
    cluster: &ClusterOptions,
) -> Result<Vec<String>> {
    let mut steps = Vec::new();
    if !stored.has(entry) {
        let section = stored.section(slice::from_ref(&entry.flag), slice::from_ref(&entry.volume));
        let excerpt = step(
            &format!("Put this entry in ConfigMap {CONFIG_MAP}, so that it outlasts an upgrade:"),
            &yaml(&json!({"apiServer": section})),
        );
        let command = step(
            "This command does so. If a tool or a file of yours holds that configuration, add it there too.",
            &commands::store(stored, &stored.with_our_entry(Some(entry)), cluster),
        );
        steps.push(format!("{excerpt}\n\n{command}"));
    }
    steps.extend(regenerate(control_plane, stored, |server| !server.has(entry))?);
    Ok(steps)
}

/// Likewise, of those that take it away.
pub fn to_remove(
    control_plane: &ControlPlane,
    stored: &Configuration,
    cluster: &ClusterOptions,
) -> Result<Vec<String>> {
    let mut steps = Vec::new();
    if stored.has_our_flag() {
        let explanation = format!(
            "Take our entry out of ConfigMap {CONFIG_MAP}, and out of any tool or file of yours\n\
             that holds that configuration:"
        );
        let command = commands::store(stored, &stored.with_our_entry(None), cluster);
        steps.push(step(&explanation, &command));
    }
    steps.extend(regenerate(control_plane, stored, ApiServerInstance::has_our_flag)?);
    Ok(steps)
}

/// `None` if there is no node to run it on, and an error if it would do harm on one.
fn regenerate(
    control_plane: &ControlPlane,
    stored: &Configuration,
    is_due: impl Fn(&ApiServerInstance) -> bool,
) -> Result<Option<String>> {
    let servers = control_plane.api_servers.iter().filter(|server| is_due(server));
    let nodes = Vec::from_iter(servers.map(|server| &server.name));
    let pods = control_plane.static_pods.iter().filter(|pod| nodes.contains(&&pod.node));
    if let Some(edits) = HandEdits::of(stored, pods) {
        return Err(held_back(&edits));
    }
    let explanation = format!(
        "Run this as root on one node at a time: {}.\n\
         It restarts that node's API server, and rolls back if that fails. It writes the static pods\n\
         anew, and they keep each flag and volume. If you use kubeadm's --patches, add that flag.",
        list(&nodes)
    );
    Ok((!nodes.is_empty()).then(|| step(&explanation, REGENERATE)))
}

fn held_back(edits: &HandEdits) -> Problem {
    let cause = format!(
        "The step that has kubeadm write the static pods anew is held back. It would drop these, \
         which ConfigMap {CONFIG_MAP} lacks:\n  {}",
        edits.lines().join("\n  ")
    );
    let fix = format!(
        "Add them to the lists in its ClusterConfiguration with `kubectl -n kube-system edit \
         configmap {CONFIG_MAP}`, and run this command again."
    );
    fail(cause, step(&fix, &yaml(&edits.to_store())))
}
