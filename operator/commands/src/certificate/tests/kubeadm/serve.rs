//! What `serve` writes, waits for and prints.

use serde_json::{Value, json};

use super::{
    COPIER, DIRECT_FLAG, FLAG, HOST, ORDER, SERVE, SLOT, VALID, World, extra_arguments,
    section_after, stored_by,
};
use crate::{Reading, Step, certificate::tests::RECORD, wait::Progress};

/// What each wait of `serve` says of `found`.
fn progress(world: &World, reading: &Reading) -> Vec<Progress> {
    let steps = world.plan(SERVE).unwrap().into_steps();
    let waits = steps.filter_map(|step| match step {
        Step::Wait(awaited) => Some(awaited.progress(reading).unwrap()),
        _ => None,
    });
    waits.collect()
}

fn grant(verb: &str, namespace: &str, kinds: [&str; 3]) -> Vec<String> {
    kinds.map(|kind| format!("{verb} {kind} {namespace}/http01-proxy-copier")).into()
}

#[test]
fn with_consent_the_operator_is_given_one_daemon_set_and_what_it_mounts() {
    let mut world = World::kubeadm();
    assert!(world.plan("serve").unwrap().questions.concat().contains("on one, two"));
    let mut writes = grant("create", "kube-system", ["Role", "RoleBinding", "ConfigMap"]);
    writes.push(RECORD.into());
    assert_eq!(world.run(SERVE), writes);
    assert_eq!(
        world.get("ConfigMap kube-system/http01-proxy-copier")["data"],
        json!({"certificatesDir": "/etc/kubernetes/pki", "secret": "api-certificate", "hosts": HOST})
    );
    for rule in world.get("Role kube-system/http01-proxy-copier")["rules"].as_array().unwrap() {
        assert_eq!(rule["resourceNames"], json!(["http01-proxy-copier"]));
        assert!(rule["apiGroups"][0].is_string(), "{rule}");
    }
    assert!(world.plan("serve").unwrap().questions.is_empty());
    assert_eq!(world.run("serve"), [""; 0]);
}

#[test]
fn it_waits_for_the_copier_and_for_each_api_server_that_has_our_entry() {
    let mut world = World::kubeadm_serving();
    let old = world.reading(SERVE).chain().unwrap();
    world.fill("api-certificate", &[HOST], [2030, 2032]);
    let new = world.reading(SERVE).chain().unwrap();
    let says = |world: &World, answers, words: &str| {
        let said = format!("{:?}", progress(world, &world.answering(SERVE, answers)));
        assert!(said.contains(words), "{said}");
    };
    says(
        &world,
        [Some(&new), Some(&old)],
        "Pending(\"Node two still serves a certificate from CN=public",
    );
    says(
        &world,
        [Some(&new), None],
        "one serves the certificate. Node two has our entry, and does not answer",
    );
    world.start_api_server("two", &[]);
    says(&world, [Some(&new), Some(&old)], "Node two lacks our entry.");
    world.put(COPIER, json!({"status": {"numberReady": 1}}));
    says(&world, [None, None], "Pending(\"1 of 2 copiers");
    world.delete(COPIER);
    says(&world, [None, None], "Pending(\"The operator has not started");
}

#[test]
fn the_copier_of_an_earlier_namespace_is_gone_before_the_next_may_start() {
    let mut world = World::kubeadm_serving();
    let mut imitation = world.get(COPIER).clone();
    (imitation["metadata"], imitation["status"]) = (json!({}), json!({}));
    world.put("DaemonSet tenant/http01-proxy-copier", imitation);
    world.namespace = "certs";
    world.run(&format!("{ORDER} --certificate-namespace certs --yes"));
    world.fill("api-certificate", &[HOST], VALID);

    let steps = Vec::from_iter(world.plan(SERVE).unwrap().into_steps());
    let first = |is_it: fn(&Step) -> bool| steps.iter().position(is_it).unwrap();
    assert!(
        first(|step| matches!(step, Step::Wait(_))) < first(|step| matches!(step, Step::Write(_)))
    );
    let mut writes = grant("delete", "kube-system", ["ConfigMap", "RoleBinding", "Role"]);
    writes.push(format!("delete {COPIER}"));
    writes.extend(grant("create", "certs", ["Role", "RoleBinding", "ConfigMap"]));
    assert_eq!(world.run(SERVE), writes);
    let stopping = Progress::Pending("The copier is stopping.".into());
    assert_eq!(progress(&world, &world.reading(SERVE))[0], stopping);
}

