//! `certificate order`: from an installed operator to a certificate in a Secret.
//!
//! The agents first gain what the new Certificate needs, and only afterwards lose what the old one
//! needed. So renewal works wherever the command stops.

pub mod agents;
mod dns;
mod eab;
mod issuer;
mod origin;
mod rivals;
pub mod vip;

use cluster::Query;
use k8s_openapi::api::core::v1::Namespace;
use model::{
    CERTIFICATE_NAME as NAME, Directory, Problem, directory::UNKNOWN_DOMAIN, list, strings,
};
use proxy_common::settings::HostName;
use serde_json::json;

use self::agents::Mode;
use super::{kubeadm, options::Order};
use crate::{Awaited, Plan, Reading, Result, Step, Write, fail, reading::Monitoring};

pub fn plan(reading: &Reading, options: &Order) -> Result<Plan> {
    let (namespace, server) = (reading.namespace(), server(reading, options)?);
    let wanted = agents::wanted(reading, options)?;
    let (interim, hosts) = (agents::interim(reading, &wanted), &wanted.target.hosts);
    let issuer = issuer::plan(reading, options, &server, &wanted)?;
    let dns = dns::plan(reading, &server, &wanted.target)?;
    let claims = &reading.surroundings.claims;
    let reservation = claims.reserve(namespace, hosts)?;

    let mut plan = Plan { questions: rivals::questions(reading, &wanted)?, ..Plan::default() };
    plan.questions.extend(issuer.questions);
    plan.notes.extend(vip::note(&reading.workstation.vip_hints));
    if let Err(Problem { cause, fix, .. }) = kubeadm::check_kubeadm(reading, hosts) {
        // The certificate may be for a proxy, so a script goes on, and only a person is asked.
        let list =
            if reading.workstation.has_terminal { &mut plan.questions } else { &mut plan.notes };
        list.push(format!("Warning: `serve` will refuse this certificate. {cause} {fix}"));
    }

    let both = claims.reserve(namespace, &interim.target.hosts)?.writes;
    let mut obsolete = reading.surroundings.helpers.known()?.cloned().unwrap_or_default();
    for write in &both {
        if !obsolete.contains(&write.object_ref) {
            obsolete.push(write.object_ref.clone());
        }
    }
    plan.part(
        format!("Reserve {} for namespace {namespace}", list(hosts)),
        both.into_iter().map(Step::Write),
    );
    plan.extend(reservation.left_open.into_iter().map(Step::Say));
    if let Some(taken) = reservation.taken {
        plan.extend([warn_or_refuse(taken, wanted.mode())?]);
    }

    let heading = match wanted.mode() {
        Mode::Forwarding => "Have agents forward challenges to the ingress",
        Mode::Account => "Have agents answer challenges for our ACME account",
    };
    let helpers = agents::helpers(reading, wanted.mode());
    obsolete.retain(|object_ref| {
        helpers.iter().chain(&reservation.writes).all(|write| write.object_ref != *object_ref)
    });
    plan.part(heading, helpers.into_iter().chain(turn_alerts_on(reading)).map(Step::Write));
    plan.extend([Step::Write(interim.write(reading)?)]);

    plan.part(
        "Check the path and DNS, as CAs limit failed validations",
        [Step::Wait(Awaited::Agents)],
    );
    plan.extend(dns);

    plan.part(
        format!("Order from {server}"),
        [issuer.write, certificate(reading, hosts)].map(Step::Write),
    );
    plan.extend(record(reading, &server));
    if interim.spec != wanted.spec {
        plan.extend([Step::Write(wanted.write(reading)?), Step::Wait(Awaited::Agents)]);
        plan.extend(reservation.writes.into_iter().map(Step::Write));
    }
    plan.extend(obsolete.into_iter().map(Step::Delete));

    plan.part("Wait for the certificate", []);
    if issuer.must_register {
        plan.extend(Step::register_again(reading));
    }
    plan.extend([Step::Wait(Awaited::Account)]);
    plan.extend(issuer.must_renew.then_some(Step::Renew));
    plan.extend([Step::Wait(Awaited::Certificate)]);
    if issuer.changes_mode && !issuer.must_renew && reading.chain().is_some() {
        let advice = "No renewal has used this mode yet. To rehearse one, run `proxy-operator certificate renew`.";
        plan.closing.push(Step::Say(advice.into()));
    }
    // What goes into git needs the account too, once there is one.
    if options.common.dry_run && !issuer.must_register {
        plan.closing.extend(caa_record(reading, &server, hosts));
    }
    Ok(plan)
}

