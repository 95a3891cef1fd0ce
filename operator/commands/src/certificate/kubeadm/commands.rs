//! The shell commands that the printed steps contain. Each can be pasted, and repeated.

use model::strings;
use proxy_common::settings::HostName;
use serde_json::Value;

use crate::{
    ClusterOptions,
    control_plane::kubeadm::{CONFIG_MAP, Configuration, DOCUMENT},
};

/// Writes a node's static pods anew from the stored configuration, and restarts those that differ.
pub const REGENERATE: &str =
    "kubeadm upgrade node phase control-plane --certificate-renewal=false --etcd-upgrade=false";

/// Stores `document`. The API refuses it if someone has changed the configuration since we read it.
pub fn store(stored: &Configuration, document: &Value, cluster: &ClusterOptions) -> String {
    let patch = format!(
        "\nmetadata: {{resourceVersion: {}}}\ndata:\n  {DOCUMENT}: |\n{}\n",
        Value::from(&*stored.resource_version),
        indented(&yaml(document)),
    );
    let command = cluster.command(&format!("kubectl -n kube-system patch configmap {CONFIG_MAP}"));
    format!("{command} --patch {}", quoted(&patch))
}

/// Adds a context that calls `host` as the present user. `roots` is a file, for a private CA.
pub fn add_context(
    (host, port): (&HostName, u16),
    user: &str,
    roots: Option<&str>,
    cluster: &ClusterOptions,
) -> String {
    let roots =
        roots.map(|file| format!(" --embed-certs --certificate-authority {}", quoted(file)));
    let (roots, user) = (roots.unwrap_or_default(), quoted(user));
    let same_file = ClusterOptions { kubeconfig: cluster.kubeconfig.clone(), ..Default::default() };
    let lines = [
        format!("kubectl config set-cluster {host} --server https://{host}:{port}{roots}"),
        format!("kubectl config set-context {host} --cluster {host} --user {user}"),
        format!("kubectl get nodes --context {host}"),
    ];
    strings(lines.map(|line| same_file.command(&line))).join("\n")
}

pub fn yaml(document: &Value) -> String {
    // Otherwise a long value is folded onto lines of its own.
    let options = serde_saphyr::ser_options! { prefer_block_scalars: false };
    serde_saphyr::to_string_with_options(document, options).expect("JSON is YAML")
}

pub fn indented(text: &str) -> String {
    strings(text.lines().map(|line| format!("    {line}"))).join("\n")
}

/// One word for a shell. It cannot hold a NUL, and nor can a path or a name.
fn quoted(text: &str) -> String {
    shlex::try_quote(&text.replace('\0', "")).expect("it has no NUL").into_owned()
}
