//! An ACME account whose key we make ourselves, so that its thumbprint is known before any order.

use std::{
    fs,
    io::Write,
    path::Path,
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use tempfile::TempDir;

pub const EMAIL: &str = "admin@cluster.example";

pub struct Account {
    pub thumbprint: String,
    dir: TempDir,
}

impl Account {
    /// Puts a new key where lego looks for one, for the CA at `authority` (`HOST:PORT`).
    pub(crate) fn new(authority: &str) -> Result<Self> {
        let dir = TempDir::with_prefix("http01-lab-")?;
        let keys =
            dir.path().join(format!("accounts/{}/{EMAIL}/keys", authority.replace(':', "_")));
        fs::create_dir_all(&keys)?;
        let key = openssl("ecparam -name prime256v1 -genkey -noout", b"")?;
        fs::write(keys.join(format!("{EMAIL}.key")), &key)?;

        // A public key ends with its two coordinates, which RFC 7638 hashes as this JSON.
        let public = openssl("pkey -pubout -outform DER", &key)?;
        let (x, y) = public.last_chunk::<64>().context("no public key")?.split_at(32);
        let [x, y] = [x, y].map(|coordinate| BASE64_URL_SAFE_NO_PAD.encode(coordinate));
        let jwk = format!(r#"{{"crv":"P-256","kty":"EC","x":"{x}","y":"{y}"}}"#);
        let hash = openssl("dgst -sha256 -binary", jwk.as_bytes())?;
        Ok(Self { thumbprint: BASE64_URL_SAFE_NO_PAD.encode(hash), dir })
    }

    /// For lego's `--path`.
    pub fn path(&self) -> &Path {
        self.dir.path()
    }
}

fn openssl(arguments: &str, input: &[u8]) -> Result<Vec<u8>> {
    let mut command = Command::new("openssl");
    command.args(arguments.split(' ')).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut child = crate::daemon::spawn(&mut command)?;
    child.stdin.take().context("no standard input")?.write_all(input)?;
    let output = child.wait_with_output()?;
    ensure!(output.status.success(), "openssl {arguments} failed");
    Ok(output.stdout)
}
