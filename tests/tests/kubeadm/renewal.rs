//! From an order, through a join, to a renewal that the API servers load by themselves, and back.

use std::{fs, os::unix::fs::MetadataExt};

use anyhow::{Result, ensure};
use proxy_lab::{
    cluster::{CLUSTER_TIMEOUT, kubeadm::KubeadmJourney},
    json::{items, text},
    lan::{API_NAME, API_VIPS, ENDPOINT_NAME},
    wait::wait_within,
};

use crate::{
    COPIER, FOLDER, SERVE, api_servers, copiers, each_node_is_trusted, exactly, expect_finding,
    file, serves_its_own, wait_until_trusted,
};

#[test]
fn each_api_server_serves_a_renewal_by_itself_and_the_worker_stays_ready() -> Result<()> {
    let mut journey = KubeadmJourney::start()?;
    let taken = format!("taken to be {} by kubeadm's controlPlaneEndpoint", API_VIPS[0]);
    journey.run(&journey.order(API_NAME))?.success(&taken)?.success("is from CN=Pebble")?;
    let worker = worker_readiness(&journey)?;
    assert!(worker.starts_with("True"), "{worker}");
    let declined = journey.administrator.answer(&journey.order(ENDPOINT_NAME), "n");
    let shown = declined.unwrap_or_else(|error| error.to_string());
    assert!(shown.contains("own certificate covers nodes.cluster.example"), "{shown}");
    assert!(shown.contains("You declined, and nothing was changed"), "{shown}");

    journey.run(SERVE)?.failure("This needs your consent")?;
    let served = journey.run(&format!("{SERVE} --yes"))?.success("node has the file")?;
    println!("{}{}", served.stderr, served.stdout);
    the_copier_can_reach_nothing_else(&journey)?;
    let [store, regenerate] = exactly(&served.stdout)?;
    journey.on_workstation(&store)?;
    let [first, second] = &journey.cluster.control_plane[..] else { unreachable!() };
    journey.on_node(first, &regenerate)?;
    journey.call_with_public_root(first)?;
    assert!(journey.call_with_public_root(second).is_err());
    expect_finding(&journey, "warn api-server-flag", "node2")?;
    journey.on_node(second, &regenerate)?;
    each_node_is_trusted(&journey)?;

    let again = journey.run(SERVE)?.success("Node node1 serves the certificate.")?;
    println!("{}{}", again.stderr, again.stdout);
    let [add_context] = exactly(&again.success("Node node2 serves the certificate.")?.stdout)?;
    assert!(journey.on_workstation(&add_context)?.contains("node3"));

    // A new node needs no step of ours.
    journey.cluster.add_control_plane_node()?;
    wait_until_trusted(&journey)?;

    // The operator brings it back, or the renewal would not arrive.
    journey.cluster.kubectl.run(&format!("delete {COPIER}"))?;
    journey.cluster.kubectl.wait_until(COPIER, |copier| copier["status"]["numberReady"] == 3)?;
    let (processes, old) =
        (api_servers(&journey)?, journey.served(&journey.cluster.control_plane[0])?);
    println!("Each API server had the renewal after {:.1?}.", journey.renew("kube-system")?);
    assert_ne!(journey.served(&journey.cluster.control_plane[0])?, old);
    each_node_is_trusted(&journey)?;
    expect_finding(&journey, "pass api-server-flag", "")?;
    expect_finding(&journey, "pass copier", "")?;

    withdraw_leaves_only_an_empty_slot(&mut journey)?;
    assert_eq!(api_servers(&journey)?, processes);

    // Readiness lags by most of a minute, so the worker must also be seen to call the API now.
    let lease = "get lease/node3 -n kube-node-lease -o jsonpath={.spec.renewTime}";
    let renewed = journey.cluster.kubectl.run(lease)?;
    wait_within(CLUSTER_TIMEOUT, "the worker to renew its lease", || {
        ensure!(journey.cluster.kubectl.run(lease)? != renewed);
        Ok(())
    })?;
    assert_eq!(worker_readiness(&journey)?, worker);
    Ok(())
}

/// Whether it is ready, and since when.
fn worker_readiness(journey: &KubeadmJourney) -> Result<String> {
    let node = journey.cluster.kubectl.get("node/node3")?;
    let ready =
        items(&node["status"]["conditions"]).filter(|condition| condition["type"] == "Ready");
    Ok(ready.map(|it| format!("{} {}", text(&it["status"]), it["lastTransitionTime"])).collect())
}

fn withdraw_leaves_only_an_empty_slot(journey: &mut KubeadmJourney) -> Result<()> {
    journey.run("withdraw --purge --yes --timeout 0")?.failure("has not finished")?;
    journey.cluster.kubectl.get("certificate/api -n kube-system")?;
    let withdrawn = journey.run("withdraw --purge --yes")?.success("no longer serves")?;
    println!("{}{}", withdrawn.stderr, withdrawn.stdout);
    for node in &journey.cluster.control_plane {
        serves_its_own(journey, node)?;
        assert_eq!(node.shell(&format!("cd {FOLDER}; find . -printf '%p %y,'"))?, ". d,./slot d,");
        assert!(copiers(node)?.is_empty());
    }
    let ours = "daemonsets,configmaps,roles,rolebindings -A";
    let left = format!("{ours} --field-selector metadata.name=http01-proxy-copier");
    assert!(journey.cluster.kubectl.list(&left)?.is_empty());
    Ok(())
}

/// By what the kernel says of its running process, and not by its manifest.
fn the_copier_can_reach_nothing_else(journey: &KubeadmJourney) -> Result<()> {
    assert!(!file(&journey.cluster.worker).exists());
    for node in &journey.cluster.control_plane {
        assert_eq!(fs::metadata(file(node))?.mode(), 0o100600);
        let read = |process: &std::path::Path, name| fs::read_to_string(process.join(name));
        let copiers = copiers(node)?;
        let [copier] = &copiers[..] else { panic!("{copiers:?}") };

        let status = read(copier, "status")?;
        assert!(status.contains("CapBnd:\t0000000000000000\nCapAmb"), "{status}");
        assert!(status.contains("CapEff:\t0000000000000000") && status.contains("NoNewPrivs:\t1"));
        assert_ne!(
            fs::read_link(copier.join("ns/net"))?,
            fs::read_link(node.path("/proc/1/ns/net"))?
        );
        let mounts = read(copier, "mounts")?;
        assert!(mounts.contains(" /secret ") && !mounts.contains("serviceaccount"), "{mounts}");
        assert!(copier.join("root/node/api.pem").exists() && !mounts.contains("apiserver"));
    }
    Ok(())
}
