//! What `serve` writes and prints.

use model::Handshake;
use serde_json::{Value, json};

use super::{COPIER, FLAG, HOST, SERVE, World, extra_arguments, extra_arguments_after, stored_by};
use crate::certificate::{
    Awaited, plan,
    tests::{RECORD, parse, said},
    wait::Progress,
};

#[test]
fn the_copier_needs_consent_once_and_then_follows_the_operators_image() {
    let mut world = World::kubeadm();
    assert!(world.plan("serve").unwrap().offer.unwrap().contains("on one, two"));
    assert!(world.says("serve").contains("now and after each renewal"));
    assert_eq!(world.run("serve"), [RECORD]);
    assert_eq!(world.run(SERVE), [format!("create {COPIER}")]);
    assert_eq!(world.run("serve"), [""; 0]);

    world.run_operator("registry.example.com/proxy:2");
    let plan = world.plan("serve").unwrap();
    assert!(plan.offer.is_none() && plan.questions().is_empty());
    assert_eq!(world.run("serve"), [format!("change {COPIER}")]);
    let pod = &world.get(COPIER)["spec"]["template"]["spec"];
    assert_eq!(pod["containers"][0]["image"], "registry.example.com/proxy:2");
}

#[test]
fn the_flag_is_not_printed_before_every_node_has_the_file() {
    let mut world = World::kubeadm();
    world.run(SERVE);
    for node in super::NODES {
        for line in ["serve --timeout 0", "serve --dry-run"] {
            assert!(!world.says(line).contains(FLAG));
        }
        world.run_copier(node, json!({"conditions": [{"type": "Ready", "status": "True"}]}));
    }
    assert!(world.says("serve --timeout 0").contains(FLAG));
    world.run_operator("registry.example.com/proxy:2");
    world.run("serve");
    let progress = Awaited::Copier.progress(&world.found("serve")).unwrap();
    assert!(matches!(progress, Progress::Pending(_)), "old pods must not count");

    // Unless the DaemonSet says that they are its own, as when a webhook has changed their image.
    let status = json!({"currentNumberScheduled": 2, "updatedNumberScheduled": 2});
    world.put(COPIER, json!({"status": status}));
    assert!(world.says("serve --timeout 0").contains(FLAG));
}

#[test]
fn what_stops_the_copier_is_named() {
    let stopped_by = |change: &dyn Fn(&mut World), words: &str| {
        let mut world = World::kubeadm();
        world.run(SERVE);
        world.put(COPIER, json!({"metadata": {"uid": "1"}}));
        change(&mut world);
        let said = match Awaited::Copier.progress(&world.found("serve")) {
            Ok(progress) => format!("{progress:?}"),
            Err(error) => format!("Error: {error}"),
        };
        assert!(said.contains(words), "{said}");
    };
    let waiting = |reason, log| {
        let (state, last) =
            (json!({"waiting": {"reason": reason}}), json!({"terminated": {"message": log}}));
        move |world: &mut World| {
            world.run_copier(
                "two",
                json!({"containerStatuses": [{"state": state, "lastState": last}]}),
            )
        }
    };
    stopped_by(
        &waiting("ImagePullBackOff", ""),
        "Error: Node two cannot pull the image registry.example.com/proxy:1",
    );
    stopped_by(
        &waiting("CrashLoopBackOff", "error: No space\u{1b}\n"),
        "keeps stopping (error: No space)",
    );
    stopped_by(&waiting("CrashLoopBackOff", "error: unrecognized subcommand"), "Upgrade the chart");
    stopped_by(&waiting("ContainerCreating", ""), "Pending");
    stopped_by(
        &|world| world.start_api_server("three", &[]),
        "Error: Node three has an API server",
    );

    let refuse = |world: &mut World, uid: &str, message: &str| {
        world
            .put("Event kube-system/a", json!({"involvedObject": {"uid": uid}, "message": message}))
    };
    let label = |world: &mut World, level: &str| {
        let labels = json!({"pod-security.kubernetes.io/enforce": level});
        world.put("Namespace kube-system", json!({"metadata": {"labels": labels}}))
    };
    stopped_by(&|world| refuse(world, "1", "violates PodSecurity"), "Error: Pod Security refuses");
    stopped_by(&|world| refuse(world, "0", "violates PodSecurity"), "Pending");
    stopped_by(&|world| refuse(world, "1", "exceeded quota"), "no copier yet. exceeded quota");
    let mended = |world: &mut World| {
        refuse(world, "1", "violates PodSecurity");
        label(world, "privileged");
    };
    stopped_by(&mended, "Pending");
    let mut world = World::kubeadm();
    label(&mut world, "baseline");
    world.refuses(SERVE, "Pod Security refuses the copier in namespace kube-system");
}

