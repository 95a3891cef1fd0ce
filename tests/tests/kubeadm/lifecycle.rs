//! What happens to a cluster in the years after `serve`. These take too long for CI.

use std::fs;

use anyhow::{Result, ensure};
use proxy_lab::{
    cluster::{CLUSTER_TIMEOUT, OBJECT, kubeadm::KubeadmJourney},
    lan::ENDPOINT_NAME,
    wait::wait_within,
};
use serde_json::json;

use crate::{
    COPIER, FOLDER, SERVE, api_servers, copiers, each_node_is_trusted, exactly, expect_finding,
    ordered, restart_api_server, serve, serves_its_own, signal, wait_until_trusted,
};

#[test]
#[ignore = "slow: `cargo xtask kubeadm` runs it"]
fn an_api_server_starts_on_any_node_with_no_step_of_ours() -> Result<()> {
    let mut journey = ordered()?;
    serve(&mut journey)?;
    an_api_server_restarts_without_our_folder(&journey)?;
    a_renewal_is_served_after_kubeadms_pair_has_changed(&mut journey)?;

    journey.cluster.add_control_plane_node()?;
    wait_until_trusted(&journey)?;
    println!("A node has joined.");

    // Kubespray gives the volume no type, and resets a node before it tries a join again.
    let untyped = "kubectl -n kube-system get configmap kubeadm-config -o yaml > stored
        grep -q pathType stored; grep -v pathType stored | kubectl replace -f -";
    journey.on_workstation(untyped)?;
    let (cluster, third) = (&journey.cluster, &journey.cluster.control_plane[2]);
    cluster.reset(third)?;
    assert!(!third.path(FOLDER).exists());
    cluster.rejoin(third)?;
    wait_until_trusted(&journey)?;
    println!("It has been reset, and has joined again.");

    while journey.cluster.control_plane.len() > 1 {
        let last = journey.cluster.control_plane.pop();
        last.iter().try_for_each(|node| journey.cluster.reset(node))?;
    }
    journey.cluster.reinstall()?;
    wait_until_trusted(&journey)?;
    println!("The only control-plane node has been reinstalled.");

    // The entry stays, as it would in an inventory.
    journey.run("withdraw")?.success("no longer serves")?;
    journey.cluster.reinstall()?;
    serves_its_own(&journey, &journey.cluster.control_plane[0])
}

fn an_api_server_restarts_without_our_folder(journey: &KubeadmJourney) -> Result<()> {
    let node = &journey.cluster.control_plane[1];
    let copier = copiers(node)?;
    signal(node, "STOP", &copier)?;
    node.shell(&format!("rm -r {FOLDER}"))?;
    restart_api_server(journey, node)?;
    serves_its_own(journey, node)?;
    signal(node, "CONT", &copier)?;
    wait_until_trusted(journey)
}

fn a_renewal_is_served_after_kubeadms_pair_has_changed(journey: &mut KubeadmJourney) -> Result<()> {
    let processes = api_servers(journey)?;
    let [first, second] = &journey.cluster.control_plane[..] else { unreachable!() };
    first.shell("kubeadm certs renew all")?;

    // The usual way to change certSANs, with a copier that restarts in the middle of it.
    second.shell("mv /etc/kubernetes/pki/apiserver.crt /etc/kubernetes/pki/apiserver.key /run")?;
    let before = copiers(second)?;
    signal(second, "KILL", &before)?;
    wait_within(CLUSTER_TIMEOUT, "the copier to restart", || {
        let now = copiers(second)?;
        ensure!(now.len() == 1 && now != before, "{now:?}");
        Ok(())
    })?;
    assert!(!second.path("/etc/kubernetes/pki/apiserver.crt").exists());
    second.shell(&format!(
        "kubeadm init phase certs apiserver --kubernetes-version {} --service-cidr 203.0.113.0/24 \
         --apiserver-advertise-address {} --control-plane-endpoint {ENDPOINT_NAME}",
        journey.cluster.version, second.address
    ))?;

    println!("Both API servers had the renewal after {:.1?}.", journey.renew("kube-system")?);
    assert_eq!(api_servers(journey)?, processes);
    Ok(())
}

