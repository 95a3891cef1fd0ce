//! A kind of key that an API server loads, and our TLS library does not.

use anyhow::{Result, ensure};
use proxy_lab::cluster::{fixtures, openshift_api::CONFIG_NAMESPACE};

use super::{NAMES, SECRET, SERVE, Setup, VALID};
use crate::Lab;

#[test]
fn a_p_521_key_is_served_checked_and_withdrawn_like_any_other() -> Result<()> {
    let mut setup = Setup::before_serve(Lab::new()?)?;
    let authority = setup.lab.control_plane.path("accounts");
    let issue = format!(
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-521 -noenc -subj /CN=api \
         -addext subjectAltName={NAMES} -addext basicConstraints=CA:FALSE -CA {0}.pem -CAkey {0}.key",
        authority.display()
    );
    setup
        .administrator
        .shell(&format!("{issue} -keyout other.key; {issue} -keyout leaf.key -out leaf.pem"))?
        .success("")?;
    let store = |key| {
        let secret = fixtures::tls_secret(
            CONFIG_NAMESPACE,
            SECRET,
            &setup.read("leaf.pem")?,
            &setup.read(key)?,
        );
        setup.lab.kubectl.apply(&secret)
    };
    store("other.key")?;
    setup.refuses(SERVE, "does not match")?;
    store("leaf.key")?;

    setup.roll_out(SERVE)?.success("The API serves the certificate")?;
    setup.gets_in("")?;
    setup.finds("pass named-certificates", "can be loaded")?;
    setup.fill("shop", "DNS:shop.example", VALID)?;
    setup.name_certificates(&[(SECRET, "api.cluster.example"), ("shop", "shop.example")])?;
    let said = setup.roll_out("withdraw --yes")?.success("no longer serves")?.stderr;
    ensure!(!said.contains("damaged"), "{said}");
    Ok(())
}
