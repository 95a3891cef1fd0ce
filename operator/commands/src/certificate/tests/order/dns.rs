//! What `order` makes of the name's records and of the VIPs.

use model::PathResult;
use serde_json::json;

use super::{HOST, ORDER, World, order};
use crate::{Step, dns::Lookup};

fn resolve(world: &mut World, addresses: &[&str], others: &[&str]) {
    let unreached =
        |address: &&str| (address.parse().unwrap(), PathResult::Stranger { status: None });
    world.workstation.dns = vec![Lookup {
        host: HOST.parse().unwrap(),
        addresses: addresses.iter().map(|address| address.parse().unwrap()).collect(),
        others: others.iter().map(unreached).collect(),
    }];
}

#[test]
fn a_vip_that_works_is_dropped_last_and_not_while_dns_leads_to_it() {
    let (mut world, line) = (World::ordered(), order("--api-vip 192.0.2.9"));
    world.workstation.answering_vips = vec![[192, 0, 2, 1].into()];
    let vips = world.plan(&line).unwrap().into_steps().filter_map(|step| match step {
        Step::Write(write) => write.fields["spec"].get("apiVIPs").cloned(),
        _ => None,
    });
    assert_eq!(Vec::from_iter(vips), [json!(["192.0.2.9", "192.0.2.1"]), json!(["192.0.2.9"])]);
    resolve(&mut world, &["192.0.2.1"], &["192.0.2.1"]);
    world.workstation.dns[0].others[0].1 =
        PathResult::Agent(proxy_common::probe::PathCheck::AccountPending);
    world.refuses(&line, "192.0.2.1, is no API VIP");
}

#[test]
fn dns_is_judged_before_the_first_write_wherever_it_can_be() {
    let mut world = World::ordered();
    resolve(&mut world, &[], &[]);
    world.refuses(&order("--forward"), "does not resolve");

    resolve(&mut world, &["198.51.100.1"], &["198.51.100.1"]);
    assert!(world.plan(ORDER).unwrap().steps().any(|step| matches!(step, Step::CheckDns(_))));
    world.workstation.answering_vips = vec![[192, 0, 2, 1].into()];
    world.refuses(ORDER, "leads to no agent");
}

#[test]
fn lets_encrypt_needs_one_public_address() {
    let mut world = World::openshift();
    let private = [
        "10.0.0.1",
        "172.31.0.1",
        "192.168.1.1",
        "100.64.0.1",
        "127.0.0.1",
        "fd00::1",
        "fe80::1",
        "::ffff:10.0.0.1",
        "2001:db8::1",
    ];
    resolve(&mut world, &private, &[]);
    for server in ["letsencrypt", "https://acme-staging-v02.api.letsencrypt.org/directory"] {
        world.refuses(&format!("order --server {server}"), "calls no private address");
    }
    world.plan(ORDER).unwrap();
    for public in ["172.32.0.1", "100.128.0.1", "2a00::1"] {
        resolve(&mut world, &["10.0.0.1", public], &[]);
        world.plan("order --server letsencrypt").unwrap();
    }
}
