//! All that a command knows, as plain data. [`read`] fills it, and everything else only looks at it.

pub mod earlier;
pub mod helpers;
mod location;
pub mod read;
mod served;
mod surroundings;

use std::{collections::BTreeMap, net::IpAddr};

use cluster::Query;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{ConfigMap, Pod, Secret};
use kube::ResourceExt;
use model::{
    AcmeOrder, ApiError, ApiServer, CERTIFICATE_NAME as NAME, Certificate, CertificateRequest,
    Chain, Challenge, ClusterOperator, Der, Handshake, Issuer, NamedCertificate, Probes, Problem,
    ProxyObject, Seen, Snapshot, Spec, Target, decide::plan, sanitized, secret, x509,
};

pub use self::{
    location::{Location, USUAL_NAMESPACE, missing_kind},
    served::PARKED,
    surroundings::{CertManager, Monitoring, Surroundings},
};
use crate::{
    ControlPlane, Result,
    dns::{Hint, Lookup},
    fail,
    kubeconfig::{Entry, Server},
    reservation::{Binding, Policy},
};

/// An annotation on the Issuer, written together with a new CA or chain: the serial number of the
/// certificate from before. While the Secret holds that one, the move is unfinished.
pub const REPLACES: &str = "http01-proxy/replaces-serial-number";

#[derive(Clone, Default)]
pub struct Reading {
    pub location: Location,
    /// The API groups in which an earlier release's CRD is left.
    pub earlier_groups: Seen<Vec<String>>,
    /// What the controller would read.
    pub snapshot: Snapshot,
    pub issuance: Issuance,
    /// Ours, and those that the API server or the command line names.
    pub secrets: BTreeMap<String, Seen<Secret>>,
    /// The cluster's own CAs, as it gives them to its pods.
    pub root_bundle: Seen<ConfigMap>,
    pub safeguard: Seen<Policy>,
    pub safeguard_binding: Seen<Binding>,

    // Only OpenShift has these two, and only other clusters the third.
    pub api_server: Seen<ApiServer>,
    pub api_server_operator: Seen<ClusterOperator>,
    pub control_plane: ControlPlane,

    /// It takes lists of every namespace, so only the commands that need it read it.
    pub surroundings: Surroundings,

    /// What the API serves for each name that matters.
    pub handshakes: Vec<Handshake>,
    /// Why no API server could be found to ask.
    pub no_handshakes: Option<Problem>,
    /// The controller's probes, as `check` repeats them from here.
    pub probes: Probes,
    pub workstation: Workstation,
}

/// cert-manager's objects in the Certificate's namespace.
#[derive(Clone, Default)]
pub struct Issuance {
    pub certificate: Seen<Certificate>,
    pub issuers: Seen<Vec<Issuer>>,
    pub requests: Seen<Vec<CertificateRequest>>,
    pub orders: Seen<Vec<AcmeOrder>>,
    pub challenges: Seen<Vec<Challenge>>,
    pub solver_pods: Seen<Vec<Pod>>,
}

/// What is known of the machine where the command runs.
#[derive(Clone, Default)]
pub struct Workstation {
    /// The current context's.
    pub server: Server,
    /// The name of the current context's user.
    pub user: String,
    /// Why the kubeconfig does not work as it is.
    pub connection_error: Option<ApiError>,
    pub has_terminal: bool,
    pub entries: Vec<Entry>,
    pub system_roots: Vec<Der>,
    /// From --roots, or for `order` from --ca-bundle.
    pub given_roots: Vec<Der>,
    pub dns: Vec<Lookup>,
    /// For `order`, where neither it nor the cluster states the API VIP.
    pub vip_hints: Vec<Hint>,
    /// The present and the wanted API VIPs at which an agent answers.
    pub answering_vips: Vec<IpAddr>,
}

impl Reading {
    /// Fails if something could not be read that every plan and every wait goes by.
    pub fn known(&self) -> Result<(), ApiError> {
        let Self { snapshot, issuance, .. } = self;
        let needed = [
            self.location.error.as_ref(),
            snapshot.proxy.error(),
            snapshot.infrastructure.error(),
            self.api_server.error(),
            issuance.certificate.error(),
            issuance.issuers.error(),
        ];
        let needed = needed.into_iter().chain(self.secrets.values().map(Seen::error)).flatten();
        // Of the rest, what the user may not read is done without.
        let rest = snapshot.read_error().into_iter().chain(&self.control_plane.error);
        let mut errors = needed.chain(rest.filter(|error| error.code != Some(403)));
        errors.next().cloned().map_or(Ok(()), Err)
    }

    pub fn now(&self) -> Timestamp {
        self.snapshot.now
    }

    /// Of the Issuer, the Certificate and their Secrets.
    pub fn namespace(&self) -> &str {
        self.location.namespace_to_write()
    }

    pub fn proxy(&self) -> Option<&ProxyObject> {
        self.snapshot.proxy.found().filter(|_| self.location.operator_namespace.is_some())
    }

