//! What every command first finds out: where the certificate lives, and what exists of it.

use hyper::Uri;
use k8s_openapi::api::{core::v1::Secret, rbac::v1::ClusterRoleBinding};
use kube::ResourceExt;
use proxy_common::settings::HostName;

use super::{
    failure::Failure,
    named::{NamedCertificates, api_server},
    session::{SERVICE_NAME, Session, usual_internal_name},
};
use crate::{
    api::{self, ProxyObject},
    cli::ClusterOptions,
    cluster::Query,
    decide,
    kinds::{
        infrastructure::Infrastructure,
        issuance::{Certificate, Issuer},
        openshift::CONFIG_NAMESPACE,
        secret,
    },
    names,
    snapshot::{Seen, Snapshot},
    text::sanitized,
    x509::Chain,
};

/// The name of the Issuer and of the Certificate.
pub const NAME: &str = "api";
const DEFAULT_SECRET: &str = "api-certificate";

/// An annotation on the Issuer, written together with a new CA: the serial number of the
/// certificate from the CA before. While the Secret holds that one, the move is unfinished.
pub const REPLACES: &str = "http01-proxy/replaces-serial-number";

#[derive(Default)]
pub struct Setup {
    /// Of the Issuer, the Certificate and their Secrets.
    pub namespace: String,
    pub operator_namespace: Option<String>,
    pub proxy: Option<ProxyObject>,
    pub infrastructure: Seen<Infrastructure>,
    /// `None` on plain Kubernetes.
    pub named: Option<NamedCertificates>,
    pub issuer: Option<Issuer>,
    pub certificate: Option<Certificate>,
    pub secret: Option<Secret>,
}

impl Setup {
    pub async fn read(
        session: &Session,
        options: &ClusterOptions,
        group: &str,
    ) -> Result<Self, Failure> {
        let cluster = &session.cluster;
        let mut setup = Self {
            operator_namespace: operator_namespace(session, options).await?,
            infrastructure: cluster.find(&Query::named("cluster")).await,
            named: session.stored(&api_server()).await?.map(NamedCertificates::new).transpose()?,
            ..Self::default()
        };
        let is_openshift = setup.infrastructure.known()?.is_some() || setup.named.is_some();
        if let Some(namespace) = &setup.operator_namespace {
            let query = Query::proxies(group).name(api::NAME).within(namespace);
            setup.proxy = cluster.find(&query).await.known()?.cloned();
        }
        let issuer = setup.proxy.as_ref().and_then(ProxyObject::issuer);
        setup.namespace = match (&options.certificate_namespace, issuer) {
            (Some(given), _) => given.clone(),
            _ if is_openshift => CONFIG_NAMESPACE.to_owned(),
            (None, Some(issuer)) => issuer.namespace,
            (None, None) => "kube-system".to_owned(),
        };
        if setup.named.is_some() && setup.namespace != CONFIG_NAMESPACE {
            return Err(Failure::new(
                format!("OpenShift's API takes a certificate only from {CONFIG_NAMESPACE}."),
                "Leave out --certificate-namespace.",
            ));
        }
        let home = &setup.namespace;
        setup.issuer = cluster.find(&Query::named(NAME).within(home)).await.known()?.cloned();
        setup.certificate = cluster.find(&Query::named(NAME).within(home)).await.known()?.cloned();
        setup.secret = setup.read_secret(session, setup.secret_name()).await?;
        Ok(setup)
    }

    pub async fn read_secret(
        &self,
        session: &Session,
        name: &str,
    ) -> Result<Option<Secret>, Failure> {
        let query = Query::named(name).within(&self.namespace);
        Ok(session.cluster.find(&query).await.known()?.cloned())
    }

    /// A Secret's certificate as it is now, since cert-manager may renew ours at any time.
    pub async fn read_chain(
        &self,
        session: &Session,
        name: &str,
    ) -> Result<Option<Chain>, Failure> {
        Ok(self.read_secret(session, name).await?.and_then(|it| secret::chain(&it).ok()))
    }

    pub fn secret_name(&self) -> &str {
        self.certificate.as_ref().map_or(DEFAULT_SECRET, |it| &it.spec.secret_name)
    }