#[test]
#[ignore = "slow: `cargo xtask kubeadm` runs it"]
fn the_certificate_outlasts_an_upgrade_and_our_entry_can_be_removed() -> Result<()> {
    let mut journey = ordered()?;
    let kubectl = journey.cluster.kubectl.clone();
    let configuration = || kubectl.get("configmap/kubeadm-config -n kube-system");
    let before = configuration()?["data"]["ClusterConfiguration"].take();
    serve(&mut journey)?;

    journey.cluster.upgrade()?;
    let version = journey.cluster.version.clone();
    for node in &journey.cluster.control_plane {
        let manifest =
            fs::read_to_string(node.path("/etc/kubernetes/manifests/kube-apiserver.yaml"))?;
        assert!(manifest.contains(&format!("kube-apiserver:{version}")), "{manifest}");
    }
    each_node_is_trusted(&journey)?;

    a_lost_flag_is_named_and_restored(&mut journey)?;

    let [store, regenerate] =
        exactly(&journey.run("withdraw")?.success("no longer serves")?.stdout)?;
    assert!(kubectl.get(COPIER).is_err());
    journey.on_workstation(&store)?;
    journey.on_each_node(&regenerate)?;
    for node in &journey.cluster.control_plane {
        serves_its_own(&journey, node)?;
        node.shell("! grep http01-proxy /etc/kubernetes/manifests/kube-apiserver.yaml")?;
    }
    // kubeadm wrote the first, and we the last, so they may be laid out differently.
    let words = |text: &serde_json::Value| {
        let mut words =
            Vec::from_iter(text.as_str().unwrap_or_default().split_whitespace().map(str::to_owned));
        words.retain(|word| !word.starts_with("v1."));
        words.iter_mut().for_each(|word| *word = word.replace('"', ""));
        words
    };
    assert_eq!(words(&configuration()?["data"]["ClusterConfiguration"]), words(&before));
    Ok(())
}

/// As when someone restores an old manifest.
fn a_lost_flag_is_named_and_restored(journey: &mut KubeadmJourney) -> Result<()> {
    let manifest = "/etc/kubernetes/manifests/kube-apiserver.yaml";
    let remove =
        format!("grep -v tls-sni-cert-key {manifest} > /run/edited; cat /run/edited > {manifest}");
    journey.cluster.control_plane[1].shell(&remove)?;
    expect_finding(journey, "warn api-server-flag", "node2")?;
    expect_finding(journey, "warn api-servers", "node node2")?;

    // The operator waits an hour from when it first sees that, so the test moves that time back.
    let kubectl = journey.cluster.kubectl.clone();
    let lost = "node node2 (for api.cluster.example, one from CN=kubernetes";
    let object =
        kubectl.wait_until(OBJECT, |object| object["status"].to_string().contains(lost))?;
    let mut status = object["status"].clone();
    for condition in status["conditions"].as_array_mut().into_iter().flatten() {
        condition["lastTransitionTime"] = "2020-01-01T00:00:00Z".into();
    }
    kubectl.patch(&format!("{OBJECT} --subresource status"), &json!({"status": status}))?;
    let message = kubectl.wait_for("Degraded", "True", "OtherCertificateServed")?;
    println!("Degraded: {message}");
    assert!(message.contains(lost) && message.matches("node node").count() == 1, "{message}");
    assert!(message.contains("lacks our --tls-sni-cert-key flag"), "{message}");

    let steps = journey.run(SERVE)?.success("Node node2 lacks our entry.")?.stdout;
    let [regenerate, _] = exactly(&steps)?;
    journey.on_node(&journey.cluster.control_plane[1], &regenerate)?;
    each_node_is_trusted(journey)
}
