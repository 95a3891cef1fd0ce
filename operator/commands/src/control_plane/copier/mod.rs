//! The copier's DaemonSet and its pods, as they were found.

mod manifest;
mod readiness;

use cluster::Query;
use k8s_openapi::api::{
    apps::v1::{DaemonSet, Deployment},
    core::v1::{Container, Event, Namespace, Pod, PodSpec},
};
use kube::ResourceExt;
use model::{NAME_LABEL, OPERATOR, sanitized};

use crate::Objects;

pub const NAME: &str = "http01-proxy-copier";
const ENFORCED_LEVEL: &str = "pod-security.kubernetes.io/enforce";

#[derive(Clone, Default)]
pub struct Copier {
    pub namespace: String,
    pub daemon_set: Option<DaemonSet>,
    pub pods: Vec<Pod>,
    /// The operator's pod, whose image the copier should have.
    operator: Option<PodSpec>,
    /// The level of Pod Security on the namespace's label.
    level: Option<String>,
    /// Why the API last refused one of its pods.
    refusal: Option<String>,
}

impl Copier {
    pub(super) fn new(objects: &Objects, namespace: &str) -> Self {
        let daemon_set = objects.find(&Query::<DaemonSet>::named(NAME).within(namespace));
        let daemon_set = daemon_set.unwrap_or_default();
        let mut pods = objects.list(&Query::<Pod>::all().within(namespace)).items().to_vec();
        pods.retain(|pod| pod.labels().get(NAME_LABEL).is_some_and(|name| name == NAME));
        let operator = objects.find(&Query::<Deployment>::named(OPERATOR)).unwrap_or_default();
        let labelled = objects.find(&Query::<Namespace>::named(namespace)).unwrap_or_default();

        let (events, uid) =
            (objects.list(&Query::<Event>::all()), daemon_set.as_ref().map(|it| it.uid()));
        let own = events.items().iter().filter(|it| Some(&it.involved_object.uid) == uid.as_ref());
        let last = own.max_by_key(|event| &event.last_timestamp);
        Self {
            namespace: namespace.to_owned(),
            pods,
            operator: operator.and_then(|deployment| deployment.spec?.template.spec),
            level: labelled.and_then(|namespace| namespace.labels().get(ENFORCED_LEVEL).cloned()),
            refusal: last.and_then(|event| event.message.as_deref()).map(sanitized),
            daemon_set,
        }
    }

    pub fn query(&self) -> Query<DaemonSet> {
        Query::named(NAME).within(&self.namespace)
    }

    pub fn image(&self) -> Option<&str> {
        container(self.template()?)?.image.as_deref()
    }

    pub fn operators_image(&self) -> Option<&str> {
        container(self.operator.as_ref()?)?.image.as_deref()
    }

    fn template(&self) -> Option<&PodSpec> {
        self.daemon_set.as_ref()?.spec.as_ref()?.template.spec.as_ref()
    }
}

fn container(pod: &PodSpec) -> Option<&Container> {
    pod.containers.first()
}
