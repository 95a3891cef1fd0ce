//! The configuration that kubeadm stores, from which it writes each static pod anew at every
//! upgrade and join, and our entry in it.

use http::uri::Authority;
use k8s_openapi::api::core::v1::ConfigMap;
use model::{
    decide::copier::{FILE, FOLDER, PAIR, SLOT},
    strings,
};
use proxy_common::settings::HostName;
use serde::Deserialize;
use serde_json::{Value, json};

use super::static_pod::{Component, Flag, Volume};

pub const CONFIG_MAP: &str = "kubeadm-config";
pub const DOCUMENT: &str = "ClusterConfiguration";
pub const FLAG: &str = "tls-sni-cert-key";
const USUAL_CERTIFICATES: &str = "/etc/kubernetes/pki";

#[derive(Clone)]
pub struct Configuration {
    pub resource_version: String,
    document: Value,
    /// The API server's.
    flags: Vec<Flag>,
}

/// What an API server is given. `operator/copier/README.txt` explains it.
#[derive(Clone, Debug)]
pub struct Entry {
    pub flag: Flag,
    pub volume: Volume,
}

impl Entry {
    pub fn new(certificates_dir: &str, hosts: &[HostName]) -> Self {
        let slot = format!("{certificates_dir}/{FOLDER}/{SLOT}");
        let [certificate, key] = PAIR.map(|name| format!("/proc/self/root/..{slot}/../../{name}"));
        // Without the names, the pair would be served for whichever names are in it.
        let value = format!("{certificate},{key}:{}", strings(hosts).join(","));
        let volume = Volume {
            name: FOLDER.into(),
            host_path: slot,
            mount_path: format!("/{FOLDER}"),
            read_only: true,
            path_type: "DirectoryOrCreate".into(),
        };
        Self { flag: Flag { name: FLAG.into(), value }, volume }
    }

    /// Kubespray gives a volume no `pathType`. The container runtime then makes the folder.
    pub fn is_among(&self, flags: &[Flag], volumes: &[Volume]) -> bool {
        flags.contains(&self.flag)
            && volumes.iter().any(|volume| volume.host_path == self.volume.host_path)
    }
}

pub fn named_certificates(flags: &[Flag]) -> impl Iterator<Item = &str> {
    flags.iter().filter(|flag| flag.name == FLAG).map(|flag| flag.value.as_str())
}

/// The host names that a value of the flag lists.
pub fn names_in(value: &str) -> impl Iterator<Item = HostName> {
    value.split_once(':').unwrap_or_default().1.split(',').flat_map(str::parse)
}

pub fn is_ours(value: &str) -> bool {
    value.contains(&format!("/{FOLDER}/{SLOT}/")) || needs_our_file(value)
}

/// Whether a value names our file itself, and so has nothing to fall back on.
pub fn needs_our_file(value: &str) -> bool {
    value.contains(&format!("/{FOLDER}/{FILE}"))
}

impl Flag {
    pub fn is_ours(&self) -> bool {
        self.name == FLAG && is_ours(&self.value)
    }
}

impl Volume {
    pub fn is_ours(&self) -> bool {
        self.host_path.ends_with(&format!("/{FOLDER}/{SLOT}"))
    }
}

impl Configuration {
    pub(super) fn new(stored: &ConfigMap) -> Option<Self> {
        let document: Value = serde_saphyr::from_str(stored.data.as_ref()?.get(DOCUMENT)?).ok()?;
        let resource_version = stored.metadata.resource_version.clone().unwrap_or_default();
        let is_usable = |section: &Value| section.is_object() || section.is_null();
        let flags = extra_flags(&document["apiServer"]);
        (document.is_object() && is_usable(&document["apiServer"])).then_some(Self {
            resource_version,
            document,
            flags,
        })
    }

    /// The text at a JSON pointer, unless it is empty.
    pub(super) fn text(&self, pointer: &str) -> Option<&str> {
        self.document.pointer(pointer)?.as_str().map(str::trim).filter(|text| !text.is_empty())
    }

    pub(super) fn texts(&self, pointer: &str) -> Vec<&str> {
        let items = self.document.pointer(pointer).and_then(Value::as_array).into_iter().flatten();
        items.filter_map(Value::as_str).collect()
    }

