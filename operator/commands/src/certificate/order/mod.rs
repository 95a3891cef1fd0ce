//! `certificate order`: from an installed operator to a certificate in a Secret.

mod agents;
mod dns;
mod eab;
mod issuance;
mod origin;
pub mod vip;

use model::{list, strings};

pub use self::{
    agents::{SOLVER_POLICY, helpers, proxy, reader_changes},
    dns::judge as judge_dns,
};
use super::{
    Awaited, Installation, NAME, Order, Plan, Step, directory::UNKNOWN_DOMAIN, plain,
    plan::HalfDone,
};
use crate::{Error, Result, reservation};

pub fn plan(found: &Installation, options: &Order) -> Result<Plan> {
    let (proxy, target) = agents::proxy(found, options)?;
    let (namespace, hosts) = (&found.namespace, &target.hosts);
    plain::check_names_stay(&found.control_plane, hosts)?;
    let issuance = issuance::plan(found, options, hosts)?;
    let dns = dns::plan(found, options, &target)?;
    let objects = &found.helpers;
    let request = reservation::Request { objects, namespace, hosts };
    let reservation = reservation::plan(&request)?;
    let taken = reservation.taken.map(|holder| warn_or_refuse(holder, options)).transpose()?;
    let mut concerns = issuance::rivals(found, options, hosts, &reservation.changes)?;
    concerns.extend(issuance.concerns);
    let refusal = plain::check_kubeadm(found, hosts).err();
    let warning = refusal.map(|why| {
        format!("`proxy-operator certificate serve` will refuse this certificate. {why}")
    });
    let notice = vip::notice(&found.workstation.vip_hints);
    let mut plan = Plan { notice, warning, concerns, ..Plan::default() };

    let reserve = reservation.changes.into_iter().map(Step::Apply);
    let heading = format!("Reserve {} for namespace {namespace}", list(hosts));
    let warnings = reservation.left_open.into_iter().chain(taken);
    plan.push(heading, reserve.chain(warnings.map(Step::Tell)));

    let heading = match options.forward {
        true => "Have agents forward challenges to the ingress",
        false => "Have agents answer challenges for our ACME account",
    };
    plan.push(heading, agents::helper_changes(found, options).into_iter().map(Step::Apply));
    let warning = match issuance.changes_mode {
        true => {
            "The agents have changed mode and the Issuer has not, so renewal may fail until \
                 this command has finished."
        }
        false => {
            "The agents have changed and the Certificate has not, so renewal may fail until \
                  this command has finished."
        }
    };
    let (undo, watch) = (proxy.reversed(), agents::watch(found, options, &proxy));
    let is_at_risk = issuance.changes_mode || undo.is_some();
    plan.steps.push(Step::Apply(proxy));
    plan.steps.extend(is_at_risk.then_some(Step::Begin(HalfDone { undo, warning })));

    let heading = "Check the path and DNS, as CAs limit failed validations";
    plan.push(heading, [Step::Wait(Awaited::Agents)].into_iter().chain(dns));

    // An Issuer that has changed mode needs the new agents. Otherwise only the new Certificate does.
    let mut order = vec![Step::Apply(issuance.issuer), Step::Apply(issuance.certificate)];
    order.insert(if issuance.changes_mode { 1 } else { 2 }, Step::Commit);
    plan.push(format!("Order from {}", options.server), order);
    plan.steps.extend(watch.map(Step::Record));
    // What the other mode or a dropped host needed goes last, as an undo would need it.
    plan.push_cleanup(found);

    plan.push("Wait for the certificate", issuance.must_register.then_some(Step::Register));
    plan.steps.push(Step::Wait(Awaited::Account));
    plan.steps.extend(issuance.must_renew.then_some(Step::Renew));
    plan.steps.push(Step::Wait(Awaited::Certificate));
    if issuance.changes_mode && !issuance.must_renew && found.chain().is_some() {
        let advice = "No renewal has used this mode yet. To rehearse one, run `proxy-operator \
                      certificate renew`.";
        plan.steps.push(Step::Advise(options.common.cluster.qualify(advice)));
    }
    Ok(plan)
}

/// Where another namespace holds the name, the ingress would send our challenges there.
fn warn_or_refuse(holder: Error, options: &Order) -> Result<String> {
    if options.forward {
        return Err(holder);
    }
    let risk = "Account mode works even so, but its owner may be able to get a certificate too.";
    Ok(format!("Warning: {} {risk} {}", holder.cause, holder.fix))
}

/// What is left to the user once there is a certificate.
pub fn advice(found: &Installation, options: &Order) -> Result<Plan> {
    // An older claim to the name outlives the reservation, and may not have hindered this order.
    let (server, mut steps) = (&options.server, vec![Step::Check(&["host-claim", "challenges"])]);
    if server.is_staging() {
        let advice = "No client trusts a staging CA. Order again from the real one.";
        steps.push(Step::Advise(advice.into()));
        return Ok(Plan { steps, ..Plan::default() });
    }
    let account = found.issuer.as_ref().map_or("", |issuer| &issuer.status.acme.uri);
    let hosts = found.target()?.hosts;
    let records = strings(hosts.iter().map(|host| server.caa_record(host, account))).join("\n");
    let publish = "Unless DNS has this already, publish it. A CA that reads CAA records then issues \
                   to no other account. Back up the account's key first: the record shuts out a new \
                   one.\n";
    let domain = format!("{UNKNOWN_DOMAIN} is listed as meta.caaIdentities at {server}");
    let domain = records.contains(UNKNOWN_DOMAIN).then_some(Step::Advise(domain));
    steps.extend([Step::Advise(publish.into()), Step::Print(records)].into_iter().chain(domain));

    let listed = found.our_entry().map_or(&[][..], |entry| &entry.names);
    if hosts.iter().any(|host| !listed.contains(&host.to_string())) {
        let serve = "proxy-operator certificate serve --update-kubeconfig";
        steps.push(Step::Advise(format!("Next: {}", options.common.cluster.command(serve))));
    }
    Ok(Plan { steps, ..Plan::default() })
}
