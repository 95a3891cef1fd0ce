//! The Issuer and the Certificate. Whatever the command line leaves out of them stays as it is.

use cluster::Query;
use k8s_openapi::api::{core::v1::SecretKeySelector, networking::v1::IngressClass};
use kube::ResourceExt;
use model::{
    Acme, Certificate, ExternalAccountBinding, IngressSolver, Issuer, IssuerRef, Route, Solver,
    date, full_name, ingress::is_default_class, sanitized, strings,
};
use proxy_common::settings::HostName;

use super::{
    Installation, NAME, Order,
    agents::answers_for_our_issuer,
    eab,
    origin::{self, Origin},
};
use crate::{
    Change, Error, Result,
    certificate::{installation::REPLACES, kubeconfig::bundle},
    reservation::acme,
};

/// Agents answer in account mode, but cert-manager insists on a solver. With this class and this
/// node selector, nothing routes to it and its pod never starts.
const NO_CLASS: &str = "none";
const NO_NODE: &str = "http01-proxy/never";

pub struct IssuancePlan {
    pub issuer: Change,
    pub certificate: Change,
    /// The Issuer that exists is made for the other mode.
    pub changes_mode: bool,
    pub must_register: bool,
    /// cert-manager does not reissue for a new CA or chain, and after a failure it waits for hours.
    pub must_renew: bool,
    pub concerns: Vec<String>,
}

pub fn plan(found: &Installation, options: &Order, hosts: &[HostName]) -> Result<IssuancePlan> {
    check_cert_manager(found, options)?;
    let mut certificate = found.certificate.clone().unwrap_or_else(new_certificate);
    certificate.spec.secret_name = found.secret_name().into();
    certificate.spec.dns_names = strings(hosts);
    certificate.spec.issuer_ref.name = NAME.into();
    if !certificate.spec.issuer_ref.is_issuer() {
        let (kind, group) = ("Issuer".into(), "cert-manager.io".into());
        certificate.spec.issuer_ref = IssuerRef { name: NAME.into(), kind, group };
    }

    let mut issuer = found.issuer.clone().unwrap_or_default();
    let (replaced, doubt) = match origin::judge(found, &options.server)? {
        Origin::Same => (None, None),
        Origin::Other { serial_number } => (Some(serial_number), None),
        Origin::Unknown { concern } => (None, Some(concern)),
    };
    set_account(issuer.spec.acme.get_or_insert_default(), found, options)?;
    let mut changes_mode = false;
    for host in hosts {
        let is_account_mode = |solver: &IngressSolver| solver.class_name() == Some(NO_CLASS);
        let old = found
            .issuer
            .clone()
            .map(|mut old| is_account_mode(our_solver(&mut old, &certificate, host)));
        changes_mode |= old == Some(options.forward);
        set_mode(our_solver(&mut issuer, &certificate, host), found, options)?;
    }

    let preference = |it: &Issuer| it.spec.acme.as_ref().map(|acme| acme.preferred_chain.clone());
    let changes_chain = found.chain().is_some()
        && found.issuer.as_ref().is_some_and(|old| preference(old) != preference(&issuer));
    // `serve` should see the chain that is to stay. Once it is served, clients need time instead.
    let is_deferred = changes_chain && found.is_served()?;
    let concern = "The next renewal may give the API another root, which its clients must trust.";
    // It is recorded, so that a run that is interrupted before the renewal is finished by the next.
    let for_chain = found.chain().filter(|_| changes_chain && !is_deferred);
    let replaced = replaced.or(for_chain.map(|chain| chain.serial_number()));
    issuer.annotations_mut().extend(replaced.clone().map(|serial| (REPLACES.into(), serial)));

    let server = |issuer: &Issuer| issuer.spec.acme.as_ref().map(|acme| acme.server.clone());
    let changes_server = found.issuer.as_ref().is_some_and(|old| server(old) != server(&issuer));
    let (objects, namespace) = (&found.objects, &found.namespace);
    let (at, certificate_at) =
        (Query::named(NAME).within(namespace), Query::named(NAME).within(namespace));
    Ok(IssuancePlan {
        issuer: objects.change(at, found.issuer.as_ref(), &issuer),
        certificate: objects.change(certificate_at, found.certificate.as_ref(), &certificate),
        changes_mode,
        must_register: found.doubts_account() || changes_server || found.awaits_new_ca(),
        must_renew: replaced.is_some() || certificate.failure().is_some(),
        concerns: doubt.into_iter().chain(is_deferred.then(|| concern.into())).collect(),
    })
}

fn check_cert_manager(found: &Installation, options: &Order) -> Result<()> {
    if !found.objects.serves::<Certificate>() && !options.common.dry_run {
        let fix = "Install it, in version 1.12 or later.";
        return Err(Error::new("cert-manager is not installed.", fix));
    }
    // A cert-manager that ran would have begun a renewal, and have said that the last one expired.
    let is_settled = found.certificate.as_ref().is_some_and(Certificate::is_settled);
    if let Some(chain) = found.chain().filter(|chain| is_settled && chain.not_after() < found.now) {
        let (title, end) = (found.secret_title(), date(chain.not_after()));
        let cause = format!("{title} expired on {end}, and cert-manager has not noticed.");
        return Err(Error::new(cause, "Start it. `proxy-operator check` shows whether it runs."));
    }
    Ok(())
}