    pub fn certificates_dir(&self) -> &str {
        self.text("/certificatesDir").unwrap_or(USUAL_CERTIFICATES).trim_end_matches('/')
    }

    pub fn entry(&self, hosts: &[HostName]) -> Entry {
        Entry::new(self.certificates_dir(), hosts)
    }

    /// The name or address by which nodes call the API, and its port if one is given.
    pub fn endpoint(&self) -> Option<Authority> {
        self.text("/controlPlaneEndpoint")?.parse().ok()
    }

    /// The names that kubeadm is told to put in each API server's own certificate.
    pub fn own_names(&self) -> Vec<String> {
        let mut names = strings(self.texts("/apiServer/certSANs"));
        names.extend(self.endpoint().map(|endpoint| endpoint.host().to_owned()));
        names
    }

    /// Whether API servers run as a user who could not read a file that is private to root.
    pub fn is_rootless(&self) -> bool {
        self.document["featureGates"]["RootlessControlPlane"] == true
    }

    /// Before kubeadm 1.31 the extra arguments are a map, which has room for each flag once.
    pub fn can_repeat_flags(&self) -> bool {
        let version = self.text("/apiVersion").unwrap_or_default();
        !["/v1beta2", "/v1beta3"].iter().any(|old| version.ends_with(old))
    }

    pub(super) fn flags(&self, component: Component) -> Vec<Flag> {
        extra_flags(&self.document[component.section()])
    }

    pub(super) fn volumes(&self, component: Component) -> Vec<Volume> {
        let items = self.document[component.section()]["extraVolumes"].as_array();
        items.into_iter().flatten().flat_map(Volume::deserialize).collect()
    }

    /// The values that it has for [`FLAG`].
    pub fn named_certificates(&self) -> impl Iterator<Item = &str> {
        named_certificates(&self.flags)
    }

    pub fn has(&self, entry: &Entry) -> bool {
        entry.is_among(&self.flags, &self.volumes(Component::ApiServer))
    }

    pub fn has_our_flag(&self) -> bool {
        self.flags.iter().any(Flag::is_ours)
    }

    /// A component's section with only these, in the form that this version of kubeadm takes.
    pub fn section(&self, flags: &[Flag], volumes: &[Volume]) -> Value {
        let arguments = match self.can_repeat_flags() {
            true => json!(flags),
            false => flags.iter().map(|flag| (&flag.name, &*flag.value)).collect(),
        };
        let mut section = json!({});
        if !flags.is_empty() {
            section["extraArgs"] = arguments;
        }
        if !volumes.is_empty() {
            section["extraVolumes"] = json!(volumes);
        }
        section
    }

    /// The whole document with `entry` as our one entry, or with none of ours.
    pub fn with_our_entry(&self, entry: Option<&Entry>) -> Value {
        let mut flags = self.flags.clone();
        flags.retain(|flag| !flag.is_ours());
        flags.extend(entry.map(|entry| entry.flag.clone()));
        // Other people's volumes stay as they were written.
        let volumes = self.document["apiServer"]["extraVolumes"].as_array();
        let mut volumes = volumes.cloned().unwrap_or_default();
        volumes.retain(|volume| !Volume::deserialize(volume).is_ok_and(|volume| volume.is_ours()));
        volumes.extend(entry.map(|entry| json!(entry.volume)));

        let mut document = self.document.clone();
        json_patch::merge(&mut document, &json!({"apiServer": {"extraArgs": null}}));
        let mut section = self.section(&flags, &[]);
        section["extraVolumes"] = json!(Some(volumes).filter(|volumes| !volumes.is_empty()));
        json_patch::merge(&mut document, &json!({"apiServer": section}));
        document
    }
}

fn extra_flags(section: &Value) -> Vec<Flag> {
    let flag = |name: &str, value: &Value| {
        let value = match value {
            Value::String(text) => text.clone(),
            Value::Null => String::new(),
            other => other.to_string(),
        };
        Flag { name: name.to_owned(), value }
    };
    match &section["extraArgs"] {
        Value::Object(map) => map.iter().map(|(name, value)| flag(name, value)).collect(),
        Value::Array(list) => {
            let named = |item: &Value| Some(flag(item["name"].as_str()?, &item["value"]));
            list.iter().filter_map(named).collect()
        }
        _ => Vec::new(),
    }
}
