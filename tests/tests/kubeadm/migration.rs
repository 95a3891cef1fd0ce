//! A cluster with the copier, the file and the flag of 0.3.0.

use anyhow::Result;
use proxy_lab::{cluster::image, lan::API_NAME};
use serde_json::json;

use crate::{
    COPIER, FOLDER, api_servers, each_node_is_trusted, exactly, expect_finding, file, ordered,
};

const REGENERATE: &str =
    "kubeadm upgrade node phase control-plane --certificate-renewal=false --etcd-upgrade=false";

#[test]
#[ignore = "slow: `cargo xtask kubeadm` runs it"]
fn the_earlier_flag_serves_renewals_until_the_printed_steps_replace_it() -> Result<()> {
    let mut journey = ordered()?;
    let kubectl = journey.cluster.kubectl.clone();
    // No node has that release's image, so this leaves the file as its copier would.
    kubectl
        .feed("create --field-manager proxy-operator -f -", include_str!("0.3.0-copier.yaml"))?;
    kubectl.set(json!({"apiServesCertificate": true}))?;
    let pair = journey.on_workstation(
        r#"for entry in crt key; do
            kubectl -n kube-system get secret api-certificate -o "jsonpath={.data.tls\.$entry}" | base64 -d
        done"#,
    )?;
    let flag = format!("{FOLDER}/api.pem,{FOLDER}/api.pem:{API_NAME}");
    journey.on_workstation(&format!(
        "kubectl -n kube-system get configmap kubeadm-config -o yaml |
        sed '/^      extraArgs:$/a\\      - {{name: tls-sni-cert-key, value: \"{flag}\"}}' |
        kubectl replace -f -"
    ))?;
    journey.on_each_node(&format!(
        "mkdir -p {FOLDER}; (umask 077; echo '{pair}' > {FOLDER}/api.pem); {REGENERATE}"
    ))?;
    each_node_is_trusted(&journey)?;
    expect_finding(&journey, "warn api-server-flag", "names our file directly")?;

    let (before, processes) = (kubectl.get(COPIER)?, api_servers(&journey)?);
    let migrate = format!("{} migrate --yes", journey.administrator.program.display());
    let steps = journey.run("migrate --yes")?.success("Node node1 serves the certificate.")?.stdout;
    println!("{steps}");
    let after = kubectl.get(COPIER)?;
    assert_eq!(after["metadata"]["uid"], before["metadata"]["uid"]);
    assert_eq!(after["spec"]["template"]["spec"]["containers"][0]["image"], image::name());
    kubectl.wait_for("CopierReady", "True", "AsExpected")?;
    assert_eq!(journey.on_workstation(&migrate)?, steps);

    journey.run("withdraw --purge --yes")?.failure("The API still serves")?;
    assert!(journey.cluster.control_plane.iter().all(|node| file(node).exists()));
    println!("Both API servers had the renewal after {:.1?}.", journey.renew("kube-system")?);
    assert_eq!(api_servers(&journey)?, processes);

    let [store, regenerate] = exactly(&steps)?;
    journey.on_workstation(&store)?;
    journey.on_each_node(&regenerate)?;
    each_node_is_trusted(&journey)?;
    expect_finding(&journey, "pass api-server-flag", "")?;
    assert_eq!(journey.on_workstation(&migrate)?, "");
    Ok(())
}
