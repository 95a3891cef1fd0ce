//! The agent's container.

use k8s_openapi::{
    api::core::v1::{
        Capabilities, Container, EnvVar, EnvVarSource, ExecAction, ObjectFieldSelector, Probe,
        ResourceRequirements, SELinuxOptions, SeccompProfile, SecurityContext, VolumeMount,
    },
    apimachinery::pkg::api::resource::Quantity,
};
use proxy_common::settings::{ADMIN_SOCKET_VARIABLE, DEFAULT_ADMIN_PORT, Settings, flag};

use super::{AgentOptions, SecurityProfile};
use crate::{AgentPlan, strings};

pub const ADMIN_VOLUME: &str = "admin";
const SOCKET_DIRECTORY: &str = "/run/http01-proxy";
const NON_ROOT_ID: i64 = 65532;

/// It declares no ports, which would keep a surging pod off its node. Its probes ask a socket in
/// the pod's own volume, because the old pod would answer on any port of the host.
pub fn container(plan: &AgentPlan, options: &AgentOptions, is_openshift: bool) -> Container {
    Container {
        name: "agent".to_owned(),
        image: Some(options.image.clone()),
        image_pull_policy: Some(options.pull_policy.clone()),
        command: Some(strings(["proxy-agent", "run"])),
        args: Some(arguments(&plan.settings)),
        env: Some(variables()),
        volume_mounts: Some(vec![VolumeMount {
            name: ADMIN_VOLUME.to_owned(),
            mount_path: SOCKET_DIRECTORY.to_owned(),
            ..VolumeMount::default()
        }]),
        startup_probe: Some(probe(1, 60)),
        readiness_probe: Some(probe(10, 3)),
        liveness_probe: Some(probe(60, 3)),
        resources: Some(plan.spec.resources.clone().unwrap_or_else(default_resources)),
        security_context: Some(security_context(options.security_profile, is_openshift)),
        // So that the reason for a crash can be shown in the status.
        termination_message_policy: Some("FallbackToLogsOnError".to_owned()),
        ..Container::default()
    }
}

fn arguments(settings: &Settings) -> Vec<String> {
    let mut arguments = settings.to_arguments();
    arguments.push(format!("--{}=[$(NODE_IP)]:{DEFAULT_ADMIN_PORT}", flag::ADMIN_ADDRESS));
    arguments
}

fn variables() -> Vec<EnvVar> {
    let host_ip = ObjectFieldSelector {
        api_version: Some("v1".to_owned()),
        field_path: "status.hostIP".to_owned(),
    };
    let from_pod = EnvVarSource { field_ref: Some(host_ip), ..EnvVarSource::default() };
    let socket = format!("{SOCKET_DIRECTORY}/admin.sock");
    vec![
        EnvVar { name: "NODE_IP".to_owned(), value: None, value_from: Some(from_pod) },
        EnvVar { name: ADMIN_SOCKET_VARIABLE.to_owned(), value: Some(socket), value_from: None },
    ]
}

fn probe(period_seconds: i32, failure_threshold: i32) -> Probe {
    Probe {
        exec: Some(ExecAction { command: Some(strings(["proxy-agent", "status"])) }),
        period_seconds: Some(period_seconds),
        failure_threshold: Some(failure_threshold),
        timeout_seconds: Some(5),
        ..Probe::default()
    }
}

fn default_resources() -> ResourceRequirements {
    let amounts = |cpu: &str, memory: &str| {
        let amounts = [("cpu", cpu), ("memory", memory)];
        Some(amounts.map(|(name, amount)| (name.to_owned(), Quantity(amount.to_owned()))).into())
    };
    ResourceRequirements {
        requests: amounts("5m", "16Mi"),
        limits: amounts("500m", "64Mi"),
        claims: None,
    }
}

fn security_context(profile: SecurityProfile, is_openshift: bool) -> SecurityContext {
    let read_only = SecurityContext { read_only_root_filesystem: Some(true), ..Default::default() };
    let seccomp = match profile {
        SecurityProfile::Default => "RuntimeDefault",
        SecurityProfile::SeccompUnconfined => "Unconfined",
        SecurityProfile::Privileged => {
            return SecurityContext { privileged: Some(true), run_as_user: Some(0), ..read_only };
        }
    };
    SecurityContext {
        run_as_non_root: Some(true),
        run_as_user: Some(NON_ROOT_ID),
        run_as_group: Some(NON_ROOT_ID),
        allow_privilege_escalation: Some(false),
        capabilities: Some(Capabilities {
            drop: Some(strings(["ALL"])),
            add: Some(strings(["BPF", "NET_ADMIN", "PERFMON"])),
        }),
        seccomp_profile: Some(SeccompProfile {
            type_: seccomp.to_owned(),
            localhost_profile: None,
        }),
        // SELinux denies bpf() to container_t.
        se_linux_options: is_openshift.then(|| SELinuxOptions {
            type_: Some("spc_t".to_owned()),
            ..SELinuxOptions::default()
        }),
        ..read_only
    }
}
