//! What `withdraw` waits for before it removes anything.

use model::{Chain, Handshake, SERVICE_NAME};
use serde_json::json;

use super::{COPIER, FLAG, HOST, World, extra_arguments, extra_arguments_after};
use crate::certificate::{
    plan,
    tests::{Ca, RECORD, parse},
};

const PURGE: &str = "withdraw --purge --yes";

#[test]
fn the_copier_goes_only_once_nothing_names_its_file() {
    let mut world = World::kubeadm_serving();
    world.configure(extra_arguments(&[FLAG, "/a,/b"]));
    let said = world.says("withdraw");
    assert_eq!(
        extra_arguments_after(&said),
        json!([{"name": "tls-sni-cert-key", "value": "/a,/b"}])
    );
    assert!(said.contains("at a time: one, two.") && !said.contains("rm -rf"), "{said}");
    assert_eq!(world.run("withdraw"), [RECORD]);

    let stays = |world: &mut World| {
        world.refuses(PURGE, "The API still serves");
        assert!(!world.says("withdraw").contains("rm -rf"));
        assert_eq!(world.run("withdraw"), [""; 0]);
    };
    world.configure(json!({}));
    world.start_api_server("one", &[]);
    stays(&mut world);
    world.start_api_server("two", &[]);
    world.configure(extra_arguments(&[FLAG]));
    stays(&mut world);
    world.configure(json!({}));
    world.delete("Pod kube-system/kube-apiserver-two");
    world.refuses("withdraw", "whether the API server on two still needs");

    world.start_api_server("two", &[]);
    assert!(world.says("withdraw").contains("|| rm -rf /etc/kubernetes/pki/http01-proxy"));
    assert_eq!(world.run("withdraw"), [format!("delete {COPIER}")]);
    assert_eq!(world.run("withdraw"), [""; 0]);
    assert!(world.says("withdraw").contains("rm -rf"), "the last run may have been interrupted");
}

#[test]
fn a_purge_is_refused_while_one_node_serves_any_earlier_copy() {
    let world = World::kubeadm();
    let from = |ca: &Ca, years| Chain::from_pem(ca.issue(&[HOST], years)[0].as_bytes()).unwrap();
    let (own, other_ca) = (world.served[1].clone().unwrap(), Ca::new("another intermediate"));
    for (served, is_refused) in [
        (own.clone(), false),
        (from(&world.public_ca, [2028, 2031]), true),
        (from(&other_ca, [2028, 2031]), true),
        // It is newer than the Secret and from another CA, so someone has replaced ours.
        (from(&other_ca, [2030, 2031]), false),
    ] {
        let mut found = world.found(PURGE);
        found.control_plane.api_servers[1].handshakes =
            [(HOST, served), (SERVICE_NAME, own.clone())]
                .map(|(host, chain)| Handshake { host: host.into(), result: Ok(chain) })
                .into();
        assert_eq!(plan(&parse(PURGE), &found, true).is_err(), is_refused);
    }
}

#[test]
fn an_order_that_never_succeeded_is_purged_whatever_the_api_serves() {
    let mut world = World::kubeadm();
    world.served[0] = Ok(world.found(PURGE).chain().unwrap());
    world.delete("Secret kube-system/api-certificate");
    world.plan(PURGE).unwrap();
    world.put(
        "Certificate kube-system/api",
        json!({"status": {"notAfter": "2031-01-01T00:00:00Z"}}),
    );
    world.refuses(PURGE, "The API still serves");
}

#[test]
fn the_flag_that_an_earlier_release_printed_is_ours_too() {
    let mut world = World::kubeadm();
    let stem = "/etc/kubernetes/pki/api-acme";
    world.start_api_server("two", &[&format!("--tls-sni-cert-key={stem}.crt,{stem}.key:{HOST}")]);
    world.refuses(PURGE, "The API still serves");
    let said = world.says("withdraw");
    assert!(
        said.contains("at a time: two.") && said.contains(&format!("Delete {stem}.crt")),
        "{said}"
    );
}
