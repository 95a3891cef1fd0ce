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

use super::{Desk, NAMES, SECRET, SERVE, VALID};
use crate::Lab;

fn refusals_of_serve(desk: &Desk) -> Result<()> {
    desk.refuses(SERVE, "does not exist")?;
    for (names, period, words) in [
        (NAMES, ["-90days", "-1day"], "expired on"),
        (NAMES, ["1day", "90days"], "is not valid before"),
        ("DNS:shop.cluster.example", VALID, "does not cover api.cluster.example"),
        ("DNS:api.cluster.example,DNS:API-INT.cluster.example", VALID, "covers api-int"),
        ("DNS:*.cluster.example", VALID, "without *.cluster.example"),
    ] {
        desk.fill(SECRET, names, period)?;
        desk.refuses(SERVE, words)?;
    }
    let issue = || desk.lab.control_plane.issue("accounts", NAMES, VALID);
    desk.lab.kubectl.apply(&fixtures::tls_secret(
        CONFIG_NAMESPACE,
        SECRET,
        &issue()?.0,
        &issue()?.1,
    ))?;
    desk.refuses(SERVE, "key does not match")?;

    desk.fill(SECRET, NAMES, VALID)?;
    for (arguments, words) in [
        ("serve --yes", "would stop trusting the API"),
        ("serve --yes --roots root.pem", "Add --update-kubeconfig"),
        ("serve --yes --update-kubeconfig", "--roots FILE"),
        ("serve --yes --update-kubeconfig --roots ca.pem", "ca.pem does not hold"),
        ("serve --update-kubeconfig --roots root.pem", "again with --yes"),
    ] {
        desk.refuses(arguments, words)?;
    }
    desk.name_certificates(&[("earlier", API_NAME)])?;
    desk.refuses(SERVE, "already serves Secret earlier")?;
    desk.name_certificates(&[("shop", "shop.example"); 10])?;
    desk.refuses(SERVE, "already has 10").map(drop)
}

#[test]
fn serve_and_withdraw_touch_only_our_entry_and_lock_nobody_out() -> Result<()> {
    let mut desk = Desk::before_serve(Lab::new()?)?;
    let kubectl = desk.lab.kubectl.clone();
    refusals_of_serve(&desk)?;
    desk.fill("shop", "DNS:shop.example", VALID)?;
    desk.name_certificates(&[("shop", "shop.example")])?;
    let spec = || kubectl.get("apiserver/cluster").map(|mut it| it["spec"].take());
    let (spec_before, own) = (spec()?, desk.administrator.served()?);

    // The cluster is in the last of three files, and the first does not exist.
    let [missing, first, config] =
        ["missing", "first", "config"].map(|it| desk.administrator.path(it));
    fs::write(&first, "current-context: admin\n")?;
    desk.administrator.kubeconfigs = env::join_paths([&missing, &first, &config])?;
    let original = fs::read_to_string(&config)?;

    let yaml =
        desk.read_only(&format!("{SERVE} --dry-run"))?.success("The CAs would change")?.stdout;
    assert!(!yaml.contains("audit") && !yaml.contains("resourceVersion"), "{yaml}");
    let applied = kubectl.feed("apply --dry-run=server -o json -f -", &yaml)?;
    for words in ["[1/3]", "[2/3]", "[3/3]"] {
        desk.administrator.interrupt(SERVE, words)?;
        desk.administrator.kubectl("get --raw /version")?;
    }
    desk.roll_out(SERVE)?.success("The API serves the certificate")?;
    assert!(desk.administrator.served()?.contains("accounts"));
    desk.administrator.kubectl("get --raw /version")?;
    assert_eq!(spec()?, applied.parse::<serde_json::Value>()?["items"][2]["spec"]);
    assert_eq!(spec()?["servingCerts"]["namedCertificates"][0]["names"][0], "shop.example");
    assert!(kubectl.run("get clusteroperator/kube-apiserver -o json")?.contains("latest revision"));
    let backup = desk.administrator.path("config.backup-1");
    assert_eq!(fs::read_to_string(&backup)?, original);
    assert_eq!([fs::metadata(&config)?.mode(), fs::metadata(&backup)?.mode()], [0o100600; 2]);
    desk.read_only(SERVE)?.success("It needs no further CA")?;

    // This kubeconfig trusts only the new root, as one from `oc login` may.
    let newcomer = desk.administrator.path("newcomer");
    fs::write(&newcomer, original.replace("ca.pem", "root.pem"))?;
    desk.refuses("withdraw --yes --kubeconfig newcomer", "would stop trusting the API")?;
    let published = desk.lab.control_plane.path("ca.pem");
    kubectl.run(&format!(
        "create configmap kube-root-ca.crt -n {CONFIG_NAMESPACE} --from-file ca.crt={}",
        published.display()
    ))?;
    desk.read_only("withdraw --dry-run --update-kubeconfig --kubeconfig newcomer")?
        .success("The CAs would change")?;
    desk.refuses("withdraw", "again with --yes")?;

    desk.fill(SECRET, NAMES, ["-90days", "-1day"])?;
    openshift_api::step(&mut desk.lab.control_plane)?;
    wait_for("the certificate to expire", || {
        let outcome =
            desk.administrator.kubectl("get --raw /version").unwrap_or_else(|it| it.to_string());
        ensure!(outcome.contains("has expired"), "{outcome}");
        Ok(())
    })?;
    // With no CA for the cluster's own certificate there is no way in, as nothing skips verifying.
    desk.refuses("withdraw --yes --kubeconfig newcomer", "trusts the cluster's own CA")?;
    let rescue = "withdraw --yes --kubeconfig newcomer --update-kubeconfig --roots ca.pem";
    desk.administrator.interrupt(rescue, "[2/3]")?;
    desk.administrator.interrupt("withdraw --yes", "[3/3]")?;
    desk.roll_out("withdraw --yes")?.success("own certificate, for api-int.cluster.example")?;
    assert_eq!((spec()?, desk.administrator.served()?), (spec_before, own));
    desk.administrator.kubectl("get --raw /version")?;
    desk.administrator.kubectl("get --raw /version --kubeconfig newcomer")?;
    desk.read_only("withdraw")?.success("not set to serve").map(drop)
}