#[test]
fn the_printed_patch_adds_our_entry_in_each_form_and_keeps_the_rest() {
    let after = |fields: Value| {
        let mut world = World::kubeadm();
        world.configure(fields);
        extra_arguments_after(&world.says(SERVE))
    };
    let listed = |values: &[&str]| extra_arguments(values)["apiServer"]["extraArgs"].take();
    let (shop, earlier) =
        ("/a,/b:shop.example", format!("/etc/kubernetes/pki/api-acme.crt,/k:{HOST}"));
    assert_eq!(after(json!({"apiServer": null})), listed(&[FLAG]));
    assert_eq!(after(extra_arguments(&[&earlier, shop])), listed(&[shop, FLAG]));
    assert_eq!(
        after(json!({"certificatesDir": "/srv/our pki/"})),
        listed(&[&FLAG.replace("/etc/kubernetes/", "/srv/our ")])
    );
    let old_form =
        json!({"apiVersion": "kubeadm.k8s.io/v1beta3", "apiServer": {"extraArgs": {"v": "2"}}});
    assert_eq!(after(old_form), json!({"v": "2", "tls-sni-cert-key": FLAG}));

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
        extra_arguments_after(&steps).as_array().unwrap().split_last().unwrap().1,
        arguments.as_array().unwrap()
    );
    for value in typed {
        assert!(!stored_by(&steps).contains(&format!("value: {value}\n")), "{value}");
    }
}

#[test]
fn a_second_run_prints_only_what_is_left_and_how_to_call_the_api() {
    let mut world = World::kubeadm_serving();
    let said = world.says("serve --kubeconfig my.conf");
    assert!(!said.contains("kubectl -n") && !said.contains("kubeadm upgrade"), "{said}");
    assert!(said.contains("before it joins"));
    assert!(said.contains(
        "set-cluster api.example.com --server https://api.example.com:8443 --kubeconfig my.conf"
    ));
    assert!(said.contains("--user kubernetes-admin"));

    world.start_api_server("two", &[]);
    let said = world.says("serve");
    assert!(
        said.contains("Node two lacks the flag.") && said.contains("at a time: two."),
        "{said}"
    );
    world.start_api_server("two", &["--tls-sni-cert-key", FLAG]);
    world.configure(json!({}));
    let said = world.says("serve");
    assert!(said.contains("patch configmap") && !said.contains("kubeadm upgrade"), "{said}");
}

#[test]
fn each_node_is_described_by_what_it_serves() {
    let mut world = World::kubeadm_serving();
    let old = world.found("serve").chain().unwrap();
    assert!(world.says("serve").contains("Node one has the flag, and does not answer from here."));
    world.fill("api-certificate", &[HOST], [2030, 2032]);
    let mut found = world.found("serve");
    let answers = [found.chain().unwrap(), old];
    for (server, chain) in found.control_plane.api_servers.iter_mut().zip(answers) {
        server.handshakes = vec![Handshake { host: HOST.into(), result: Ok(chain) }];
    }
    let said = said(&plan(&parse("serve"), &found, false).unwrap());
    assert!(said.contains("Node one serves the certificate."), "{said}");
    let behind =
        "Node two has the flag, and still serves a certificate from CN=public that ends on 2031";
    assert!(said.contains(behind), "{said}");
}
