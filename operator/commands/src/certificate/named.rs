//! The list of named certificates in `APIServer/cluster`, in which one entry is ours.
//!
//! OpenShift names each certificate's file by its place in that list. A running API server reloads
//! a file at once, and keeps the names that it had for it until its restart. So no entry may move to
//! a place that is still served for a name in use. Ours is first parked under a name that nobody
//! calls, and after that rollout the last entry takes its place.

use cluster::Query;
use model::{ApiServer, NamedCertificate, SecretName, is_host, sanitized, secret, strings};
use proxy_common::settings::HostName;
use serde_json::json;

use crate::{Awaited, Plan, Reading, Result, Step, Write, fail, reading::PARKED};

/// The API server's operator serves no more, although the CRD takes 32.
const MAX_ENTRIES: usize = 10;

pub fn add(reading: &Reading, hosts: &[HostName]) -> Result<Write> {
    if let Some((secret, host)) = rivals(reading, hosts).first() {
        let cause = format!("APIServer/cluster already serves Secret {secret} for {host}.");
        let fix = "Remove that name with `oc edit apiserver cluster`, once your kubeconfig trusts \
                   the cluster's own CA.";
        return Err(fail(cause, fix));
    }
    if reading.other_entries().count() >= MAX_ENTRIES {
        let cause = format!("APIServer/cluster already has {MAX_ENTRIES} entries, its limit.");
        return Err(fail(cause, "Remove one with `oc edit apiserver cluster`."));
    }
    let (names, name) = (strings(hosts), reading.secret_name().to_owned());
    let mut entries = reading.entries().to_vec();
    // An entry keeps its place, because any change of the list restarts the API servers.
    match entries.iter_mut().find(|entry| entry.secret() == name) {
        Some(entry) => entry.names = names,
        None => entries.push(NamedCertificate {
            names,
            serving_certificate: SecretName { name },
            ..Default::default()
        }),
    }
    Ok(replace(reading.entries(), &entries))
}

/// How our entry leaves the list.
pub enum Removal {
    /// It is the last, so nothing moves.
    Direct(Write),
    /// `park` changes nothing if it is parked already. `finish` is `None` if the last entry cannot
    /// take its place, as it would then win a name from an entry that now comes before it.
    Parked { park: Write, finish: Option<Box<Write>> },
    /// An API server cannot start with an entry whose Secret is unusable, even a parked one.
    Forced(Write),
}

/// `None` if our Secret is not listed.
pub fn remove(reading: &Reading) -> Option<Removal> {
    let is_ours = |entry: &NamedCertificate| entry.secret() == reading.secret_name();
    let (mut parked, mut rest) = (reading.entries().to_vec(), reading.entries().to_vec());
    let ours = rest.iter().rposition(is_ours)?;
    let keeps_precedence = rest[ours + 1..].split_last().is_none_or(|(last, overtaken)| {
        !overtaken.iter().any(|entry| are_rivals(reading, entry, last))
    });
    if keeps_precedence {
        rest.swap_remove(ours);
    }
    // Someone may have listed our Secret twice.
    rest.retain(|entry| !is_ours(entry));
    if reading.entries()[..rest.len()].iter().all(|entry| !is_ours(entry)) {
        return Some(Removal::Direct(replace(reading.entries(), &rest)));
    } else if reading
        .secret(reading.secret_name())
        .is_none_or(|ours| secret::loadable(ours).is_err())
    {
        return Some(Removal::Forced(replace(reading.entries(), &rest)));
    }
    parked
        .iter_mut()
        .filter(|entry| is_ours(entry))
        .for_each(|entry| entry.names = strings([PARKED]));
    let is_safe = keeps_precedence && rest.len() + 1 == parked.len();
    let finish = is_safe.then(|| Box::new(replace(&parked, &rest)));
    Some(Removal::Parked { park: replace(reading.entries(), &parked), finish })
}

/// Whether their order decides who gets a name. A listed name wins over a certificate's own,
/// wherever they stand.
fn are_rivals(reading: &Reading, a: &NamedCertificate, b: &NamedCertificate) -> bool {
    let names = |entry: &NamedCertificate| match entry.names.is_empty() {
        true => Some(reading.chain_in(entry.secret())?.names()),
        false => Some(entry.names.clone()),
    };
    let share_one = |(a, b): (Vec<String>, Vec<String>)| {
        a.iter().any(|name| b.iter().any(|other| name.eq_ignore_ascii_case(other)))
    };
    a.names.is_empty() == b.names.is_empty() && names(a).zip(names(b)).is_none_or(share_one)
}

/// The other Secrets that are listed for one of the hosts. A wildcard does not count, as an exact
/// name wins over it.
pub fn rivals(reading: &Reading, hosts: &[HostName]) -> Vec<(String, HostName)> {
    let rival = |entry: &NamedCertificate| {
        let host = hosts.iter().find(|host| entry.names.iter().any(|name| is_host(name, host)))?;
        Some((sanitized(entry.secret()), host.clone()))
    };
    reading.other_entries().filter_map(rival).collect()
}

fn replace(old: &[NamedCertificate], new: &[NamedCertificate]) -> Write {
    let spec = json!({"servingCerts": {"namedCertificates": (!new.is_empty()).then_some(new)}});
    let write = Write::new(Query::<ApiServer>::named("cluster"), json!({"spec": spec}));
    write.replacing("/spec/servingCerts/namedCertificates", json!(old))
}

/// Waits for OpenShift to restart the API servers, if their certificates can be seen from here.
pub fn await_rollout(reading: &Reading, awaited: Awaited, plan: &mut Plan) {
    let step = match &reading.no_handshakes {
        Some(why) if reading.is_out_of_reach() => {
            Step::Say(format!("{} See `oc get clusteroperator kube-apiserver`.", why.cause))
        }
        _ => Step::Wait(awaited),
    };
    plan.part("Wait while the API servers restart, one by one", [step]);
}
