//! Certificate authorities that will issue for any period. Times are as `date --date` reads them.

use std::{fs, path::Path};

use anyhow::Result;

use crate::Host;

const NEW_KEY: &str = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes";

pub struct Pki<'a> {
    pub host: &'a Host,
    pub dir: &'a Path,
}

impl Pki<'_> {
    /// Writes `<name>.pem` and `<name>.key`, and gives that certificate, which is self-signed.
    pub fn authority(&self, name: &str) -> Result<String> {
        let stem = self.dir.join(name).display().to_string();
        let files = format!("-keyout {stem}.key -out {stem}.pem");
        self.host.run(&format!("openssl req -x509 {NEW_KEY} -subj /CN={name} {files}"))?;
        Ok(fs::read_to_string(format!("{stem}.pem"))?)
    }

    /// Another certificate for an authority's name and key, signed with a digest such as `sha256`.
    pub fn certify(&self, name: &str, by: &str, period: [&str; 2], digest: &str) -> Result<String> {
        let key = format!("-new -key {}/{name}.key", self.dir.display());
        let request = format!("{key} -subj /CN={name} -addext basicConstraints=critical,CA:TRUE");
        self.sign(&request, by, period, digest)
    }

    /// A server's certificate and its key, in PEM, for names as in `DNS:a,IP:192.0.2.1`.
    pub fn issue(&self, by: &str, names: &str, period: [&str; 2]) -> Result<(String, String)> {
        self.with_new_key(&format!("-subj /CN=api -addext subjectAltName={names}"), by, period)
    }

    /// An administrator's certificate and its key. With no extension, it is of X.509 version 1.
    pub fn client(&self, flags: &str) -> Result<(String, String)> {
        let request = format!("-subj /O=system:masters/CN=admin {flags}");
        self.with_new_key(&request, "ca", ["-1day", "1day"])
    }

    fn with_new_key(&self, request: &str, by: &str, period: [&str; 2]) -> Result<(String, String)> {
        let key = self.dir.join("issued.key");
        let request = format!("{NEW_KEY} -keyout {} {request}", key.display());
        Ok((self.sign(&request, by, period, "sha256")?, fs::read_to_string(key)?))
    }

    fn sign(
        &self,
        request: &str,
        by: &str,
        [from, until]: [&str; 2],
        digest: &str,
    ) -> Result<String> {
        let (host, path) = (self.host, self.dir.display());
        let config = format!(
            "[ca]\ndefault_ca = lab\n[lab]\ndatabase = {path}/index\nnew_certs_dir = {path}\n\
             rand_serial = yes\ndefault_md = {digest}\ncopy_extensions = copy\npolicy = any\n\
             [any]\norganizationName = optional\ncommonName = supplied\n"
        );
        fs::write(self.dir.join("ca.conf"), config)?;
        fs::write(self.dir.join("index"), "")?;
        let time = |when| host.run(&format!("date --utc --date={when} +%y%m%d%H%M%SZ"));
        host.run(&format!("openssl req {request} -out {path}/request.csr"))?;
        host.run(&format!(
            "openssl ca -batch -notext -config {path}/ca.conf -cert {path}/{by}.pem \
             -keyfile {path}/{by}.key -in {path}/request.csr -startdate {} -enddate {}",
            time(from)?,
            time(until)?
        ))
    }
}
