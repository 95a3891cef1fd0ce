//! `serve` and `withdraw`, with an API server that really changes its certificate.

use std::{env, fs, os::unix::fs::MetadataExt};

use anyhow::{Result, ensure};
use proxy_lab::{
    cluster::{
        fixtures,
        openshift_api::{self, CONFIG_NAMESPACE},
    },
    lan::API_NAME,
    wait_for,
};

use super::{NAMES, SECRET, SERVE, Setup, VALID};
use crate::Lab;

fn refusals_of_serve(setup: &Setup) -> Result<()> {
    setup.refuses(SERVE, "does not exist")?;
    for (names, period, words) in [
        (NAMES, ["-90days", "-1day"], "expired on"),
        (NAMES, ["1day", "90days"], "is not valid before"),
        ("DNS:shop.cluster.example", VALID, "does not cover api.cluster.example"),
        ("DNS:api.cluster.example,DNS:API-INT.cluster.example", VALID, "covers api-int"),
        ("DNS:*.cluster.example", VALID, "without *.cluster.example"),
    ] {
        setup.fill(SECRET, names, period)?;
        setup.refuses(SERVE, words)?;
    }
    let issue = || setup.lab.control_plane.issue("accounts", NAMES, VALID);
    setup.lab.kubectl.apply(&fixtures::tls_secret(
        CONFIG_NAMESPACE,
        SECRET,
        &issue()?.0,
        &issue()?.1,
    ))?;
    setup.refuses(SERVE, "key does not match")?;

    setup.fill(SECRET, NAMES, VALID)?;
    for (arguments, words) in [
        ("serve --yes", "would stop trusting the API"),
        ("serve --yes --roots root.pem", "Add --update-kubeconfig"),
        ("serve --yes --update-kubeconfig", "--roots FILE"),
        ("serve --yes --update-kubeconfig --roots ca.pem", "ca.pem does not hold"),
        ("serve --update-kubeconfig --roots root.pem", "again with --yes"),
    ] {
        setup.refuses(arguments, words)?;
    }
    setup.name_certificates(&[("earlier", API_NAME)])?;
    setup.refuses(SERVE, "already serves Secret earlier")?;
    setup.name_certificates(&[("shop", "shop.example"); 10])?;
    setup.refuses(SERVE, "already has 10").map(drop)
}

#[test]
fn serve_and_withdraw_touch_only_our_entry_and_lock_nobody_out() -> Result<()> {
    let mut setup = Setup::before_serve(Lab::new()?)?;
    let kubectl = setup.lab.kubectl.clone();
    refusals_of_serve(&setup)?;
    setup.fill("shop", "DNS:shop.example", VALID)?;
    setup.name_certificates(&[("shop", "shop.example")])?;
    let spec = || kubectl.get("apiserver/cluster").map(|mut it| it["spec"].take());
    let (spec_before, own) = (spec()?, setup.administrator.served()?);

    // The cluster is in the last of three files, and the first does not exist.
    let [missing, first, config] =
        ["missing", "first", "config"].map(|it| setup.administrator.path(it));
    fs::write(&first, "current-context: admin\n")?;
    setup.administrator.kubeconfigs = env::join_paths([&missing, &first, &config])?;
    let original = fs::read_to_string(&config)?;

    let yaml =
        setup.read_only(&format!("{SERVE} --dry-run"))?.success("The CAs would change")?.stdout;
    assert!(!yaml.contains("audit") && !yaml.contains("resourceVersion"), "{yaml}");
    let applied = kubectl.feed("apply --dry-run=server -o json -f -", &yaml)?;
    for words in ["[1/3]", "[2/3]", "[3/3]"] {
        setup.administrator.interrupt(SERVE, words)?;
        setup.administrator.kubectl("get --raw /version")?;
    }
    setup.roll_out(SERVE)?.success("The API serves the certificate")?;
    assert!(setup.administrator.served()?.contains("accounts"));
    setup.administrator.kubectl("get --raw /version")?;
    assert_eq!(spec()?, applied.parse::<serde_json::Value>()?["items"][2]["spec"]);
    assert_eq!(spec()?["servingCerts"]["namedCertificates"][0]["names"][0], "shop.example");
    assert!(kubectl.run("get clusteroperator/kube-apiserver -o json")?.contains("latest revision"));
    let backup = setup.administrator.path("config.backup-1");
    assert_eq!(fs::read_to_string(&backup)?, original);
    assert_eq!([fs::metadata(&config)?.mode(), fs::metadata(&backup)?.mode()], [0o100600; 2]);
    setup.read_only(SERVE)?.success("It needs no further CA")?;

    // This kubeconfig trusts only the new root, as one from `oc login` may.
    let newcomer = setup.administrator.path("newcomer");
    fs::write(&newcomer, original.replace("ca.pem", "root.pem"))?;
    setup.refuses("withdraw --yes --kubeconfig newcomer", "would stop trusting the API")?;
    let published = setup.lab.control_plane.path("ca.pem");
    kubectl.run(&format!(
        "create configmap kube-root-ca.crt -n {CONFIG_NAMESPACE} --from-file ca.crt={}",
        published.display()
    ))?;
    setup
        .read_only("withdraw --dry-run --update-kubeconfig --kubeconfig newcomer")?
        .success("The CAs would change")?;
    setup.refuses("withdraw", "again with --yes")?;

    setup.fill(SECRET, NAMES, ["-90days", "-1day"])?;
    openshift_api::step(&mut setup.lab.control_plane)?;
    wait_for("the certificate to expire", || {
        let outcome =
            setup.administrator.kubectl("get --raw /version").unwrap_or_else(|it| it.to_string());
        ensure!(outcome.contains("has expired"), "{outcome}");
        Ok(())
    })?;
    // With no CA for the cluster's own certificate there is no way in, as nothing skips verifying.
    setup.refuses("withdraw --yes --kubeconfig newcomer", "trusts the cluster's own CA")?;
    let rescue = "withdraw --yes --kubeconfig newcomer --update-kubeconfig --roots ca.pem";
    setup.administrator.interrupt(rescue, "[2/3]")?;
    setup.administrator.interrupt("withdraw --yes", "[3/3]")?;
    setup.roll_out("withdraw --yes")?.success("own certificate, for api-int.cluster.example")?;
    assert_eq!((spec()?, setup.administrator.served()?), (spec_before, own));
    setup.administrator.kubectl("get --raw /version")?;
    setup.administrator.kubectl("get --raw /version --kubeconfig newcomer")?;
    setup.read_only("withdraw")?.success("not set to serve").map(drop)
}
