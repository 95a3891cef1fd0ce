//! The Issuer. Whatever the command line leaves out of it stays as it is.

use kube::ResourceExt;
use model::{
    Certificate, Directory, IngressSolver, IssuerSpec, Seen, date, ingress::is_default_class,
};
use proxy_common::settings::HostName;
use serde_json::{Value, json};

use super::{
    agents::{Agents, Mode},
    eab,
    origin::{self, Origin},
};
use crate::{
    Reading, Result,
    certificate::options::Order,
    fail,
    kubeconfig::edit::bundle,
    reading::REPLACES,
    write::{Write, merge},
};

/// Agents answer in account mode, but cert-manager insists on a solver. With this class and this
/// node selector, nothing routes to it and its pod never starts.
const NO_CLASS: &str = "none";
const NO_NODE: &str = "http01-proxy/never";

pub struct IssuerPlan {
    pub write: Write,
    /// The Issuer that exists is made for the other mode.
    pub changes_mode: bool,
    pub must_register: bool,
    /// cert-manager does not reissue for a new CA or chain, and after a failure it waits for hours.
    pub must_renew: bool,
    pub questions: Vec<String>,
}

pub fn plan(
    reading: &Reading,
    options: &Order,
    server: &Directory,
    agents: &Agents,
) -> Result<IssuerPlan> {
    check_cert_manager(reading, options)?;
    let present = reading.issuer().map(|issuer| issuer.spec.clone()).unwrap_or_default();
    let old = present.acme.clone().unwrap_or_default();
    let keeps_server = old.server.parse().as_ref() == Ok(server);
    let mut acme = match keeps_server {
        true => json!({
            "server": old.server,
            "caBundle": old.ca_bundle,
            "externalAccountBinding": old.external_account_binding,
            "preferredChain": old.preferred_chain,
        }),
        // The rest belong to the CA that we leave.
        false => json!({
            "server": server.to_string(),
            "caBundle": null,
            "externalAccountBinding": null,
            "preferredChain": null,
            "profile": null,
            "skipTLSVerify": null,
        }),
    };
    acme["privateKeySecretRef"] = json!({"name": reading.account_secret_name()});
    acme["email"] = json!(options.email.as_ref().or(old.email.as_ref()));
    set_given(&mut acme, reading, options)?;

    let (mut spec, mut changes_mode) = (present, false);
    for host in &agents.target.hosts {
        let old_mode = set_solver(&mut spec, host, reading, options, agents.mode())?;
        changes_mode |= reading.issuer().is_some() && old_mode != agents.mode();
    }
    acme["solvers"] = json!(spec.acme.unwrap_or_default().solvers);

    let mut questions = Vec::new();
    let mut must_replace = match origin::judge(reading, server)? {
        Origin::Same => false,
        Origin::Other => true,
        Origin::Unknown { question } => {
            questions.push(question);
            false
        }
    };
    if acme["preferredChain"] != json!(old.preferred_chain)
        && reading.issuer().is_some()
        && reading.chain().is_some()
    {
        // `serve` should see the chain that is to stay. Once it is served, clients need time instead.
        match reading.is_served()? {
            true => questions.push(
                "The next renewal may give the API another root, which its clients must trust."
                    .into(),
            ),
            false => must_replace = true,
        }
    }
    // It is recorded, so that a run that is interrupted before the renewal is finished by the next.
    let replaced = reading.chain().filter(|_| must_replace).map(|chain| chain.serial_number());
    let recorded = reading.issuer().and_then(|issuer| issuer.annotations().get(REPLACES));
    let fields = json!({
        "metadata": {"annotations": {REPLACES: replaced.as_ref().or(recorded)}},
        "spec": {"acme": acme},
    });
    let has_failed =
        reading.certificate().is_some_and(|certificate| certificate.failure().is_some());
    Ok(IssuerPlan {
        write: Write::new(reading.issuer_query(), fields)
            .replacing("/spec/acme/solvers", old.solvers.into()),
        changes_mode,
        must_register: reading.doubts_account()
            || reading.awaits_new_ca()
            || (reading.issuer().is_some() && !keeps_server),
        must_renew: replaced.is_some() || has_failed,
        questions,
    })
}

