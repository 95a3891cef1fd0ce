//! Finds what the Issuer needs, and guards a change of its CA.

use k8s_openapi::api::networking::v1::IngressClass;
use kube::ResourceExt;
use proxy_common::settings::HostName;

use super::objects::{IssuerSettings, NO_CLASS};
use crate::{
    acme::Directory,
    certificate::{failure::Failure, kubeconfig::bundle, session::Session, setup::Setup, trust},
    cli::certificate::Order,
    cluster::Query,
    kinds::{
        ingress::is_default_class,
        issuance::{ClusterIssuer, Issuer},
        openshift::Route,
        secret,
    },
};

pub async fn settings(
    session: &Session,
    setup: &Setup,
    options: &Order,
    hosts: &[HostName],
) -> Result<IssuerSettings, Failure> {
    let roots = trust::read_pem("--ca-bundle", options.ca_bundle.as_deref())?;
    let ca_bundle = (!roots.is_empty()).then(|| bundle(&roots));
    let mut settings = IssuerSettings { ca_bundle, ingress_class: None, replaces: None };
    if options.forward {
        settings.ingress_class = Some(ingress_class(session, setup, options).await?);
    }
    if let Some(name) = &options.eab_secret {
        let (key, home) = (&options.eab_secret_key, &setup.namespace);
        if setup
            .read_secret(session, name)
            .await?
            .is_none_or(|it| secret::entry(&it, key).is_empty())
        {
            return Err(Failure::new(
                format!("There is no Secret {home}/{name} with the entry {key}."),
                format!(
                    "Run `kubectl -n {home} create secret generic {name} --from-literal {key}=HMAC_KEY`."
                ),
            ));
        }
    }

    // A Secret whose CA we cannot tell, such as one left by `withdraw --purge`, counts as another's.
    if setup.awaits_new_ca() || present_ca(session, setup).await?.as_ref() != Some(&options.server)
    {
        if setup.is_served(session, hosts).await? {
            return Err(Failure::new(
                format!(
                    "The API serves {}, which did not come from {} as far as we can tell. It would \
                     load a certificate from that CA at once, whether or not its clients trust it.",
                    setup.secret_title(),
                    options.server
                ),
                "Run `proxy-operator certificate withdraw`, then this command, and then `serve`.",
            ));
        }
        settings.replaces = setup.chain().map(|chain| chain.serial_number());
    }
    Ok(settings)
}

/// The CA that has been filling the Secret.
async fn present_ca(session: &Session, setup: &Setup) -> Result<Option<Directory>, Failure> {
    let cluster = &session.cluster;
    let spec = match setup.certificate.as_ref().map(|it| &it.spec.issuer_ref) {
        None => setup.issuer.as_ref().map(|issuer| issuer.spec.clone()),
        Some(from) if from.is_issuer() => {
            let query = Query::<Issuer>::named(&from.name).within(&setup.namespace);
            cluster.find(&query).await.known()?.map(|issuer| issuer.spec.clone())
        }
        Some(from) if from.kind == "ClusterIssuer" => {
            let query = Query::<ClusterIssuer>::named(&from.name);
            cluster.find(&query).await.known()?.map(|issuer| issuer.spec.clone())
        }
        Some(_) => None,
    };
    Ok(spec.and_then(|spec| spec.acme?.server.parse().ok()))
}

async fn ingress_class(
    session: &Session,
    setup: &Setup,
    options: &Order,
) -> Result<String, Failure> {
    let mut present = setup.issuer.iter().flat_map(|issuer| issuer.spec.ingress_classes());
    if let Some(class) = options.ingress_class.as_deref().or(present.find(|it| *it != NO_CLASS)) {
        return Ok(class.to_owned());
    }
    if session.cluster.serves::<Route>().await.known()?.is_some() {
        return Ok("openshift-default".to_owned());
    }
    let classes = session.cluster.list(&Query::<IngressClass>::all()).await;
    let classes = classes.known()?.map_or(&[][..], Vec::as_slice);
    let is_default = |class: &&IngressClass| classes.len() == 1 || is_default_class(class);
    classes.iter().find(is_default).map(ResourceExt::name_any).ok_or_else(|| {
        Failure::new("This cluster has no default IngressClass.", "Name one with --ingress-class.")
    })
}
