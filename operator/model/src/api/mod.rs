//! The `HTTP01Proxy` API. Its doc comments become `kubectl explain` and the API reference.

mod account;
mod certificate;
mod definition;
mod object;
mod spec;
mod status;

pub use account::{Account, AccountStatus, IssuerName, IssuerReference};
pub use certificate::CertificateReference;
pub use definition::{definition, definition_name};
pub use object::{ProxyObject, resource};
pub use spec::{FloodGuard, HTTP01Proxy, LogLevel, ManagementState, Spec, Steering};
pub use status::{CertificateRoot, ConditionType, Reason, Status, Truth};

pub const DEFAULT_GROUP: &str = "operator.openshift.io";
pub const KIND: &str = "HTTP01Proxy";
pub const PLURAL: &str = "http01proxies";
pub const VERSION: &str = "v1alpha1";
/// The only name that the schema allows.
pub const NAME: &str = "default";
