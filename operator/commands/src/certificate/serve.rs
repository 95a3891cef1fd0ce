//! `certificate serve`: has the API serve the certificate, if that locks nobody out whom we can see.

use model::{Chain, date, list, secret};
use proxy_common::settings::HostName;

use super::{Awaited, Installation, Plan, Serve, Step, named, plain, roots, wait::Progress};
use crate::{Error, Result};

const ORDER: &str = "Run `proxy-operator certificate order`.";

pub fn plan(found: &Installation, options: &Serve) -> Result<Plan> {
    let (hosts, common) = (found.target()?.hosts, &options.common);
    let kubeadm = found.api_server.is_none().then(|| plain::check_servable(found, &hosts));
    let kubeadm = kubeadm.transpose()?;
    let chain = servable(found, &hosts)?;
    let change = found.api_server.as_ref().map(|_| named::add(found, &hosts)).transpose()?;
    let (next, usual) = (|_: &_| Ok(Some(chain.clone())), &found.workstation.system_roots);
    let trust = roots::plan(found, &hosts, next, usual, &options.kubeconfig)?;

    let (title, from, until) = (found.secret_title(), chain.issuer(), date(chain.not_after()));
    let notice = format!(
        "{title} is from {from}, and valid until {until}.\n\
         Whoever calls the API as {} must trust that CA's root: other people's kubeconfigs, and \
         CI jobs, GitOps tools and hub clusters that hold only the cluster's own CA. {}",
        list(&hosts),
        common.cluster.qualify(roots::FOR_OTHERS),
    );
    let mut plan = Plan { notice: Some(notice), ..Plan::default() };
    plan.push(roots::HEADING, [trust]);
    if let Some(stored) = kubeadm {
        let (hosts, chain) = (&hosts, &chain);
        plain::serve::ServePlanner { found, stored, options, hosts, chain }.add_to(&mut plan)?;
    }
    let Some(change) = change else { return Ok(plan) };
    // An earlier withdrawal may have freed the place that ours takes, which is served for its old
    // names until that rollout ends.
    let is_busy = matches!(Awaited::Idle.progress(found), Ok(Progress::Pending(_)));
    if is_busy && found.our_entry().is_none() && !common.dry_run {
        if !common.waits() {
            let fix = "Leave out --timeout 0, and this command waits for that.";
            return Err(Error::new("The API servers must first finish their rollout.", fix));
        }
        plan.push("Wait for the rollout that is under way", [Step::Wait(Awaited::Idle)]);
    }
    plan.push("Give the certificate to the API servers", [Step::Apply(change)]);
    plan.push_record(found, |spec| spec.api_serves_certificate = true);
    plan.push_rollout(found, Awaited::Served { hosts }, common);
    Ok(plan)
}

/// The Secret's chain, if it is safe for the API to serve. OpenShift checks almost none of this.
fn servable(found: &Installation, hosts: &[HostName]) -> Result<Chain> {
    let refuse = |why: &str, fix: &str| Error::new(format!("{} {why}.", found.secret_title()), fix);
    let unusable = |key, error| refuse(&format!("has an unusable {key}: {error}"), ORDER);
    let secret =
        found.secret(found.secret_name()).ok_or_else(|| refuse("does not exist", ORDER))?;
    let chain = secret::chain(&secret).map_err(|error| unusable("tls.crt", error))?;
    let matches_key = || chain.matches_key(secret::entry(&secret, "tls.key"));

    Err(if found.awaits_new_ca() {
        let fix = "Run `proxy-operator certificate order` again, which finishes that.";
        refuse("is about to be replaced by a certificate from another CA or chain", fix)
    } else if chain.not_after() < found.now {
        let fix = "Run `proxy-operator check` to see why it was not renewed.";
        refuse(&format!("expired on {}", date(chain.not_after())), fix)
    } else if chain.not_before() > found.now {
        let why = format!("is not valid before {}", date(chain.not_before()));
        refuse(&why, "Check this machine's clock, or wait until then.")
    } else if let Some(host) = hosts.iter().find(|it| chain.name_covering(it.as_str()).is_none()) {
        refuse(&format!("does not cover {host}"), ORDER)
    } else if let Some(internal) = found.internal_name(hosts)
        && let Some(name) = chain.name_covering(&internal)
    {
        let why = format!("covers {internal}, where nodes trust only the cluster's CA");
        refuse(&why, &format!("Order a certificate without {name}."))
    } else if !matches_key().map_err(|error| unusable("tls.key", error))? {
        let fix = "Delete the Secret, and cert-manager issues a new one.";
        refuse("has a key that does not match its certificate", fix)
    } else {
        return Ok(chain);
    })
}
