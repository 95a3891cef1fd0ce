//! From an order to a renewal that the API servers load by themselves.

use std::{fs, os::unix::fs::MetadataExt, time::Duration};

use anyhow::{Result, ensure};
use proxy_lab::{
    cluster::{CLUSTER_TIMEOUT, kubeadm::KubeadmJourney},
    json::{items, text},
    lan::ENDPOINT_NAME,
    wait::wait_within,
};

use crate::{SERVE, by_hand, each_node_is_trusted, exactly, expect_finding, file, ordered};

#[test]
fn each_api_server_serves_a_renewal_by_itself_and_the_worker_stays_ready() -> Result<()> {
    let mut journey = ordered()?;
    let worker = worker_readiness(&journey)?;
    assert!(worker.starts_with("True"), "{worker}");
    let declined = journey.administrator.answer(&journey.order(ENDPOINT_NAME), "n");
    let shown = declined.unwrap_or_else(|error| error.to_string());
    assert!(shown.contains("call the API as nodes.cluster.example"), "{shown}");
    assert!(shown.contains("You declined, and nothing was changed"), "{shown}");

    by_hand::no_failure_harms_a_good_file(&mut journey)?;

    let served = journey.run(&format!("{SERVE} --yes"))?.success("node has the file")?;
    println!("{}{}", served.stderr, served.stdout);
    the_copier_can_reach_nothing_else(&journey)?;
    let [store, regenerate, _] = exactly(&served.stdout)?;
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
    let [_, add_context] = exactly(&again.success("Node node2 serves the certificate.")?.stdout)?;
    assert!(journey.on_workstation(&add_context)?.contains("node3"));
    journey.run("withdraw --purge --yes")?.failure("The API still serves")?;

    let (processes, old) =
        (api_servers(&journey)?, journey.served(&journey.cluster.control_plane[0])?);
    let delay = journey.renew()?;
    println!("Both API servers had the renewal after {delay:.1?}.");
    assert!(delay <= Duration::from_secs(90), "{delay:?}");
    assert_ne!(journey.served(&journey.cluster.control_plane[0])?, old);
    assert_eq!(api_servers(&journey)?, processes);
    each_node_is_trusted(&journey)?;
    expect_finding(&journey, "pass api-server-flag", "")?;
    expect_finding(&journey, "pass copier", "")?;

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

/// The process of each, which a restart would replace.
fn api_servers(journey: &KubeadmJourney) -> Result<Vec<std::path::PathBuf>> {
    let mut all = Vec::new();
    for node in &journey.cluster.control_plane {
        all.extend(node.processes("kube-apiserver")?);
    }
    ensure!(all.len() == 2, "{all:?}");
    Ok(all)
}

/// By what the kernel says of its running process, and not by its manifest.
fn the_copier_can_reach_nothing_else(journey: &KubeadmJourney) -> Result<()> {
    assert!(!file(&journey.cluster.worker).exists());
    for node in &journey.cluster.control_plane {
        assert_eq!(fs::metadata(file(node))?.mode(), 0o100600);
        let read = |process: &std::path::Path, name| fs::read_to_string(process.join(name));
        let mut copiers = node.processes("proxy-operator")?;
        copiers
            .retain(|process| read(process, "cmdline").is_ok_and(|it| it.contains("copier\0run")));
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
        assert_eq!(fs::read_dir(copier.join("root/node"))?.count(), 1);
        println!(
            "The copier has {}",
            status.lines().find(|it| it.starts_with("VmRSS")).unwrap_or_default()
        );
    }
    Ok(())
}
