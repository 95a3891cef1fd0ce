//! `certificate withdraw`: returns the API to the certificate that it would have without us.

use cluster::Query;
use k8s_openapi::api::{apps::v1::DaemonSet, core::v1::ConfigMap};
use kube::{ResourceExt, api::DeleteParams};
use model::{Certificate, Issuer, ManagementState, Spec, x509};
use proxy_common::settings::HostName;

use super::{Awaited, Installation, NAME, Plan, Step, Trust, Withdraw, named, trust};
use crate::{Error, Result, title};

const MANUAL_STEPS: &str = "This cluster has no APIServer/cluster, so the rest is up to you. One \
    control-plane node at a time, remove our --tls-sni-cert-key flag from kube-apiserver, and \
    only then the two files that it names.";

pub fn plan(found: &Installation, options: &Withdraw) -> Result<Plan> {
    let (mut plan, hosts, title) = (Plan::default(), found.served_hosts(), found.secret_title());
    // On OpenShift its list says what to do, so there the handshake may be out of reach.
    let is_served = found.api_server.is_some() && found.is_served().unwrap_or(false);
    let is_copied = found.api_server.is_none() && found.is_served()?;
    if options.purge && is_copied {
        let cause = format!("The API still serves {title}, which would no longer be renewed.");
        let fix = "First run this command without --purge, and follow its steps.";
        return Err(Error::new(cause, fix));
    }
    if let Some(doubt) = doubt(found, &hosts) {
        if !options.purge {
            let fix = "If it is, remove its entry with `oc edit apiserver cluster`.";
            return Err(Error::new(doubt, fix));
        }
        plan.concerns.push(format!("{doubt} Its entry will stay."));
    }

    let is_at_stake = (is_served || is_copied) && trust::is_at_stake(found, &hosts);
    let trust = if is_at_stake { plan_trust(found, &options.trust)? } else { trust::unchanged() };
    plan.push(trust::HEADING, [trust]);
    let step = match named::remove(found) {
        Some(change) => Step::Apply(change),
        None if is_copied => Step::Print(MANUAL_STEPS.into()),
        None => Step::Tell(format!("They are not set to serve {title}.")),
    };
    plan.push("Take the certificate from the API servers", [step]);
    if found.api_server.is_some() {
        let secret = found.secret_name().to_owned();
        plan.push_rollout(found, Awaited::Withdrawn { secret, hosts }, &options.common);
    }
    if options.purge {
        purge(found, &mut plan)?;
    }
    Ok(plan)
}

/// Says so if an entry for one of our hosts may be ours, and nothing is left that would tell.
fn doubt(found: &Installation, hosts: &[HostName]) -> Option<String> {
    if found.certificate.is_some() || found.our_entry().is_some() || found.chain().is_some() {
        return None;
    }
    let rivals = named::rivals(found, &[hosts, found.api_name().as_slice()].concat());
    let (secret, _) = rivals.iter().find(|(secret, _)| found.filled_for(secret).is_none())?;
    Some(format!("The Certificate is gone, so we cannot tell whether Secret {secret} is ours."))
}

fn plan_trust(found: &Installation, options: &Trust) -> Result<Step> {
    let name = &found.workstation.server_name;
    let own = found.served(&found.own_name()).cloned();
    let next = named::successor(found, name).map_or(own, Ok)?;
    if found.api_name() != name.parse().ok() && next.name_covering(name).is_none() {
        let cause = format!("The kubeconfig calls {name}, which only our certificate covers.");
        let fix = "Use a kubeconfig with the name that the cluster was installed with.";
        return Err(Error::new(cause, fix));
    }
    let published = found.objects.find(&Query::<ConfigMap>::all())?;
    let pem = published.and_then(|map| map.data?.remove("ca.crt")).unwrap_or_default();
    let mut usual = x509::certificates(pem.as_bytes()).unwrap_or_default();
    usual.extend_from_slice(&found.workstation.system_roots);
    trust::plan(found, &next, &usual, options)
}

/// Deletes what `order` made, as far as that is safe. The Secrets stay: a CAA record may name the
/// account, and an API server that restarts with earlier settings fails without the certificate.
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
    let kept = format!("{} and the ACME account's key stay.", found.secret_title());
    plan.steps.push(Step::Tell(kept));
    Ok(())
}
