//! `certificate trust`, run by a colleague who has no right in the cluster.

use std::{net::TcpListener, sync::Arc, thread};

use anyhow::{Context, Result, ensure};
use proxy_lab::{
    cluster::{Workstation, openshift_api::CONFIG_NAMESPACE},
    lan::API_VIPS,
};
use rustls::{
    ServerConfig, ServerConnection,
    crypto::ring,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    sign::{CertifiedKey, SingleCertAndKey},
};

use super::{NAMES, SERVE, Setup, VALID};
use crate::Lab;

const TRUST: &str = "trust --yes --roots root.pem";

#[test]
fn a_colleague_gets_back_in_and_trusts_nothing_that_is_unproven() -> Result<()> {
    let mut setup = Setup::before_serve(Lab::new()?)?;
    // The first case has the API serve our Secret.
    setup.run_each(
        &[
            ("--print", print),
            ("no login", no_login),
            ("an impostor", impostor),
            ("a change of root", change_of_root),
        ],
        Setup::start_afresh,
    )
}

fn print(setup: &mut Setup) -> Result<()> {
    const PRINT: &str = "trust --print --roots root.pem";
    setup.store_chain("accounts", &[])?;
    let both = setup.read("ca.pem")? + &setup.read("root.pem")?;
    setup.refuses(&format!("{PRINT} --context guest"), "use an administrator's")?;
    let bundle = setup.read_only(PRINT)?.success("SHA-256")?.stdout;
    ensure!(bundle == both, "it printed:\n{bundle}");
    setup.write("bundle.pem", &bundle)?;
    setup.gets_in("--certificate-authority bundle.pem")?;

    setup.roll_out(SERVE)?.success("certificate trust --print")?;
    setup.gets_in("--certificate-authority bundle.pem")?;
    setup.start_afresh()?;
    let bundle = setup.read_only(&format!("{PRINT} --context guest"))?.success("")?.stdout;
    ensure!(bundle == both, "for a guest it printed:\n{bundle}");

    // An administrator's kubeconfig need not hold the cluster's own CA.
    let file = format!("--from-file ca.crt={}", setup.administrator.path("ca.pem").display());
    setup
        .lab
        .kubectl
        .run(&format!("create configmap kube-root-ca.crt -n {CONFIG_NAMESPACE} {file}"))?;
    setup.write("ca.pem", &setup.read("root.pem")?)?;
    ensure!(setup.read_only(PRINT)?.success("")?.stdout == both, "it lacks the published CA");
    Ok(())
}

fn no_login(setup: &mut Setup) -> Result<()> {
    let plugin = "exec: {apiVersion: client.authentication.k8s.io/v1beta1, command: 'false'}";
    let kubeconfig = setup.administrator.path("config");
    let mut workstation =
        Workstation::new(&setup.lab.site.client, &setup.lab.control_plane, &API_VIPS[..1]);
    workstation.kubeconfig = kubeconfig;
    let finding = workstation.findings("")?.remove(0);
    ensure!(finding.contains("`proxy-operator certificate trust`"), "{finding}");

    setup.write("config", &setup.read("config")?.replace("token: admin", plugin))?;
    ensure!(setup.gets_in("--context guest").is_err(), "it is not locked out");
    setup.refuses("trust", "whose root is CN=accounts")?;
    setup.refuses("trust --yes --roots ca.pem", "ca.pem does not hold")?;
    setup.write("system.pem", &setup.read("root.pem")?)?;
    setup.refuses("trust --yes", "--yes needs --roots")?;
    setup.refuses("trust", "there is no terminal")?;

    let shown = setup.administrator.answer("trust", "y")?;
    let script = "openssl x509 -in root.pem -noout -fingerprint -sha256 | cut -d= -f2";
    let fingerprint = setup.administrator.shell(script)?.success("")?.stdout;
    ensure!(shown.contains(&format!("CN=accounts\r\n  SHA-256 {}", fingerprint.trim())), "{shown}");
    setup.gets_in("--context guest")?;
    setup.read_only(TRUST)?.success("It needs no further CA").map(drop)
}

/// It presents a true certificate: with that certificate's key, and then with another.
fn impostor(setup: &mut Setup) -> Result<()> {
    let issue = |names| setup.lab.control_plane.issue("accounts", names, VALID);
    let ((leaf, key), (stranger, strangers_key)) = (issue(NAMES)?, issue("DNS:shop.example")?);
    setup.write("config", &setup.read("config")?.replace(":6443", ":7443"))?;
    for (leaf, key, refusal) in [
        (&leaf, &strangers_key, Some("BadSignature")),
        (&stranger, &strangers_key, Some("is not for api.cluster.example")),
        (&leaf, &key, None),
    ] {
        let listener = setup.lab.site.node.enter(|| TcpListener::bind((API_VIPS[0], 7443)))?;
        #[expect(deprecated, reason = "it lacks post-quantum key exchange, which we do not test")]
        let builder = ServerConfig::builder_with_provider(ring::default_provider().into());
        let builder = builder.with_safe_default_protocol_versions()?.with_no_client_auth();
        let key = PrivateKeyDer::from_pem_slice(key.as_bytes())?;
        let key = builder.crypto_provider().key_provider.load_private_key(key)?;
        let shown = CertifiedKey::new(vec![CertificateDer::from_pem_slice(leaf.as_bytes())?], key);
        let config = builder.with_cert_resolver(Arc::new(SingleCertAndKey::from(shown)));
        let mut connection = ServerConnection::new(config.into())?;
        let server = thread::spawn(move || connection.complete_io(&mut listener.accept()?.0));
        match refusal {
            Some(words) => setup.refuses(TRUST, words)?,
            None => setup.run(TRUST)?.success("The CAs have changed")?,
        };
        // Whether the handshake ended well is the client's business.
        let _ = server.join().ok().context("the server panicked")?;
    }
    Ok(())
}

/// The kubeconfig holds only the old root, and the server sends a CA that it has no use for.
fn change_of_root(setup: &mut Setup) -> Result<()> {
    let (pki, old) = (setup.lab.control_plane.pki(), setup.read("root.pem")?);
    let (root, stowaway) = (pki.authority("root")?, pki.authority("stowaway")?);
    pki.authority("r1")?;
    let lower = pki.certify("r1", "root", VALID, "sha256")?;
    setup.write("ca.pem", &old)?;
    setup.renew("r1", &[&lower, &stowaway])?;
    setup.write("root.pem", &root)?;
    setup.read_only(&format!("{TRUST} --dry-run"))?.success("The CAs would change")?;
    setup.run(TRUST)?.success("CN=r1")?;
    ensure!(setup.listed()? == [old, root, lower].concat(), "it lists:\n{}", setup.listed()?);
    setup.gets_in("")
}
