//! The `HTTP01Proxy` API. Its doc comments become `kubectl explain` and the API reference.

mod account;
mod certificate;
mod definition;
mod object;
mod spec;
mod status;

pub use account::{Account, AccountStatus, IssuerName, IssuerReference};
pub use certificate::CertificateReference;
pub use definition::definition;
pub use object::ProxyObject;
pub use spec::{FloodGuard, HTTP01Proxy, LogLevel, ManagementState, Spec, Steering};
pub use status::{CertificateRoot, ConditionType, Reason, Status, Truth};

pub const GROUP: &str = "http01-proxy.io";
pub const API_VERSION: &str = "http01-proxy.io/v1alpha1";
pub const KIND: &str = "HTTP01Proxy";
pub const PLURAL: &str = "http01proxies";
/// What to type after `kubectl get`. Red Hat has a kind with our short name.
pub const RESOURCE: &str = "http01proxies.http01-proxy.io";
pub const VERSION: &str = "v1alpha1";
/// The only name that the schema allows.
pub const NAME: &str = "default";
