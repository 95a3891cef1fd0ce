//! Each way in which the path can break has its own reason, and repairing it is enough.

use anyhow::Result;
use proxy_lab::{
    cluster::Cluster,
    ingress::Ingress,
    lan::{API_VIPS, INGRESS_VIPS},
    solver::Server,
};

use crate::{EAGER, containers};

#[test]
fn each_fault_turns_ready_false_with_its_own_reason_until_it_is_repaired() -> Result<()> {
    // A pod on the VIP's node does not pass tc, so a redirect catches its requests.
    let on_first_node = r"--set operator.nodeSelector.kubernetes\.io/hostname=node1";
    let mut cluster = Cluster::with_proxy(&format!("{EAGER} {on_first_node}"))?;
    let (kubectl, node, vip) = (&cluster.kubectl, &cluster.nodes[0].host, API_VIPS[0]);
    let agents = containers(&cluster)?;
    let fails = |reason: &str, advice: &str| -> Result<()> {
        let message = kubectl.wait_for("Ready", "False", reason)?;
        assert!(message.contains(advice), "{message}");
        kubectl.wait_for("PathVerified", "False", reason)?;
        kubectl.wait_for("Degraded", "True", reason).map(drop)
    };
    let recovers = || kubectl.wait_for("Ready", "True", "ChallengePasses");
    let add_rule = |hook: &str, action: &str| {
        let chain = format!("chain fault {{ type {hook}; ip daddr {vip} tcp dport 80 {action}; }}");
        node.feed("nft -f -", &format!("table ip fault {{\n{chain}\n}}"))
    };

    add_rule("filter hook input priority 0", "drop")?;
    fails("PacketsDropped", "firewall")?;
    node.run("nft delete table ip fault")?;
    recovers()?;

    add_rule("nat hook prerouting priority -100", "redirect to :18888")?;
    fails("NothingListens", "redirect")?;
    let _leftover = Server::named(node, "0.0.0.0:18888", "another proxy")?;
    fails("WrongResponder", "leftover redirect")?;
    node.run("nft delete table ip fault")?;
    recovers()?;

    cluster.ingress = None;
    fails("IngressDown", "routers")?;
    cluster.ingress = Some(Ingress::start(&cluster.router, &INGRESS_VIPS)?);
    recovers()?;

    node.release(vip)?;
    fails("VIPNotHeld", "keepalived")?;
    cluster.nodes[1].host.hold(vip)?;
    recovers()?;

    let warnings = kubectl.run("get events --field-selector type=Warning")?;
    for reason in ["PacketsDropped", "WrongResponder", "IngressDown", "VIPNotHeld"] {
        assert!(warnings.contains(reason), "{warnings}");
    }
    assert_eq!(containers(&cluster)?, agents);
    Ok(())
}
