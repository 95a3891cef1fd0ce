//! Keeps tc on the interfaces by which an API VIP's callers arrive, and XDP on those that were named.

use std::{collections::BTreeMap, io, mem};

use aya::programs::{sk_lookup::SkLookupLink, tc::SchedClassifierLink, xdp::XdpLink};
use rustix::io::Errno;
use tracing::{info, warn};

use super::{
    maps::Maps,
    placement::{Placement, tags_on_the_way},
    programs::Programs,
};
use crate::node::{Interface, Node};

/// A link, or why there is none. Dropping a link detaches its program.
pub type Attachment<Link> = Result<Link, String>;

#[derive(Default)]
pub struct Hooks {
    pub lookup: Option<SkLookupLink>,
    /// By interface index, which a new interface of an old name does not share.
    pub tc: BTreeMap<u32, Attachment<[SchedClassifierLink; 2]>>,
    pub xdp: BTreeMap<u32, Attachment<XdpLink>>,
}

impl Hooks {
    pub fn place_tc(&mut self, programs: &mut Programs, maps: &mut Maps, placement: &Placement) {
        place("tc", &mut self.tc, placement.entrances.values(), |interface| {
            // A caller that came before tc did says nothing about the interface now.
            programs.attach_tc(interface).inspect(|_| maps.forget_unseen_caller(interface.index))
        });
    }

    pub fn place_xdp(&mut self, programs: &mut Programs, placement: &Placement) {
        let wanted = placement.xdp.iter().filter_map(|(_, interface)| interface.as_ref());
        place("XDP", &mut self.xdp, wanted, |interface| programs.attach_xdp(interface));
    }

    pub fn has_tc(&self, interface: &Interface) -> bool {
        self.tc.get(&interface.index).is_some_and(Result::is_ok)
    }

    pub fn has_any_tc(&self) -> bool {
        self.tc.values().any(Result::is_ok)
    }

    /// Whether XDP is on `interface`, or on one that its frames come from.
    pub fn has_xdp_under(&self, interface: &Interface, placement: &Placement, node: &Node) -> bool {
        let stack = node.with_parents(interface).unwrap_or_default();
        placement.above_xdp.iter().any(|(index, uppers)| {
            self.xdp.get(index).is_some_and(Result::is_ok)
                && tags_on_the_way(uppers, &stack).is_some()
        })
    }

    pub fn are_all_attached(&self) -> bool {
        self.tc.values().all(Result::is_ok) && self.xdp.values().all(Result::is_ok)
    }
}

/// Attaches to each wanted interface, and detaches from the rest.
fn place<'a, Link>(
    program: &str,
    hooks: &mut BTreeMap<u32, Attachment<Link>>,
    wanted: impl Iterator<Item = &'a Interface>,
    mut attach: impl FnMut(&Interface) -> io::Result<Link>,
) {
    let mut before = mem::take(hooks);
    for interface in wanted {
        // Tried even with a link in hand, which dies unannounced if its interface is deleted.
        hooks.entry(interface.index).or_insert_with(|| {
            match (before.remove(&interface.index), attach(interface)) {
                (_, Ok(link)) => {
                    info!(interface = interface.name, "attached {program}");
                    Ok(link)
                }
                (Some(Ok(link)), Err(_)) => Ok(link),
                (last, Err(error)) => {
                    let reason = explain(&error);
                    if last.and_then(Result::err).as_ref() != Some(&reason) {
                        warn!(
                            interface = interface.name,
                            reason, "cannot attach {program}, and will keep trying"
                        );
                    }
                    Err(reason)
                }
            }
        });
    }
}

fn explain(error: &io::Error) -> String {
    match Errno::from_io_error(error) {
        Some(Errno::BUSY | Errno::EXIST) => "another program has the hook".to_owned(),
        Some(Errno::OPNOTSUPP) => "the driver has no native support".to_owned(),
        _ => error.to_string(),
    }
}