fn check_cert_manager(reading: &Reading, options: &Order) -> Result<()> {
    if matches!(reading.issuance.certificate, Seen::KindNotServed) && !options.common.dry_run {
        return Err(fail(
            "cert-manager is not installed.",
            "Install it, in version 1.12 or later.",
        ));
    }
    // A cert-manager that ran would have begun a renewal, and have said that the last one expired.
    let is_settled = reading.certificate().is_some_and(Certificate::is_settled);
    if let Some(chain) =
        reading.chain().filter(|chain| is_settled && chain.not_after() < reading.now())
    {
        let (title, end) = (reading.secret_title(), date(chain.not_after()));
        let cause = format!("{title} expired on {end}, and cert-manager has not noticed.");
        return Err(fail(cause, "Start it. `proxy-operator check` shows whether it runs."));
    }
    Ok(())
}

fn set_given(acme: &mut Value, reading: &Reading, options: &Order) -> Result<()> {
    if let Some(name) = &options.preferred_chain {
        acme["preferredChain"] = json!((!name.is_empty()).then_some(name));
    }
    if options.ca_bundle.is_some() {
        acme["caBundle"] = json!(bundle(&reading.workstation.given_roots));
        acme["skipTLSVerify"] = Value::Null;
    }
    if let (Some(id), Some(name)) = (&options.eab_key_id, &options.eab_secret) {
        let key = &options.eab_secret_key;
        eab::check(reading, name, key, &options.common.cluster)?;
        acme["externalAccountBinding"] =
            json!({"keyID": id, "keySecretRef": {"name": name, "key": key}});
    }
    Ok(())
}

/// Makes the solver for `host` fit this mode, and gives the mode that it was made for.
fn set_solver(
    spec: &mut IssuerSpec,
    host: &HostName,
    reading: &Reading,
    options: &Order,
    mode: Mode,
) -> Result<Mode> {
    // It is the HTTP-01 solver that cert-manager would choose, or else one for any name.
    let certificate = reading.certificate().cloned().unwrap_or_default();
    let chosen = spec.solver(&certificate, host).filter(|solver| solver.ingress().is_some());
    let selector = chosen.map(|solver| solver.selector).unwrap_or_default();
    let ours = spec
        .solvers()
        .find(|(_, solver)| solver.ingress().is_some() && solver.selector == selector);
    let solvers = &mut spec.acme.get_or_insert_default().solvers;
    if ours.is_none() {
        // A new one goes first, as the first of equals is chosen.
        solvers.insert(0, json!({}));
    }
    let (index, solver) = ours.unwrap_or_default();

    let old_class = solver.ingress().and_then(IngressSolver::class_name);
    let class = match (mode, options.ingress_class.as_deref(), old_class) {
        (Mode::Account, ..) => NO_CLASS.to_owned(),
        (Mode::Forwarding, None, None | Some(NO_CLASS)) => default_class(reading)?,
        (Mode::Forwarding, Some(class), _) | (Mode::Forwarding, None, Some(class)) => {
            class.to_owned()
        }
    };
    let ingress = &mut solvers[index]["http01"]["ingress"];
    if old_class != Some(&class) {
        // cert-manager takes only one of these three.
        merge(ingress, &json!({"ingressClassName": class, "class": null, "name": null}));
    }
    if ingress["serviceType"].is_null() {
        ingress["serviceType"] = "ClusterIP".into();
    }
    let never = (mode == Mode::Account).then_some("true");
    merge(ingress, &json!({"podTemplate": {"spec": {"nodeSelector": {NO_NODE: never}}}}));
    Ok(if old_class == Some(NO_CLASS) { Mode::Account } else { Mode::Forwarding })
}

fn default_class(reading: &Reading) -> Result<String> {
    if reading.surroundings.claims.has_routes() {
        return Ok("openshift-default".to_owned());
    }
    let classes = reading.surroundings.ingress_classes.known()?.map_or(&[][..], Vec::as_slice);
    let default = classes.iter().find(|class| classes.len() == 1 || is_default_class(class));
    let cause = "This cluster has no default IngressClass.";
    default.map(ResourceExt::name_any).ok_or(fail(cause, "Name one with --ingress-class."))
}
