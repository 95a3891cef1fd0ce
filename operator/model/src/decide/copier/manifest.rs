//! The DaemonSet that the copier should have. It can reach one Secret and one folder, and no more.

use std::collections::BTreeMap;

use k8s_openapi::{
    api::{
        apps::v1::{DaemonSet, DaemonSetSpec, DaemonSetUpdateStrategy, RollingUpdateDaemonSet},
        core::v1::{
            Capabilities, Container, EnvVar, ExecAction, HostPathVolumeSource, PodSpec,
            PodTemplateSpec, Probe, ResourceRequirements, SeccompProfile, SecretVolumeSource,
            SecurityContext, Toleration, Volume, VolumeMount,
        },
    },
    apimachinery::pkg::{
        api::resource::Quantity, apis::meta::v1::LabelSelector, util::intstr::IntOrString,
    },
};
use kube_core::{ObjectMeta, ResourceExt};
use proxy_common::settings::HostName;

use super::{FOLDER, NAME, Settings, TASK_VARIABLE, Task};
use crate::{
    FIELD_MANAGER, NAME_LABEL,
    decide::manifests::{AgentOptions, on_the_control_plane},
    strings,
};

/// Each volume is mounted at the root, under its name.
const SECRET: &str = "secret";
const NODE: &str = "node";
const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
const HOST_FLAG: &str = "--host=";

/// It runs the agents' image.
pub fn daemon_set(settings: &Settings, options: &AgentOptions) -> DaemonSet {
    let pod = PodSpec {
        automount_service_account_token: Some(false),
        enable_service_links: Some(false),
        priority_class_name: Some("system-cluster-critical".into()),
        affinity: Some(on_the_control_plane()),
        // Whatever a node is tainted with, its API server needs each renewal.
        tolerations: Some(vec![Toleration {
            operator: Some("Exists".into()),
            ..Toleration::default()
        }]),
        image_pull_secrets: options.image_pull_secrets(),
        containers: vec![program(options, &settings.hosts)],
        volumes: Some(volumes(&settings.secret, &settings.folder())),
        ..PodSpec::default()
    };
    let labels = BTreeMap::from([(NAME_LABEL.to_owned(), NAME.to_owned())]);
    // The file stays while a pod is replaced, and a node that is down must hold up no other.
    let max_unavailable = Some(IntOrString::String("100%".into()));
    let spec = DaemonSetSpec {
        selector: LabelSelector { match_labels: Some(labels.clone()), match_expressions: None },
        update_strategy: Some(DaemonSetUpdateStrategy {
            type_: Some("RollingUpdate".into()),
            rolling_update: Some(RollingUpdateDaemonSet { max_unavailable, max_surge: None }),
        }),
        template: PodTemplateSpec {
            metadata: Some(ObjectMeta { labels: Some(labels.clone()), ..ObjectMeta::default() }),
            spec: Some(pod),
        },
        ..DaemonSetSpec::default()
    };
    let mut metadata =
        ObjectMeta { name: Some(NAME.into()), labels: Some(labels), ..ObjectMeta::default() };
    let labels = metadata.labels.get_or_insert_default();
    labels.insert(MANAGED_BY.into(), FIELD_MANAGER.into());
    DaemonSet { metadata, spec: Some(spec), status: None }
}

impl Settings {
    /// Those that a pod was made from. `None` if it is no copier's.
    pub fn from_pod(pod: &PodSpec) -> Option<Self> {
        let volumes = pod.volumes.as_deref()?;
        let folder = volumes.iter().find_map(|volume| volume.host_path.as_ref())?;
        let secret = volumes.iter().find_map(|volume| volume.secret.as_ref())?;
        let arguments = pod.containers.first()?.args.as_ref()?;
        let hosts = arguments.iter().find_map(|argument| argument.strip_prefix(HOST_FLAG))?;
        Some(Self {
            certificates_dir: folder.path.strip_suffix(&format!("/{FOLDER}"))?.to_owned(),
            secret: secret.secret_name.clone()?,
            hosts: hosts.split(',').flat_map(str::parse).collect(),
        })
    }

    pub fn from_daemon_set(daemon_set: &DaemonSet) -> Option<Self> {
        Self::from_pod(daemon_set.spec.as_ref()?.template.spec.as_ref()?)
    }
}

