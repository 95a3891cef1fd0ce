//! The chart, the plain manifests, and the rights that they grant.

use anyhow::Result;
use proxy_lab::{
    Host,
    cluster::{CRD, DAEMON_SET, NAMESPACE, OBJECT, fixtures, image},
    workspace,
};
use serde_json::json;

use crate::{Lab, OWNED};

#[test]
fn the_chart_installs_upgrades_and_keeps_its_definition() -> Result<()> {
    let lab = Lab::new()?;
    let kubectl = &lab.kubectl;
    let may = |account: &str, what: &str| {
        let user = format!("system:serviceaccount:{NAMESPACE}:http01-proxy-{account}");
        kubectl.run(&format!("auth can-i {what} --as {user}")).is_ok()
    };
    assert!(may("operator", &format!("patch {DAEMON_SET}")));
    for forbidden in [
        "patch daemonset/another",
        "create daemonsets -n kube-system",
        "list pods -A",
        "get secrets",
        "create rolebindings",
        "list crds",
        "list challenges.acme.cert-manager.io -n default",
        "list secrets -n kube-system",
        "patch http01proxies",
    ] {
        assert!(!may("operator", forbidden), "{forbidden}");
    }

    for (value, complaint) in [
        ("image.tag=latest", "cannot be latest"),
        ("image.repository=", "set image.repository"),
        ("image.repository=registry.example.com/proxy:1", "repository"),
        ("agent.securityProfile=null", "securityProfile"),
        ("openshift=null", "openshift"),
        ("agent.securityProfle=privileged", "securityProfle"),
    ] {
        let error = kubectl.install(&format!("--set {value}")).unwrap_err().to_string();
        assert!(error.rsplit("failed on").next().unwrap().contains(complaint), "{error}");
    }

    // The SCC comes with its API, and an older definition is brought up to date.
    let hosts = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/hosts";
    let older = lab.control_plane.path("chart").display().to_string();
    lab.host.run(&format!("cp -r {}/operator/chart {older}", workspace().display()))?;
    lab.host.run(&format!("sed -i s/hosts:/names:/ {older}/files/crd.yaml"))?;
    kubectl.helm(&format!("upgrade http01-proxy {older} --reuse-values"))?;
    assert!(kubectl.get(CRD)?.pointer(hosts).is_none());
    kubectl.define(&[fixtures::SCC])?;
    let digest = format!("sha256:{}", "0".repeat(64));
    kubectl.install(&format!("--set image.digest={digest}"))?;
    assert!(kubectl.get(CRD)?.pointer(hosts).is_some());
    assert!(may("agent", "use securitycontextconstraints/http01-proxy-agent"));
    assert!(kubectl.run("get deployments -o wide")?.contains(&format!("http01-proxy@{digest}")));

    // The chart holds no object, and leaves ours.
    assert!(kubectl.list("http01proxies")?.is_empty());
    kubectl.apply(&fixtures::explicit_object())?;
    kubectl.helm("uninstall http01-proxy")?;
    assert_eq!(kubectl.list("http01proxies")?.len(), 1);
    assert!(kubectl.list("deployments,securitycontextconstraints")?.is_empty());

    kubectl.define(&fixtures::MONITORING)?;
    for manifest in ["kubernetes", "openshift"] {
        kubectl.run(&format!("apply -f {}/deploy/{manifest}.yaml", workspace().display()))?;
    }
    assert_eq!(kubectl.list("deployments,securitycontextconstraints")?.len(), 2);
    Ok(())
}

