//! What a dry run prints.

use serde_json::{Value, json};

use super::{HOST, ORDER, World, title_of};

fn printed(world: &World, line: &str) -> Vec<Value> {
    let plan = world.plan(&format!("{line} --dry-run")).unwrap();
    plan.writes().iter().filter_map(|writes| Some(world.preview(writes)?.manifest())).collect()
}

#[test]
fn an_order_is_printed_before_the_kinds_exist_with_each_object_once() {
    let mut world = World::openshift();
    world.missing_kinds = vec!["HTTP01Proxy", "Certificate", "Issuer"];
    let objects = printed(&world, ORDER);
    let proxies = Vec::from_iter(objects.iter().filter(|object| object["kind"] == "HTTP01Proxy"));
    assert_eq!((objects.len(), proxies.len()), (6, 1));
    assert_eq!(proxies[0]["spec"]["account"]["issuer"]["name"], "api");
    assert_eq!(proxies[0]["spec"]["certificate"]["name"], "api");
}

#[test]
fn of_anothers_object_only_our_part_is_printed() {
    let entry = json!({"names": [HOST], "servingCertificate": {"name": "api-certificate"}});
    let mut ours = json!({
        "apiVersion": "config.openshift.io/v1",
        "kind": "APIServer",
        "metadata": {"name": "cluster", "annotations": {
            "argocd.argoproj.io/sync-options": "ServerSideApply=true,Prune=false,Delete=false",
            "kustomize.toolkit.fluxcd.io/prune": "disabled",
            "kustomize.toolkit.fluxcd.io/ssa": "merge",
        }},
        "spec": {"servingCerts": {"namedCertificates": [entry]}},
    });
    let theirs = json!({"metadata": {"resourceVersion": "7", "labels": {"a": "b"}}, "spec": {"encryption": {"type": "aescbc"}}});
    let serve = "serve --update-kubeconfig";
    for mut world in [World::ordered(), World::serving()] {
        world.put("APIServer cluster", theirs.clone());
        assert_eq!(printed(&world, serve)[2], ours);
    }

    let mut world = World::ordered();
    let applied = json!({"spec": {"encryption": {"type": "identity"}}}).to_string();
    let annotations = json!({"kubectl.kubernetes.io/last-applied-configuration": applied});
    world.put("APIServer cluster", json!({"metadata": {"annotations": annotations}}));
    world.put("APIServer cluster", theirs);
    ours["spec"]["encryption"] = json!({"type": "aescbc"});
    assert_eq!(printed(&world, serve)[2], ours, "`kubectl apply` would turn encryption off");
}

/// A second render takes the place of the first, so it must not lose what that one has set.
#[test]
fn of_an_adopted_object_all_that_order_decides_is_printed_each_time() {
    let mut world = World::ordered();
    let proxy = "HTTP01Proxy proxy/default";
    world.put(proxy, json!({"metadata": {"labels": null}, "spec": {"logLevel": "Debug"}}));
    let manifest = printed(&world, ORDER).into_iter().find(|object| title_of(object) == proxy);
    let spec = &manifest.unwrap()["spec"];
    for field in ["account", "certificate"] {
        assert!(
            spec[field].is_object() && spec[field] == world.get(proxy)["spec"][field],
            "{spec}"
        );
    }
    assert!(spec["logLevel"].is_null(), "{spec}");
}
