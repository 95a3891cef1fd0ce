//! `certificate trust`: gives a client the CAs that it needs, with no right in the cluster.

use k8s_openapi::ByteString;
use model::{Chain, Der, list, sanitized, strings, x509::describe};

use super::{options::Trust, roots};
use crate::{
    Plan, Reading, Result, Step,
    connection::usual_internal_name,
    fail,
    kubeconfig::{Entry, edit::bundle},
};

pub fn plan(reading: &Reading, options: &Trust) -> Result<Plan> {
    let (workstation, name) = (&reading.workstation, &reading.workstation.server.name);
    if options.print {
        return print(reading, options);
    } else if options.common.yes && options.roots.is_none() {
        let cause = "--yes needs --roots, as this system may trust a proxy that inspects TLS.";
        return Err(fail(cause, "Give the CA's root with --roots FILE, or leave out --yes."));
    }
    let chain = presented(reading)?;
    let entries = workstation.entries.iter().filter(|entry| entry.server == workstation.server);
    let (trusting, locked_out): (Vec<_>, Vec<_>) =
        entries.partition(|entry| roots::trusts(reading, entry, chain));

    let (mut plan, mut step) = (Plan::default(), Step::Say(roots::UNCHANGED.into()));
    // Where every entry skips verification, the chain must verify all the same.
    if !locked_out.is_empty() || trusting.is_empty() {
        let added = needed(reading, chain, options)?;
        let update = |entry: &&Entry| roots::with_roots(reading, entry, &added);
        if !locked_out.is_empty() {
            let question = format!("These CAs will be trusted by {}:", list(&locked_out));
            plan.questions.push(format!("{question}\n{}", describe_all(&added)));
            step = Step::EditKubeconfig(locked_out.iter().map(update).collect::<Result<_>>()?);
        }
    }
    plan.part(format!("Have the kubeconfig trust {}", sanitized(name)), [step]);
    Ok(plan)
}

/// The CAs of our certificate and of the cluster's own, so that either may be served.
fn print(reading: &Reading, options: &Trust) -> Result<Plan> {
    let (workstation, present) = (&reading.workstation, presented(reading)?);
    // Without the right to read the internal name, the usual one must do.
    let usual =
        usual_internal_name(&workstation.server.name).filter(|_| reading.api_name().is_none());
    let own = reading.served(&usual.unwrap_or(reading.own_name()))?;
    let is_ours = present.issuer() != own.issuer();
    let ours = reading.chain().or(is_ours.then(|| present.clone())).ok_or_else(|| {
        let cause = "The API serves the cluster's own certificate, and ours cannot be read.";
        fail(cause, "Order one first. Until it is served, use an administrator's kubeconfig.")
    })?;

    let current = workstation.entries.iter().filter(|entry| entry.is_current);
    let listed = current.flat_map(|entry| entry.roots.clone().unwrap_or_default()).collect();
    let known = [listed, reading.published_roots(), workstation.given_roots.clone()].concat();
    let mut all = own.authorities(&known, reading.now()).map_err(|_| {
        let cause = format!("The kubeconfig lacks the cluster's own CA, {}.", own.root_name());
        fail(cause, "Use an administrator's kubeconfig, or add that CA to --roots FILE.")
    })?;
    // If ours has expired, no root helps with it, but people still need the bundle for `withdraw`.
    let has_expired = ours.not_after() < reading.now();
    if !has_expired {
        roots::add(&mut all, &needed(reading, &ours, options)?);
    }
    // Until ours is served, a third certificate may be, such as a wildcard. With --roots the
    // system's roots do not count, as they may include a proxy that inspects TLS.
    let system = options.roots.is_none().then(|| workstation.system_roots.clone());
    let known = [known, system.unwrap_or_default()].concat();
    let is_third = !present.is_trusted_by(&all, reading.now());
    if let (true, Ok(roots)) = (is_third, present.authorities(&known, reading.now())) {
        roots::add(&mut all, &roots);
    }
    let ByteString(pem) = bundle(&all);
    let closing = vec![Step::Print(String::from_utf8_lossy(pem.trim_ascii_end()).into())];
    let left_out =
        if has_expired { "\nOur certificate has expired, so its root is left out." } else { "" };
    Ok(Plan { notes: vec![describe_all(&all) + left_out], closing, ..Plan::default() })
}

fn presented(reading: &Reading) -> Result<&Chain> {
    let name = &reading.workstation.server.name;
    let chain = reading.served(name)?;
    if !chain.is_for(name) {
        let (name, names) = (sanitized(name), sanitized(&list(chain.names())));
        let cause = format!("The server's certificate is not for {name}. Its names are: {names}.");
        return Err(fail(cause, "Check the kubeconfig's server."));
    }
    Ok(chain)
}

fn needed(reading: &Reading, chain: &Chain, options: &Trust) -> Result<Vec<Der>> {
    roots::needed(reading, chain, &reading.workstation.system_roots).map_err(|why| {
        let (why, fix) = roots::explain(why, options.roots.as_deref());
        let (root, why) = (chain.root_name(), why.unwrap_or_default());
        fail(format!("Cannot verify the API's certificate, whose root is {root}.{why}"), fix)
    })
}

fn describe_all(certificates: &[Der]) -> String {
    strings(certificates.iter().map(describe)).join("\n")
}
