//! The DaemonSet that the copier should have. It can reach one Secret and one folder, and no more.

use k8s_openapi::{
    api::{
        apps::v1::{DaemonSet, DaemonSetSpec, DaemonSetUpdateStrategy, RollingUpdateDaemonSet},
        core::v1::{
            Capabilities, Container, ExecAction, HostPathVolumeSource, PodSpec, PodTemplateSpec,
            Probe, ResourceRequirements, SeccompProfile, SecretVolumeSource, SecurityContext,
            Toleration, Volume, VolumeMount,
        },
    },
    apimachinery::pkg::{
        api::resource::Quantity, apis::meta::v1::LabelSelector, util::intstr::IntOrString,
    },
};
use kube::api::ObjectMeta;
use model::{NAME_LABEL, decide::manifests::on_the_control_plane, strings};
use proxy_common::settings::HostName;

use super::{Copier, NAME, container};

/// Each volume is mounted at the root, under its name.
const SECRET: &str = "secret";
const NODE: &str = "node";

impl Copier {
    /// `None` if the operator's Deployment, which gives the image, was not found.
    pub fn wanted(&self, secret: &str, folder: &str, hosts: &[HostName]) -> Option<DaemonSet> {
        let operator = self.operator.as_ref()?;
        let pod = PodSpec {
            automount_service_account_token: Some(false),
            enable_service_links: Some(false),
            priority_class_name: Some("system-cluster-critical".into()),
            affinity: Some(on_the_control_plane()),
            // Whatever a node is tainted with, its API server needs the file.
            tolerations: Some(vec![Toleration {
                operator: Some("Exists".into()),
                ..Toleration::default()
            }]),
            image_pull_secrets: operator.image_pull_secrets.clone(),
            containers: vec![program(container(operator)?, hosts)],
            volumes: Some(volumes(secret, folder)),
            ..PodSpec::default()
        };
        let labels = Some([(NAME_LABEL.into(), NAME.into())].into());
        let metadata = ObjectMeta { labels: labels.clone(), ..ObjectMeta::default() };
        // The file stays while a pod is replaced, and a node that is down must hold up no other.
        let max_unavailable = Some(IntOrString::String("100%".into()));
        let spec = DaemonSetSpec {
            selector: LabelSelector { match_labels: labels, match_expressions: None },
            update_strategy: Some(DaemonSetUpdateStrategy {
                type_: Some("RollingUpdate".into()),
                rolling_update: Some(RollingUpdateDaemonSet { max_unavailable, max_surge: None }),
            }),
            template: PodTemplateSpec { metadata: Some(metadata.clone()), spec: Some(pod) },
            ..DaemonSetSpec::default()
        };
        Some(DaemonSet { metadata, spec: Some(spec), status: None })
    }
}

fn volumes(secret: &str, folder: &str) -> Vec<Volume> {
    let secret = SecretVolumeSource {
        secret_name: Some(secret.into()),
        default_mode: Some(0o400),
        // A pod then starts, and is ready by the file, even while the Secret is gone.
        optional: Some(true),
        items: None,
    };
    let folder =
        HostPathVolumeSource { path: folder.into(), type_: Some("DirectoryOrCreate".into()) };
    vec![
        Volume { name: SECRET.into(), secret: Some(secret), ..Volume::default() },
        Volume { name: NODE.into(), host_path: Some(folder), ..Volume::default() },
    ]
}

fn program(operator: &Container, hosts: &[HostName]) -> Container {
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
        image: operator.image.clone(),
        image_pull_policy: operator.image_pull_policy.clone(),
        command: Some(strings(["proxy-operator", "copier", "run"])),
        args: Some(vec![from, to, format!("--host={}", strings(hosts).join(","))]),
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
