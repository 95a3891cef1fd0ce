//! What on this node keeps validations from passing, or could under a flood.

use strum::{IntoStaticStr, VariantArray};

use super::{DataPath, Loaded, unguarded};

pub struct Warning {
    pub kind: WarningKind,
    pub sentence: String,
}

/// The label of a warning's metric. docs/troubleshooting.md has a row for each.
#[derive(Clone, Copy, PartialEq, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum WarningKind {
    Unguarded,
    Vrf,
    Dnat,
    NoSynCookies,
    StrictConntrack,
    VlanStripped,
    NoSweep,
}

impl DataPath {
    pub fn warnings(&self) -> Vec<Warning> {
        let state = self.state.borrow();
        let (Loaded { placement, maps, .. }, mut warnings) = (&*state, Vec::new());
        let mut warn = |kind, sentence| warnings.push(Warning { kind, sentence });
        for sentence in unguarded::list(&state, &self.settings, &self.node) {
            warn(WarningKind::Unguarded, sentence);
        }
        for (vip, interface) in placement.vips.iter().filter(|(_, holder)| holder.is_in_vrf) {
            let sentence = format!(
                "{vip} on {} is in a VRF, which is unsupported: the agent listens and calls the \
                 ingress in the default VRF, so expect timeouts or 502s",
                interface.name
            );
            warn(WarningKind::Vrf, sentence);
        }
        for &vip in self.settings.api_vips.iter().filter(|&&vip| placement.holds(vip)) {
            let Some(caller) = maps.diverted_caller(vip) else { continue };
            let sentence = format!(
                "a DNAT rule, such as a pod's hostPort 80, forwards port 80 of {vip}: {caller} was \
                 answered by its target, which bypasses the agent and its challenge filter"
            );
            warn(WarningKind::Dnat, sentence);
        }
        if let Some(fault) = self.sweeper.fault() {
            warn(WarningKind::NoSweep, format!("callers can fill conntrack's table, as {fault}"));
        }
        if self.settings.sends_cookies() {
            warnings.extend(self.cookie_warning(&state));
        }
        warnings
    }

    /// The first thing that keeps a cookie from getting its caller through.
    fn cookie_warning(&self, Loaded { maps, .. }: &Loaded) -> Option<Warning> {
        let (kind, cause) = if let Some(cause) = self.cookies.obstacle() {
            (WarningKind::NoSynCookies, format!("the guard has no SYN cookies: {cause}"))
        } else if maps.was_vlan_stripped() {
            let cause = "the NIC strips VLAN tags, without which XDP can send no SYN cookie, and tc \
                         is not attached: turn that off with `ethtool -K NIC rxvlan off`";
            (WarningKind::VlanStripped, cause.to_owned())
        } else if self.cookies.is_conntrack_strict() {
            let cause = "net.netfilter.nf_conntrack_tcp_loose is 0 and a firewall may drop callers \
                         that return a SYN cookie as invalid: set it to 1, or use --no-syn-cookies";
            (WarningKind::StrictConntrack, cause.to_owned())
        } else {
            return None;
        };
        Some(Warning { kind, sentence: format!("a forged flood can stop validations, as {cause}") })
    }
}
