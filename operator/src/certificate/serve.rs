//! `certificate serve`: has the API serve the certificate, if that locks nobody out whom we can see.

use k8s_openapi::jiff::Timestamp;
use proxy_common::settings::HostName;

use super::{
    change::concerns,
    failure::Failure,
    progress::{Progress, WaitState, detail, say},
    rollout, servable,
    session::Session,
    setup::Setup,
    trust,
};
use crate::{
    cli::certificate::Serve,
    text::{date, list},
    x509::Chain,
};

pub async fn run(options: &Serve, group: &str) -> Result<(), Failure> {
    let given_roots = trust::read_pem("--roots", options.trust.roots.as_deref())?;
    let mut session = Session::open(&options.common, &given_roots).await?;
    let setup = Setup::read(&session, &options.common.cluster, group).await?;
    let hosts = setup.hosts()?;
    let chain = checked_chain(&setup, &hosts)?;
    let change = setup.named.as_ref().map(|named| named.add(setup.secret_name(), &hosts));
    let changes = Vec::from_iter(change.transpose()?);

    let mut update = None;
    if hosts.iter().any(|host| host.as_str() == session.kubeconfig.server_name()) {
        let roots = if given_roots.is_empty() { trust::system_roots() } else { given_roots };
        update = trust::plan(&session, &chain, roots, &options.trust).await?;
    }
    session.rehearse(changes.iter()).await?;
    say(format_args!(
        "{} is from {}, and valid until {}.\n\
         Whoever calls the API as {} must trust that CA's root: other people's kubeconfigs, and \
         CI jobs, GitOps tools and hub clusters that hold only the cluster's own CA.\n",
        setup.secret_title(),
        chain.issuer(),
        date(chain.not_after()),
        list(&hosts),
    ));
    let mut progress = Progress::new(if setup.named.is_some() { 3 } else { 2 }, &options.common);
    progress.confirm(&concerns(&changes))?;

    trust::apply(update, &mut session, &mut progress)?;
    progress.step("Give the certificate to the API servers");
    if setup.named.is_none() {
        progress.instruct(manual_steps(&setup, &hosts));
        return Ok(());
    }
    session.apply(&changes).await?;

    progress.step("Wait while the API servers restart, one by one");
    let look = async || look(&session, &setup, &hosts).await;
    if progress.wait("the API to serve the certificate", look).await?.is_some() {
        detail(format_args!("The API serves the certificate for {}.", list(&hosts)));
    }
    Ok(())
}

fn checked_chain(setup: &Setup, hosts: &[HostName]) -> Result<Chain, Failure> {
    let (title, internal) = (setup.secret_title(), setup.internal_name(hosts));
    if setup.awaits_new_ca() {
        return Err(Failure::new(
            format!("{title} is about to be replaced by a certificate from another CA."),
            "Run `proxy-operator certificate order` again, which finishes that.",
        ));
    }
    servable::check(&title, setup.secret.as_ref(), hosts, internal.as_deref(), Timestamp::now())
}

async fn look(
    session: &Session,
    setup: &Setup,
    hosts: &[HostName],
) -> Result<WaitState<()>, Failure> {
    let ours = setup.read_chain(session, setup.secret_name()).await?;
    for host in hosts {
        let served = session.served(host.as_str()).await?;
        if !ours.as_ref().is_some_and(|ours| ours.has_same_leaf(&served)) {
            let issuer = served.issuer();
            return Ok(WaitState::Waiting(format!(
                "{host} still has another certificate, from {issuer}."
            )));
        }
    }
    rollout::settled(session).await
}

fn manual_steps(setup: &Setup, hosts: &[HostName]) -> String {
    let get = format!("kubectl -n {} get secret {}", setup.namespace, setup.secret_name());
    let (stem, names) = ("/etc/kubernetes/pki/api-acme", list(hosts).replace(' ', ""));
    format!(
        "This cluster has no APIServer/cluster, so the rest is up to you.\n\n\
         1. Have everything that calls the API by name trust the new root, kubelets included.\n\
         2. On each control-plane node, now and after each renewal:\n     \
              umask 077\n     \
              {get} -o jsonpath='{{.data.tls\\.crt}}' | base64 -d > {stem}.crt\n     \
              {get} -o jsonpath='{{.data.tls\\.key}}' | base64 -d > {stem}.key\n\
         3. One node at a time, add this flag to kube-apiserver, which then reloads the files \
         when they change:\n     \
              --tls-sni-cert-key={stem}.crt,{stem}.key:{names}"
    )
}
