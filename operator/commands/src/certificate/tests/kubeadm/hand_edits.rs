//! No printed step drops what someone has put in a static pod.

use serde_json::{Value, json};

use super::{DIRECT_FLAG, FLAG, NODES, SERVE, World};

const ENCRYPTION: &str = "--encryption-provider-config=/etc/enc/enc.yaml";

/// What the refusal says to store.
fn advised(refusal: &str) -> Value {
    serde_saphyr::from_str(refusal.rsplit_once("\n\n").unwrap().1).unwrap()
}

#[test]
fn each_flag_and_volume_is_named_until_it_is_stored_as_advised() {
    for version in ["v1beta3", "v1beta4"] {
        let mut world = World::kubeadm();
        let version = json!({"apiVersion": format!("kubeadm.k8s.io/{version}")});
        world.configure(version.clone());
        let own = "--enable-admission-plugins=NodeRestriction";
        for node in NODES {
            let volumes = [("k8s-certs", "/etc/kubernetes/pki"), ("enc", "/etc/enc")];
            world.start_static_pod("kube-apiserver", node, &[own, ENCRYPTION], &volumes);
        }
        let flags = ["--bind-address=0.0.0.0", "--leader-elect=true", "-v", "4", "--profiling"];
        world.start_static_pod("kube-scheduler", "two", &flags, &[]);
        world.start_static_pod(
            "kube-controller-manager",
            "one",
            &["--allocate-node-cidrs=true"],
            &[],
        );

        let refusal = world.refuses(SERVE, "held back");
        let named = refusal.lines().filter(|line| line.starts_with("  kube-")).map(str::trim);
        assert_eq!(
            Vec::from_iter(named),
            [
                &format!("kube-apiserver on one: {ENCRYPTION}"),
                "kube-apiserver on one: the volume enc",
                &format!("kube-apiserver on two: {ENCRYPTION}"),
                "kube-apiserver on two: the volume enc",
                "kube-scheduler on two: --bind-address=0.0.0.0",
                "kube-scheduler on two: --v=4",
                "kube-scheduler on two: --profiling=true",
                "kube-controller-manager on one: --allocate-node-cidrs=true",
            ]
        );
        assert!(!refusal.contains("kubeadm upgrade"), "{refusal}");
        let mut fields = advised(&refusal);
        json_patch::merge(&mut fields, &version);
        world.configure(fields);
        assert!(world.says(SERVE).contains("kubeadm upgrade"));
    }
}

#[test]
fn withdraw_holds_the_step_back_too_and_only_a_node_that_it_is_for_counts() {
    let mut world = World::kubeadm_serving();
    world.start_api_server("one", &[&format!("--tls-sni-cert-key={FLAG}"), ENCRYPTION]);
    world.start_api_server("two", &[]);
    assert!(world.says(SERVE).contains("at a time: two."));
    let said = world.says("withdraw");
    assert!(said.contains(ENCRYPTION) && !said.contains("kubeadm upgrade"), "{said}");

    let forged = "--a=\u{1b}[2J\nFix: b";
    world.start_api_server("one", &[&format!("--tls-sni-cert-key={DIRECT_FLAG}"), forged]);
    let refusal = world.refuses("withdraw", "on one: --a= [2J Fix: b");
    assert!(!refusal.contains(['\u{1b}']) && !refusal.contains("kubeadm upgrade"), "{refusal}");
}