#[test]
fn the_printed_patch_adds_our_entry_in_each_form_and_keeps_the_rest() {
    let after = |fields: Value| {
        let mut world = World::kubeadm();
        world.configure(fields);
        section_after(&world.says(SERVE))["extraArgs"].take()
    };
    let listed = |values: &[&str]| extra_arguments(values)["apiServer"]["extraArgs"].take();
    let shop = "/a,/b:shop.example";
    assert_eq!(after(json!({"apiServer": null})), listed(&[FLAG]));
    assert_eq!(after(extra_arguments(&[DIRECT_FLAG, shop])), listed(&[shop, FLAG]));
    assert_eq!(
        after(json!({"certificatesDir": "/srv/our pki/"})),
        listed(&[&FLAG.replace("/etc/kubernetes/", "/srv/our ")])
    );
    let old_form =
        json!({"apiVersion": "kubeadm.k8s.io/v1beta3", "apiServer": {"extraArgs": {"v": "2"}}});
    assert_eq!(after(old_form), json!({"v": "2", "tls-sni-cert-key": FLAG}));

    let theirs = json!({"name": "audit", "hostPath": "/a", "mountPath": "/b"});
    let ours = json!({
        "name": "http01-proxy", "hostPath": SLOT, "mountPath": "/http01-proxy",
        "readOnly": true, "pathType": "DirectoryOrCreate",
    });
    let mut world = World::kubeadm();
    world.configure(json!({"apiServer": {"extraVolumes": [theirs]}}));
    assert_eq!(section_after(&world.says(SERVE))["extraVolumes"], json!([theirs, ours]));

    // kubeadm reads YAML 1.1, in which these are no strings unless they are quoted.
    let (typed, odd) = (
        ["on", "No", "y", "true", "010", "1e3", "1_000", "null", "~"],
        ["it's $(id) `id` !!", "a\nb", ""],
    );
    let arguments =
        Value::from_iter(typed.iter().chain(&odd).map(|it| json!({"name": "x", "value": it})));
    let mut world = World::kubeadm();
    world.configure(json!({"apiServer": {"extraArgs": arguments}}));
    let steps = world.says(SERVE);
    assert_eq!(
        section_after(&steps)["extraArgs"].as_array().unwrap().split_last().unwrap().1,
        arguments.as_array().unwrap()
    );
    for value in typed {
        assert!(!stored_by(&steps).contains(&format!("value: {value}\n")), "{value}");
    }
}

#[test]
fn the_manual_has_the_entry_that_is_printed() {
    let manual = include_str!("../../../../../../docs/kubeadm.md");
    let manual = manual.replace("api.cluster.example", HOST);
    for dir in ["/etc/kubernetes/pki", "/etc/kubernetes/ssl"] {
        let mut world = World::kubeadm();
        world.configure(json!({"certificatesDir": dir}));
        let section = section_after(&world.says(SERVE));
        for value in [&section["extraArgs"][0]["value"], &section["extraVolumes"][0]["hostPath"]] {
            assert!(manual.contains(&format!(": {}", value.as_str().unwrap())), "{value}");
        }
    }
}

#[test]
fn a_second_run_prints_only_what_is_left_and_how_to_call_the_api() {
    let mut world = World::kubeadm_serving();
    let said = world.says("serve --kubeconfig my.conf");
    assert!(!said.contains("kubectl -n") && !said.contains("kubeadm upgrade"), "{said}");
    assert!(said.contains(
        "set-cluster api.example.com --server https://api.example.com:6443 --kubeconfig my.conf"
    ));
    assert!(said.contains("--user kubernetes-admin"));

    world.start_api_server("two", &[]);
    assert!(world.says("serve").contains("at a time: two."));
    world.start_api_server("two", &["--tls-sni-cert-key", FLAG]);
    world.configure(json!({}));
    let said = world.says("serve --context prod");
    assert!(
        said.contains("kubeadm-config --context prod") && !said.contains("kubeadm upgrade"),
        "{said}"
    );
}

#[test]
fn the_port_is_the_endpoints_even_if_that_is_an_address() {
    for endpoint in ["192.0.2.1:8443", "[2001:db8::1]:8443", " nodes.example.com:8443 "] {
        let mut world = World::kubeadm_serving();
        let mut fields = extra_arguments(&[FLAG]);
        fields["controlPlaneEndpoint"] = endpoint.into();
        world.configure(fields);
        assert!(world.says(SERVE).contains("https://api.example.com:8443"), "{endpoint}");
        for line in [SERVE, ORDER] {
            world.put("HTTP01Proxy proxy/default", json!({"spec": {"apiPort": null}}));
            world.run(line);
            assert_eq!(world.get("HTTP01Proxy proxy/default")["spec"]["apiPort"], 8443, "{line}");
        }
    }
}
