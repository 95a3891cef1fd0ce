//! From the platform and the spec to the agents' arguments, or to the reason why there are none.

use anyhow::Result;
use proxy_lab::{
    cluster::{
        DAEMON_SET, OBJECT,
        fixtures::{self, bare_metal, infrastructure},
    },
    lan::{API_VIPS, INGRESS_VIPS},
};
use serde_json::json;

use crate::{Lab, OWNED};

#[test]
fn the_platform_is_followed_without_touching_the_object() -> Result<()> {
    let lab = Lab::new()?;
    let kubectl = &lab.kubectl;
    kubectl.define(&[fixtures::INFRASTRUCTURE])?;
    let _operator = lab.operator("")?;
    kubectl.apply(&fixtures::object(json!({})))?;
    lab.degraded("MissingVIPs", "no Infrastructure/cluster")?;

    let platforms = ["BareMetal", "VSphere", "OpenStack", "Nutanix", "oVirt"];
    for (platform, n) in platforms.into_iter().zip(1..) {
        let vips = [format!("192.0.2.{n}"), format!("2001:db8::{n}")];
        let block = json!({"apiServerInternalIPs": vips, "ingressIPs": INGRESS_VIPS});
        kubectl.apply(&infrastructure(platform, &platform.to_lowercase(), block))?;
        lab.wait_for_arguments(&[&format!("--api-vip={}", vips.join(","))])?;
    }
    for (platform, key, vip) in
        [("KubeVirt", "kubevirt", "192.0.2.6"), ("EquinixMetal", "equinixMetal", "192.0.2.7")]
    {
        let block = json!({"apiServerInternalIP": vip, "ingressIP": "192.0.2.101"});
        kubectl.apply(&infrastructure(platform, key, block))?;
        lab.wait_for_arguments(&[&format!("--api-vip={vip}"), "--ingress-vip=192.0.2.101"])?;
    }

    let healthy = bare_metal(&API_VIPS[1..], &INGRESS_VIPS[1..]);
    let recover = || -> Result<()> {
        kubectl.apply(&healthy)?;
        kubectl.wait_for("Degraded", "False", "AsExpected")?;
        let pod =
            lab.wait_for_arguments(&["--api-vip=2001:db8::100", "--host=api.cluster.example"])?;
        assert_eq!(pod["containers"][0]["securityContext"]["seLinuxOptions"]["type"], "spc_t");
        Ok(())
    };
    let on_metal = |block| infrastructure("BareMetal", "baremetal", block);
    let overlap = json!({"apiServerInternalIPs": ["2001:db8::1"], "ingressIPs": ["192.0.2.2", "2001:DB8:0::1"]});
    let user_managed =
        json!({"apiServerInternalIP": "192.0.2.1", "loadBalancer": {"type": "UserManaged"}});
    for (platform, reason, cause) in [
        (infrastructure("AWS", "aws", json!({})), "UnsupportedPlatform", "AWS"),
        (infrastructure("VSphere", "vsphere", json!(null)), "MissingVIPs", "VSphere"),
        (on_metal(user_managed), "UserManagedLoadBalancer", "user-managed"),
        (on_metal(overlap), "OverlappingVIPs", "2001:db8::1"),
    ] {
        recover()?;
        kubectl.apply(&platform)?;
        lab.degraded(reason, cause)?;
        assert_eq!(kubectl.run(&format!("get --ignore-not-found {}", OWNED.join(" ")))?, "");
    }

    recover()?;
    let running = kubectl.get(DAEMON_SET)?;
    kubectl.apply(&on_metal(json!({"apiServerInternalIPs": ["192.0.2"]})))?;
    lab.degraded("MalformedInfrastructure", "baremetal.apiServerInternalIPs")?;
    assert_eq!(kubectl.get(DAEMON_SET)?, running);
    let object = kubectl.get(OBJECT)?;
    assert_eq!(object["status"]["apiVIPs"], json!(["2001:db8::100"]));
    assert_eq!(object["metadata"]["generation"], 1);

    let warnings = "events --field-selector type=Warning";
    for reason in ["UnsupportedPlatform", "OverlappingVIPs", "MalformedInfrastructure"] {
        kubectl.wait_until(warnings, |events| events.to_string().contains(reason))?;
    }

    kubectl.apply(&infrastructure("None", "none", json!(null)))?;
    lab.degraded("UnsupportedPlatform", "None")?;
    kubectl.apply(&fixtures::explicit_object())?;
    lab.wait_for_arguments(&["--api-vip=192.0.2.100"]).map(drop)
}

