//! What `serve` and `withdraw` wait for on OpenShift, which restarts its API servers one by one.

use model::{Chain, NamedCertificate, Problem, list, sanitized};
use proxy_common::settings::HostName;

use super::{
    Progress::{self, Done, Pending},
    deleted,
};
use crate::{Reading, Result, fail, reading::PARKED};

pub fn served(reading: &Reading, hosts: &[HostName]) -> Result<Progress> {
    reading.our_entry().ok_or_else(|| undone("taken our entry out of"))?;
    let ours = reading.chain().ok_or_else(|| deleted(&reading.secret_title()))?;
    for host in hosts {
        let served = reading.served(host.as_str())?;
        if !ours.has_same_leaf(served) {
            return Ok(still_serves(host, served));
        }
    }
    rollout(reading, format!("The API serves the certificate for {}.", list(hosts)))
}

pub fn parked(reading: &Reading) -> Result<Progress> {
    if reading.our_entry().is_some() {
        return Err(undone("put our entry back into"));
    } else if reading.entries().iter().all(|entry| entry.secret() != reading.secret_name()) {
        return Err(undone("taken our parked entry out of"));
    }
    let ours = reading.chain().ok_or_else(|| deleted(&reading.secret_title()))?;
    if !ours.has_same_leaf(reading.served(PARKED)?) {
        return Ok(Pending("The API has yet to restart with our entry parked.".into()));
    }
    rollout(reading, "Every API server has our entry parked.".into())
}

pub fn withdrawn(reading: &Reading, secret: &str, hosts: &[HostName]) -> Result<Progress> {
    if reading.entries().iter().any(|entry| entry.secret() == secret) {
        return Err(undone("put our entry back into"));
    }
    let own = reading.served(&reading.own_name())?;
    for host in hosts {
        let served = reading.served(host.as_str())?;
        let is_back = match reading.successor(host.as_str()) {
            Some(next) => served.has_same_leaf(&next),
            None if reading.chain().is_some_and(|ours| ours.has_same_leaf(served)) => false,
            // The Secret may be gone or renewed, so differing from it proves too little.
            None => served.issuer() == own.issuer() || reading.api_name().as_ref() != Some(host),
        };
        if !is_back {
            return Ok(still_serves(host, served));
        }
    }
    // An API server from before the last change serves the entry that took our place, or ours.
    let parked = reading.served(PARKED)?;
    let mut secrets = reading.entries().iter().map(NamedCertificate::secret).chain([secret]);
    if secrets.any(|name| reading.chain_in(name).is_some_and(|chain| chain.has_same_leaf(parked))) {
        return Ok(Pending("The API has yet to restart without our entry.".into()));
    }
    rollout(reading, "The API no longer serves our certificate.".into())
}

/// Whether the rollout has ended, which a handshake with one API server cannot show. Call it only
/// once the API shows the change, as before that OpenShift may not have begun.
pub fn rollout(reading: &Reading, done: String) -> Result<Progress> {
    let operator = reading.api_server_operator.known()?.cloned().unwrap_or_default();
    let report = |type_, status: &str| {
        let condition =
            operator.status.conditions.get(type_).filter(|condition| condition.status == status)?;
        let message = sanitized(&condition.message);
        Some(format!("ClusterOperator kube-apiserver has {type_}={status}: {message}"))
    };
    let busy = report("Progressing", "True").or(report("Available", "False"));
    // That may have nothing to do with us, so it is no reason to wait.
    let degraded = report("Degraded", "True").map(|report| format!(" {report}"));
    Ok(busy.map_or(Done(done + &degraded.unwrap_or_default()), Pending))
}

fn still_serves(host: &HostName, chain: &Chain) -> Progress {
    Pending(format!("{host} still has a certificate from {}.", chain.issuer()))
}

fn undone(how: &str) -> Problem {
    let fix = "If a GitOps tool manages that object, make the change there. --dry-run prints it.";
    fail(format!("Someone has {how} APIServer/cluster."), fix)
}
