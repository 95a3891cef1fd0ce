//! An account for lego whose key we make ourselves, so that its thumbprint is known before any order.

use std::{fs, path::Path};

use anyhow::Result;
use tempfile::TempDir;

use super::Key;
use crate::Host;

pub const EMAIL: &str = "admin@cluster.example";

pub struct Account {
    pub thumbprint: String,
    dir: TempDir,
}

impl Account {
    /// Puts a new key where lego looks for one, for the CA at `authority` (`HOST:PORT`).
    pub(super) fn new(host: &Host, authority: &str) -> Result<Self> {
        let dir = TempDir::with_prefix("http01-lab-")?;
        let keys = format!(
            "{}/accounts/{}/{EMAIL}/keys",
            dir.path().display(),
            authority.replace(':', "_")
        );
        let key = Key::generate_pkcs8()?;
        fs::create_dir_all(&keys)?;
        fs::write(format!("{keys}/pkcs8"), &key)?;
        // lego reads only the older format, SEC 1.
        host.run(&format!("openssl ec -inform DER -in {keys}/pkcs8 -out {keys}/{EMAIL}.key"))?;
        Ok(Self { thumbprint: Key::from_pkcs8(&key)?.thumbprint(), dir })
    }

    /// For lego's `--path`.
    pub fn path(&self) -> &Path {
        self.dir.path()
    }
}
