//! What a command finds, as plain data: where the certificate lives, and what exists of it.

use cluster::Query;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::ResourceExt;
use model::{
    ApiServer, CERTIFICATE_NAME as NAME, Certificate, Chain, Der, Handshake, Infrastructure,
    Issuer, NamedCertificate, ProxyObject, SERVICE_NAME, Snapshot, Target, decide::plan, sanitized,
    secret, x509,
};
use proxy_common::settings::HostName;

use super::{order::vip::Hint, plain};
use crate::{
    ControlPlane, Error, Location, Lookup, Objects, Result,
    connection::{OUT_OF_REACH, usual_internal_name},
    kubeconfig::{Entry, Server},
};

/// An annotation on the Issuer, written together with a new CA or chain: the serial number of the
/// certificate from before. While the Secret holds that one, the move is unfinished.
pub const REPLACES: &str = "http01-proxy/replaces-serial-number";
/// The name of our entry while it waits to leave the middle of the list. Nobody calls it.
pub const PARKED: &str = "withdrawn.http01-proxy.invalid";

#[derive(Clone, Default)]
pub struct Installation {
    pub now: Timestamp,
    pub location: Location,
    /// Of the Issuer, the Certificate and their Secrets.
    pub namespace: String,
    /// The five objects below, and others that a command or a wait needs.
    pub objects: Objects,
    pub proxy: Option<ProxyObject>,
    pub infrastructure: Option<Infrastructure>,
    /// `None` on plain Kubernetes.
    pub api_server: Option<ApiServer>,
    pub issuer: Option<Issuer>,
    pub certificate: Option<Certificate>,
    pub handshakes: Vec<Handshake>,
    /// Empty on OpenShift.
    pub control_plane: ControlPlane,
    /// The reservation, and the objects that only one mode needs.
    pub helpers: Objects,
    pub workstation: Workstation,
}

/// What is known of the machine where the command runs.
#[derive(Clone, Default)]
pub struct Workstation {
    /// The current context's.
    pub server: Server,
    /// The name of the current context's user.
    pub user: String,
    pub entries: Vec<Entry>,
    pub system_roots: Vec<Der>,
    /// From --roots, or for `order` from --ca-bundle.
    pub given_roots: Vec<Der>,
    pub dns: Vec<Lookup>,
    /// For `order`, where neither it nor the cluster states the API VIP.
    pub vip_hints: Vec<Hint>,
    /// Whether an agent answers at each API VIP already.
    pub reaches_agents: bool,
}

impl Installation {
    pub fn new(now: Timestamp, location: Location, objects: Objects) -> Result<Self> {
        let namespace = location.namespace_to_write().to_owned();
        Ok(Self {
            proxy: location.proxy().map(|query| objects.find(&query)).transpose()?.flatten(),
            infrastructure: objects.find(&Query::named("cluster"))?,
            api_server: objects.find(&Query::named("cluster"))?,
            issuer: objects.find(&Query::named(NAME).within(&namespace))?,
            certificate: objects.find(&Query::named(NAME).within(&namespace))?,
            now,
            location,
            namespace,
            objects,
            ..Self::default()
        })
    }

    pub fn entries(&self) -> &[NamedCertificate] {
        self.api_server.as_ref().map_or(&[], ApiServer::named_certificates)
    }

    pub fn secret(&self, name: &str) -> Option<Secret> {
        self.objects.find(&Query::named(name).within(&self.namespace)).ok()?
    }

    /// The Certificate that cert-manager has filled a Secret for.
    pub fn filled_for(&self, secret: &str) -> Option<String> {
        self.secret(secret)?.annotations().get("cert-manager.io/certificate-name").cloned()
    }

    /// Once the Certificate is gone, only cert-manager's mark on a Secret shows that it was ours.
    pub fn secret_name(&self) -> &str {
        let mut listed = self.entries().iter().map(NamedCertificate::secret);
        let marked = || listed.find(|secret| self.filled_for(secret).as_deref() == Some(NAME));
        let named = self.certificate.as_ref().map(|certificate| &*certificate.spec.secret_name);
        named.or_else(marked).unwrap_or("api-certificate")
    }

    pub fn secret_title(&self) -> String {
        format!("Secret {}/{}", self.namespace, sanitized(self.secret_name()))
    }

    pub fn chain(&self) -> Option<Chain> {
        self.chain_in(self.secret_name())
    }

    pub fn chain_in(&self, secret: &str) -> Option<Chain> {
        secret::chain(&self.secret(secret)?).ok()
    }

    /// Whether the Secret still holds a certificate from the Issuer's previous CA.
    pub fn awaits_new_ca(&self) -> bool {
        let replaced = self.issuer.as_ref().and_then(|issuer| issuer.annotations().get(REPLACES));
        self.chain().is_some_and(|chain| replaced == Some(&chain.serial_number()))
    }

