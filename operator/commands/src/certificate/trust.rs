//! Keeps the current kubeconfig trusting the API when the API's certificate changes.

use model::{Chain, Der};
use proxy_common::settings::HostName;

use super::{Installation, Step, Trust, installation::Workstation};
use crate::{Error, Result};

pub const HEADING: &str = "Keep the current kubeconfig trusting the API";

pub fn unchanged() -> Step {
    Step::Tell("It needs no change.".into())
}

/// Whether the kubeconfig verifies the API's certificate for one of these names.
pub fn is_at_stake(found: &Installation, hosts: &[HostName]) -> bool {
    let Workstation { server_name, skips_verification, .. } = &found.workstation;
    !skips_verification && hosts.iter().any(|host| host.as_str() == server_name)
}

/// What the kubeconfig needs in order to trust `next`, whose root should be among the given ones
/// or else `usual`. Refuses if it needs a change that was not asked for, or cannot be made.
pub fn plan(found: &Installation, next: &Chain, usual: &[Der], options: &Trust) -> Result<Step> {
    let Workstation { listed_roots, system_roots, given_roots, .. } = &found.workstation;
    let mut roots = listed_roots.as_ref().unwrap_or(system_roots).clone();
    if roots.iter().any(|root| next.leads_to(root, found.now)) {
        return Ok(unchanged());
    }
    let candidates = if given_roots.is_empty() { usual } else { given_roots };
    let root = candidates.iter().find(|root| next.leads_to(root, found.now));
    let file = options.roots.as_ref().map(|file| file.display());
    let fix = match (root, file, options.update_kubeconfig) {
        (Some(root), _, true) => {
            if listed_roots.is_none() {
                // Once it lists a CA it ignores the system's, so it must list today's too.
                let present = found.served(&found.workstation.server_name)?;
                roots.retain(|root| present.leads_to(root, found.now));
            }
            return Ok(Step::EditKubeconfig([roots, vec![root.clone()]].concat()));
        }
        (Some(_), _, false) => "Add --update-kubeconfig, which adds that CA's root to it.",
        (_, Some(file), _) => &format!("{file} does not hold that CA's root. Give one that does."),
        (_, None, true) => "Give that CA's root with --roots FILE.",
        (_, None, false) => "Add --update-kubeconfig, and give that CA's root with --roots FILE.",
    };
    let cause = "The current kubeconfig would stop trusting the API";
    Err(Error::new(format!("{cause}, whose next certificate is from {}.", next.issuer()), fix))
}
