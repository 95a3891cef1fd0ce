//! Which entries of the kubeconfig lack the root of a certificate, and what each must be given.

use std::path::Path;

use model::{
    Chain, Der,
    decide::certificate::api_port,
    list,
    x509::{Distrust, fingerprint},
};
use proxy_common::settings::HostName;

use super::options::KubeconfigUpdate;
use crate::{Reading, Result, Step, connection::OTHER_ALGORITHM, fail, kubeconfig::Entry};

pub const HEADING: &str = "Keep the kubeconfig trusting the API";
pub const UNCHANGED: &str = "It needs no further CA.";
/// For those who are about to be asked whether the API's certificate shall change.
pub const FOR_OTHERS: &str = "`proxy-operator certificate trust --print` writes the CAs that they \
    need, so that they can be ready first. People can also run `proxy-operator certificate trust` \
    afterwards.";

/// Plans for each entry that calls one of `hosts` to trust its `next` certificate, whose root should
/// be a given one or else among `usual`. Refuses a change that was not asked for, or cannot be made.
pub fn plan(
    reading: &Reading,
    hosts: &[HostName],
    next: impl Fn(&Entry) -> Result<Option<Chain>>,
    usual: &[Der],
    options: &KubeconfigUpdate,
) -> Result<Step> {
    let is_at_stake = |entry: &&Entry| {
        hosts.iter().any(|host| host.as_str() == entry.server.name) && calls_api(reading, entry)
    };
    let mut updated = Vec::new();
    for entry in reading.workstation.entries.iter().filter(is_at_stake) {
        let Some(next) = next(entry)?.filter(|next| !trusts(reading, entry, next)) else {
            continue;
        };
        let (why, fix) = match (needed(reading, &next, usual), options.update_kubeconfig) {
            (Ok(roots), true) => {
                updated.push(with_roots(reading, entry, &roots)?);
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
        return Err(fail(format!("The kubeconfig's {entry} {cause}.{why}"), fix));
    }
    Ok(if updated.is_empty() { Step::Say(UNCHANGED.into()) } else { Step::EditKubeconfig(updated) })
}

/// Has each entry that this step edits remember what it gains, for [`take_back`].
pub fn remember_added(reading: &Reading, step: &mut Step) {
    let Step::EditKubeconfig(entries) = step else { return };
    for new in entries {
        let old = reading
            .workstation
            .entries
            .iter()
            .find(|old| (&old.file, &old.name) == (&new.file, &new.name));
        let had = old.and_then(|old| old.roots.clone()).unwrap_or_default();
        new.added
            .extend(new.roots.iter().flatten().filter(|root| !had.contains(root)).map(fingerprint));
    }
}

/// Once the API no longer serves our certificate, removes the roots that `serve` added for it.
pub fn take_back(reading: &Reading, options: &KubeconfigUpdate) -> Vec<Step> {
    let without_ours = |entry: &Entry| {
        let mut roots = entry.roots.clone().filter(|_| !entry.added.is_empty())?;
        roots.retain(|root| !entry.added.contains(&fingerprint(root)));
        let roots = (!roots.is_empty()).then_some(roots);
        let reduced = Entry { roots, added: Vec::new(), ..entry.clone() };
        // What the API serves now may be from the same CA.
        let served =
            reading.served(&entry.server.name).ok().filter(|_| calls_api(reading, entry))?;
        (trusts(reading, &reduced, served) || !trusts(reading, entry, served)).then_some(reduced)
    };
    let reduced = Vec::from_iter(reading.workstation.entries.iter().filter_map(without_ours));
    if reduced.is_empty() || reading.is_served() != Ok(false) {
        return Vec::new();
    }
    if options.update_kubeconfig {
        let what = "The roots that `serve` added to the kubeconfig are removed.";
        return vec![Step::Say(what.into()), Step::EditKubeconfig(reduced)];
    }
    vec![Step::Say(format!(
        "The kubeconfig's {} still trusts the roots that `serve` added. To remove them, run \
         `proxy-operator certificate withdraw --update-kubeconfig`.",
        list(&reduced)
    ))]
}

/// Another port may be another server's. It counts if its entry trusts what the API serves today.
fn calls_api(reading: &Reading, entry: &Entry) -> bool {
    [api_port(&reading.snapshot), reading.workstation.server.port].contains(&entry.server.port)
        || reading.served(&entry.server.name).is_ok_and(|today| trusts(reading, entry, today))
}

pub fn trusts(reading: &Reading, entry: &Entry, chain: &Chain) -> bool {
    chain.is_trusted_by(
        entry.roots.as_ref().unwrap_or(&reading.workstation.system_roots),
        reading.now(),
    )
}

/// What a client must list for `chain`, starting from the given roots or else from `usual`.
pub fn needed(reading: &Reading, chain: &Chain, usual: &[Der]) -> Result<Vec<Der>, Distrust> {
    let given = &reading.workstation.given_roots;
    chain.authorities(if given.is_empty() { usual } else { given }, reading.now())
}

/// The entry, with these roots added to its own.
pub fn with_roots(reading: &Reading, entry: &Entry, added: &[Der]) -> Result<Entry> {
    let mut roots = match &entry.roots {
        Some(listed) => listed.clone(),
        // Once it lists a CA it ignores the system's, so it must list today's too.
        None => {
            let present = reading.served(&entry.server.name)?;
            present
                .authorities(&reading.workstation.system_roots, reading.now())
                .unwrap_or_default()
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
