//! The flags and volumes that a static pod would lose if kubeadm wrote it anew.

use model::sanitized;
use serde_json::Value;

use super::{
    StaticPod, defaults,
    kubeadm::Configuration,
    static_pod::{Component, Flag, Volume},
};

pub struct HandEdits<'a> {
    stored: &'a Configuration,
    /// Each pod that would lose something, with only what it would lose.
    pods: Vec<StaticPod>,
}

impl<'a> HandEdits<'a> {
    /// `None` if there are none. Our own entry is no loss, as the steps are there to change it.
    pub fn of<'p>(
        stored: &'a Configuration,
        pods: impl Iterator<Item = &'p StaticPod>,
    ) -> Option<Self> {
        let mut pods = Vec::from_iter(pods.cloned());
        for pod in &mut pods {
            let component = pod.component;
            pod.flags.retain(|flag| !flag.is_ours() && !keeps_flag(stored, component, flag));
            pod.volumes.retain(|item| !item.is_ours() && !keeps_volume(stored, component, item));
        }
        pods.retain(|pod| !pod.flags.is_empty() || !pod.volumes.is_empty());
        (!pods.is_empty()).then_some(Self { stored, pods })
    }

    /// A line for each, as in "kube-apiserver on node1: --v=2".
    pub fn lines(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for StaticPod { node, component, flags, volumes, .. } in &self.pods {
            let flags = flags.iter().map(|Flag { name, value }| format!("--{name}={value}"));
            let volumes = volumes.iter().map(|volume| format!("the volume {}", volume.name));
            let place = format!("{} on {node}", component.program());
            lines.extend(flags.chain(volumes).map(|edit| sanitized(&format!("{place}: {edit}"))));
        }
        lines
    }

    /// What the `ClusterConfiguration` must gain to keep them.
    pub fn to_store(&self) -> Value {
        let mut document = serde_json::Map::new();
        for component in Component::ALL {
            let pods = || self.pods.iter().filter(|pod| pod.component == component);
            let flags = distinct(pods().flat_map(|pod| &pod.flags));
            let volumes = distinct(pods().flat_map(|pod| &pod.volumes));
            if pods().next().is_some() {
                document.insert(component.section().into(), self.stored.section(&flags, &volumes));
            }
        }
        document.into()
    }
}

/// A stored flag takes the place of kubeadm's own of that name.
fn keeps_flag(stored: &Configuration, component: Component, flag: &Flag) -> bool {
    let extra = stored.flags(component);
    if extra.iter().any(|other| other.name == flag.name) {
        return extra.contains(flag);
    }
    defaults::flags(stored, component).iter().any(|(name, value)| {
        *name == flag.name && value.as_ref().is_none_or(|value| *value == flag.value)
    })
}

fn keeps_volume(stored: &Configuration, component: Component, volume: &Volume) -> bool {
    let is_same = |other: &Volume| {
        other.host_path == volume.host_path && other.mount_path == volume.mount_path
    };
    defaults::has_volume(&volume.name) || stored.volumes(component).iter().any(is_same)
}

fn distinct<'a, T: Clone + PartialEq + 'a>(items: impl Iterator<Item = &'a T>) -> Vec<T> {
    let mut distinct = Vec::new();
    for item in items {
        if !distinct.contains(item) {
            distinct.push(item.clone());
        }
    }
    distinct
}