    pub fn secret_title(&self) -> String {
        format!("Secret {}/{}", self.namespace, self.secret_name())
    }

    pub fn chain(&self) -> Option<Chain> {
        secret::chain(self.secret.as_ref()?).ok()
    }

    /// Whether the Secret still holds a certificate from the Issuer's previous CA.
    pub fn awaits_new_ca(&self) -> bool {
        let replaced = self.issuer.as_ref().and_then(|it| it.annotations().get(REPLACES));
        self.chain().is_some_and(|chain| replaced == Some(&chain.serial_number()))
    }

    /// The names for which `APIServer/cluster` lists our Secret, if it does.
    pub fn listed_names(&self) -> Option<&[String]> {
        self.named.as_ref()?.names_of(self.secret_name())
    }

    /// The names that agents serve, which the certificate must cover.
    pub fn hosts(&self) -> Result<Vec<HostName>, Failure> {
        let proxy = self.proxy.as_ref().ok_or_else(|| {
            let cause = "There is no HTTP01Proxy, so nothing would renew the certificate.";
            Failure::new(cause, "Run `proxy-operator certificate order`.")
        })?;
        self.hosts_of(proxy)
    }

    /// As the operator would work them out for this object.
    pub fn hosts_of(&self, proxy: &ProxyObject) -> Result<Vec<HostName>, Failure> {
        let spec = proxy.spec.as_ref().map_err(|why| {
            Failure::new(
                format!("The HTTP01Proxy's spec is unreadable: {}.", sanitized(why)),
                "Correct it.",
            )
        })?;
        let snapshot =
            Snapshot { infrastructure: self.infrastructure.clone(), ..Snapshot::default() };
        let plan =
            decide::plan::plan(spec, &snapshot).map_err(|it| Failure::new(it.cause, it.fix))?;
        Ok(plan.settings.hosts)
    }

    /// Whether OpenShift was installed with this name, and so has its own certificate for it.
    pub fn is_api_name(&self, host: &str) -> bool {
        let url = self.infrastructure.found().and_then(|it| it.status.get()?.api_server_url.get());
        let url = url.and_then(|url| url.parse::<Uri>().ok());
        url.is_some_and(|url| url.host().is_some_and(|name| name.eq_ignore_ascii_case(host)))
    }

    /// The name by which nodes call the API. They trust only the cluster's own CA.
    pub fn internal_name(&self, hosts: &[HostName]) -> Option<String> {
        let stated = self.infrastructure.found().and_then(Infrastructure::internal_host);
        stated.or_else(|| hosts.iter().find_map(|host| usual_internal_name(host.as_str())))
    }

    /// A certificate from the CA that signs the cluster's own certificate for the API's name.
    pub async fn own_certificate(&self, session: &Session) -> Result<Chain, Failure> {
        session.served(self.internal_name(&[]).as_deref().unwrap_or(SERVICE_NAME)).await
    }

    /// Whether the API is set to serve our Secret, or still serves it or an earlier version.
    pub async fn is_served(&self, session: &Session, hosts: &[HostName]) -> Result<bool, Failure> {
        let Some(ours) = self.chain().filter(|_| self.listed_names().is_none()) else {
            return Ok(self.listed_names().is_some());
        };
        // On plain Kubernetes nothing lists the Secret, and the API's copy may lag behind it.
        let is_copied =
            self.named.is_none() && self.own_certificate(session).await?.issuer() != ours.issuer();
        for host in hosts {
            let served = session.served(host.as_str()).await?;
            if served.has_same_leaf(&ours) || (is_copied && served.issuer() == ours.issuer()) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// It is read from the chart's ClusterRoleBinding, which no tenant can imitate.
async fn operator_namespace(
    session: &Session,
    options: &ClusterOptions,
) -> Result<Option<String>, Failure> {
    if options.namespace.is_some() {
        return Ok(options.namespace.clone());
    }
    let binding = session.cluster.find(&Query::<ClusterRoleBinding>::named(names::OPERATOR)).await;
    let mut subjects = binding.known()?.into_iter().flat_map(|it| it.subjects.iter().flatten());
    Ok(subjects.find(|subject| subject.name == names::OPERATOR).and_then(|it| it.namespace.clone()))
}
