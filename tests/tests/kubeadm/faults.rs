//! Edits by hand, a copier that cannot start or must move, and an own certificate that expires.

use std::fs;

use anyhow::{Result, ensure};
use proxy_lab::{
    cluster::{CLUSTER_TIMEOUT, Pki, image, kubeadm::KubeadmJourney},
    lan::{API_NAME, ENDPOINT_NAME},
    wait::wait_within,
    wait_for,
};

use crate::{COPIER, SERVE, copiers, exactly, expect_finding, file, ordered};

#[test]
#[ignore = "slow: `cargo xtask kubeadm` runs it"]
fn the_operator_keeps_one_copier_and_each_fault_is_named() -> Result<()> {
    let mut journey = ordered()?;
    let kubectl = journey.cluster.kubectl.clone();
    an_edit_by_hand_is_held_back_until_it_is_stored(&mut journey)?;
    kubectl.wait_for("CopierReady", "True", "AsExpected")?;

    let newer = format!("{}:newer", image::REPOSITORY);
    for node in journey.cluster.control_plane.iter().chain([&journey.cluster.worker]) {
        node.shell(&format!("ctr -n k8s.io images tag {} {newer}", image::name()))?;
    }
    kubectl.install("--set image.tag=newer")?;
    kubectl.wait_until(COPIER, |copier| {
        copier["spec"]["template"]["spec"]["containers"][0]["image"] == *newer
    })?;
    expect_finding(&journey, "pass copier", "2 of 2")?;

    a_move_to_another_namespace_leaves_one_copier(&mut journey)?;

    // A new pod does without the Secret, and leaves the file.
    let node = &journey.cluster.control_plane[0];
    let (before, pods) =
        (fs::read(file(node))?, "pods -n certs -l app.kubernetes.io/name=http01-proxy-copier");
    assert!(kubectl.run("delete secret/api-certificate -n certs").is_err());
    kubectl.run("delete validatingadmissionpolicybinding http01-proxy-in-use")?;
    wait_for("the policy to lapse", || kubectl.run("delete secret/api-certificate -n certs"))?;
    kubectl.run(&format!("delete {pods}"))?;
    wait_within(CLUSTER_TIMEOUT, "the new copiers", || {
        let log = kubectl.run("logs daemonset/http01-proxy-copier -n certs")?;
        ensure!(log.contains("cannot be read"), "{log}");
        Ok(())
    })?;
    expect_finding(&journey, "pass copier", "2 of 2")?;
    assert_eq!(fs::read(file(node))?, before);

    kubectl.run("label namespace certs pod-security.kubernetes.io/enforce=baseline")?;
    kubectl.run(&format!("delete {pods}"))?;
    expect_finding(&journey, "fail copier", "Pod Security must allow")?;
    an_expired_certificate_of_the_clusters_own_is_named(&journey)
}

fn an_edit_by_hand_is_held_back_until_it_is_stored(journey: &mut KubeadmJourney) -> Result<()> {
    let (manifest, flag) =
        ("/etc/kubernetes/manifests/kube-apiserver.yaml", "encryption-provider-config");
    let file = "/etc/kubernetes/pki/encryption.yaml";
    let content = "{apiVersion: apiserver.config.k8s.io/v1, kind: EncryptionConfiguration, \
                   resources: [{resources: [secrets], providers: [{identity: {}}]}]}";
    // A file that begins with a brace would be read as JSON.
    journey.on_each_node(&format!("echo '---\n{content}' > {file}"))?;
    journey.cluster.control_plane[1].shell(&format!(
        "sed '/- kube-apiserver$/a\\    - --{flag}={file}' {manifest} > /run/edited
        cat /run/edited > {manifest}"
    ))?;
    let pod = "pod/kube-apiserver-node2 -n kube-system";
    journey.cluster.kubectl.wait_until(pod, |pod| pod["spec"].to_string().contains(flag))?;

    let serve = format!("{SERVE} --yes");
    let refusal =
        journey.run(&serve)?.failure(&format!("kube-apiserver on node2: --{flag}={file}"))?;
    println!("{}", refusal.stderr);
    assert!(!refusal.stderr.contains("kubeadm upgrade") && refusal.stdout.is_empty());
    journey.on_workstation(&format!(
        "kubectl -n kube-system get configmap kubeadm-config -o yaml |
        sed '/^      extraArgs:$/a\\      - {{name: {flag}, value: {file}}}' | kubectl replace -f -"
    ))?;
    let [store, regenerate] = exactly(&journey.run(&serve)?.success("node has the file")?.stdout)?;
    journey.on_workstation(&store)?;
    journey.on_each_node(&format!("{regenerate}; grep {flag} {manifest}"))
}

fn a_move_to_another_namespace_leaves_one_copier(journey: &mut KubeadmJourney) -> Result<()> {
    let kubectl = journey.cluster.kubectl.clone();
    kubectl.run("create namespace certs")?;
    let order = format!("{} --certificate-namespace certs --yes", journey.order(API_NAME));
    journey.run(&order)?.success("Secret certs/api-certificate is from")?;
    kubectl.wait_for("Degraded", "True", "CopierNotKept")?;

    let (administrator, nodes) = (&journey.administrator, &journey.cluster.control_plane);
    let count_copiers = || {
        for node in nodes {
            let copiers = copiers(node)?;
            ensure!(copiers.len() <= 1, "{copiers:?}");
        }
        Ok(())
    };
    let moved = administrator.run(&format!("{SERVE} --yes"), count_copiers)?;
    println!("{}", moved.stderr);
    moved.success("Node node1 serves the certificate. Node node2 serves the certificate.")?;
    let ours = "daemonsets,configmaps,roles,rolebindings -n kube-system";
    let left =
        kubectl.list(&format!("{ours} --field-selector metadata.name=http01-proxy-copier"))?;
    assert!(left.is_empty(), "{left:?}");
    kubectl.wait_for("CopierReady", "True", "AsExpected").map(drop)
}

fn an_expired_certificate_of_the_clusters_own_is_named(journey: &KubeadmJourney) -> Result<()> {
    let [first, second] = &journey.cluster.control_plane[..] else { unreachable!() };
    let pki = Pki { host: &journey.cluster.client, dir: journey.administrator.home.path() };
    fs::copy(first.path("/etc/kubernetes/pki/ca.crt"), pki.dir.join("own.pem"))?;
    fs::copy(first.path("/etc/kubernetes/pki/ca.key"), pki.dir.join("own.key"))?;
    let names = format!("DNS:kubernetes,DNS:kubernetes.default.svc,DNS:{ENDPOINT_NAME}");
    let (certificate, key) = pki.issue("own", &names, ["-9days", "-1day"])?;
    // The first has the VIP, so nobody can log in once it has this certificate.
    for (node, check) in [(second, "fail cluster-certificate"), (first, "fail api")] {
        fs::write(node.path("/etc/kubernetes/pki/apiserver.key"), &key)?;
        fs::write(node.path("/etc/kubernetes/pki/apiserver.crt"), &certificate)?;
        expect_finding(journey, check, "kubeadm certs renew")?;
    }
    Ok(())
}
