//! The configuration that kubeadm stores, from which it writes each API server's flags anew at
//! every upgrade and join.

use copier::FILE;
use k8s_openapi::api::core::v1::ConfigMap;
use model::strings;
use proxy_common::settings::HostName;
use serde_json::{Value, json};

pub const CONFIG_MAP: &str = "kubeadm-config";
pub const ENTRY: &str = "ClusterConfiguration";
pub const FLAG: &str = "tls-sni-cert-key";
pub const USUAL_CERTIFICATES: &str = "/etc/kubernetes/pki";
/// Ours, in the certificates' directory, which each API server's pod has mounted already.
const FOLDER: &str = "http01-proxy";
/// What release 0.2.0 told people to copy the certificate to.
pub const EARLIER_FILE: &str = "/etc/kubernetes/pki/api-acme.crt";

#[derive(Clone)]
pub struct Configuration {
    pub resource_version: String,
    document: Value,
}

pub fn folder(certificates: &str) -> String {
    format!("{}/{FOLDER}", certificates.trim_end_matches('/'))
}

/// Without the names, the file would be served for whichever names are in it.
pub fn flag_value(folder: &str, hosts: &[HostName]) -> String {
    format!("{folder}/{FILE},{folder}/{FILE}:{}", strings(hosts).join(","))
}

/// The host names that a value of the flag lists.
pub fn names_in(value: &str) -> impl Iterator<Item = HostName> {
    value.split_once(':').unwrap_or_default().1.split(',').flat_map(str::parse)
}

pub fn names_our_file(value: &str) -> bool {
    value.contains(&format!("/{FOLDER}/{FILE}")) || value.contains(EARLIER_FILE)
}

impl Configuration {
    pub(super) fn new(stored: &ConfigMap) -> Option<Self> {
        let document: Value = serde_saphyr::from_str(stored.data.as_ref()?.get(ENTRY)?).ok()?;
        let resource_version = stored.metadata.resource_version.clone().unwrap_or_default();
        let is_usable = |section: &Value| section.is_object() || section.is_null();
        (document.is_object() && is_usable(&document["apiServer"]))
            .then_some(Self { resource_version, document })
    }

    pub fn folder(&self) -> String {
        let given = self.document["certificatesDir"].as_str().filter(|dir| !dir.is_empty());
        folder(given.unwrap_or(USUAL_CERTIFICATES))
    }

    /// Whether API servers run as a user who could not read a file that is private to root.
    pub fn is_rootless(&self) -> bool {
        self.document["featureGates"]["RootlessControlPlane"] == true
    }

    /// Before kubeadm 1.31 the extra arguments are a map, which has room for each flag once.
    pub fn can_repeat_flags(&self) -> bool {
        let version = self.document["apiVersion"].as_str().unwrap_or_default();
        !["/v1beta2", "/v1beta3"].iter().any(|old| version.ends_with(old))
    }

    /// The values that it has for [`FLAG`].
    pub fn named_certificates(&self) -> Vec<&str> {
        let arguments = &self.document["apiServer"]["extraArgs"];
        let listed = arguments.as_array().into_iter().flatten().filter(|it| it["name"] == FLAG);
        let values = listed.map(|argument| &argument["value"]).chain([&arguments[FLAG]]);
        values.filter_map(Value::as_str).collect()
    }

    pub fn names_our_file(&self) -> bool {
        self.named_certificates().into_iter().any(names_our_file)
    }

    /// The whole document with `value` as our one entry, or with none of ours.
    pub fn with_our_entry(&self, value: Option<&str>) -> Value {
        let mut document = self.document.clone();
        let is_ours = |value: &Value| value.as_str().is_some_and(names_our_file);
        let stored = document["apiServer"]["extraArgs"].take();
        let arguments: Option<Value> = if self.can_repeat_flags() {
            let mut list = stored.as_array().cloned().unwrap_or_default();
            list.retain(|argument| !(argument["name"] == FLAG && is_ours(&argument["value"])));
            list.extend(value.map(|value| json!({"name": FLAG, "value": value})));
            (!list.is_empty()).then(|| list.into())
        } else {
            let mut map = stored.as_object().cloned().unwrap_or_default();
            map.retain(|name, value| !(name == FLAG && is_ours(value)));
            map.extend(value.map(|value| (FLAG.to_owned(), value.into())));
            (!map.is_empty()).then(|| map.into())
        };
        json_patch::merge(&mut document, &json!({"apiServer": {"extraArgs": arguments}}));
        document
    }
}