/// What a Certificate that exists has of these is left to its owner.
fn new_certificate() -> Certificate {
    let mut certificate = Certificate::default();
    certificate.spec.private_key.rotation_policy = "Always".into();
    certificate.spec.revision_history_limit = Some(3);
    certificate
}

fn set_account(acme: &mut Acme, found: &Installation, options: &Order) -> Result<()> {
    if acme.server.parse().as_ref() != Ok(&options.server) {
        acme.server = options.server.to_string();
        // These belong to the CA that we leave.
        (acme.ca_bundle, acme.skip_tls_verify, acme.external_account_binding) = (None, None, None);
        acme.preferred_chain.clear();
        acme.profile.clear();
    }
    if acme.private_key_secret_ref.name.is_empty() {
        acme.private_key_secret_ref.name = "api-acme-account".into();
    }
    options.email.iter().for_each(|email| acme.email.clone_from(email));
    options.preferred_chain.iter().for_each(|name| acme.preferred_chain.clone_from(name));
    if options.ca_bundle.is_some() {
        acme.ca_bundle = Some(bundle(&found.workstation.given_roots));
        acme.skip_tls_verify = None;
    }
    if let (Some(key_id), Some(name)) = (options.eab_key_id.clone(), options.eab_secret.clone()) {
        let key = options.eab_secret_key.clone();
        eab::check(found, &name, &key, &options.common.cluster)?;
        let key_secret_ref = SecretKeySelector { name, key, optional: None };
        acme.external_account_binding = Some(ExternalAccountBinding { key_id, key_secret_ref });
    }
    Ok(())
}

/// The HTTP-01 solver that cert-manager would choose, or else one for any name. A new one goes
/// first, as the first of equals is chosen.
fn our_solver<'a>(
    issuer: &'a mut Issuer,
    certificate: &Certificate,
    host: &HostName,
) -> &'a mut IngressSolver {
    let chosen = issuer.spec.solver(certificate, host).filter(|solver| solver.ingress().is_some());
    let selector = chosen.map(|solver| solver.selector.clone()).unwrap_or_default();
    let solvers = &mut issuer.spec.acme.get_or_insert_default().solvers;
    let index =
        solvers.iter().position(|solver| solver.ingress().is_some() && solver.selector == selector);
    if index.is_none() {
        solvers.insert(0, Solver::default());
    }
    solvers[index.unwrap_or(0)].http01.get_or_insert_default().ingress.get_or_insert_default()
}

fn set_mode(solver: &mut IngressSolver, found: &Installation, options: &Order) -> Result<()> {
    let present = solver.class_name().filter(|class| *class != NO_CLASS);
    let class = match options.ingress_class.as_deref().or(present) {
        _ if !options.forward => NO_CLASS.to_owned(),
        Some(class) => class.to_owned(),
        None => default_class(found)?,
    };
    if solver.class_name() != Some(&class) {
        // cert-manager takes only one of these three.
        (solver.ingress_class_name, solver.class, solver.name) = (Some(class), None, String::new());
    }
    if solver.service_type.is_empty() {
        solver.service_type = "ClusterIP".into();
    }
    let nodes = &mut solver.pod_template.spec.node_selector;
    nodes.remove(NO_NODE);
    nodes.extend((!options.forward).then(|| (NO_NODE.into(), "true".into())));
    Ok(())
}

fn default_class(found: &Installation) -> Result<String> {
    if found.helpers.serves::<Route>() {
        return Ok("openshift-default".to_owned());
    }
    let classes = found.objects.list(&Query::<IngressClass>::all());
    let classes = classes.known()?.map_or(&[][..], Vec::as_slice);
    let default = classes.iter().find(|class| classes.len() == 1 || is_default_class(class));
    let cause = "This cluster has no default IngressClass.";
    default.map(ResourceExt::name_any).ok_or(Error::new(cause, "Name one with --ingress-class."))
}

/// A concern for each Certificate for one of our hosts that this order stops from being renewed.
pub fn rivals(
    found: &Installation,
    options: &Order,
    hosts: &[HostName],
    reservation: &[Change],
) -> Result<Vec<String>> {
    let starts_account_mode = !options.forward && !answers_for_our_issuer(found);
    let is_policy = |change: &&Change| change.at == acme::policy().selection;
    let starts_policy = reservation.iter().filter(is_policy).any(Change::is_needed);
    let (certificates, mut concerns) =
        (found.objects.list(&Query::<Certificate>::all()), Vec::new());
    for rival in certificates.known()?.into_iter().flatten().filter(|it| it.is_for(hosts)) {
        let from = &rival.spec.issuer_ref;
        let is_beside_ours = rival.namespace().as_ref() == Some(&found.namespace);
        let is_ours = rival.name_any() == NAME || (from.is_issuer() && from.name == NAME);
        if !(is_beside_ours && is_ours)
            && (starts_account_mode || (starts_policy && !is_beside_ours))
        {
            let (name, issuer) = (full_name(rival), sanitized(&from.name));
            let fact = format!("orders one of our hosts from another Issuer, {issuer}");
            concerns.push(format!("Certificate {name} {fact}. It will no longer be renewed."));
        }
    }
    Ok(concerns)
}
