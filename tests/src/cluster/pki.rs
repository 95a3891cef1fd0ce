//! A certificate authority for the API server, which will issue for any period.

use std::{fs, path::Path};

use anyhow::Result;

use crate::Host;

const NEW_KEY: &str = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes";

/// Writes `<name>.pem` and `<name>.key`.
pub fn authority(host: &Host, dir: &Path, name: &str) -> Result<()> {
    let stem = dir.join(name).display().to_string();
    let files = format!("-keyout {stem}.key -out {stem}.pem");
    host.run(&format!("openssl req -x509 {NEW_KEY} -subj /CN={name} {files}")).map(drop)
}

/// Gives a certificate and its key, in PEM. See [`ControlPlane::issue`](super::ControlPlane::issue).
pub fn issue(
    host: &Host,
    dir: &Path,
    authority: &str,
    names: &str,
    [from, until]: [&str; 2],
) -> Result<(String, String)> {
    let path = dir.display();
    let config = format!(
        "[ca]\ndefault_ca = lab\n[lab]\ndatabase = {path}/index\nnew_certs_dir = {path}\n\
         rand_serial = yes\ndefault_md = sha256\ncopy_extensions = copy\npolicy = any\n\
         [any]\ncommonName = supplied\n"
    );
    fs::write(dir.join("ca.conf"), config)?;
    fs::write(dir.join("index"), "")?;
    let time = |when| host.run(&format!("date --utc --date={when} +%y%m%d%H%M%SZ"));
    host.run(&format!(
        "openssl req {NEW_KEY} -subj /CN=api -addext subjectAltName={names} \
         -keyout {path}/serving.key -out {path}/serving.csr"
    ))?;
    let certificate = host.run(&format!(
        "openssl ca -batch -notext -config {path}/ca.conf -cert {path}/{authority}.pem \
         -keyfile {path}/{authority}.key -in {path}/serving.csr -startdate {} -enddate {}",
        time(from)?,
        time(until)?
    ))?;
    Ok((certificate, fs::read_to_string(dir.join("serving.key"))?))
}
