//! Where `order` takes the API VIP from.

use serde_json::json;

use super::{HOST, ORDER, World};
use crate::{
    Step,
    certificate::{plan, tests::parse},
    dns::Hint,
};

#[test]
fn the_vip_is_taken_only_where_everything_points_to_one_of_each_family() {
    let line = format!("{ORDER} --host {HOST}");
    for (endpoint, records, expected) in [
        ("192.0.2.1", "", Some(json!(["192.0.2.1"]))),
        ("", "192.0.2.1", Some(json!(["192.0.2.1"]))),
        ("192.0.2.1", "192.0.2.1 2001:db8::1", Some(json!(["192.0.2.1", "2001:db8::1"]))),
        ("192.0.2.1", "198.51.100.1", None),
        ("", "2001:db8::1 2001:db8::2", None),
        ("", "", None),
    ] {
        let mut reading = World::kubernetes().reading(&line);
        for (source, addresses) in [("the endpoint", endpoint), ("DNS", records)] {
            let addresses = addresses.split_whitespace().map(|text| text.parse().unwrap());
            let hint = Hint { source: source.into(), addresses: addresses.collect() };
            reading.workstation.vip_hints.extend((!hint.addresses.is_empty()).then_some(hint));
        }
        let plan = match plan(&parse(&line), &reading) {
            Ok(plan) => plan,
            Err(error) => {
                assert!(expected.is_none() && error.fix.contains("--api-vip"), "{error}");
                continue;
            }
        };
        let taken = plan.steps().find_map(|step| match step {
            Step::Write(write) => write.fields["spec"].get("apiVIPs").cloned(),
            _ => None,
        });
        assert_eq!(taken, expected);
        let source = if endpoint.is_empty() { "DNS" } else { "the endpoint" };
        assert!(plan.notes[0].contains(&format!("192.0.2.1 by {source}")));
    }
}

#[test]
fn serve_is_not_advised_once_the_api_servers_have_our_entry() {
    let advised = |world: World| super::super::said(&world.conclusion(ORDER)).contains("Next");
    assert!(advised(World::kubeadm()) && !advised(World::kubeadm_serving()));
}
