//! `certificate withdraw`: returns the API to the certificate that it would have without us.

use cluster::Query;
use k8s_openapi::api::{apps::v1::DaemonSet, networking::v1::NetworkPolicy};
use kube::{ResourceExt, api::DeleteParams};
use model::{Certificate, Chain, Issuer, ManagementState, Spec, list};
use proxy_common::settings::HostName;

use super::{
    Awaited, Common, Installation, NAME, Plan, Step, Withdraw,
    installation::PARKED,
    named::{self, Removal},
    order::SOLVER_POLICY,
    plain, roots,
    wait::Progress,
};
use crate::{Error, Result, kubeconfig::Entry, title};

pub fn plan(found: &Installation, options: &Withdraw) -> Result<Plan> {
    let (mut plan, hosts, title) = (Plan::default(), found.served_hosts(), found.secret_title());
    // On OpenShift its list says what to do, so there the handshake may be out of reach.
    let is_openshift = found.api_server.is_some();
    let is_served =
        found.is_served().or_else(|error| is_openshift.then_some(false).ok_or(error))?;
    if !is_openshift {
        plain::withdraw::check(found, is_served, &options.common.cluster)?;
    }
    if let Some(doubt) = doubt(found, &hosts) {
        if !options.purge {
            let fix = "If it is, remove its entry with `oc edit apiserver cluster`.";
            return Err(Error::new(doubt, fix));
        }
        plan.concerns.push(format!("{doubt} Its entry will stay."));
    }

    let at_stake = if is_served { &hosts[..] } else { &[] };
    // The cluster's own chain is only what a handshake showed, so no public root may vouch for it.
    // A successor's is read from its Secret.
    let mut usual = found.published_roots();
    if hosts.iter().any(|host| named::successor(found, host.as_str()).is_some()) {
        usual.extend(found.workstation.system_roots.clone());
    }
    let next = |entry: &Entry| next_certificate(found, entry);
    plan.push(roots::HEADING, [roots::plan(found, at_stake, next, &usual, &options.kubeconfig)?]);
    plan.notice = (!at_stake.is_empty()).then(|| {
        let others = options.common.cluster.qualify(roots::FOR_OTHERS);
        format!(
            "Whoever calls the API as {} must trust the cluster's own CA. {others}",
            list(&hosts)
        )
    });
    plan.steps.push(Step::Heading("Take the certificate from the API servers".into()));
    plan.push_record(found, |spec| {
        spec.api_serves_certificate = false;
        spec.certificate.take_if(|_| options.purge);
    });
    let is_removed = match named::remove(found) {
        Some(removal) => remove(found, removal, &options.common, &mut plan),
        None if !is_openshift => {
            plain::withdraw::add_to(&mut plan, found);
            false
        }
        None => {
            plan.steps.push(Step::Tell(format!("They are not set to serve {title}.")));
            true
        }
    };
    if is_removed {
        let secret = found.secret_name().to_owned();
        plan.push_rollout(found, Awaited::Withdrawn { secret, hosts }, &options.common);
    }
    if options.purge {
        purge(found, &mut plan)?;
    }
    plan.steps.extend(plain::withdraw::advice(found, &options.common.cluster));
    Ok(plan)
}

/// Gives false if our entry will still be listed, though parked, when the plan has been carried out.
fn remove(found: &Installation, removal: Removal, common: &Common, plan: &mut Plan) -> bool {
    let (park, finish) = match removal {
        Removal::Parked { park, finish } => (park, finish),
        Removal::Direct(change) => {
            plan.steps.push(Step::Apply(change));
            return true;
        }
        Removal::Forced(change) => {
            let risk =
                "Until the API servers have restarted, a name may get another's certificate.";
            plan.concerns.push(format!("{} is gone or damaged. {risk}", found.secret_title()));
            plan.steps.push(Step::Apply(change));
            return true;
        }
    };
    let was_parked = !park.is_needed();
    plan.steps.push(Step::Apply(park));
    plan.push_rollout(found, Awaited::Parked, common);
    let is_done = |awaited: Awaited| matches!(awaited.progress(found), Ok(Progress::Done(_)));
    let will_have_restarted = if found.is_out_of_reach() {
        let doubt = "Go on only if the API servers have restarted since our entry was parked.";
        let may_have = was_parked && is_done(Awaited::Idle);
        plan.concerns.extend(may_have.then(|| doubt.into()));
        may_have
    } else {
        common.waits() || (was_parked && is_done(Awaited::Parked))
    };
    let rest = match finish {
        Some(finish) if will_have_restarted => {
            plan.push("Remove our parked entry", [Step::Apply(*finish)]);
            return true;
        }
        Some(_) => "Run this command again once they have restarted, which removes it.",
        None => "It stays so, as to remove it would change which certificate another name gets.",
    };
    plan.steps.push(Step::Tell(format!("Our entry is parked as {PARKED}. {rest}")));
    false
}

