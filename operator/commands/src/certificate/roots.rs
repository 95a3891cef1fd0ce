//! Which entries of the kubeconfig lack the root of a certificate, and what each must be given.

use std::path::Path;

use model::{Chain, Der, decide::certificate::api_port, x509::Distrust};
use proxy_common::settings::HostName;

use super::{Installation, KubeconfigUpdate, Step};
use crate::{Error, Result, connection::OTHER_ALGORITHM, kubeconfig::Entry};

pub const HEADING: &str = "Keep the kubeconfig trusting the API";
pub const UNCHANGED: &str = "It needs no change.";
/// For those who are about to be asked whether the API's certificate shall change.
pub const FOR_OTHERS: &str = "`proxy-operator certificate trust --print` writes the CAs that they \
    need, so that they can be ready first. People can also run `proxy-operator certificate trust` \
    afterwards.";

/// Plans for each entry that calls one of `hosts` to trust its `next` certificate, whose root should
/// be a given one or else among `usual`. Refuses a change that was not asked for, or cannot be made.
pub fn plan(
    found: &Installation,
    hosts: &[HostName],
    next: impl Fn(&Entry) -> Result<Option<Chain>>,
    usual: &[Der],
    options: &KubeconfigUpdate,
) -> Result<Step> {
    // Another port may be another server's. It counts if its entry trusts what the API serves today.
    let ports = [api_port(&found.snapshot()), found.workstation.server.port];
    let calls_api = |entry: &Entry| {
        ports.contains(&entry.server.port)
            || found.served(&entry.server.name).is_ok_and(|today| trusts(found, entry, today))
    };
    let is_at_stake = |entry: &&Entry| {
        hosts.iter().any(|host| host.as_str() == entry.server.name) && calls_api(entry)
    };
    let mut updated = Vec::new();
    for entry in found.workstation.entries.iter().filter(is_at_stake) {
        let Some(next) = next(entry)?.filter(|next| !trusts(found, entry, next)) else { continue };
        let (why, fix) = match (needed(found, &next, usual), options.update_kubeconfig) {
            (Ok(roots), true) => {
                updated.push(with_roots(found, entry, &roots)?);
                continue;
            }
            (Ok(_), false) => (None, "Add --update-kubeconfig, which adds that CA's root.".into()),
            (Err(Distrust::UnknownRoot), false) if options.roots.is_none() => {
                (None, "Add --update-kubeconfig, and give that CA's root with --roots FILE.".into())
            }
            (Err(why), _) => explain(why, options.roots.as_deref()),
        };
        let (from, why) = (next.issuer(), why.unwrap_or_default());
        let cause = format!("would stop trusting the API, whose next certificate is from {from}");
        return Err(Error::new(format!("The kubeconfig's {entry} {cause}.{why}"), fix));
    }
    Ok(if updated.is_empty() {
        Step::Tell(UNCHANGED.into())
    } else {
        Step::EditKubeconfig(updated)
    })
}

pub fn trusts(found: &Installation, entry: &Entry, chain: &Chain) -> bool {
    chain.is_trusted_by(entry.roots.as_ref().unwrap_or(&found.workstation.system_roots), found.now)
}

/// What a client must list for `chain`, starting from the given roots or else from `usual`.
pub fn needed(found: &Installation, chain: &Chain, usual: &[Der]) -> Result<Vec<Der>, Distrust> {
    let given = &found.workstation.given_roots;
    chain.authorities(if given.is_empty() { usual } else { given }, found.now)
}

/// The entry, with these roots added to its own.
pub fn with_roots(found: &Installation, entry: &Entry, added: &[Der]) -> Result<Entry> {
    let mut roots = match &entry.roots {
        Some(listed) => listed.clone(),
        // Once it lists a CA it ignores the system's, so it must list today's too.
        None => {
            let present = found.served(&entry.server.name)?;
            present.authorities(&found.workstation.system_roots, found.now).unwrap_or_default()
        }
    };
    add(&mut roots, added);
    Ok(Entry { roots: Some(roots), ..entry.clone() })
}

pub fn add(roots: &mut Vec<Der>, added: &[Der]) {
    for root in added {
        roots.extend((!roots.contains(root)).then(|| root.clone()));
    }
}

/// A further sentence, unless the root is merely unknown, and the fix. `file` is from --roots.
pub fn explain(why: Distrust, file: Option<&Path>) -> (Option<String>, String) {
    let fix = match (&why, file.map(Path::display)) {
        (Distrust::Algorithm(_), _) => OTHER_ALGORITHM.into(),
        (Distrust::OutOfDate, _) => "Check this machine's clock, or have it renewed.".into(),
        (_, Some(file)) => format!("{file} does not hold that CA's root. Give one that does."),
        (_, None) => "Give that CA's root with --roots FILE.".into(),
    };
    ((why != Distrust::UnknownRoot).then(|| format!(" That certificate {why}.")), fix)
}
