//! Brings the objects of an earlier `certificate order` or `serve` up to date.

use cluster::Query;
use kube::api::DeleteParams;
use model::{
    CERTIFICATE_NAME, Issuer, READER_ROLE, api::CertificateReference, usual_certificate_namespace,
};

use super::copier;
use crate::{
    ClusterOptions, Result,
    certificate::{
        installation::Installation,
        order,
        plan::{Plan, Step},
    },
};

pub fn plan(found: &Installation, cluster: &ClusterOptions) -> Result<Plan> {
    let mut plan = Plan::default();
    watch_the_certificate(found, &mut plan);
    leave_the_usual_role_to_the_chart(found, &mut plan);
    say_who_cannot_pass(found, &mut plan);
    copier::hand_over(found, &mut plan)?;
    plan.steps.extend(copier::advice(found, cluster));
    Ok(plan)
}

/// 0.2.0 did not name its Certificate in the `HTTP01Proxy`, nor let the operator read it.
fn watch_the_certificate(found: &Installation, plan: &mut Plan) {
    let is_ordered =
        found.objects.ours(&found.namespace).iter().any(|at| at.resource.kind == "Certificate");
    if !is_ordered || found.proxy.is_none() {
        return;
    }
    let needed = order::reader_changes(found).into_iter().filter(|change| change.is_needed());
    plan.steps.extend(needed.map(Step::Apply));
    let acme = found.issuer.as_ref().and_then(|issuer| issuer.spec.acme.as_ref());
    plan.push_record(found, |spec| {
        spec.certificate.get_or_insert_with(|| CertificateReference {
            namespace: found.namespace.clone(),
            name: CERTIFICATE_NAME.into(),
            server: acme.map(|acme| acme.server.clone()),
        });
        spec.api_serves_certificate |= found.our_entry().is_some();
    });
}

fn leave_the_usual_role_to_the_chart(found: &Installation, plan: &mut Plan) {
    if found.namespace == usual_certificate_namespace(found.location.is_openshift) {
        let roles =
            found.helpers.ours(&found.namespace).into_iter().filter(|at| at.name == READER_ROLE);
        plan.steps.extend(roles.map(|at| Step::Delete(at, DeleteParams::background())));
    }
}

/// Until 0.3.0, agents forwarded for every account.
fn say_who_cannot_pass(found: &Installation, plan: &mut Plan) {
    let Some(Ok(spec)) = found.proxy.as_ref().map(|proxy| &proxy.spec) else { return };
    let issuers = found.objects.list(&Query::<Issuer>::all());
    let can_learn = issuers.items().iter().any(|issuer| issuer.spec.acme.is_some());
    if spec.account.is_none() && spec.allowed_accounts.is_empty() && !can_learn {
        plan.steps.push(Step::Advise(format!(
            "Agents now forward only for your own ACME accounts, and namespace {} has no Issuer to \
             learn one from. No challenge passes until you list your account's thumbprint in \
             spec.allowedAccounts, or name your Certificate in spec.certificate.",
            found.namespace
        )));
    }
}
