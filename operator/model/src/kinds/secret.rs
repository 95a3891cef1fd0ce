//! Reads a Secret's entries.

use k8s_openapi::api::core::v1::Secret;

use crate::{Chain, x509::BadPem};

/// Empty if the Secret lacks it.
pub fn entry<'a>(secret: &'a Secret, key: &str) -> &'a [u8] {
    secret.data.as_ref().and_then(|data| data.get(key)).map_or(&[], |value| &value.0)
}

/// A TLS Secret's certificate, whether or not it is current and matches the key.
pub fn chain(secret: &Secret) -> Result<Chain, BadPem> {
    Chain::from_pem(entry(secret, "tls.crt"))
}

/// The same, if an API server can start with the Secret. An error completes "It is unusable, as".
pub fn loadable(secret: &Secret) -> Result<Chain, String> {
    let chain = chain(secret).map_err(|why| format!("in tls.crt, {why}"))?;
    chain.check_key(entry(secret, "tls.key")).map_err(|why| format!("in tls.key, {why}"))?;
    Ok(chain)
}
