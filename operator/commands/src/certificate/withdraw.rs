//! `certificate withdraw`: returns the API to the certificate that it would have without us.

use model::{Chain, list};
use proxy_common::settings::HostName;
use serde_json::json;

use super::{
    kubeadm,
    named::{self, Removal},
    options::Withdraw,
    purge, roots, safeguard,
};
use crate::{
    Awaited, Common, Plan, Reading, Result, Step, fail, kubeconfig::Entry, reading::PARKED,
};

pub fn plan(reading: &Reading, options: &Withdraw) -> Result<Plan> {
    let (mut plan, hosts) = (Plan::default(), reading.served_hosts());
    let is_served = match reading.is_served() {
        // OpenShift's list says what to do, so there the handshake may be out of reach.
        Err(_) if reading.location.is_openshift => false,
        result => result?,
    };
    if !reading.location.is_openshift {
        kubeadm::withdraw::check(reading, is_served, &options.common.cluster)?;
    }
    if let Some(doubt) = doubt(reading, &hosts) {
        if !options.purge {
            return Err(fail(
                doubt,
                "If it is, remove its entry with `oc edit apiserver cluster`.",
            ));
        }
        plan.questions.push(format!("{doubt} Its entry will stay."));
    }

    let at_stake = if is_served { &hosts[..] } else { &[] };
    if !at_stake.is_empty() {
        let (names, others) = (list(&hosts), roots::FOR_OTHERS);
        let must = match reading.location.is_openshift {
            true => format!("trust the cluster's own CA. {others}"),
            false => "change to a name that the cluster's own certificate covers.".to_owned(),
        };
        plan.notes.push(format!("Whoever calls the API as {names} must {must}"));
    }
    // The cluster's own chain is only what a handshake showed, so no public root may vouch for it.
    // A successor's is read from its Secret.
    let mut usual = reading.published_roots();
    if hosts.iter().any(|host| reading.successor(host.as_str()).is_some()) {
        usual.extend(reading.workstation.system_roots.clone());
    }
    let next = |entry: &Entry| next_certificate(reading, entry);
    plan.part(roots::HEADING, [roots::plan(reading, at_stake, next, &usual, &options.kubeconfig)?]);

    let record = Step::record(reading, json!({"apiServesCertificate": null}));
    plan.part("Take the certificate from the API servers", record);
    if reading.location.is_openshift {
        on_openshift(reading, &options.common, &mut plan);
    } else {
        kubeadm::withdraw::add_to(&mut plan, reading);
        plan.extend(safeguard::remove(reading));
    }
    if options.purge {
        purge::add_to(&mut plan, reading)?;
    }
    plan.closing.extend(kubeadm::withdraw::advice(reading, &options.common.cluster));
    Ok(plan)
}

fn on_openshift(reading: &Reading, common: &Common, plan: &mut Plan) {
    let title = reading.secret_title();
    match named::remove(reading) {
        None => plan.extend([Step::Say(format!("They are not set to serve {title}."))]),
        Some(Removal::Direct(write)) => plan.extend([Step::Write(write)]),
        Some(Removal::Forced(write)) => {
            let risk =
                "Until the API servers have restarted, a name may get another's certificate.";
            plan.questions.push(format!("{title} is gone or damaged. {risk}"));
            plan.extend([Step::Write(write)]);
        }
        Some(Removal::Parked { park, finish }) => {
            plan.extend([Step::Write(park)]);
            named::await_rollout(reading, Awaited::Parked, plan);
            match (finish, will_have_restarted(reading, common, plan)) {
                (Some(finish), true) => {
                    plan.part("Remove our parked entry", [Step::Write(*finish)])
                }
                (finish, _) => {
                    let rest = match finish {
                        Some(_) => {
                            "Run this command again once they have restarted, which removes it."
                        }
                        None => {
                            "It stays so, as to remove it would change which certificate another name gets."
                        }
                    };
                    plan.extend([Step::Say(format!("Our entry is parked as {PARKED}. {rest}"))]);
                    return plan.extend(safeguard::protect_only_the_secret(reading));
                }
            }
        }
    }
    let (secret, hosts) = (reading.secret_name().to_owned(), reading.served_hosts());
    named::await_rollout(reading, Awaited::Withdrawn { secret, hosts }, plan);
    plan.extend(safeguard::remove(reading));
}

/// Whether every API server will have our entry parked after the wait. If only the user can tell,
/// it adds a question.
fn will_have_restarted(reading: &Reading, common: &Common, plan: &mut Plan) -> bool {
    if !reading.is_out_of_reach() {
        return common.waits() || Awaited::Parked.is_done(reading);
    }
    let may_have = reading.our_entry().is_none() && Awaited::Idle.is_done(reading);
    let question = "Go on only if the API servers have restarted since our entry was parked.";
    plan.questions.extend(may_have.then(|| question.into()));
    may_have
}

/// Says so if an entry for one of our hosts may be ours, and nothing is left that would tell.
fn doubt(reading: &Reading, hosts: &[HostName]) -> Option<String> {
    if reading.certificate().is_some() || reading.our_entry().is_some() {
        return None;
    }
    let rivals = named::rivals(reading, &[hosts, reading.api_name().as_slice()].concat());
    let (secret, _) = rivals.iter().find(|(secret, _)| reading.filled_for(secret).is_none())?;
    Some(format!("The Certificate is gone, so we cannot tell whether Secret {secret} is ours."))
}

/// What the entry will be shown. `None` if no root could help it, as no certificate has its name.
fn next_certificate(reading: &Reading, entry: &Entry) -> Result<Option<Chain>> {
    let name = &entry.server.name;
    let own = reading.served(&reading.own_name()).cloned();
    let next = reading.successor(name).map_or(own, Ok)?;
    let is_covered = reading.api_name() == name.parse().ok() || next.name_covering(name).is_some();
    if !is_covered && entry.is_current {
        let cause = format!("The kubeconfig calls {name}, which only our certificate covers.");
        let fix = "Use a kubeconfig with the name that the cluster was installed with.";
        return Err(fail(cause, fix));
    }
    Ok(is_covered.then_some(next))
}
