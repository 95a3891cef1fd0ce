//! The shell commands that the printed steps contain. Each can be pasted, and repeated.

use copier::FILE;
use model::strings;
use proxy_common::settings::HostName;
use serde_json::Value;

use crate::{
    ClusterOptions,
    certificate::Installation,
    control_plane::kubeadm::{CONFIG_MAP, Configuration, ENTRY},
};

/// Writes a node's static pods anew from the stored configuration, and restarts those that differ.
pub const REGENERATE: &str =
    "kubeadm upgrade node phase control-plane --certificate-renewal=false --etcd-upgrade=false";

/// Stores `document`. The API refuses it if someone has changed the configuration since we read it.
pub fn store(stored: &Configuration, document: &Value, cluster: &ClusterOptions) -> String {
    let patch = format!(
        "\nmetadata: {{resourceVersion: {}}}\ndata:\n  {ENTRY}: |\n{}\n",
        Value::from(&*stored.resource_version),
        indented(&yaml(document)),
    );
    let command = cluster.command(&format!("kubectl -n kube-system patch configmap {CONFIG_MAP}"));
    format!("{command} --patch {}", quoted(&patch))
}

/// Copies the Secret to a node. The file is replaced only by a pair that has passed every check.
pub fn copy(
    found: &Installation,
    folder: &str,
    hosts: &[HostName],
    cluster: &ClusterOptions,
) -> String {
    let [namespace, secret, folder] = [&found.namespace, found.secret_name(), folder].map(quoted);
    let get = format!("kubectl -n {namespace} get secret {secret}");
    // This runs on a node, and only on kubeadm do we know the kubeconfig there.
    let get = match found.control_plane.kubeadm() {
        Some(_) => format!("{get} --kubeconfig /etc/kubernetes/admin.conf"),
        None => cluster.command(&get),
    };
    let template = r#"{{index .data "tls.crt" | base64decode}}{{"\n"}}{{index .data "tls.key" | base64decode}}"#;
    let verify = |host| {
        format!("openssl verify -partial_chain -CAfile \"$new\" -verify_hostname {host} \"$new\"")
    };
    let mut parts = vec![
        format!(
            "( mkdir -p {folder} && new=$(mktemp {folder}/new.XXXXXX) && trap 'rm -f \"$new\"' EXIT"
        ),
        format!("{get} -o go-template='{template}' > \"$new\""),
        "key=$(openssl pkey -in \"$new\" -pubout)".into(),
        "test \"$key\" = \"$(openssl x509 -in \"$new\" -noout -pubkey)\"".into(),
    ];
    parts.extend(hosts.iter().map(verify));
    parts.push(format!("sync \"$new\" && mv \"$new\" {folder}/{FILE} )"));
    parts.join(" &&\n  ")
}

/// Gives a node any pair, unless it has one.
pub fn placeholder(folder: &str) -> String {
    let (file, folder) = (quoted(&format!("{folder}/{FILE}")), quoted(folder));
    format!(
        "test -s {file} || ( mkdir -p {folder} && umask 077 &&\n  \
         openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=placeholder \\\n    \
         -keyout {file} -out {file} )"
    )
}

/// Deletes our folder, once grep has read this node's static pods and found none that needs it.
pub fn delete(folder: &str) -> String {
    let (file, folder) = (quoted(&format!("{folder}/{FILE}")), quoted(folder));
    format!("grep -rF {file} /etc/kubernetes/manifests || test $? != 1 || rm -rf {folder}")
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
