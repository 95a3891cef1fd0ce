//! Open vSwitch as an OpenShift node has it: the addresses are on `br-ex`, whose flows track each
//! connection in a conntrack zone of their own.

use std::{env, path::PathBuf, process::Command};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use crate::{Daemon, Host, lan::mac};

pub const BRIDGE: &str = "br-ex";
pub const ZONE: u16 = 64_000;
/// Names the folder that Debian's packages of Open vSwitch were unpacked into.
pub const ROOT_VARIABLE: &str = "LAB_OVS_ROOT";

pub struct OpenVswitch {
    _daemons: [Daemon; 2],
    _dir: TempDir,
}

impl OpenVswitch {
    /// Makes [`BRIDGE`] on host number `n`, with `uplink` as its port.
    pub fn start(node: &Host, n: u8, uplink: &str) -> Result<Self> {
        let missing = "this test needs Open vSwitch: run `cargo xtask test --kernel 6.12`";
        let root = PathBuf::from(env::var_os(ROOT_VARIABLE).context(missing)?);
        let dir = TempDir::with_prefix("http01-lab-")?;
        let command = |line: &str| {
            let mut words = line.split_whitespace();
            let mut command = node.command(root.join(words.next().unwrap_or_default()));
            command.args(words).current_dir(&dir).env("OVS_RUNDIR", dir.path());
            command
        };

        let schema = root.join("usr/share/openvswitch/vswitch.ovsschema");
        run(command("usr/bin/ovsdb-tool create ./conf.db").arg(schema))?;
        let database = &mut command("usr/sbin/ovsdb-server ./conf.db --remote punix:db.sock");
        let database = Daemon::start("ovsdb-server", database)?;
        database.wait_until(|| run(&mut command("usr/bin/ovs-vsctl --no-wait init")))?;
        let switch = &mut command("usr/lib/openvswitch-switch/ovs-vswitchd");
        let switch = Daemon::start("ovs-vswitchd", switch)?;
        run(&mut command(&format!(
            "usr/bin/ovs-vsctl --timeout 60 add-br {BRIDGE} \
             -- set bridge {BRIDGE} other-config:hwaddr={} \
             -- add-port {BRIDGE} {uplink} -- set interface {uplink} ofport_request=1",
            mac(n)
        )))
        .with_context(|| switch.log())?;
        std::fs::write(dir.path().join("flows"), flows())?;
        run(&mut command(&format!(
            "usr/bin/ovs-ofctl -O OpenFlow13 replace-flows {BRIDGE} flows"
        )))?;
        Ok(Self { _daemons: [switch, database], _dir: dir })
    }
}

/// What OVN-Kubernetes does to the node's own traffic: it commits only what goes out.
fn flows() -> String {
    let tracking = ["ip", "ipv6"].map(|family| {
        format!(
            "priority=100,in_port=LOCAL,{family},actions=ct(commit,zone={ZONE},exec(set_field:2->ct_mark)),output:1
            priority=50,in_port=1,{family},actions=ct(zone={ZONE},nat,table=1)\n"
        )
    });
    tracking.concat()
        + "priority=0,actions=NORMAL
        table=1,priority=100,ct_state=+trk+est,ct_mark=2,actions=LOCAL
        table=1,priority=0,actions=NORMAL\n"
}

fn run(command: &mut Command) -> Result<()> {
    let output = command.output().with_context(|| format!("cannot run {command:?}"))?;
    ensure!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    Ok(())
}
