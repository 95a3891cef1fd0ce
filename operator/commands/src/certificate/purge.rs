//! `withdraw --purge`: deletes what `order` made, so that `helm uninstall` leaves nothing that runs.

use cluster::{Query, Selection, observe::AgentQueries};
use k8s_openapi::{api::core::v1::Secret, apimachinery::pkg::apis::meta::v1::OwnerReference};
use kube::ResourceExt;
use model::api;
use serde_json::json;

use crate::{Plan, Reading, Result, Step, Write, fail, title, write::is_ours};

pub fn add_to(plan: &mut Plan, reading: &Reading) -> Result<()> {
    if let (None, [other, ..]) = (reading.proxy(), reading.surroundings.proxies.items()) {
        let namespace = other.namespace();
        return Err(fail(
            format!(
                "The HTTP01Proxy in namespace {namespace} would stay, and so might its agents."
            ),
            format!("Give --namespace {namespace}, or delete that object."),
        ));
    }
    plan.part("Delete what `order` made", keep_the_secret(reading)?);
    // Or the operator would report the Certificate as missing.
    plan.extend(Step::record(reading, json!({"certificate": null})));
    let mut delete = |object_ref, metadata| {
        if !is_ours(metadata) {
            plan.questions.push(format!(
                "{} was not made by this command, and will be deleted.",
                title(&object_ref)
            ));
        }
        Step::Delete(object_ref)
    };
    let mut steps = Vec::new();
    if let Some(certificate) = reading.certificate() {
        steps.push(delete(reading.certificate_query().selection, &certificate.metadata));
    }
    if let Some(issuer) = reading.issuer() {
        steps.push(delete(reading.issuer_query().selection, &issuer.metadata));
    }
    if let Some(proxy) = reading.proxy() {
        steps.push(delete(reading.location.proxy()?.selection, &proxy.metadata));
    }
    steps.extend(agents(reading).into_iter().map(Step::Delete));
    let helpers = reading.surroundings.helpers.known()?.into_iter().flatten();
    plan.extend(steps.into_iter().chain(helpers.cloned().map(Step::Delete)));

    if reading.secret(reading.secret_name()).is_some() {
        plan.closing.push(Step::Say(format!(
            "{} stays, as its key can revoke the certificate. So does the ACME account's key, as a \
             CAA record may name that account.",
            reading.secret_title()
        )));
    }
    Ok(())
}

/// What the `HTTP01Proxy` owns. The garbage collector learns of a new CRD only after some time, and
/// would leave these for good if that CRD went first.
fn agents(reading: &Reading) -> Vec<Selection> {
    let Ok(namespace) = reading.location.operator() else { return Vec::new() };
    let (queries, snapshot) = (AgentQueries::new(namespace), &reading.snapshot);
    let owners = [
        (
            queries.daemon_set.selection,
            snapshot.daemon_set.found().map(ResourceExt::owner_references),
        ),
        (
            queries.service_account.selection,
            snapshot.service_account.found().map(ResourceExt::owner_references),
        ),
        (
            queries.allow_policy.selection,
            snapshot.allow_policy.found().map(ResourceExt::owner_references),
        ),
        (
            queries.deny_policy.selection,
            snapshot.deny_policy.found().map(ResourceExt::owner_references),
        ),
    ];
    let is_proxy = |owner: &OwnerReference| owner.api_version == api::API_VERSION;
    let owned =
        owners.into_iter().filter(|(_, owners)| owners.unwrap_or_default().iter().any(is_proxy));
    owned.map(|(object_ref, _)| object_ref).collect()
}

/// cert-manager can be set to make a Secret go with its Certificate, and then puts that reference
/// back whenever it is removed. With its namespace as a second owner, the Secret stays.
fn keep_the_secret(reading: &Reading) -> Result<Option<Step>> {
    let secret = reading.secret(reading.secret_name());
    let (Some(secret), Some(namespace)) =
        (secret, reading.surroundings.certificate_namespace.known()?)
    else {
        return Ok(None);
    };
    let mut owners = Vec::from_iter(secret.owner_references().iter().map(|owner| json!(owner)));
    if owners.is_empty() || owners.iter().any(|owner| owner["kind"] != "Certificate") {
        return Ok(None);
    }
    owners.push(json!({"apiVersion": "v1", "kind": "Namespace", "name": namespace.name_any(), "uid": namespace.uid()}));
    let secret = Query::<Secret>::named(reading.secret_name()).within(reading.namespace());
    Ok(Some(Step::Write(Write::mark(secret, json!({"metadata": {"ownerReferences": owners}})))))
}
