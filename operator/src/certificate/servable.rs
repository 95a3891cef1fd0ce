//! Whether a Secret is safe for the API to serve. OpenShift checks almost none of this itself.

use k8s_openapi::{api::core::v1::Secret, jiff::Timestamp};
use proxy_common::settings::HostName;

use super::failure::Failure;
use crate::{kinds::secret, text::date, x509::Chain};

const ORDER: &str = "Run `proxy-operator certificate order`.";
const RENEW: &str = "Run `proxy-operator check` to see why it was not renewed.";

/// `title` names the Secret. `internal_name` is the one by which nodes call the API.
pub fn check(
    title: &str,
    secret: Option<&Secret>,
    hosts: &[HostName],
    internal_name: Option<&str>,
    now: Timestamp,
) -> Result<Chain, Failure> {
    let refuse = |why: String, fix: &str| Failure::new(format!("{title} {why}."), fix);
    let unusable = |key, error| refuse(format!("has an unusable {key}: {error}"), ORDER);
    let secret = secret.ok_or_else(|| refuse("does not exist".into(), ORDER))?;
    let chain = secret::chain(secret).map_err(|e| unusable("tls.crt", e))?;

    if chain.not_after() < now {
        return Err(refuse(format!("expired on {}", date(chain.not_after())), RENEW));
    }
    if chain.not_before() > now {
        let why = format!("is not valid before {}", date(chain.not_before()));
        return Err(refuse(why, "Check this machine's clock, or wait until then."));
    }
    if let Some(host) = hosts.iter().find(|host| chain.name_covering(host.as_str()).is_none()) {
        return Err(refuse(format!("does not cover {host}"), ORDER));
    }
    if let Some(internal) = internal_name
        && let Some(name) = chain.name_covering(internal)
    {
        let why = format!("covers {internal}, where nodes trust only the cluster's CA");
        return Err(refuse(why, &format!("Order a certificate without {name}.")));
    }
    if !chain.matches_key(secret::entry(secret, "tls.key")).map_err(|e| unusable("tls.key", e))? {
        let fix = "Delete the Secret, and cert-manager issues a new one.";
        return Err(refuse("has a key that does not match its certificate".into(), fix));
    }
    Ok(chain)
}
