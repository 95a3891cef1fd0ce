//! An ACME account's key, on the curve P-256.

use anyhow::{Context, Result};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD as BASE64};
use ring::{
    digest::{SHA256, digest},
    rand::SystemRandom,
    signature::{ECDSA_P256_SHA256_FIXED_SIGNING as ES256, EcdsaKeyPair, KeyPair},
};

pub struct Key(EcdsaKeyPair);

impl Key {
    pub fn generate_pkcs8() -> Result<Vec<u8>> {
        let key = EcdsaKeyPair::generate_pkcs8(&ES256, &SystemRandom::new());
        Ok(key.ok().context("cannot make a key")?.as_ref().to_vec())
    }

    pub fn from_pkcs8(bytes: &[u8]) -> Result<Self> {
        let key = EcdsaKeyPair::from_pkcs8(&ES256, bytes, &SystemRandom::new());
        Ok(Self(key.ok().context("the account's key is damaged")?))
    }

    /// The public half as JSON, in the one spelling that RFC 7638 hashes.
    pub fn jwk(&self) -> String {
        let (x, y) = self.0.public_key().as_ref()[1..].split_at(32);
        let [x, y] = [x, y].map(|coordinate| BASE64.encode(coordinate));
        format!(r#"{{"crv":"P-256","kty":"EC","x":"{x}","y":"{y}"}}"#)
    }

    pub fn thumbprint(&self) -> String {
        BASE64.encode(digest(&SHA256, self.jwk().as_bytes()))
    }

    /// In base64url.
    pub fn sign(&self, message: &str) -> Result<String> {
        let signature = self.0.sign(&SystemRandom::new(), message.as_bytes());
        Ok(BASE64.encode(signature.ok().context("cannot sign")?))
    }
}
