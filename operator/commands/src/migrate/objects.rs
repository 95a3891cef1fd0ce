//! Brings the objects of an earlier `certificate order` or `serve` up to date.

use model::{CERTIFICATE_NAME, ProxyObject, READER_ROLE, usual_certificate_namespace};
use serde_json::json;

use super::copier;
use crate::{
    ClusterOptions, Plan, Reading, Result, Step,
    certificate::{
        order::{agents::reader_role, turn_alerts_on},
        safeguard,
    },
    title,
    write::is_ours,
};

pub fn update(reading: &Reading, cluster: &ClusterOptions, plan: &mut Plan) -> Result<()> {
    let mut steps = watch_the_certificate(reading);
    if reading.our_entry().is_some()
        || reading.proxy().is_some_and(ProxyObject::api_serves_certificate)
    {
        steps.extend(safeguard::protect(reading)?);
    }
    for step in steps {
        if let Step::Write(write) = &step {
            plan.part(format!("Write {}", title(&write.object_ref)), [step]);
        }
    }
    if reading.certificate().is_some_and(|certificate| is_ours(&certificate.metadata)) {
        let label = turn_alerts_on(reading).map(Step::Write);
        plan.part("Label the operator's namespace, which turns the alerts on", label);
    }
    // The chart has a Role for the usual namespace.
    if reading.namespace() == usual_certificate_namespace(reading.location.is_openshift) {
        let helpers = reading.surroundings.helpers.known()?.into_iter().flatten();
        let roles =
            helpers.filter(|object_ref| object_ref.name == READER_ROLE).cloned().map(Step::Delete);
        plan.part(format!("Delete Role {READER_ROLE} and its binding"), roles);
    }
    copier::hand_over(reading, plan)?;
    say_who_cannot_pass(reading, plan);
    plan.closing.extend(copier::advice(reading, cluster));
    Ok(())
}

/// 0.2.0 did not name its Certificate in the `HTTP01Proxy`, nor let the operator read it. 0.3.0 did
/// not name the account.
fn watch_the_certificate(reading: &Reading) -> Vec<Step> {
    let Some(proxy) = reading.proxy() else { return Vec::new() };
    let is_ordered =
        reading.certificate().is_some_and(|certificate| is_ours(&certificate.metadata));
    let server = reading.issuer_server();
    let mut named = match proxy.certificate() {
        Some(named) if named.server.is_some() => {
            json!(proxy.spec.as_ref().ok().map(|spec| &spec.certificate))
        }
        None if is_ordered => {
            json!({"namespace": reading.namespace(), "name": CERTIFICATE_NAME, "server": server})
        }
        _ => return Vec::new(),
    };
    if named["account"].is_null() {
        named["account"] = json!(
            reading.issuer().map(|issuer| &issuer.status.acme.uri).filter(|uri| !uri.is_empty())
        );
    }
    let is_served = proxy.api_serves_certificate() || reading.our_entry().is_some();
    let record = json!({"certificate": named, "apiServesCertificate": is_served.then_some(true)});
    reader_role(reading).into_iter().map(Step::Write).chain(Step::record(reading, record)).collect()
}

/// Until 0.3.0, agents forwarded for every account.
fn say_who_cannot_pass(reading: &Reading, plan: &mut Plan) {
    let Some(spec) = reading.spec() else { return };
    let can_learn =
        reading.issuance.issuers.items().iter().any(|issuer| issuer.spec.acme.is_some());
    if spec.account.is_none() && spec.allowed_accounts.is_empty() && !can_learn {
        plan.closing.push(Step::Say(format!(
            "Agents now forward only for your own ACME accounts, and namespace {} has no Issuer to \
             learn one from. No challenge passes until you list your account's thumbprint in \
             spec.allowedAccounts, or name your Certificate in spec.certificate.",
            reading.namespace()
        )));
    }
}
