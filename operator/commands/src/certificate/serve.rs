//! `certificate serve`: has the API serve the certificate, if that locks nobody out whom we can see.

use model::{Chain, date, list, secret};
use proxy_common::settings::HostName;
use serde_json::json;

use super::{kubeadm, named, options::Serve, roots, safeguard};
use crate::{Awaited, Plan, Reading, Result, Step, fail, wait::Progress};

const ORDER: &str = "Run `proxy-operator certificate order`.";

pub fn plan(reading: &Reading, options: &Serve) -> Result<Plan> {
    let hosts = reading.target()?.hosts;
    let stored = match reading.location.is_openshift {
        true => None,
        false => Some(kubeadm::check_servable(reading, &hosts)?),
    };
    let chain = servable(reading, &hosts)?;
    let (title, from, until) = (reading.secret_title(), chain.issuer(), date(chain.not_after()));
    let note = format!(
        "{title} is from {from}, and valid until {until}.\n\
         Whoever calls the API as {} must trust that CA's root: other people's kubeconfigs, and \
         CI jobs, GitOps tools and hub clusters that hold only the cluster's own CA. {}",
        list(&hosts),
        roots::FOR_OTHERS,
    );
    let mut plan = Plan { notes: vec![note], ..Plan::default() };

    let (next, usual) = (|_: &_| Ok(Some(chain.clone())), &reading.workstation.system_roots);
    let mut trust = roots::plan(reading, &hosts, next, usual, &options.kubeconfig)?;
    roots::remember_added(reading, &mut trust);
    plan.part(roots::HEADING, [trust]);
    match stored {
        Some(stored) => {
            let (hosts, chain) = (&hosts, &chain);
            kubeadm::serve::ServePlanner { reading, stored, options, hosts, chain }
                .add_to(&mut plan)?
        }
        None => on_openshift(reading, options, hosts, &mut plan)?,
    }
    Ok(plan)
}

fn on_openshift(
    reading: &Reading,
    options: &Serve,
    hosts: Vec<HostName>,
    plan: &mut Plan,
) -> Result<()> {
    let write = named::add(reading, &hosts)?;
    // An earlier withdrawal may have freed the place that ours takes, which is served for its old
    // names until that rollout ends.
    let is_busy = matches!(Awaited::Idle.progress(reading), Ok(Progress::Pending(_)));
    if is_busy && reading.our_entry().is_none() && !options.common.dry_run {
        if !options.common.waits() {
            let fix = "Leave out --timeout 0, and this command waits for that.";
            return Err(fail("The API servers must first finish their rollout.", fix));
        }
        plan.part("Wait for the rollout that is under way", [Step::Wait(Awaited::Idle)]);
    }
    plan.part("Give the certificate to the API servers", safeguard::protect(reading)?);
    plan.extend([Step::Write(write)]);
    plan.extend(Step::record(reading, json!({"apiServesCertificate": true})));
    named::await_rollout(reading, Awaited::Served { hosts }, plan);
    Ok(())
}

/// The Secret's chain, if it is safe for the API to serve. OpenShift checks almost none of this.
fn servable(reading: &Reading, hosts: &[HostName]) -> Result<Chain> {
    let refuse = |why: &str, fix: &str| fail(format!("{} {why}.", reading.secret_title()), fix);
    let secret =
        reading.secret(reading.secret_name()).ok_or_else(|| refuse("does not exist", ORDER))?;
    let chain = secret::loadable(secret).map_err(|why| {
        refuse(&format!("is unusable: {why}"), "Run `proxy-operator certificate renew`.")
    })?;

    Err(if reading.awaits_new_ca() {
        let fix = "Run `proxy-operator certificate order` again, which finishes that.";
        refuse("is about to be replaced by a certificate from another CA or chain", fix)
    } else if chain.not_after() < reading.now() {
        let fix = "Run `proxy-operator check` to see why it was not renewed.";
        refuse(&format!("expired on {}", date(chain.not_after())), fix)
    } else if chain.not_before() > reading.now() {
        let why = format!("is not valid before {}", date(chain.not_before()));
        refuse(&why, "Check this machine's clock, or wait until then.")
    } else if let Some(host) =
        hosts.iter().find(|host| chain.name_covering(host.as_str()).is_none())
    {
        refuse(&format!("does not cover {host}"), ORDER)
    } else if let Some(internal) = reading.internal_name(hosts)
        && let Some(name) = chain.name_covering(&internal)
    {
        let why = format!("covers {internal}, where nodes trust only the cluster's CA");
        refuse(&why, &format!("Order a certificate without {name}."))
    } else {
        return Ok(chain);
    })
}
