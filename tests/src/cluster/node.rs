//! A node: kubelet and containerd in namespaces and cgroups of their own. Killing it ends its pods.

use std::{
    fs,
    net::IpAddr,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{ControlPlane, cgroup::Cgroup, control_plane::SERVICE_ADDRESS, image};
use crate::{Daemon, Host, Lan, lan::addresses};

/// What kubelet would write to the whole machine. It finds them set, in files of the node's own.
const KERNEL_SETTINGS: [(&str, &str); 6] = [
    ("vm/overcommit_memory", "1"),
    ("vm/panic_on_oom", "0"),
    ("kernel/panic", "10"),
    ("kernel/panic_on_oops", "1"),
    ("kernel/keys/root_maxkeys", "1000000"),
    ("kernel/keys/root_maxbytes", "25000000"),
];

/// Of the first node, on the LAN.
const FIRST_NUMBER: u8 = 11;

pub struct Node {
    pub host: Host,
    pub address: IpAddr,
    pod_network: String,
    init: Daemon,
    _cgroup: Cgroup,
    _dir: TempDir,
}

impl Node {
    /// Each is tainted as a control-plane node is. The last has only the role's older name.
    pub(super) fn start(
        lan: &Lan,
        index: u8,
        api: &ControlPlane,
        imports: &[String],
    ) -> Result<Self> {
        let role = if index < 2 { "control-plane" } else { "master" };
        let role = format!("node-role.kubernetes.io/{role}");
        api.kubectl.apply(&json!({
            "apiVersion": "v1",
            "kind": "Node",
            "metadata": {"name": name(index), "labels": {&role: ""}},
            "spec": {"taints": [{"key": role, "effect": "NoSchedule"}]},
        }))?;

        let mut config = kubelet_config();
        config["authentication"] =
            json!({"anonymous": {"enabled": true}, "webhook": {"enabled": false}});
        config["authorization"] = json!({"mode": "AlwaysAllow"});
        let (kubeconfig, address) = (api.path("admin.json"), address(index));
        let mut script =
            vec![format!("ip route add {SERVICE_ADDRESS} via {}", ControlPlane::ADDRESS)];
        script.extend_from_slice(imports);
        script.push(format!("echo '{config}' > /run/kubelet.json"));
        script.push(format!(
            "kubelet --config /run/kubelet.json --kubeconfig {} --node-ip {address}",
            kubeconfig.display()
        ));
        let node = Self::boot(lan, index, &script)?;
        node.init.wait_until(|| node.host.listens_on(10250))?;
        Ok(node)
    }

    /// Starts containerd and then `script`, with which the node ends. There is room for four.
    pub(super) fn boot(lan: &Lan, index: u8, script: &[String]) -> Result<Self> {
        let (name, address) = (name(index), address(index));
        let host = lan.node(&name, FIRST_NUMBER + index)?;
        host.sysctl("ipv4/ip_forward", "1")?;
        let pod_network = format!("198.51.100.{}/26", index * 64);

        let dir = TempDir::with_prefix("http01-lab-")?;
        configure(dir.path(), &pod_network)?;
        let cgroup = Cgroup::new(dir.path())?;
        let mut boot = vec![format!("hostname {name}")];
        boot.extend(cgroup.mounts());
        boot.extend(isolation(dir.path())?);
        boot.push(format!("containerd --config {}/containerd.toml &", dir.path().display()));
        boot.push("until ctr version > /dev/null 2>&1; do sleep 0.1; done".into());
        boot.extend_from_slice(script);

        let mut command = host.command("sh");
        command.args(["-ec", &cgroup.entry(), "sh"]);
        command.args("unshare --mount --pid --uts --ipc --kill-child --mount-proc".split(' '));
        let init = Daemon::start(&name, command.args(["sh", "-ec", &boot.join("\n")]))?;
        Ok(Self { host, address, pod_network, init, _cgroup: cgroup, _dir: dir })
    }

    /// Runs a script as root on the node, and gives what it printed.
    pub fn shell(&self, script: &str) -> Result<String> {
        let pid = self.init.pid();
        let line = format!(
            "nsenter --target {pid} --mount --uts --ipc --pid=/proc/{pid}/ns/pid_for_children \
             env NO_PROXY=* sh -e"
        );
        // As one command, so that no part of it can read the rest as its input.
        let ran = self.host.feed(&line, &format!("{{\n{script}\n}} < /dev/null"));
        ran.with_context(|| format!("the script was:\n{script}"))
    }

    /// Where this machine sees one of the node's files.
    pub fn path(&self, on_node: &str) -> PathBuf {
        format!("/proc/{}/root{on_node}", self.init.pid()).into()
    }

    /// The last that containerd and kubelet have said.
    pub(super) fn log_tail(&self) -> String {
        let log = self.init.log();
        let lines = Vec::from_iter(log.lines());
        lines[lines.len().saturating_sub(20)..].join("\n")
    }

    pub(super) fn route_pods_from(&self, other: &Host) -> Result<()> {
        if other.name != self.host.name {
            other.run(&format!("ip route add {} via {}", self.pod_network, self.address))?;
        }
        Ok(())
    }

    /// The `/proc` directory of each process of this name on the node.
    pub fn processes(&self, name: &str) -> Result<Vec<PathBuf>> {
        let all = fs::read_dir(self.path("/proc")).context("the node is down")?;
        let all = all.flatten().map(|entry| entry.path());
        let is_named =
            |dir: &PathBuf| fs::read_to_string(dir.join("comm")).is_ok_and(|it| it.trim() == name);
        Ok(all.filter(is_named).collect())
    }
}

fn name(index: u8) -> String {
    format!("node{}", index + 1)
}

fn address(index: u8) -> IpAddr {
    addresses(FIRST_NUMBER + index)[0]
}

/// Commands that give the node its own state, and no way to write the machine's sysctls.
fn isolation(dir: &Path) -> Result<Vec<String>> {
    let private = ["/var/lib", "/var/log", "/run"];
    let mut commands = Vec::from(private.map(|path| format!("mount -t tmpfs tmpfs {path}")));
    commands.extend(
        [
            "mount --bind /proc/sys /proc/sys",
            "mount --bind /proc/sys/net /proc/sys/net",
            "mount -o remount,bind,ro /proc/sys",
        ]
        .map(String::from),
    );
    for (key, value) in KERNEL_SETTINGS {
        let file = dir.join(key.replace('/', "."));
        fs::write(&file, value)?;
        commands.push(format!("mount --bind {} /proc/sys/{key}", file.display()));
    }
    commands.push("mount --make-rshared /".into());
    Ok(commands)
}

/// With this, kubelet runs inside a node of the lab and changes nothing outside it.
pub(super) fn kubelet_config() -> Value {
    json!({
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "cgroupDriver": "cgroupfs",
        "failCgroupV1": false,
        "failSwapOn": false,
        "protectKernelDefaults": true,
        "oomScoreAdj": 0,
        "makeIPTablesUtilChains": false,
        "localStorageCapacityIsolation": false,
        "evictionHard": {"memory.available": "1Mi"},
        "imageGCHighThresholdPercent": 100,
        "resolvConf": "",
        "volumePluginDir": "/var/lib/kubelet/volume-plugins",
    })
}

fn configure(dir: &Path, pod_network: &str) -> Result<()> {
    let network = json!({"cniVersion": "1.0.0", "name": "pods", "plugins": [{
        "type": "bridge",
        "isDefaultGateway": true,
        "ipam": {"type": "host-local", "subnet": pod_network},
    }]});
    // containerd takes any JSON file beside this one for a network.
    let networks = dir.join("networks");
    fs::create_dir(&networks)?;
    fs::write(networks.join("pods.conflist"), network.to_string())?;

    let plugins = ["/usr/lib/cni", "/usr/libexec/cni", "/opt/cni/bin"].map(Path::new);
    let plugins = plugins.into_iter().find(|dir| dir.join("bridge").exists());
    let plugins = plugins.context("no CNI plugins: install containernetworking-plugins")?;
    let containerd = format!(
        r#"version = 2
        disabled_plugins = ["io.containerd.internal.v1.opt"]
        [plugins."io.containerd.grpc.v1.cri"]
        sandbox_image = "{}"
        restrict_oom_score_adj = true
        disable_apparmor = true
        cni = {{ bin_dir = {plugins:?}, conf_dir = {networks:?} }}
        "#,
        image::PAUSE
    );
    Ok(fs::write(dir.join("containerd.toml"), containerd)?)
}