    /// Whether the CA has refused the account or an order, as one does that does not know the account.
    pub fn doubts_account(&self) -> bool {
        let Some(issuer) = &self.issuer else { return false };
        issuer.status.conditions.get("Ready").is_some_and(|ready| !ready.is_true())
            || self.certificate.as_ref().is_some_and(|certificate| certificate.failure().is_some())
    }

    /// The entry of `APIServer/cluster` that lists our Secret, unless it is parked.
    pub fn our_entry(&self) -> Option<&NamedCertificate> {
        self.entries().iter().find(|it| it.secret() == self.secret_name() && it.names != [PARKED])
    }

    /// What agents serve, which the certificate must cover.
    pub fn target(&self) -> Result<Target> {
        let cause = "There is no HTTP01Proxy, so nothing would renew the certificate.";
        let missing = || Error::new(cause, "Run `proxy-operator certificate order`.");
        self.target_of(self.proxy.as_ref().ok_or_else(missing)?)
    }

    /// As the operator would work it out for this object.
    pub fn target_of(&self, proxy: &ProxyObject) -> Result<Target> {
        let snapshot = self.snapshot();
        let spec = proxy.spec.as_ref().map_err(|why| plan::invalid("spec", why))?;
        Ok(Target::planned(&plan::plan(spec, &snapshot)?))
    }

    pub fn snapshot(&self) -> Snapshot {
        Snapshot {
            proxy: self.proxy.clone().into(),
            infrastructure: self.infrastructure.clone().into(),
            ..Snapshot::default()
        }
    }

    /// The names that our certificate may be served for. They do not come from the HTTP01Proxy
    /// alone, because a broken or deleted one must not stand in the way of `withdraw`.
    pub fn served_hosts(&self) -> Vec<HostName> {
        let listed = self.our_entry().filter(|entry| !entry.names.is_empty());
        match listed.map(|entry| entry.names.clone()).or_else(|| Some(self.chain()?.names())) {
            Some(names) => names.iter().flat_map(|name| name.parse()).collect(),
            None => self.target().map(|target| target.hosts).unwrap_or_default(),
        }
    }

    /// The name that OpenShift was installed with, and so has its own certificate for.
    pub fn api_name(&self) -> Option<HostName> {
        self.infrastructure.as_ref()?.api_url()?.host()?.parse().ok()
    }

    /// The name by which nodes call the API. They trust only the cluster's own CA.
    pub fn internal_name(&self, hosts: &[HostName]) -> Option<String> {
        let stated = self.infrastructure.as_ref().and_then(Infrastructure::internal_host);
        stated.or_else(|| hosts.iter().find_map(|host| usual_internal_name(host.as_str())))
    }

    /// A name whose certificate is from the CA that signs the cluster's own for the API's name.
    pub fn own_name(&self) -> String {
        self.internal_name(&[]).unwrap_or(SERVICE_NAME.to_owned())
    }

    /// The cluster's own CAs, as it gives them to its pods, if they can be read.
    pub fn published_roots(&self) -> Vec<Der> {
        let published = self.objects.find(&Query::<ConfigMap>::all()).unwrap_or_default();
        let pem = published.and_then(|map| map.data?.remove("ca.crt")).unwrap_or_default();
        x509::certificates(pem.as_bytes()).unwrap_or_default()
    }

    /// The certificate that the API presents for `name`, trusted or not.
    pub fn served(&self, name: &str) -> Result<&Chain> {
        let handshake = self.handshakes.iter().find(|handshake| handshake.host == name);
        let result = handshake.map(|handshake| handshake.result.as_ref().map_err(String::as_str));
        result.unwrap_or(Err("it was not asked for")).map_err(|why| {
            let cause = format!("Cannot fetch the API's certificate for {name}: {why}.");
            let fix = "Run this command where the API can be reached directly.";
            Error { is_transient: why != OUT_OF_REACH, ..Error::new(cause, fix) }
        })
    }

    /// Whether no certificate of the API's will ever be seen from here.
    pub fn is_out_of_reach(&self) -> bool {
        self.served(&self.own_name()).is_err_and(|error| !error.is_transient)
    }

    /// Whether the API is set to serve our Secret, or still serves it or an earlier version.
    pub fn is_served(&self) -> Result<bool> {
        if self.api_server.is_none() {
            return plain::is_served(self);
        }
        let Some(ours) = self.chain().filter(|_| self.our_entry().is_none()) else {
            return Ok(self.our_entry().is_some());
        };
        for host in self.served_hosts() {
            if self.served(host.as_str())?.has_same_leaf(&ours) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
