//! What `serve` writes and refuses.

use serde_json::json;

use super::{HOST, LIST, RECORD, Step, VALID, World};
use crate::Awaited;

const SERVE: &str = "serve --update-kubeconfig";

#[test]
fn our_entry_comes_and_goes_and_the_others_stay() {
    let mut world = World::ordered();
    let unnamed = json!({"servingCertificate": {"name": "unnamed"}, "future": true});
    let wildcard = json!({"names": ["*.example.com"], "servingCertificate": {"name": "wildcard"}});
    world.put(
        "APIServer cluster",
        json!({"spec": {"servingCerts": {"namedCertificates": [unnamed, wildcard]}}}),
    );
    let before = world.get("APIServer cluster")["spec"].clone();

    assert_eq!(world.run(SERVE), ["edit lab", LIST, RECORD]);
    assert_eq!(world.get("HTTP01Proxy proxy/default")["spec"]["apiServesCertificate"], true);
    let ours = json!({"names": [HOST], "servingCertificate": {"name": "api-certificate"}});
    assert_eq!(
        world.get("APIServer cluster")["spec"]["servingCerts"]["namedCertificates"],
        json!([unnamed, wildcard, ours])
    );
    assert_eq!(world.run("withdraw"), [RECORD, LIST]);
    assert_eq!(world.get("APIServer cluster")["spec"], before);
    assert!(world.get("HTTP01Proxy proxy/default")["spec"]["apiServesCertificate"].is_null());
}

#[test]
fn our_entry_takes_no_place_that_a_rollout_is_still_clearing() {
    let mut world = World::ordered();
    let status = json!({"status": {"conditions": [{"type": "Progressing", "status": "True"}]}});
    world.put("ClusterOperator kube-apiserver", status);
    world.refuses(&format!("{SERVE} --timeout 0"), "must first finish their rollout");
    let mut steps = world.plan(SERVE).unwrap().into_steps();
    let first = steps.find(|step| matches!(step, Step::Wait(_) | Step::Write(_)));
    assert!(matches!(first, Some(Step::Wait(Awaited::Idle))));
}

#[test]
fn a_second_run_changes_nothing() {
    let mut world = World::serving();
    world.list(&[("api-certificate", HOST), ("shop", "shop.example")]);
    assert_eq!(world.run("serve"), [""; 0]);
}

#[test]
fn a_rival_entry_or_a_full_list_is_refused() {
    let mut world = World::ordered();
    world.list(&[("old", "API.example.com.")]);
    world.refuses(SERVE, "already serves Secret old");
    world.list(&[("shop", "shop.example"); 10]);
    world.refuses(SERVE, "already has 10");
    world.list(&[("shop", "shop.example"); 9]);
    world.plan(SERVE).unwrap();
}

#[test]
fn a_secret_that_would_harm_the_api_is_refused() {
    World::openshift().refuses(SERVE, "There is no HTTP01Proxy");
    let (mut world, title) = (World::ordered(), "Secret openshift-config/api-certificate");
    let other_key = world.get(title)["data"]["tls.key"].clone();
    for (name, years, words) in [
        (HOST, [2028, 2029], "expired on 2029-01-01"),
        (HOST, [2031, 2032], "is not valid before"),
        ("shop.example", VALID, "does not cover api.example.com"),
        ("*.example.com", VALID, "without *.example.com"),
    ] {
        world.fill("api-certificate", &[name], years);
        world.refuses(SERVE, words);
    }
    for (data, words) in [
        (json!({"tls.key": other_key}), "key does not match"),
        (json!({"tls.key": null}), "unusable: in tls.key"),
        (json!({"tls.crt": ""}), "unusable: in tls.crt"),
    ] {
        world.fill("api-certificate", &[HOST], VALID);
        world.put(title, json!({"data": data}));
        world.refuses(SERVE, words);
    }
    world.delete(title);
    world.refuses(SERVE, "does not exist");
}

#[test]
fn the_kubeconfig_is_never_locked_out_and_only_a_missing_flag_is_advised() {
    let mut world = World::ordered();
    world.refuses("serve", "Fix: Add --update-kubeconfig, which");
    world.workstation.system_roots.clear();
    world.refuses("serve", "Fix: Add --update-kubeconfig, and give");
    world.refuses(SERVE, "Fix: Give that CA's root with --roots FILE.");
    world.workstation.given_roots = vec![world.own_ca.root()];
    world.refuses("serve --roots own.pem", "Fix: own.pem does not hold");
    world.workstation.entries[0].server.name = "192.0.2.1".into();
    assert_eq!(world.run("serve"), [LIST, RECORD]);
}

#[test]
fn it_does_not_wait_for_what_it_cannot_see() {
    let mut world = World::ordered();
    world.served = [(); 3].map(|()| Err("connection refused".into()));
    for waits in [true, false] {
        world.is_out_of_reach = !waits;
        assert_eq!(matches!(world.plan(SERVE).unwrap().steps().last(), Some(Step::Wait(_))), waits);
        assert_eq!(world.says(SERVE).contains("cannot be seen from here"), !waits);
    }
}