#[test]
fn on_openshift_the_platforms_prometheus_is_let_in_unless_values_say_otherwise() -> Result<()> {
    let lab = Lab::new()?;
    let kubectl = &lab.kubectl;
    let monitoring = || kubectl.list("servicemonitors,prometheusrules");
    let may = |what: &str| {
        let user = "system:serviceaccount:openshift-monitoring:prometheus-k8s";
        kubectl.run(&format!("auth can-i {what} --as {user}")).is_ok()
    };

    kubectl.define(&fixtures::MONITORING)?;
    kubectl.install("")?;
    assert!(monitoring()?.is_empty() && !may("watch pods"));

    kubectl.define(&[fixtures::INFRASTRUCTURE])?;
    kubectl.install("")?;
    assert_eq!(monitoring()?.len(), 3);
    let rules = kubectl.get("prometheusrule/http01-proxy-operator")?["spec"].to_string();
    assert!(rules.contains(&format!(r#""namespace":"{NAMESPACE}""#)), "{rules}");
    for resource in ["endpoints", "endpointslices", "pods", "services"] {
        assert!(may(&format!("watch {resource}")), "{resource}");
    }
    assert!(!may("get secrets") && !may("list pods -n default"));

    kubectl.install("--set monitoring.monitors=false,monitoring.rules=false")?;
    assert!(monitoring()?.is_empty() && !may("watch pods"));
    Ok(())
}

#[test]
fn one_value_renders_for_openshift_with_no_cluster() -> Result<()> {
    let (host, chart) = (Host::new("workstation")?, workspace().join("operator/chart"));
    let kinds = ["SecurityContextConstraints", "PrometheusRule"];
    for (flags, expected) in [
        ("", [false; 2]),
        ("--set openshift=true", [true; 2]),
        ("--set openshift=true,scc.create=false,monitoring.rules=false", [false; 2]),
        ("--set openshift=false --api-versions security.openshift.io/v1", [false; 2]),
    ] {
        let line =
            format!("helm template {} --set image.repository=example {flags}", chart.display());
        let rendered = host.run(&line)?;
        assert_eq!(
            kinds.map(|kind| rendered.contains(&format!("\nkind: {kind}\n"))),
            expected,
            "{flags}"
        );
    }
    Ok(())
}

#[test]
fn on_openshift_the_profile_follows_the_clusters_version() -> Result<()> {
    let (host, chart) = (Host::new("workstation")?, workspace().join("operator/chart"));
    for (version, values, profile, allowed) in [
        ("1.29.14+41c4e9b", "openshift=true", "seccomp-unconfined", "unconfined"),
        ("1.30.7", "openshift=true", "seccomp-unconfined", "unconfined"),
        ("1.30.7", "openshift=true,agent.securityProfile=privileged", "privileged", "unconfined"),
        ("1.30.7", "scc.create=true", "default", "runtime/default"),
        ("1.31.0", "openshift=true", "default", "runtime/default"),
    ] {
        let rendered = host.run(&format!(
            "helm template {} --kube-version {version} --set image.repository=example,{values}",
            chart.display()
        ))?;
        assert!(rendered.contains(&format!("--agent-security-profile={profile}\n")), "{version}");
        assert!(rendered.contains(&format!("seccompProfiles: [{allowed}]")), "{version}");
    }
    Ok(())
}

#[test]
fn agents_get_the_least_privilege() -> Result<()> {
    let lab = Lab::new()?;
    let kubectl = &lab.kubectl;
    let _operator = lab.operator("")?;
    let object = fixtures::explicit_object();
    kubectl.apply(&object)?;
    kubectl.wait_until(OBJECT, |object| object["status"]["proxyImage"] == image::name())?;

    for owned in OWNED {
        let owner = kubectl.get(owned)?["metadata"]["ownerReferences"][0].take();
        assert_eq!(owner["apiVersion"], object["apiVersion"]);
    }
    let pod = lab.wait_for_arguments(&[])?;
    assert_eq!(pod["automountServiceAccountToken"], false);
    assert_eq!(pod["priorityClassName"], "system-cluster-critical");
    let container = &pod["containers"][0];
    assert_eq!(container["resources"]["limits"]["memory"], "64Mi");
    let least = json!({
        "runAsNonRoot": true,
        "runAsUser": 65532,
        "runAsGroup": 65532,
        "allowPrivilegeEscalation": false,
        "readOnlyRootFilesystem": true,
        "capabilities": {"drop": ["ALL"], "add": ["BPF", "NET_ADMIN", "PERFMON"]},
        "seccompProfile": {"type": "RuntimeDefault"},
    });
    assert_eq!(container["securityContext"], least);
    Ok(())
}

#[test]
fn as_a_dependency_it_takes_values_in_the_forms_of_other_charts() -> Result<()> {
    let (host, parent) = (Host::new("workstation")?, tempfile::tempdir()?);
    let path = parent.path().display();
    host.run(&format!("mkdir {path}/charts"))?;
    host.run(&format!(
        "cp -r {}/operator/chart {path}/charts/http01-proxy",
        workspace().display()
    ))?;
    let dependency =
        json!({"name": "http01-proxy", "version": "*", "condition": "http01-proxy.enabled"});
    let chart = json!({"apiVersion": "v2", "name": "parent", "version": "1.0.0", "dependencies": [dependency]});
    std::fs::write(parent.path().join("Chart.yaml"), chart.to_string())?;
    let render = |values: serde_json::Value| {
        std::fs::write(
            parent.path().join("values.yaml"),
            json!({"http01-proxy": values}).to_string(),
        )?;
        host.run(&format!("helm template {path}"))
    };
    let plain = render(json!({
        "openshift": true,
        "image": {"repository": "example", "tag": "20261230", "pullSecrets": ["registry"]},
        "operator": {"nodeSelector": {"infra": "true"}},
        "monitoring": {"labels": {"shard": "1"}},
    }))?;
    let mut other = json!({
        "enabled": true,
        "openshift": "true",
        "image": {"repository": "example", "tag": 20261230, "digest": null, "pullSecrets": [{"name": "registry"}]},
        "operator": {"nodeSelector": {"infra": true}},
        "monitoring": {"labels": {"shard": 1}},
    });
    assert!(plain.contains("example:20261230") && render(other.clone())? == plain);
    other["operator"] = json!({"logLevel": "DEBUG", "env": {"NO_PROXY": "*"}});
    assert!(render(other.clone())?.contains("- name: \"NO_PROXY\"\n              value: \"*\""));
    // YAML has read 1.10 as 1.1, so what was meant is lost.
    other["image"]["tag"] = json!(1.1);
    assert!(render(other).unwrap_err().to_string().contains("tag"));
    Ok(())
}
