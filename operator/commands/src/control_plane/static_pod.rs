//! The static pods that kubeadm writes, as kubelet shows them in the API.

use std::net::SocketAddr;

use k8s_openapi::api::core::v1::{Pod, PodSpec};
use kube::ResourceExt;
use model::sanitized;
use serde::{Deserialize, Serialize};

const ADDRESS_ANNOTATION: &str = "kubeadm.kubernetes.io/kube-apiserver.advertise-address.endpoint";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Component {
    ApiServer,
    ControllerManager,
    Scheduler,
}

#[derive(Clone)]
pub struct StaticPod {
    pub node: String,
    pub component: Component,
    /// Only an API server has one.
    pub address: Option<SocketAddr>,
    pub flags: Vec<Flag>,
    pub volumes: Vec<Volume>,
}

/// As an item of kubeadm's `extraArgs`.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Flag {
    pub name: String,
    pub value: String,
}

/// As an item of kubeadm's `extraVolumes`.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Volume {
    pub name: String,
    pub host_path: String,
    pub mount_path: String,
    pub read_only: bool,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub path_type: String,
}

impl Component {
    pub const ALL: [Self; 3] = [Self::ApiServer, Self::ControllerManager, Self::Scheduler];

    pub fn program(self) -> &'static str {
        match self {
            Self::ApiServer => "kube-apiserver",
            Self::ControllerManager => "kube-controller-manager",
            Self::Scheduler => "kube-scheduler",
        }
    }

    /// Its key in the `ClusterConfiguration`.
    pub fn section(self) -> &'static str {
        match self {
            Self::ApiServer => "apiServer",
            Self::ControllerManager => "controllerManager",
            Self::Scheduler => "scheduler",
        }
    }
}

impl StaticPod {
    pub(super) fn new(pod: &Pod) -> Option<Self> {
        let (spec, label) = (pod.spec.as_ref()?, pod.labels().get("component")?);
        let component = Component::ALL.into_iter().find(|known| known.program() == label)?;
        let container = spec.containers.first()?;
        let words = container.command.iter().chain(&container.args).flatten();
        Some(Self {
            node: sanitized(spec.node_name.as_ref()?),
            component,
            address: pod.annotations().get(ADDRESS_ANNOTATION).and_then(|text| text.parse().ok()),
            flags: flags(words.map(String::as_str)),
            volumes: volumes(spec),
        })
    }
}

/// A value follows an equals sign, or is the next word. A flag with neither is a switch.
fn flags<'a>(words: impl Iterator<Item = &'a str>) -> Vec<Flag> {
    let (mut words, mut flags) = (words.peekable(), Vec::new());
    while let Some(word) = words.next() {
        if !word.starts_with('-') {
            continue;
        }
        let flag = word.trim_start_matches('-');
        let (name, value) = flag.split_once('=').unwrap_or_else(|| {
            (flag, words.next_if(|next| !next.starts_with('-')).unwrap_or("true"))
        });
        flags.push(Flag { name: name.to_owned(), value: value.to_owned() });
    }
    flags
}

fn volumes(pod: &PodSpec) -> Vec<Volume> {
    let mounts = pod.containers.iter().flat_map(|container| &container.volume_mounts).flatten();
    let volumes = mounts.map(|mount| {
        let source = pod.volumes.iter().flatten().find(|volume| volume.name == mount.name);
        let source = source.and_then(|volume| volume.host_path.clone()).unwrap_or_default();
        Volume {
            name: mount.name.clone(),
            host_path: source.path,
            mount_path: mount.mount_path.clone(),
            read_only: mount.read_only == Some(true),
            path_type: source.type_.unwrap_or_default(),
        }
    });
    volumes.collect()
}