/// What is left to the user once there is a certificate.
pub fn conclusion(reading: &Reading, options: &Order) -> Result<Vec<Step>> {
    let (server, hosts) = (server(reading, options)?, reading.target()?.hosts);
    if server.is_staging() {
        return Ok(vec![Step::Say(
            "No client trusts a staging CA. Order again from the real one.".into(),
        )]);
    }
    let mut steps = caa_record(reading, &server, &hosts);
    let served = reading.names_in_use();
    if hosts.iter().any(|host| !served.contains(&host.to_string())) {
        let system = &reading.workstation.system_roots;
        let is_public =
            reading.chain().is_none_or(|chain| chain.is_trusted_by(system, reading.now()));
        let roots = if is_public { "" } else { " --roots ROOT.pem" };
        let serve = format!("proxy-operator certificate serve --update-kubeconfig{roots}");
        steps.push(Step::Say(format!("Next: {}", options.common.cluster.command(&serve))));
    }
    Ok(steps)
}

fn server(reading: &Reading, options: &Order) -> Result<Directory> {
    let recorded = reading.proxy().and_then(|proxy| proxy.certificate()?.server);
    let known = reading.issuer_server().or(recorded).and_then(|url| url.parse().ok());
    let missing = fail("No CA has been chosen yet.", "Give one, as in --server letsencrypt.");
    options.server.clone().or(known).ok_or(missing)
}

/// Where another namespace holds the name, the ingress would send our challenges there.
fn warn_or_refuse(holder: Problem, mode: Mode) -> Result<Step> {
    let risk = "Account mode works even so, but its owner may be able to get a certificate too.";
    match mode {
        Mode::Forwarding => Err(holder),
        Mode::Account => Ok(Step::Say(format!("Warning: {} {risk} {}", holder.cause, holder.fix))),
    }
}

/// Has OpenShift's own Prometheus evaluate our alerts, unless another does or someone has chosen.
pub fn turn_alerts_on(reading: &Reading) -> Option<Write> {
    let monitoring = &reading.surroundings.monitoring;
    let is_wanted = reading.location.is_openshift
        && monitoring.alert_rules.found().is_some()
        && monitoring.label().is_none()
        && !monitoring.is_user_workload();
    let namespace = Query::<Namespace>::named(reading.location.operator().ok()?);
    is_wanted.then(|| {
        Write::mark(namespace, json!({"metadata": {"labels": {Monitoring::LABEL: "true"}}}))
    })
}

fn certificate(reading: &Reading, hosts: &[HostName]) -> Write {
    let mut spec = json!({
        "secretName": reading.secret_name(),
        "dnsNames": strings(hosts),
        "issuerRef": {"name": NAME},
    });
    match reading.certificate() {
        // Defaults for a new Certificate only.
        None => {
            spec["privateKey"] = json!({"rotationPolicy": "Always"});
            spec["revisionHistoryLimit"] = 3.into();
        }
        Some(present) if !present.spec.issuer_ref.is_issuer() => {
            spec["issuerRef"] = json!({"name": NAME, "kind": "Issuer", "group": "cert-manager.io"});
        }
        Some(_) => {}
    }
    Write::new(reading.certificate_query(), json!({"spec": spec}))
}

/// Has the operator watch the Certificate, for when that exists.
fn record(reading: &Reading, server: &Directory) -> Option<Step> {
    let mut certificate =
        json!({"namespace": reading.namespace(), "name": NAME, "server": server.to_string()});
    let recorded = reading.proxy().and_then(|proxy| proxy.certificate()?.server);
    if recorded != Some(server.to_string()) {
        certificate["account"] = json!(null);
    }
    let mut spec = json!({"certificate": certificate});
    // `serve` sets it, but a new HTTP01Proxy knows nothing of an earlier one.
    if reading.our_entry().is_some() {
        spec["apiServesCertificate"] = true.into();
    }
    Step::record(reading, spec)
}

/// Shows the record, and then tells the operator which account that names.
fn caa_record(reading: &Reading, server: &Directory, hosts: &[HostName]) -> Vec<Step> {
    let account = reading.issuer().map_or("", |issuer| &issuer.status.acme.uri);
    if account.is_empty() || server.is_staging() {
        return Vec::new();
    }
    let records = strings(hosts.iter().map(|host| server.caa_record(host, account))).join("\n");
    let mut publish =
        "Publish this record, so that a CA issues for the name to no other account.".to_owned();
    if records.contains(UNKNOWN_DOMAIN) {
        publish += &format!(" {UNKNOWN_DOMAIN} is listed as meta.caaIdentities at {server}");
    }
    let mut steps = vec![Step::Say(publish), Step::Print(records)];
    steps.extend(Step::record(reading, json!({"certificate": {"account": account}})));
    steps
}