    pub fn spec(&self) -> Option<&Spec> {
        self.proxy()?.spec.as_ref().ok()
    }

    /// The Issuer or ClusterIssuer that a Certificate names. `None` for another project's kind.
    pub fn issuer_of(&self, certificate: &Certificate) -> Option<Seen<Issuer>> {
        let wanted = &certificate.spec.issuer_ref;
        let all = if wanted.is_issuer() {
            self.issuance.issuers.clone()
        } else if wanted.is_cluster_issuer() {
            let all = self.surroundings.cert_manager.cluster_issuers.clone();
            all.map(|all| all.into_iter().map(Issuer::from).collect())
        } else {
            return None;
        };
        Some(all.and_then(|all| all.into_iter().find(|one| one.name_any() == wanted.name).into()))
    }

    /// The one that `order` makes.
    pub fn issuer(&self) -> Option<&Issuer> {
        self.issuance.issuers.items().iter().find(|issuer| issuer.name_any() == NAME)
    }

    /// The URL of the CA, as our Issuer has it.
    pub fn issuer_server(&self) -> Option<String> {
        Some(self.issuer()?.spec.acme.as_ref()?.server.clone())
    }

    /// The API's port, if the spec or kubeadm's endpoint states one.
    pub fn stated_api_port(&self) -> Option<u16> {
        self.spec().and_then(|spec| spec.api_port).or(self.control_plane.api_port())
    }

    pub fn certificate(&self) -> Option<&Certificate> {
        self.issuance.certificate.found()
    }

    pub fn issuer_query(&self) -> Query<Issuer> {
        Query::named(NAME).within(self.namespace())
    }

    pub fn certificate_query(&self) -> Query<Certificate> {
        Query::named(NAME).within(self.namespace())
    }

    pub fn entries(&self) -> &[NamedCertificate] {
        self.api_server.found().map_or(&[], ApiServer::named_certificates)
    }

    pub fn secret(&self, name: &str) -> Option<&Secret> {
        self.secrets.get(name)?.found()
    }

    /// The Certificate that cert-manager has filled a Secret for.
    pub fn filled_for(&self, secret: &str) -> Option<&str> {
        Some(self.secret(secret)?.annotations().get("cert-manager.io/certificate-name")?)
    }

    /// Once the Certificate is gone, only cert-manager's mark on a Secret shows that it was ours.
    pub fn secret_name(&self) -> &str {
        let mut listed = self.entries().iter().map(NamedCertificate::secret);
        match self.certificate() {
            Some(certificate) => &certificate.spec.secret_name,
            None => listed
                .find(|secret| self.filled_for(secret) == Some(NAME))
                .unwrap_or("api-certificate"),
        }
    }

    /// The Secret with the key of the ACME account.
    pub fn account_secret_name(&self) -> &str {
        let acme = self.issuer().and_then(|issuer| issuer.spec.acme.as_ref());
        let name = acme.map(|acme| &*acme.private_key_secret_ref.name);
        name.filter(|name| !name.is_empty()).unwrap_or("api-acme-account")
    }

    pub fn secret_title(&self) -> String {
        format!("Secret {}/{}", self.namespace(), sanitized(self.secret_name()))
    }

    pub fn chain(&self) -> Option<Chain> {
        self.chain_in(self.secret_name())
    }

    pub fn chain_in(&self, secret: &str) -> Option<Chain> {
        secret::chain(self.secret(secret)?).ok()
    }

    /// Whether the Secret still holds a certificate from the Issuer's previous CA.
    pub fn awaits_new_ca(&self) -> bool {
        let replaced = self.issuer().and_then(|issuer| issuer.annotations().get(REPLACES));
        self.chain().is_some_and(|chain| replaced == Some(&chain.serial_number()))
    }

    /// Whether the CA has refused the account or an order, as one does that does not know the account.
    pub fn doubts_account(&self) -> bool {
        let Some(issuer) = self.issuer() else { return false };
        issuer.status.conditions.get("Ready").is_some_and(|ready| !ready.is_true())
            || self.certificate().is_some_and(|certificate| certificate.failure().is_some())
    }

    /// What agents serve, which the certificate must cover.
    pub fn target(&self) -> Result<Target> {
        let cause = "There is no HTTP01Proxy, so nothing would renew the certificate.";
        let proxy = self.proxy().ok_or(fail(cause, "Run `proxy-operator certificate order`."))?;
        self.target_of(proxy.spec.as_ref().map_err(|why| plan::invalid("spec", why))?)
    }

    /// As the operator would work it out for this spec.
    pub fn target_of(&self, spec: &Spec) -> Result<Target> {
        Ok(Target::planned(&plan::plan(spec, &self.snapshot)?))
    }

    pub fn published_roots(&self) -> Vec<Der> {
        let pem = self.root_bundle.found().and_then(|map| map.data.as_ref()?.get("ca.crt"));
        pem.and_then(|pem| x509::certificates(pem.as_bytes()).ok()).unwrap_or_default()
    }
}