/// Says so if an entry for one of our hosts may be ours, and nothing is left that would tell.
fn doubt(found: &Installation, hosts: &[HostName]) -> Option<String> {
    if found.certificate.is_some() || found.our_entry().is_some() {
        return None;
    }
    let rivals = named::rivals(found, &[hosts, found.api_name().as_slice()].concat());
    let (secret, _) = rivals.iter().find(|(secret, _)| found.filled_for(secret).is_none())?;
    Some(format!("The Certificate is gone, so we cannot tell whether Secret {secret} is ours."))
}

/// What the entry will be shown. `None` if no root could help it, as no certificate has its name.
fn next_certificate(found: &Installation, entry: &Entry) -> Result<Option<Chain>> {
    let name = &entry.server.name;
    let own = found.served(&found.own_name()).cloned();
    let next = named::successor(found, name).map_or(own, Ok)?;
    let is_covered = found.api_name() == name.parse().ok() || next.name_covering(name).is_some();
    if !is_covered && entry.is_current {
        let cause = format!("The kubeconfig calls {name}, which only our certificate covers.");
        let fix = "Use a kubeconfig with the name that the cluster was installed with.";
        return Err(Error::new(cause, fix));
    }
    Ok(is_covered.then_some(next))
}

/// Deletes what `order` made, as far as that is safe. The Secrets stay: a CAA record may name the
/// account, and a later run tells by the certificate whether an API server still serves it.
fn purge(found: &Installation, plan: &mut Plan) -> Result<()> {
    plan.push("Delete the Certificate and the Issuer", []);
    let (namespace, ours) = (&found.namespace, found.objects.ours(&found.namespace));
    let mut delete = |at, params| {
        let concern = format!("{} was not made by this command, and will be deleted.", title(&at));
        plan.concerns.extend((!ours.contains(&at)).then_some(concern));
        plan.steps.push(Step::Delete(at, params));
    };
    if found.certificate.is_some() {
        // cert-manager can be set to make a Secret go with its Certificate.
        let secret = found.secret(found.secret_name()).unwrap_or_default();
        let has_owner = !secret.owner_references().is_empty();
        let params = if has_owner { DeleteParams::orphan() } else { DeleteParams::background() };
        delete(Query::<Certificate>::named(NAME).within(namespace).selection, params);
    }
    if found.issuer.is_some() {
        delete(Query::<Issuer>::named(NAME).within(namespace).selection, DeleteParams::default());
    }

    let is_removed = |spec: &Spec| spec.management_state == ManagementState::Removed;
    let stays = |how| Step::Tell(format!("The name stays reserved while agents run. {how}"));
    if found.proxy.as_ref().is_some_and(|proxy| !proxy.spec.as_ref().is_ok_and(is_removed)) {
        plan.steps.push(stays("To release it, delete the HTTP01Proxy and run this command again."));
    } else if found.objects.find(&Query::<DaemonSet>::all())?.is_some() {
        plan.steps.push(stays("Run this command again once their DaemonSet has gone."));
    } else {
        plan.push_cleanup(found);
    }
    // With no Certificate there will be no solver, even if agents run.
    let opening = Query::<NetworkPolicy>::named(SOLVER_POLICY).within(namespace).selection;
    let is_deleted =
        plan.steps.iter().any(|step| matches!(step, Step::Delete(at, _) if *at == opening));
    if !is_deleted && found.helpers.ours(namespace).contains(&opening) {
        plan.steps.push(Step::Delete(opening, DeleteParams::background()));
    }
    let kept = format!("{} and the ACME account's key stay.", found.secret_title());
    plan.steps.push(Step::Tell(kept));
    Ok(())
}
