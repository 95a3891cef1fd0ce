//! Brings the objects of an earlier `certificate order` up to date.

use model::{CERTIFICATE_NAME, api::CertificateReference};

use crate::certificate::{
    installation::Installation,
    order,
    plan::{Plan, Step},
};

pub fn plan(found: &Installation) -> Plan {
    let mut plan = Plan::default();
    watch_the_certificate(found, &mut plan);
    plan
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
