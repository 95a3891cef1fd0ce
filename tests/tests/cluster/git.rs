//! The manual's stages for git, rendered while nothing of ours is installed.

use std::{fs, os::unix::fs::symlink};

use anyhow::Result;
use proxy_lab::{
    cluster::{CLUSTER_TIMEOUT, Journey, OBJECT, fixtures},
    manual,
    wait::wait_within,
    workspace,
};
use serde_json::json;

#[test]
fn the_stages_give_a_served_certificate_and_applying_them_again_changes_nothing() -> Result<()> {
    let mut journey = Journey::start()?;
    let (kubectl, home) = (journey.cluster.kubectl.clone(), journey.administrator.path(""));
    kubectl.run("scale deployment/http01-proxy-operator --replicas 0")?;
    journey.cluster.wait_for_pods("operator", 0)?;
    for start in [
        "proxy-operator certificate withdraw --purge",
        "kubectl -n cert-manager-operator delete lease",
        "kubectl delete crd",
    ] {
        manual::run(&journey.cluster.control_plane, &manual::command("docs/install.md", start)?)?;
    }
    kubectl.define(&[fixtures::SCC])?;
    // A later apply that lacks this field would turn etcd's encryption off.
    let encryption = json!({"encryption": {"type": "aescbc"}});
    kubectl.apply(&fixtures::API_SERVER.object("cluster", json!({"spec": encryption})))?;
    symlink(workspace().join("operator"), home.join("operator"))?;
    fs::copy(home.join("root.pem"), home.join("system.pem"))?;

    let ours = format!("--server {} --ca-bundle pebble.pem", journey.ca.directory);
    let typed = |journey: &Journey, script: &str| {
        let script = script.replace("--server letsencrypt", &ours);
        let line = format!("PATH='{}'\n{script}", manual::search_path()?);
        journey.administrator.shell(&line)?.success("").map(|transcript| transcript.stdout)
    };
    let [render, apply, trust, serve] = &manual::scripts("docs/git.md")?[..] else {
        panic!("the manual has other stages");
    };
    typed(&journey, render)?;
    let rendered = typed(&journey, "cat git/*/objects.yaml")?;
    assert!(!rendered.contains("resourceVersion"), "{rendered}");

    let (apply, wait) = apply.trim_end().rsplit_once('\n').unwrap();
    typed(&journey, apply)?;
    until(&mut journey, "certificate/api -n openshift-config", "Ready")?;
    for script in [wait, trust, serve] {
        typed(&journey, script)?;
    }
    until(&mut journey, OBJECT, "CertificateServed")?;
    assert!(journey.administrator.served()?.contains("Pebble"));
    let config = kubectl.get("apiserver/cluster")?;
    assert_eq!(config["spec"]["audit"]["profile"], "Default");
    assert_eq!(config["spec"]["encryption"]["type"], "aescbc");
    assert_eq!(kubectl.get(OBJECT)?["spec"]["apiServesCertificate"], true);
    kubectl.get("prometheusrule/http01-proxy-operator")?;

    // It fails if applying would change anything.
    for stage in ["operator", "certificate", "api"] {
        typed(
            &journey,
            &format!("kubectl diff --server-side --field-manager git -k git/{stage} >&2"),
        )?;
    }
    Ok(())
}

/// Has the stand-ins do their part until the condition is true.
fn until(journey: &mut Journey, object: &str, condition: &str) -> Result<String> {
    wait_within(CLUSTER_TIMEOUT, condition, || {
        journey.step()?;
        journey
            .cluster
            .kubectl
            .run(&format!("wait {object} --for condition={condition} --timeout 0"))
    })
}
