//! What the copier mounts. It is kept in a ConfigMap beside the Secret, so that whoever can edit
//! the `HTTP01Proxy` chooses neither a folder of the node nor a Secret.

use k8s_openapi::api::core::v1::ConfigMap;
use proxy_common::settings::HostName;

use super::FOLDER;
use crate::strings;

const CERTIFICATES_DIR: &str = "certificatesDir";
const SECRET: &str = "secret";
const HOSTS: &str = "hosts";

#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    /// kubeadm's, with no slash at its end. Only our folder in it is mounted.
    pub certificates_dir: String,
    pub secret: String,
    /// The names that a certificate must cover.
    pub hosts: Vec<HostName>,
}

impl Settings {
    /// An error completes "ConfigMap NAME ...".
    pub fn from_config_map(stored: &ConfigMap) -> Result<Self, String> {
        let entry = |key: &str| {
            let value = stored.data.as_ref().and_then(|data| data.get(key));
            let value = value.map(|value| value.trim()).filter(|value| !value.is_empty());
            value.ok_or_else(|| format!("lacks the entry {key}"))
        };
        let hosts = entry(HOSTS)?.split(',').map(str::parse).collect::<Result<_, _>>();
        Ok(Self {
            certificates_dir: entry(CERTIFICATES_DIR)?.trim_end_matches('/').to_owned(),
            secret: entry(SECRET)?.to_owned(),
            hosts: hosts.map_err(|_| format!("has something other than names in {HOSTS}"))?,
        })
    }

    pub fn to_config_map(&self) -> ConfigMap {
        let data = [
            (CERTIFICATES_DIR.to_owned(), self.certificates_dir.clone()),
            (SECRET.to_owned(), self.secret.clone()),
            (HOSTS.to_owned(), strings(&self.hosts).join(",")),
        ];
        ConfigMap { data: Some(data.into()), ..ConfigMap::default() }
    }

    pub fn folder(&self) -> String {
        format!("{}/{FOLDER}", self.certificates_dir)
    }
}
