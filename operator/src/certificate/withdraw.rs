//! `certificate withdraw`: returns the API to the certificate that it would have without us.

use k8s_openapi::api::core::v1::ConfigMap;
use proxy_common::settings::HostName;

use super::{
    change::concerns,
    failure::Failure,
    progress::{Progress, WaitState, detail},
    purge::Purge,
    rollout,
    session::Session,
    setup::Setup,
    trust::{self, Update},
};
use crate::{
    cli::certificate::{Trust, Withdraw},
    cluster::Query,
    x509::{self, Chain, Der},
};

const MANUAL_STEPS: &str = "This cluster has no APIServer/cluster, so the rest is up to you. One \
    control-plane node at a time, remove our --tls-sni-cert-key flag from kube-apiserver, and \
    only then the two files that it names.";

pub async fn run(options: &Withdraw, group: &str) -> Result<(), Failure> {
    let given_roots = trust::read_pem("--roots", options.trust.roots.as_deref())?;
    let mut session = Session::open(&options.common, &given_roots).await?;
    let setup = Setup::read(&session, &options.common.cluster, group).await?;
    let hosts = hosts(&setup);
    let is_served = setup.is_served(&session, &hosts).await?;
    if options.purge && is_served && setup.named.is_none() {
        return Err(Failure::new(
            format!(
                "The API still serves {}, which would no longer be renewed.",
                setup.secret_title()
            ),
            "First run this command without --purge, and follow its steps.",
        ));
    }
    let changes =
        Vec::from_iter(setup.named.as_ref().and_then(|it| it.remove(setup.secret_name())));

    let mut update = None;
    if is_served && hosts.iter().any(|host| host.as_str() == session.kubeconfig.server_name()) {
        update = plan_trust(&session, &setup, given_roots, &options.trust).await?;
    }
    let mut questions = concerns(&changes);
    let mut purge = None;
    if options.purge {
        questions.extend(purge.insert(Purge::plan(&session, &setup).await?).concerns());
    }
    session.rehearse(changes.iter()).await?;
    let steps = 2 + usize::from(setup.named.is_some()) + usize::from(options.purge);
    let mut progress = Progress::new(steps, &options.common);
    progress.confirm(&questions)?;

    trust::apply(update, &mut session, &mut progress)?;
    progress.step("Take the certificate from the API servers");
    match (&setup.named, changes.is_empty()) {
        (None, _) if is_served => progress.instruct(MANUAL_STEPS),
        (_, true) => detail(format_args!("They are not set to serve {}.", setup.secret_title())),
        (_, false) => session.apply(&changes).await?,
    }
    if setup.named.is_some() {
        progress.step("Wait while the API servers restart, one by one");
        let look = async || look(&session, &setup, &hosts).await;
        if progress.wait("the cluster's own certificate", look).await?.is_some() {
            detail("The API no longer serves our certificate.");
        }
    }
    match purge {
        Some(purge) => purge.run(&session, &mut progress).await,
        None => Ok(()),
    }
}

/// The names that our certificate may be served for. They do not come from the HTTP01Proxy alone,
/// because a broken or deleted one must not stand in the way.
fn hosts(setup: &Setup) -> Vec<HostName> {
    let listed = setup.listed_names().filter(|names| !names.is_empty()).map(<[_]>::to_vec);
    match listed.or_else(|| Some(setup.chain()?.names())) {
        Some(names) => names.iter().flat_map(|name| name.parse()).collect(),
        None => setup.hosts().unwrap_or_default(),
    }
}

async fn plan_trust(
    session: &Session,
    setup: &Setup,
    mut roots: Vec<Der>,
    options: &Trust,
) -> Result<Option<Update>, Failure> {
    let name = session.kubeconfig.server_name();
    let next = match successor(session, setup, &name).await? {
        Some(chain) => chain,
        None => setup.own_certificate(session).await?,
    };
    let is_covered = setup.is_api_name(&name) || next.name_covering(&name).is_some();
    if !is_covered && !session.kubeconfig.config.accept_invalid_certs {
        return Err(Failure::new(
            format!(
                "The current kubeconfig calls the API as {name}, which only our certificate covers."
            ),
            "Use a kubeconfig with the name that the cluster was installed with.",
        ));
    }
    if roots.is_empty() {
        let query = Query::<ConfigMap>::named("kube-root-ca.crt").within(&setup.namespace);
        let published = session.cluster.find(&query).await;
        let pem = published.known()?.and_then(|map| map.data.as_ref()?.get("ca.crt"));
        roots.extend(pem.into_iter().flat_map(|pem| x509::certificates(pem.as_bytes())).flatten());
        roots.extend(trust::system_roots());
    }
    trust::plan(session, &next, roots, options).await
}

/// Another named certificate, such as a wildcard, that will be served for `host` in place of ours.
async fn successor(session: &Session, setup: &Setup, host: &str) -> Result<Option<Chain>, Failure> {
    for secret in setup.named.iter().flat_map(|it| it.successors(setup.secret_name(), host)) {
        let chain = setup.read_chain(session, secret).await?;
        if let Some(chain) = chain.filter(|chain| chain.name_covering(host).is_some()) {
            return Ok(Some(chain));
        }
    }
    Ok(None)
}

async fn look(
    session: &Session,
    setup: &Setup,
    hosts: &[HostName],
) -> Result<WaitState<()>, Failure> {
    let ours = setup.read_chain(session, setup.secret_name()).await?;
    let own = setup.own_certificate(session).await?;
    for host in hosts.iter().map(HostName::as_str) {
        let served = session.served(host).await?;
        let is_back = match successor(session, setup, host).await? {
            Some(next) => served.has_same_leaf(&next),
            None if ours.as_ref().is_some_and(|ours| ours.has_same_leaf(&served)) => false,
            // The Secret may be gone or renewed, so differing from it proves too little.
            None => served.issuer() == own.issuer() || !setup.is_api_name(host),
        };
        if !is_back {
            let issuer = served.issuer();
            return Ok(WaitState::Waiting(format!(
                "{host} still has a certificate from {issuer}."
            )));
        }
    }
    rollout::settled(session).await
}
