//! An earlier release is upgraded to the working tree, while challenges keep coming.
//!
//! `cargo xtask test` builds the last release for this, and `cargo xtask upgrade` any other.

mod certificate;

use std::{env, path::PathBuf};

use anyhow::{Context, Result, ensure};
use proxy_lab::{
    cluster::{CLUSTER_TIMEOUT, Cluster, DAEMON_SET, NAMESPACE, OBJECT, Release, fixtures, image},
    ingress::{Ingress, SOLVER_ADDRESS},
    lan::{API_NAME, API_VIPS, INGRESS_VIPS},
    load::challenges_during,
    manual,
    solver::{Server, THUMBPRINT},
    wait::wait_within,
};
use serde_json::{Value, json};

const INGRESS_PORT: u16 = 8080;
const EARLIER_OBJECT: &str = "http01proxies.operator.openshift.io/default";
const UPGRADE: &str = "--reset-then-reuse-values --set image.tag=";

fn start_earlier() -> Result<(Release, Cluster)> {
    let checkout = env::var_os("LAB_EARLIER_RELEASE")
        .context("`cargo xtask` must build the earlier release")?;
    let earlier = Release::earlier(&PathBuf::from(checkout));
    let values = format!("--set operator.pathCheckIntervalSeconds=2,image.tag={}", earlier.tag);
    let cluster = Cluster::start_with(&earlier, &values)?;
    Ok((earlier, cluster))
}

/// Every field of the first release, with another value than its default wherever agents still run.
fn every_field() -> Value {
    json!({
        "mode": "CustomDeployment",
        "customDeployment": {"internalPort": 9999},
        "managementState": "Managed",
        "apiVIPs": API_VIPS,
        "ingressVIPs": INGRESS_VIPS,
        "hosts": [API_NAME, "second.cluster.example"],
        "ingressPort": INGRESS_PORT,
        "ingressProxyProtocol": true,
        "steering": "Socket",
        "logLevel": "Debug",
        "floodGuard": {
            "enabled": true,
            "sourceRate": 40,
            "sourceBurst": 300,
            "totalRate": 400,
            "totalBurst": 3000,
            "xdpInterfaces": ["eth0"],
        },
        "nodeSelector": {"kubernetes.io/os": "linux"},
        "tolerations": [{"key": "example.com/dedicated", "operator": "Exists"}],
        "resources": {"requests": {"cpu": "10m"}, "limits": {"memory": "80Mi"}},
    })
}

#[test]
fn an_upgrade_loses_no_challenge_and_no_setting() -> Result<()> {
    let (earlier, mut cluster) = start_earlier()?;
    cluster.ingress =
        Some(Ingress::with_options(&cluster.router, &INGRESS_VIPS, INGRESS_PORT, "accept-proxy")?);
    let (kubectl, _solver) = (&cluster.kubectl, Server::solver(&cluster.router, SOLVER_ADDRESS)?);
    let mut object = fixtures::object(every_field());
    object["apiVersion"] = "operator.openshift.io/v1alpha1".into();
    kubectl.apply(&object)?;
    let before = settled(&cluster, &earlier.image_name(), EARLIER_OBJECT)?;
    assert_eq!(before["spec"], every_field());

    let enforce = |level| {
        let label = format!("pod-security.kubernetes.io/enforce={level}");
        kubectl.run(&format!("label --overwrite namespace {NAMESPACE} {label}"))
    };
    let passed = challenges_during(&cluster.client, &API_VIPS, || {
        // Refusing the new agents' pods holds the upgrade half way, for as long as we want to look.
        enforce("baseline")?;
        kubectl.install(UPGRADE)?;
        // As the changelog tells the users of other ACME clients.
        kubectl.apply(&fixtures::object(every_field()))?;
        kubectl.set(json!({"allowedAccounts": [THUMBPRINT]}))?;
        manual::run(&cluster.control_plane, "proxy-operator migrate --yes")?;
        kubectl.wait_for("Degraded", "True", "PodsRefused")?;
        let operator = running(&cluster, "operator", 1, &image::name())?;
        running(&cluster, "agent", 3, &earlier.image_name())?;
        verifies_the_path(&cluster, &operator[0])?;
        println!("The earlier agents pass the new operator's path check.");

        enforce("privileged")?;
        let mut expected = before.clone();
        expected["spec"]["allowedAccounts"] = json!([THUMBPRINT]);
        assert_eq!(settled(&cluster, &image::name(), OBJECT)?, expected);
        println!("Upgraded, with every setting as it was.");
        Ok(())
    })?;
    println!("{passed} challenges passed in each address family, and none failed.");
    assert!(passed > 100);
    Ok(())
}

/// Waits until everything runs `image` and is ready. Gives what no upgrade may change.
fn settled(cluster: &Cluster, image: &str, object: &str) -> Result<Value> {
    let kubectl = &cluster.kubectl;
    let operator = running(cluster, "operator", 1, image)?;
    let agents = running(cluster, "agent", 3, image)?;
    verifies_the_path(cluster, &operator[0])?;
    kubectl.run(&format!("wait {object} --timeout 2m --for condition=Progressing=False"))?;
    kubectl.run(&format!("wait {object} --timeout 2m --for condition=Ready"))?;

    let (daemon_set, pod) = (kubectl.get(DAEMON_SET)?, &agents[0]["spec"]);
    let agent = wait_within(CLUSTER_TIMEOUT, "the XDP hook", || {
        let line = format!("exec {DAEMON_SET} -- proxy-agent status --output json");
        let status: Value = serde_json::from_str(&kubectl.run(&line)?)?;
        ensure!(status["hooks"]["xdp"][0]["attached"] == true, "{status}");
        Ok(status)
    })?;
    let budgets = ["source_rate", "source_burst", "total_rate", "total_burst"];
    Ok(json!({
        "spec": kubectl.get(object)?["spec"],
        "daemon set": [daemon_set["metadata"]["uid"], daemon_set["spec"]["selector"]],
        "pod": [pod["nodeSelector"], pod["tolerations"], pod["containers"][0]["resources"]],
        "agent": [agent["hosts"], agent["steering"], agent["ingress"]["vips"]],
        "budgets": budgets.map(|budget| &agent["flood_guard"][budget]),
    }))
}

fn running(cluster: &Cluster, component: &str, count: usize, image: &str) -> Result<Vec<Value>> {
    wait_within(CLUSTER_TIMEOUT, &format!("each {component} to run {image}"), || {
        let pods = cluster.wait_for_pods(component, count)?;
        ensure!(pods.iter().all(|pod| pod["spec"]["containers"][0]["image"] == image), "not yet");
        Ok(pods)
    })
}

/// The object's status may be a predecessor's work, so this asks the operator's own metrics.
fn verifies_the_path(cluster: &Cluster, operator: &Value) -> Result<()> {
    let name = operator["metadata"]["name"].as_str().context("no name")?;
    let line = format!("get --raw /api/v1/namespaces/{NAMESPACE}/pods/{name}:8085/proxy/metrics");
    wait_within(CLUSTER_TIMEOUT, "the operator's path check", || {
        let metrics = cluster.kubectl.run(&line)?;
        let verified = format!("path_verified{{vip=\"{}\"}} 1", API_VIPS[0]);
        ensure!(metrics.contains(&verified), "{metrics}");
        Ok(())
    })
}
