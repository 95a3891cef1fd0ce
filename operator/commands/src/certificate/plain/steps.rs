//! The text of the steps that are left to the administrator.

use model::{list, strings};
use serde_json::json;

use super::commands::{self, REGENERATE, indented, yaml};
use crate::{
    ClusterOptions,
    control_plane::{
        ApiServerInstance,
        kubeadm::{CONFIG_MAP, Configuration, FLAG},
    },
};

/// An explanation, and below it what to type.
pub fn step(explanation: &str, command: &str) -> String {
    format!("{explanation}\n\n{}", indented(command))
}

pub fn numbered(introduction: &str, steps: &[String]) -> String {
    let numbered = steps.iter().zip(1..).map(|(step, number)| format!("\n\n{number}. {step}"));
    introduction.to_owned() + &strings(numbered).concat()
}

pub fn add_entry(stored: &Configuration, value: &str, cluster: &ClusterOptions) -> String {
    let arguments = match stored.can_repeat_flags() {
        true => json!([{"name": FLAG, "value": value}]),
        false => json!({FLAG: value}),
    };
    let entry = step(
        &format!(
            "Put this entry in ConfigMap {CONFIG_MAP}, as only that keeps a flag through an upgrade:"
        ),
        &yaml(&json!({"apiServer": {"extraArgs": arguments}})),
    );
    let command = step(
        "This command does so. If a tool or a file of yours holds that configuration, add it there too.",
        &commands::store(stored, &stored.with_our_entry(Some(value)), cluster),
    );
    format!("{entry}\n\n{command}")
}

pub fn remove_entry(stored: &Configuration, cluster: &ClusterOptions) -> String {
    let explanation = format!(
        "Take our {FLAG} out of apiServer.extraArgs in ConfigMap {CONFIG_MAP}, and out of any\n\
         tool or file of yours that holds that configuration:"
    );
    step(&explanation, &commands::store(stored, &stored.with_our_entry(None), cluster))
}

/// `None` if there is no node to run it on.
pub fn regenerate<'a>(servers: impl Iterator<Item = &'a ApiServerInstance>) -> Option<String> {
    let nodes = list(servers.map(|server| &server.name));
    let explanation = format!(
        "Run this as root on one node at a time: {nodes}.\n\
         It restarts that node's API server, and rolls back if that fails. It writes the static pods\n\
         anew, so edits by hand are lost. If you use kubeadm's --patches, add that flag."
    );
    (!nodes.is_empty()).then(|| step(&explanation, REGENERATE))
}

pub fn before_a_join(folder: &str) -> String {
    let explanation = "From now on, run this as root on each new control-plane node before it joins.\n\
        Without a file its API server cannot start, and the join hangs. The copier replaces this one.";
    step(explanation, &commands::placeholder(folder))
}

pub fn delete_folder(folder: &str) -> String {
    let explanation = "Run this as root on each control-plane node. It deletes the copy of the key, \
        unless a static\npod there still names it.";
    step(explanation, &commands::delete(folder))
}
