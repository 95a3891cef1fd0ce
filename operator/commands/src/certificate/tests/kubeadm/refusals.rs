//! The names and the clusters that `serve` refuses, and that `order` warns of.

use model::{ApiError, Chain, Handshake, SERVICE_NAME};
use serde_json::{Value, json};

use super::{DIRECT_FLAG, FLAG, HOST, ORDER, SERVE, VALID, World, extra_arguments};
use crate::certificate::{plan, tests::parse};

const COVERED: &str = "The cluster's own certificate covers api.example.com";

#[test]
fn a_name_that_kubeadm_is_told_to_cover_is_refused_however_it_is_spelt_and_order_warns() {
    let listed =
        |name| json!({"controlPlaneEndpoint": "192.0.2.1", "apiServer": {"certSANs": [name]}});
    for (fields, can_go) in [
        (json!({"controlPlaneEndpoint": HOST}), false),
        (json!({"controlPlaneEndpoint": " API.Example.com.:6443"}), false),
        (listed(" API.example.com"), true),
        (listed("*.example.com"), true),
    ] {
        let mut world = World::kubeadm();
        assert_eq!(world.plan(ORDER).unwrap().notes, [""; 0]);
        world.configure(fields);
        let refusal = world.refuses(SERVE, COVERED);
        assert!(refusal.contains("a second name"), "{refusal}");
        assert_eq!(refusal.contains("out of apiServer.certSANs"), can_go, "{refusal}");
        assert!(world.plan(ORDER).unwrap().notes[0].contains("a second name"));
    }
    for endpoint in [json!("192.0.2.1:6443"), json!("[2001:db8::1]:6443"), Value::Null] {
        let mut world = World::kubeadm();
        world.configure(json!({"controlPlaneEndpoint": endpoint}));
        world.plan(SERVE).unwrap();
    }
}

#[test]
fn a_name_in_one_nodes_own_certificate_is_refused_unless_it_is_served_already() {
    let refusal = |world: &World| {
        let own = Chain::from_pem(world.own_ca.issue(&[HOST], VALID)[0].as_bytes()).unwrap();
        let mut reading = world.reading(SERVE);
        reading.control_plane.api_servers[1].handshakes =
            vec![Handshake { host: SERVICE_NAME.into(), result: Ok(own) }];
        plan(&parse(SERVE), &reading).err().map(|error| error.cause)
    };
    assert!(refusal(&World::kubeadm()).unwrap().contains(COVERED));
    let mut world = World::kubeadm_serving();
    assert_eq!(refusal(&world), None);
    // The entry has stayed, and nodes may have begun to use the name since.
    world.run("withdraw");
    assert!(refusal(&world).unwrap().contains(COVERED));
}

#[test]
fn nothing_is_served_or_purged_on_a_control_plane_that_may_not_be_read() {
    for line in [SERVE, "withdraw --purge"] {
        let mut reading = World::kubeadm().reading(line);
        let refusal =
            ApiError { action: "list".into(), cause: "forbidden".into(), code: Some(403) };
        reading.control_plane.error = Some(refusal);
        assert_eq!(plan(&parse(line), &reading).unwrap_err().cause, "Cannot list: forbidden.");
    }
}

#[test]
fn order_drops_no_name_that_is_served() {
    let other = format!("{ORDER} --host other.example.com");
    World::kubeadm().plan(&other).unwrap();
    World::kubeadm_serving().refuses(&other, "The API is served as api.example.com");
    let mut only_stored = World::kubeadm();
    only_stored.configure(extra_arguments(&[FLAG]));
    only_stored.plan(&other).unwrap();
    only_stored.configure(extra_arguments(&[DIRECT_FLAG]));
    only_stored.refuses(&other, "The API is served as api.example.com");
    World::kubeadm_serving().plan(&format!("{other},{HOST}")).unwrap();
}

#[test]
fn on_other_distributions_order_works_and_serve_goes_no_further() {
    for (version, system) in
        [("v1.34.1+k3s1", ""), ("v1.34.1+rke2r1", ""), ("v1.34.1+k0s", ""), ("", "Talos (v1.11)")]
    {
        let mut world = World::kubeadm();
        let info = json!({"kubeletVersion": version, "osImage": system});
        world.put("Node two", json!({"status": {"nodeInfo": info}}));
        assert_eq!(world.plan(ORDER).unwrap().notes, [""; 0]);
        let refusal = world.refuses(SERVE, "cannot go further");
        assert!(!refusal.contains("tls-sni-cert-key"), "{refusal}");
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
