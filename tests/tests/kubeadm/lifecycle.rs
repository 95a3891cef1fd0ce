//! What happens to a cluster in the years after `serve`. These take too long for every change.

use std::fs;

use anyhow::Result;
use proxy_lab::{
    cluster::{CLUSTER_TIMEOUT, OBJECT, kubeadm::KubeadmJourney},
    wait::wait_within,
};
use serde_json::json;

use crate::{COPIER, FOLDER, SERVE, each_node_is_trusted, exactly, expect_finding, ordered, serve};

#[test]
#[ignore = "slow: `cargo xtask kubeadm` runs it"]
fn the_certificate_outlasts_an_upgrade_and_a_join_and_is_then_withdrawn() -> Result<()> {
    let mut journey = ordered()?;
    let kubectl = journey.cluster.kubectl.clone();
    let own = journey.served(&journey.cluster.control_plane[0])?;
    let configuration = || kubectl.get("configmap/kubeadm-config -n kube-system");
    let before = configuration()?["data"]["ClusterConfiguration"].take();
    let before_a_join = serve(&mut journey)?;
    each_node_is_trusted(&journey)?;

    journey.cluster.upgrade()?;
    let version = journey.cluster.version.clone();
    for node in &journey.cluster.control_plane {
        let manifest =
            fs::read_to_string(node.path("/etc/kubernetes/manifests/kube-apiserver.yaml"))?;
        assert!(manifest.contains(&format!("kube-apiserver:{version}")), "{manifest}");
    }
    each_node_is_trusted(&journey)?;

    journey.cluster.add_control_plane_node(&before_a_join)?;
    wait_within(CLUSTER_TIMEOUT, "the copier on the new node", || each_node_is_trusted(&journey))?;
    journey.run(SERVE)?.success("Node node4 serves the certificate.")?;
    println!("Three API servers had the renewal after {:.1?}.", journey.renew()?);
    a_lost_flag_is_named_and_restored(&mut journey)?;

    let [store, regenerate] = exactly(&journey.run("withdraw")?.success("")?.stdout)?;
    journey.on_workstation(&store)?;
    let [first, second, third] = &journey.cluster.control_plane[..] else { unreachable!() };
    journey.on_node(first, &regenerate)?;
    journey.on_node(second, &regenerate)?;
    // The VIP now shows the cluster's own certificate, and one node still has ours.
    let administrator = &journey.administrator;
    administrator.run("withdraw --purge --yes", || Ok(()))?.failure("The API still serves")?;
    let rest = administrator.run("withdraw", || Ok(()))?.success("")?.stdout;
    assert!(rest.contains("one node at a time: node4.") && kubectl.get(COPIER).is_ok(), "{rest}");
    journey.on_node(third, &regenerate)?;

    let [delete] =
        exactly(&journey.run("withdraw --purge --yes")?.success("No copier runs")?.stdout)?;
    // kubelet passes over a name that begins with a dot, and the command does not.
    let (node, manifest) = (&journey.cluster.control_plane[0], "/etc/kubernetes/manifests/.old");
    node.shell(&format!("echo {FOLDER}/api.pem > {manifest}\n{delete}\nrm {manifest}"))?;
    assert!(node.path(FOLDER).exists());
    journey.on_each_node(&delete)?;
    for node in &journey.cluster.control_plane {
        assert!(!node.path(FOLDER).exists());
        assert_eq!(journey.served(node)?.lines().next(), own.lines().next());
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

    let steps = journey.run(SERVE)?.success("Node node2 lacks the flag.")?.stdout;
    let [regenerate, _, _] = exactly(&steps)?;
    journey.on_node(&journey.cluster.control_plane[1], &regenerate)?;
    each_node_is_trusted(journey)
}
