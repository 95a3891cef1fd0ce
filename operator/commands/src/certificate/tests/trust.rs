//! Which entries are given which CAs, by `trust` and by the commands that change the certificate.

use model::{Chain, Der, x509};

use super::{Ca, HOST, LIST, RECORD, VALID, World, entry, said};

const TRUST: &str = "trust --yes --roots roots.pem";

fn roots(world: &World, index: usize) -> Vec<Der> {
    world.workstation.entries[index].roots.clone().unwrap_or_default()
}

/// A colleague's, whose kubeconfig has only the cluster's own CA.
fn locked_out() -> World {
    let mut world = World::serving();
    world.workstation.entries[0].roots = Some(vec![world.own_ca.root()]);
    world.workstation.given_roots = vec![world.public_ca.root()];
    world.objects.clear();
    world
}

#[test]
fn each_entry_that_would_be_locked_out_is_updated_and_no_other() {
    let mut world = World::ordered();
    let [own, public] = [&world.own_ca, &world.public_ca].map(|ca| [ca.root()]);
    world.workstation.entries.extend([
        entry("copy", HOST, &own),
        entry("public", HOST, &public),
        entry("system", HOST, &[]),
        entry("internal", "api-int.example.com", &own),
    ]);
    assert_eq!(world.run("serve --update-kubeconfig"), ["edit lab", "edit copy", LIST, RECORD]);
    assert_eq!(roots(&world, 1), [own.clone(), public.clone()].concat());

    world.served[0] = Ok(world.reading("serve").chain().unwrap());
    world.workstation.given_roots = own.to_vec();
    world.refuses("withdraw", "cluster public in");
    assert_eq!(
        world.run("withdraw --update-kubeconfig"),
        ["edit public", "edit system", RECORD, LIST]
    );
    assert_eq!(roots(&world, 3), [public, own].concat());
}

#[test]
fn trust_shows_what_it_adds_and_spares_another_server_of_that_name() {
    let mut world = locked_out();
    let mut other = entry("other", HOST, &[world.own_ca.root()]);
    other.server.port = 443;
    world.workstation.entries.push(other);
    assert!(world.says(TRUST).contains(":\nCN=public\n  SHA-256 "));
    assert_eq!(world.run(TRUST), ["edit lab"]);
    assert_eq!(world.says(TRUST), "It needs no further CA.");
}

#[test]
fn trust_refuses_what_does_not_verify() {
    let mut world = locked_out();
    world.refuses("trust --yes", "--yes needs --roots");
    let issue = |ca: &Ca, name, years| Chain::from_pem(ca.issue(&[name], years)[0].as_bytes());
    for (chain, words) in [
        (issue(&world.public_ca, "shop.example", VALID), "is not for api.example.com"),
        (issue(&world.public_ca, HOST, [2028, 2029]), "has expired"),
        (issue(&Ca::new("stranger"), HOST, VALID), "whose root is CN=stranger.\n"),
        (issue(&Ca::new("public"), HOST, VALID), "does not verify"),
    ] {
        world.served[0] = Ok(chain.unwrap());
        world.refuses(TRUST, words);
    }
    world.workstation.entries.clear();
    world.refuses(TRUST, "does not verify");
}

#[test]
fn the_printed_bundle_has_both_cas_or_is_refused() {
    let (mut before, mut after) = (World::ordered(), locked_out());
    for world in [&before, &after] {
        let printed = x509::certificates(world.says("trust --print").as_bytes());
        assert_eq!(printed.unwrap(), [world.own_ca.root(), world.public_ca.root()]);
    }
    before.objects.clear();
    before.refuses("trust --print", "ours cannot be read");
    after.workstation.entries.clear();
    after.refuses("trust --print", "lacks the cluster's own CA, CN=own");
}

#[test]
fn the_printed_bundle_has_no_root_of_a_proxy_or_of_an_expired_certificate() {
    let (mut world, proxy) = (World::ordered(), Ca::new("proxy"));
    let printed =
        |world: &World| x509::certificates(world.says("trust --print --roots a.pem").as_bytes());
    world.served[0] = Ok(Chain::from_pem(proxy.issue(&[HOST], VALID)[0].as_bytes()).unwrap());
    world.workstation.system_roots.push(proxy.root());
    world.workstation.given_roots = vec![world.public_ca.root()];
    assert_eq!(printed(&world).unwrap(), [world.own_ca.root(), world.public_ca.root()]);
    world.fill("api-certificate", &[HOST], [2028, 2029]);
    assert_eq!(printed(&world).unwrap(), [world.own_ca.root()]);
}

#[test]
fn serve_updates_a_forwarded_port_and_spares_another_server_of_that_name() {
    let mut world = World::ordered();
    for (name, ca) in [("forwarded", &world.own_ca), ("other", &Ca::new("other"))] {
        world.workstation.entries.push_mut(entry(name, HOST, &[ca.root()])).server.port = 8443;
    }
    assert_eq!(
        world.run("serve --update-kubeconfig"),
        ["edit lab", "edit forwarded", LIST, RECORD]
    );
}

#[test]
fn withdraw_takes_no_public_chain_for_the_clusters_own() {
    let (mut world, stranger) = (World::serving(), Ca::new("stranger"));
    world.workstation.system_roots.push(stranger.root());
    let replayed = stranger.issue(&["shop.example"], VALID);
    world.served[1] = Ok(Chain::from_pem(replayed[0].as_bytes()).unwrap());
    world.refuses("withdraw --update-kubeconfig", "next certificate is from CN=stranger");
}

#[test]
fn withdraw_takes_back_the_roots_that_serve_added_and_no_other() {
    let mut world = World::ordered();
    let [own, public] = [&world.own_ca, &world.public_ca].map(Ca::root);
    world.workstation.entries.push(entry("theirs", HOST, &[own.clone(), public.clone()]));
    world.run("serve --update-kubeconfig");
    world.served[0] = Ok(world.reading("serve").chain().unwrap());
    world.run("withdraw");
    assert!(
        world.conclusion("withdraw --update-kubeconfig").closing.is_empty(),
        "it is still served"
    );

    world.served[0] = world.served[1].clone();
    assert!(said(&world.conclusion("withdraw")).contains("withdraw --update-kubeconfig"));
    let steps = world.conclusion("withdraw --update-kubeconfig").into_steps();
    assert_eq!(Vec::from_iter(steps.flat_map(|step| world.take(step))), ["edit lab"]);
    assert_eq!([roots(&world, 0), roots(&world, 1)], [vec![own.clone()], vec![own, public]]);
}
