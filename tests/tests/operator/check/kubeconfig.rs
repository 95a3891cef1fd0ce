//! Server certificates that kubectl accepts, and that rustls by itself does not.

use std::fs;

use anyhow::{Result, ensure};
use proxy_lab::{
    Site,
    cluster::{ControlPlane, Workstation},
    wait_for,
};

#[test]
fn a_certificate_that_is_its_own_authority_works_as_with_kubectl() -> Result<()> {
    let site = Site::new()?;
    let api = ControlPlane::start(&site.lan)?;
    let mut workstation = Workstation::new(&site.client, &api, &[]);
    let address = format!("IP:{}", ControlPlane::ADDRESS);
    let [key, own, ca, ca_key] =
        ["own.key", "own.pem", "ca.pem", "ca.key"].map(|name| api.path(name).display().to_string());
    // By default openssl marks it as a CA.
    let make = |flags: &str| -> Result<_> {
        site.client.run(&format!(
            "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=api \
             -addext subjectAltName={address} -keyout {key} -out {own} {flags}"
        ))?;
        Ok((fs::read_to_string(&own)?, fs::read_to_string(&key)?))
    };
    let issue = |names, until| api.issue("ca", names, ["-2days", until]);

    for ((certificate, key), authority, kubectl_accepts, expected) in [
        (make("")?, "own", true, "pass api"),
        (make(&format!("-CA {ca} -CAkey {ca_key}"))?, "ca", true, "stricter than kubectl"),
        (issue(&address, "1day")?, "own", true, "pass api"),
        (issue(&address, "-1day")?, "own", false, "has expired"),
        (issue("DNS:other.example", "1day")?, "own", false, "not valid for name"),
        (issue(&address, "1day")?, "accounts", false, "UnknownIssuer"),
    ] {
        fs::write(&own, &certificate)?;
        api.replace("serving.pem", (certificate + &key).as_bytes())?;
        workstation.kubeconfig = api.kubeconfig("listed", "admin", authority)?;
        let kubectl =
            format!("kubectl --kubeconfig {} get --raw /version", workstation.kubeconfig.display());
        wait_for(expected, || {
            let finding = workstation.findings("")?.remove(0);
            ensure!(finding.contains(expected), "{finding}");
            ensure!(site.client.run(&kubectl).is_ok() == kubectl_accepts, "kubectl disagrees");
            Ok(())
        })?;
    }
    Ok(())
}
