//! The agent on a bond under a VLAN, and on Open vSwitch above those, as OpenShift's nodes have them.

use anyhow::Result;
use proxy_lab::{
    Site,
    bpf::{self, XDP_PASS},
    lan::API_VIPS,
};
use serde_json::json;

use crate::{
    cookies::{FLOOD, SMALL_TOTAL, validate_until},
    guarded::{Guarded, modes},
};

/// Validates in each family until a validator has needed `counter`. All must pass.
fn validate_under_flood(guarded: &Guarded, counter: &str) -> Result<()> {
    let Guarded { site, agent, flooder, .. } = guarded;
    let validate = |vip| validate_until(site, agent, vip, counter);
    FLOOD.during(flooder, || API_VIPS.into_iter().try_for_each(validate)).map(drop)
}

/// Calm and then by cookie, in each mode. The guard's replies must come from `hook`.
fn each_mode_passes(mut guarded: Guarded, hook: &'static str, flags: &str) -> Result<Guarded> {
    for (mode, counter) in modes().iter().zip(["cookie_redeemed", &format!("{hook}_answered")]) {
        guarded = guarded.restart(hook, &format!("{flags} {mode} {SMALL_TOTAL}"))?;
        guarded.site.validate()?;
        validate_under_flood(&guarded, counter)?;
        assert!(guarded.count("cookie_sent")? > 0);
        assert_eq!(guarded.agent.status("/unguarded")?, json!([]));
        assert_eq!(guarded.agent.status("/warnings")?, json!([]));
    }
    Ok(guarded)
}

#[test]
#[ignore = "needs the 8021q and bonding modules: cargo xtask test --kernel 6.12"]
fn xdp_alone_sends_no_cookie_without_its_tag_and_says_so() -> Result<()> {
    let flags = format!("--steering socket --xdp-interface bond0 {SMALL_TOTAL}");
    let guarded = Guarded::on(Site::on_vlan()?, "xdp", &flags)?;
    let _port = bpf::on_switch_port(&guarded.site, XDP_PASS)?;
    validate_under_flood(&guarded, "reserve_drawn")?;
    assert_eq!(guarded.count("cookie_sent")?, 0);
    assert!(guarded.agent.status("/warnings/0")?.to_string().contains("rxvlan off"));

    // Between veths it is the sender that decides whether the tag is in the frame.
    guarded.site.lan.switch.run("ethtool -K port1 txvlan off")?;
    validate_under_flood(&guarded, "cookie_redeemed")?;
    assert_eq!(guarded.agent.status("/warnings")?, json!([]));
    Ok(())
}

#[test]
#[ignore = "needs the 8021q module: cargo xtask test --kernel 6.12"]
fn xdp_alone_sends_cookies_for_a_vip_beside_a_vlan() -> Result<()> {
    let guarded = Guarded::by("xdp", "")?;
    let vlan = "link add vlan9 link eth0 up type vlan id 9\nroute add default dev vlan9";
    guarded.site.node.feed("ip -batch -", vlan)?;
    each_mode_passes(guarded, "xdp", "--steering socket --xdp-interface eth0").map(drop)
}

mod with_tcx {
    use proxy_lab::{
        open_vswitch::{BRIDGE, ZONE},
        trunk::Nic,
    };

    use super::*;
    use crate::{
        answers::{an_answer_leaves_nothing, clients_are_answered},
        conntrack::{
            every_forged_packet_is_metered, no_caller_keeps_an_entry,
            no_entry_stays_after_the_link_was_down,
        },
        cookies::BY_COOKIE,
        guarded::account_mode,
        sweeper::{OFTEN, only_ours_are_deleted},
    };

    fn on_open_vswitch(nic: Nic) -> Result<Guarded> {
        Guarded::on(Site::on_open_vswitch(nic)?, "tc", "")
    }

    #[test]
    #[ignore = "needs the 8021q and bonding modules: cargo xtask test --kernel 6.12"]
    fn xdp_leaves_a_frame_whose_tag_was_stripped_to_tc() -> Result<()> {
        let guarded = Guarded::on(Site::on_vlan()?, "tc", "")?;
        let _port = bpf::on_switch_port(&guarded.site, XDP_PASS)?;
        let guarded = each_mode_passes(guarded, "tc", "--xdp-interface bond0")?;
        assert_eq!(guarded.agent.status("/hooks/xdp/0/attached")?, true);

        // With the VIPs elsewhere, only XDP on the bond's port says that callers come this way.
        for vip in API_VIPS {
            guarded.site.node.run(&format!("ip address add {vip} dev lo"))?;
        }
        guarded.site.node.feed(
            "ip -batch -",
            "address del 192.0.2.100/32 dev bond0.5\naddress del 2001:db8::100/128 dev bond0.5",
        )?;
        let guarded = guarded.restart("tc", "--xdp-interface eth0")?;
        assert_eq!(guarded.agent.status("/hooks/tc")?, json!(["bond0"]));
        Ok(())
    }

    #[test]
    #[ignore = "needs Open vSwitch: cargo xtask test --kernel 6.12"]
    fn on_open_vswitch_no_caller_keeps_an_entry_in_either_zone() -> Result<()> {
        let guarded = Guarded::on(Site::on_open_vswitch(Nic::Veth)?, "tc", SMALL_TOTAL)?;
        every_forged_packet_is_metered(&guarded)?;
        let guarded = guarded.restart("tc", &format!("{OFTEN} {BY_COOKIE}"))?;
        no_caller_keeps_an_entry(&guarded, true)?;
        let guarded = guarded.restart("tc", &format!("{OFTEN} {}", account_mode()))?;
        let entries = no_caller_keeps_an_entry(&guarded, false)?;
        let in_zone = entries.iter().filter(|entry| entry.line.contains(&format!("zone={ZONE}")));
        assert!(in_zone.count() >= 20, "Open vSwitch is not tracking: {entries:#?}");
        no_entry_stays_after_the_link_was_down(&guarded, BRIDGE)
    }

    #[test]
    #[ignore = "needs Open vSwitch: cargo xtask test --kernel 6.12"]
    fn on_open_vswitch_other_connections_keep_their_entries_in_both_zones() -> Result<()> {
        only_ours_are_deleted(Site::on_open_vswitch(Nic::Veth)?, "")
    }

    #[test]
    #[ignore = "needs Open vSwitch: cargo xtask test --kernel 6.12"]
    fn on_open_vswitch_tc_sends_cookies_and_answers_with_or_without_xdp_below() -> Result<()> {
        let guarded = on_open_vswitch(Nic::Veth)?;
        let _port = bpf::on_switch_port(&guarded.site, XDP_PASS)?;
        let guarded = each_mode_passes(guarded, "tc", "--xdp-interface bond0")?;
        let guarded = each_mode_passes(guarded, "tc", "")?;
        let guarded = clients_are_answered(guarded, "", API_VIPS[1])?;
        an_answer_leaves_nothing(
            &guarded.restart("tc", &format!("{BY_COOKIE} {}", account_mode()))?,
        )
    }

    #[test]
    #[ignore = "needs Open vSwitch and virtio NICs: cargo xtask test --kernel 6.12"]
    fn on_open_vswitch_xdp_replies_from_a_virtio_nic() -> Result<()> {
        let guarded =
            each_mode_passes(on_open_vswitch(Nic::Virtio)?, "xdp", "--xdp-interface eth0")?;
        each_mode_passes(guarded, "xdp", "--steering socket --xdp-interface bond0").map(drop)
    }
}