pub fn is_the_operators(daemon_set: &DaemonSet) -> bool {
    daemon_set.labels().get(MANAGED_BY).is_some_and(|manager| manager == FIELD_MANAGER)
}

/// What its pods are told to do.
pub fn task_of(daemon_set: &DaemonSet) -> Task {
    let pod = daemon_set.spec.iter().flat_map(|spec| &spec.template.spec);
    let containers = pod.flat_map(|pod| &pod.containers);
    let mut variables = containers.flat_map(|container| &container.env).flatten();
    let variable = variables.find(|variable| variable.name == TASK_VARIABLE);
    variable.and_then(|variable| variable.value.as_ref()?.parse().ok()).unwrap_or(Task::Serve)
}

pub fn with_task(mut daemon_set: DaemonSet, task: Task) -> DaemonSet {
    let pod = daemon_set.spec.iter_mut().flat_map(|spec| &mut spec.template.spec);
    for container in pod.flat_map(|pod| &mut pod.containers) {
        let (name, value) = (TASK_VARIABLE.to_owned(), Some(task.to_string()));
        container.env = Some(vec![EnvVar { name, value, value_from: None }]);
    }
    daemon_set
}

fn volumes(secret: &str, folder: &str) -> Vec<Volume> {
    let secret = SecretVolumeSource {
        secret_name: Some(secret.into()),
        default_mode: Some(0o400),
        // A pod then starts, and is ready by the file, even while the Secret is gone.
        optional: Some(true),
        items: None,
    };
    // Never a file of kubeadm's: if it were away when the container restarts, the runtime would
    // make a folder in its place.
    let folder =
        HostPathVolumeSource { path: folder.into(), type_: Some("DirectoryOrCreate".into()) };
    vec![
        Volume { name: SECRET.into(), secret: Some(secret), ..Volume::default() },
        Volume { name: NODE.into(), host_path: Some(folder), ..Volume::default() },
    ]
}

fn program(options: &AgentOptions, hosts: &[HostName]) -> Container {
    let (from, to) = (format!("--from=/{SECRET}"), format!("--to=/{NODE}"));
    let status = strings(["proxy-operator", "copier", "status", &to]);
    let probe = |period_seconds, failure_threshold| Probe {
        exec: Some(ExecAction { command: Some(status.clone()) }),
        period_seconds: Some(period_seconds),
        failure_threshold: Some(failure_threshold),
        timeout_seconds: Some(5),
        ..Probe::default()
    };
    let mount = |name: &str, read_only| VolumeMount {
        name: name.into(),
        mount_path: format!("/{name}"),
        read_only,
        ..VolumeMount::default()
    };
    let amount = |name: &str, amount: &str| (name.to_owned(), Quantity(amount.into()));
    Container {
        name: "copier".into(),
        image: Some(options.image.clone()),
        image_pull_policy: Some(options.pull_policy.clone()),
        command: Some(strings(["proxy-operator", "copier", "run"])),
        args: Some(vec![from, to, format!("{HOST_FLAG}{}", strings(hosts).join(","))]),
        volume_mounts: Some(vec![mount(SECRET, Some(true)), mount(NODE, None)]),
        startup_probe: Some(probe(1, 600)),
        readiness_probe: Some(probe(30, 2)),
        resources: Some(ResourceRequirements {
            requests: Some([amount("cpu", "1m"), amount("memory", "8Mi")].into()),
            limits: Some([amount("memory", "64Mi")].into()),
            claims: None,
        }),
        security_context: Some(SecurityContext {
            // kubelet creates the folder for root. As its owner, the copier needs no capability.
            run_as_user: Some(0),
            run_as_group: Some(0),
            allow_privilege_escalation: Some(false),
            capabilities: Some(Capabilities { drop: Some(strings(["ALL"])), add: None }),
            read_only_root_filesystem: Some(true),
            seccomp_profile: Some(SeccompProfile {
                type_: "RuntimeDefault".into(),
                localhost_profile: None,
            }),
            ..SecurityContext::default()
        }),
        termination_message_policy: Some("FallbackToLogsOnError".into()),
        ..Container::default()
    }
}
