//! The names and the clusters that `serve` refuses, and that `order` warns of.

use cluster::Query;
use k8s_openapi::api::{apps::v1::DaemonSet, core::v1::ConfigMap};
use model::{ApiError, Seen};
use serde_json::{Value, json};

use super::{FLAG, HOST, ORDER, SERVE, World, extra_arguments};
use crate::certificate::{
    plan,
    tests::{RECORD, parse},
};

#[test]
fn a_name_that_nodes_call_is_refused_however_it_is_spelt_and_order_warns() {
    let kubeconfig = |cluster: Value| json!({"clusters": [{"cluster": cluster}]});
    let by_address = json!({"server": "https://192.0.2.1", "tls-server-name": HOST});
    for (map, entry, document) in [
        (
            "kube-system/kubeadm-config",
            "ClusterConfiguration",
            json!({"controlPlaneEndpoint": HOST}),
        ),
        (
            "kube-system/kubeadm-config",
            "ClusterConfiguration",
            json!({"controlPlaneEndpoint": " API.Example.com.:6443"}),
        ),
        (
            "kube-public/cluster-info",
            "kubeconfig",
            kubeconfig(json!({"server": "https://api.example.com:6443"})),
        ),
        (
            "kube-system/kube-proxy",
            "kubeconfig.conf",
            kubeconfig(json!({"server": "https://API.example.com/"})),
        ),
        ("kube-system/kube-proxy", "kubeconfig.conf", kubeconfig(by_address)),
    ] {
        let mut world = World::kubeadm();
        assert_eq!(world.plan(ORDER).unwrap().warning, None);
        world.put(&format!("ConfigMap {map}"), json!({"data": {entry: document.to_string()}}));
        for line in ["serve", SERVE] {
            let refusal = world.refuses(line, &format!("as {HOST}, says ConfigMap {map}"));
            assert!(refusal.contains("a second name"), "{refusal}");
        }
        assert!(world.plan(ORDER).unwrap().warning.unwrap().contains("a second name"));
    }
    for endpoint in [json!("192.0.2.1:6443"), json!("[2001:db8::1]:6443"), Value::Null] {
        let mut world = World::kubeadm();
        world.configure(json!({"controlPlaneEndpoint": endpoint}));
        world.plan(SERVE).unwrap();
    }
}

#[test]
fn nothing_is_served_or_purged_on_a_control_plane_that_may_not_be_read() {
    for (line, kind) in [
        (SERVE, Query::<ConfigMap>::all().selection),
        ("withdraw --purge", Query::<DaemonSet>::all().selection),
    ] {
        let mut found = World::kubeadm().found(line);
        let refusal =
            ApiError { action: "list".into(), cause: "forbidden".into(), code: Some(403) };
        found.control_plane.objects.insert(kind, Seen::Forbidden(refusal));
        assert_eq!(plan(&parse(line), &found, false).unwrap_err().cause, "Cannot list: forbidden.");
    }
}

#[test]
fn order_drops_no_name_that_is_served() {
    let other = format!("{ORDER} --host other.example.com");
    World::kubeadm().plan(&other).unwrap();
    World::kubeadm_serving().refuses(&other, "The API is served as api.example.com");
    let mut only_stored = World::kubeadm();
    only_stored.configure(extra_arguments(&[FLAG]));
    only_stored.refuses(&other, "The API is served as api.example.com");
    World::kubeadm_serving().plan(&format!("{other},{HOST}")).unwrap();
}

#[test]
fn k3s_is_refused_and_other_distributions_get_untested_steps_and_no_copier() {
    let with = |version: &str, system: &str| {
        let mut world = World::kubeadm();
        let info = json!({"kubeletVersion": version, "osImage": system});
        world.put("Node two", json!({"status": {"nodeInfo": info}}));
        world
    };
    with("v1.34.1+k3s1", "").refuses(SERVE, "k3s has a listener of its own");
    for mut world in
        [with("v1.34.1+rke2r1", ""), with("v1.34.1+k0s", ""), with("", "Talos (v1.11)")]
    {
        let said = world.says(SERVE);
        assert!(
            said.contains("untested") && said.contains(FLAG) && !said.contains("kubeadm upgrade")
        );
        assert_eq!(world.run(SERVE), [RECORD]);
    }
}

#[test]
fn a_configuration_that_the_flag_would_break_is_refused() {
    let old_form = json!({
        "apiVersion": "kubeadm.k8s.io/v1beta3",
        "apiServer": {"extraArgs": {"tls-sni-cert-key": "/a,/b:shop.example"}},
    });
    for (fields, words) in [
        (extra_arguments(&["/a,/b:shop.example, API.example.com."]), "for the same name"),
        (old_form, "kubeadm 1.31"),
        (json!({"certificatesDir": "/a:b"}), "cannot name"),
        (json!({"certificatesDir": "/a\nb"}), "cannot name"),
        (json!({"featureGates": {"RootlessControlPlane": true}}), "RootlessControlPlane"),
    ] {
        let mut world = World::kubeadm();
        world.configure(fields);
        world.refuses(SERVE, words);
    }
}