#[test]
fn each_field_of_the_object_takes_effect() -> Result<()> {
    let lab = Lab::new()?;
    let kubectl = &lab.kubectl;
    let flags = "--agent-pull-policy Always --agent-pull-secret a,b --agent-security-profile";
    let mut operator = lab.operator(&format!("{flags} seccomp-unconfined"))?;
    kubectl.apply(&fixtures::object(json!({
        "mode": "CustomDeployment",
        "customDeployment": {"internalPort": 9999},
        "apiVIPs": [" 192.0.2.100", "[2001:DB8::0100]", "::ffff:192.0.2.100"],
        "ingressVIPs": ["192.0.2.101"],
        "hosts": ["API.Cluster.Example.", "k8s.example"],
        "ingressPort": 8080,
        "ingressProxyProtocol": true,
        "steering": "Socket",
        "logLevel": "debug",
        "floodGuard": {"enabled": false, "sourceRate": 7, "totalBurst": 9, "synCookies": false, "xdpInterfaces": ["eno1", "eno2"]},
        "nodeSelector": {"holds": "vip"},
        "tolerations": [{"key": "etcd", "operator": "Exists"}],
        "resources": {"limits": {"cpu": 1}},
    })))?;
    let pod = lab.wait_for_arguments(&[
        "--port=9999",
        "--api-vip=192.0.2.100,2001:db8::100",
        "--host=api.cluster.example,k8s.example",
        "--ingress-port=8080",
        "--ingress-proxy-protocol",
        "--steering=socket",
        "--log-level=debug",
        "--flood-guard=off",
        "--no-syn-cookies",
        "--source-rate=7",
        "--source-burst=256",
        "--total-burst=9",
        "--xdp-interface=eno1,eno2",
    ])?;
    let container = &pod["containers"][0];
    assert_eq!((&pod["nodeSelector"], &pod["affinity"]), (&json!({"holds": "vip"}), &json!(null)));
    assert_eq!(pod["tolerations"][2]["key"], "etcd");
    assert_eq!(pod["imagePullSecrets"], json!([{"name": "a"}, {"name": "b"}]));
    assert_eq!(container["imagePullPolicy"], "Always");
    assert_eq!(container["resources"], json!({"limits": {"cpu": "1"}}));
    assert_eq!(container["securityContext"]["seccompProfile"]["type"], "Unconfined");
    assert_eq!(container["securityContext"]["seLinuxOptions"], json!(null));
    let egress = &kubectl.wait_until(OWNED[3], |_| true)?["spec"]["egress"][0];
    assert_eq!(egress["to"], json!([{"ipBlock": {"cidr": "192.0.2.101/32"}}]));
    assert_eq!(egress["ports"][0]["port"], 8080);
    for policy in &OWNED[2..] {
        let selector = &kubectl.wait_until(policy, |_| true)?["spec"]["podSelector"];
        assert_eq!(*selector, kubectl.get(DAEMON_SET)?["spec"]["selector"]);
    }

    // Mistakes are named, and cost nothing that runs.
    let running = kubectl.get(DAEMON_SET)?;
    kubectl.set(json!({"hosts": ["https://api.cluster.example:6443"]}))?;
    lab.degraded("InvalidSpec", "spec.hosts")?;
    kubectl.set(json!({"hosts": ["a.example"], "resources": {"requests": {"cpu": 2}}}))?;
    lab.degraded("APIError", "must be less than or equal to cpu limit")?;
    assert_eq!(kubectl.get(DAEMON_SET)?, running);
    kubectl.set(json!({"resources": null}))?;

    operator.daemon.stop()?;
    let _operator = lab.operator(&format!("{flags} privileged"))?;
    kubectl.wait_until(DAEMON_SET, |daemon_set| {
        let context = &daemon_set["spec"]["template"]["spec"]["containers"][0]["securityContext"];
        context["privileged"] == true && context["capabilities"].is_null()
    })?;

    kubectl.set(json!({"managementState": "Unmanaged"}))?;
    kubectl.wait_for("Ready", "Unknown", "Unmanaged")?;
    kubectl.run(&format!("set image {DAEMON_SET} agent=mine:1"))?;
    kubectl.set(json!({"logLevel": "Trace"}))?;
    kubectl.wait_for("Ready", "Unknown", "Unmanaged")?;
    assert!(kubectl.run(&format!("get {DAEMON_SET} -o wide"))?.contains("mine:1"));
    kubectl.set(json!({"managementState": "Removed"}))?;
    kubectl.wait_for("Ready", "False", "Removed")?;
    assert_eq!(kubectl.run(&format!("get --ignore-not-found {}", OWNED.join(" ")))?, "");

    let mut stray = fixtures::explicit_object();
    stray["metadata"]["namespace"] = "default".into();
    kubectl.apply(&stray)?;
    kubectl.set(json!({"logLevel": "Warn"}))?;
    kubectl.wait_for("Ready", "False", "Removed")?;
    assert!(kubectl.list("daemonsets -A")?.is_empty());
    Ok(())
}
