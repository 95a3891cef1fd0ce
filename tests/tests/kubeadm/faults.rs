//! What stops the copier, an image that has moved on, and a cluster whose own certificate expires.

use std::fs;

use anyhow::{Result, ensure};
use proxy_lab::{
    cluster::{CLUSTER_TIMEOUT, Pki, image, kubeadm::KubeadmJourney},
    lan::ENDPOINT_NAME,
    wait::wait_within,
};

use crate::{COPIER, SERVE, expect_finding, file, ordered};

#[test]
#[ignore = "slow: `cargo xtask kubeadm` runs it"]
fn serve_and_check_name_each_fault() -> Result<()> {
    let mut journey = ordered()?;
    let (kubectl, serve) = (journey.cluster.kubectl.clone(), format!("{SERVE} --yes"));
    let enforce = |level: &str| {
        kubectl.run(&format!(
            "label namespace kube-system --overwrite pod-security.kubernetes.io/enforce={level}"
        ))
    };
    enforce("baseline")?;
    journey.run(&serve)?.failure("Pod Security refuses the copier in namespace kube-system")?;
    enforce("privileged")?;

    // The old operator's pod stays, as the new one never becomes ready.
    kubectl.install("--set image.tag=absent --set image.pullPolicy=Never")?;
    let absent = format!("cannot pull the image {}:absent", image::REPOSITORY);
    assert_eq!(journey.run(&serve)?.failure(&absent)?.stdout, "");
    kubectl.install("--reset-values")?;
    expect_finding(&journey, "fail copier", "cannot pull")?;
    journey.run(SERVE)?.success("Every control-plane node has the file")?;
    expect_finding(&journey, "pass copier", "")?;

    let newer = format!("{}:newer", image::REPOSITORY);
    for node in journey.cluster.control_plane.iter().chain([&journey.cluster.worker]) {
        node.shell(&format!("ctr -n k8s.io images tag {} {newer}", image::name()))?;
    }
    kubectl.install("--set image.tag=newer")?;
    expect_finding(&journey, "warn copier", &newer)?;
    journey.run(SERVE)?.success("http01-proxy-copier is changed")?;
    expect_finding(&journey, "pass copier", "")?;

    // A new pod does without the Secret, and leaves the file.
    let node = &journey.cluster.control_plane[0];
    let before = fs::read(file(node))?;
    kubectl.run("delete secret/api-certificate -n kube-system")?;
    kubectl.run("delete pods -n kube-system -l app.kubernetes.io/name=http01-proxy-copier")?;
    wait_within(CLUSTER_TIMEOUT, "the new copiers", || {
        let log = kubectl.run(&format!("logs {COPIER}"))?;
        ensure!(
            log.contains("cannot be read") && kubectl.get(COPIER)?["status"]["numberReady"] == 2,
            "{log}"
        );
        Ok(())
    })?;
    assert_eq!(fs::read(file(node))?, before);

    enforce("baseline")?;
    kubectl.run("delete pods -n kube-system -l app.kubernetes.io/name=http01-proxy-copier")?;
    expect_finding(&journey, "fail copier", "violates PodSecurity")?;
    an_expired_certificate_of_the_clusters_own_is_named(&journey)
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
