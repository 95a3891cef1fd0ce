//! `certificate trust`: gives a client the CAs that it needs, with no right in the cluster.

use k8s_openapi::ByteString;
use model::{Chain, Der, list, sanitized, strings, x509::describe};

use super::{Installation, Plan, Step, Trust, kubeconfig::bundle, roots};
use crate::{Error, Result, connection::usual_internal_name, kubeconfig::Entry};

pub fn plan(found: &Installation, options: &Trust) -> Result<Plan> {
    let (workstation, name) = (&found.workstation, &found.workstation.server.name);
    if options.print {
        return print(found, options);
    } else if options.common.yes && options.roots.is_none() {
        let cause = "--yes needs --roots, as this system may trust a proxy that inspects TLS.";
        return Err(Error::new(cause, "Give the CA's root with --roots FILE, or leave out --yes."));
    }
    let chain = presented(found)?;
    let entries = workstation.entries.iter().filter(|entry| entry.server == workstation.server);
    let (trusting, locked_out): (Vec<_>, Vec<_>) =
        entries.partition(|entry| roots::trusts(found, entry, chain));

    let (mut plan, mut step) = (Plan::default(), Step::Tell(roots::UNCHANGED.into()));
    // Where every entry skips verification, the chain must verify all the same.
    if !locked_out.is_empty() || trusting.is_empty() {
        let added = needed(found, chain, options)?;
        let update = |entry: &&Entry| roots::with_roots(found, entry, &added);
        if !locked_out.is_empty() {
            let question = format!("These CAs will be trusted by {}:", list(&locked_out));
            plan.concerns.push(format!("{question}\n{}", describe_all(&added)));
            step = Step::EditKubeconfig(locked_out.iter().map(update).collect::<Result<_>>()?);
        }
    }
    plan.push(format!("Have the kubeconfig trust {}", sanitized(name)), [step]);
    Ok(plan)
}

/// The CAs of our certificate and of the cluster's own, so that either may be served.
fn print(found: &Installation, options: &Trust) -> Result<Plan> {
    let (workstation, present) = (&found.workstation, presented(found)?);
    // Without the right to read the internal name, the usual one must do.
    let usual =
        usual_internal_name(&workstation.server.name).filter(|_| found.api_name().is_none());
    let own = found.served(&usual.unwrap_or(found.own_name()))?;
    let is_ours = present.issuer() != own.issuer();
    let ours = found.chain().or(is_ours.then(|| present.clone())).ok_or_else(|| {
        let cause = "The API serves the cluster's own certificate, and ours cannot be read.";
        Error::new(cause, "Order one first. Until it is served, use an administrator's kubeconfig.")
    })?;

    let current = workstation.entries.iter().filter(|entry| entry.is_current);
    let listed = current.flat_map(|entry| entry.roots.clone().unwrap_or_default()).collect();
    let known = [listed, found.published_roots(), workstation.given_roots.clone()].concat();
    let mut all = own.authorities(&known, found.now).map_err(|_| {
        let cause = format!("The kubeconfig lacks the cluster's own CA, {}.", own.root_name());
        Error::new(cause, "Use an administrator's kubeconfig, or add that CA to --roots FILE.")
    })?;
    // If ours has expired, no root helps with it, but people still need the bundle for `withdraw`.
    let has_expired = ours.not_after() < found.now;
    if !has_expired {
        roots::add(&mut all, &needed(found, &ours, options)?);
    }
    // Until ours is served, a third certificate may be, such as a wildcard. With --roots the
    // system's roots do not count, as they may include a proxy that inspects TLS.
    let system = options.roots.is_none().then(|| workstation.system_roots.clone());
    let known = [known, system.unwrap_or_default()].concat();
    let is_third = !present.is_trusted_by(&all, found.now);
    if let (true, Ok(roots)) = (is_third, present.authorities(&known, found.now)) {
        roots::add(&mut all, &roots);
    }
    let ByteString(pem) = bundle(&all);
    let steps = vec![Step::Print(String::from_utf8_lossy(pem.trim_ascii_end()).into())];
    let left_out =
        if has_expired { "\nOur certificate has expired, so its root is left out." } else { "" };
    Ok(Plan { notice: Some(describe_all(&all) + left_out), steps, ..Plan::default() })
}

fn presented(found: &Installation) -> Result<&Chain> {
    let name = &found.workstation.server.name;
    let chain = found.served(name)?;
    if !chain.is_for(name) {
        let (name, names) = (sanitized(name), sanitized(&list(chain.names())));
        let cause = format!("The server's certificate is not for {name}. Its names are: {names}.");
        return Err(Error::new(cause, "Check the kubeconfig's server."));
    }
    Ok(chain)
}

fn needed(found: &Installation, chain: &Chain, options: &Trust) -> Result<Vec<Der>> {
    roots::needed(found, chain, &found.workstation.system_roots).map_err(|why| {
        let (why, fix) = roots::explain(why, options.roots.as_deref());
        let (root, why) = (chain.root_name(), why.unwrap_or_default());
        Error::new(format!("Cannot verify the API's certificate, whose root is {root}.{why}"), fix)
    })
}

fn describe_all(certificates: &[Der]) -> String {
    strings(certificates.iter().map(describe)).join("\n")
}
