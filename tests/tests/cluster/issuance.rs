//! From the install to a certificate, and on to the uninstall.

use std::{fs, path::Path};

use anyhow::{Context, Result, ensure};
use proxy_lab::{
    acme::Ca,
    bpf,
    cluster::{Cluster, OBJECT, Workstation, fixtures},
    http,
    lan::{API_NAME, API_VIPS, INGRESS_VIPS, addresses},
    wait_for,
};
use serde_json::json;

/// The eBPF programs and links that a process holds, as in "link show id 7".
fn bpf_objects(process: &Path) -> Result<Vec<String>> {
    let mut objects = Vec::new();
    for kind in ["prog", "link"] {
        objects.extend(
            bpf::held_at(process, kind)?.iter().map(|(id, _)| format!("{kind} show id {id}")),
        );
    }
    Ok(objects)
}

#[test]
fn a_certificate_is_issued_even_without_the_api_and_deletion_leaves_nothing() -> Result<()> {
    let mut cluster = Cluster::start("")?;
    let kubectl = cluster.kubectl.clone();
    let ca = Ca::start(&cluster.client, addresses(30)[0], &API_VIPS[..1])?;
    assert!(ca.order(&cluster.router).unwrap_err().to_string().contains("connection"));

    // The operator's pod has IPv4 alone, which must not keep a dual-stack proxy from being ready.
    kubectl.apply(&fixtures::bare_metal(&API_VIPS, &INGRESS_VIPS))?;
    let owner = ca.account()?;
    kubectl.apply(&fixtures::object(json!({"allowedAccounts": [owner.thumbprint]})))?;
    let message = kubectl.wait_for("Ready", "True", "FamilyNotRoutable")?;
    assert!(message.contains("192.0.2.100 reaches the ingress"), "{message}");
    kubectl.wait_for("PathVerified", "Unknown", "FamilyNotRoutable")?;
    assert!(ca.order_as(&cluster.router, &owner)?.contains(API_NAME));

    let workstation = Workstation::new(&cluster.client, &cluster.control_plane, &API_VIPS);
    let (is_healthy, report) = workstation.check("")?;
    assert!(is_healthy && report.contains("3 of 3 agents are ready"), "{report}");
    assert!(report.contains("2001:db8::100 reaches the ingress"), "{report}");
    let status = kubectl.run("exec daemonset/cert-manager-http01-proxy -- proxy-agent status")?;
    assert!(status.contains("192.0.2.100") && !status.contains("sweeper"), "{status}");

    let mut objects = Vec::new();
    for node in &cluster.nodes {
        let is_serving = |process: &_| bpf_objects(process).is_ok_and(|held| !held.is_empty());
        // The others of this name are probes.
        let agent = node.processes("proxy-agent")?.into_iter().find(|it| is_serving(it));
        let agent = agent.context("no agent holds a program")?;
        let status = fs::read_to_string(agent.join("status"))?;
        for line in ["Uid:\t65532", "CapPrm:\t0000000000000000", "NoNewPrivs:\t1", "Seccomp:\t2"] {
            assert!(status.contains(line), "{status}");
        }
        objects.extend(bpf_objects(&agent)?);
        let sweeper = node.processes("http01-sweeper")?.pop().context("no sweeper runs")?;
        let status = fs::read_to_string(sweeper.join("status"))?;
        assert!(status.contains("CapPrm:\t0000000000001000"), "only CAP_NET_ADMIN: {status}");
    }
    assert!(objects.iter().filter(|object| object.starts_with("link")).count() > 3, "{objects:?}");

    // With neither the operator nor the API, the agents still follow the VIP and serve.
    kubectl.run("scale deployment/http01-proxy-operator --replicas 0")?;
    cluster.wait_for_pods("operator", 0)?;
    cluster.control_plane.stop_api_server();
    cluster.nodes[0].host.release(API_VIPS[0])?;
    cluster.nodes[2].host.hold(API_VIPS[0])?;
    cluster.client.run("ip neighbour flush all")?;
    assert!(ca.order_as(&cluster.router, &owner)?.contains(API_NAME));

    // Deleting needs no operator either.
    cluster.control_plane.start_api_server()?;
    let bpftool = |object: &String| cluster.client.run(&format!("bpftool {object}"));
    let is_left = |object: &&String| bpftool(object).is_ok();
    assert!(objects.iter().any(|object| is_left(&object)));
    kubectl.run(&format!("delete {OBJECT}"))?;
    cluster.wait_for_pods("agent", 0)?;
    wait_for("the programs and links to go", || {
        let left: Vec<_> = objects.iter().filter(is_left).collect();
        ensure!(left.is_empty(), "{left:?}");
        Ok(())
    })?;
    for node in &cluster.nodes {
        assert_eq!(node.processes("proxy-agent")?.len(), 0);
    }
    for vip in API_VIPS {
        let error = http::validate(&cluster.client, vip, "late").unwrap_err();
        assert!(format!("{error:#}").contains("refused"), "{error:#}");
    }
    Ok(())
}
