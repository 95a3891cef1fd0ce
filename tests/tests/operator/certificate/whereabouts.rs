//! The commands and `check` find our objects wherever they are, and the API behind any proxy.

use std::fs;

use anyhow::{Context, Result, ensure};
use proxy_lab::{
    cluster::{ControlPlane, Workstation, fixtures, forward_proxy},
    lan::{API_NAME, API_VIPS, addresses},
    wait_for,
};
use serde_json::json;

use super::{ORDER, Setup, VALID};

fn plain_order() -> String {
    format!("{ORDER} --host {API_NAME} --api-vip 192.0.2.100")
}

/// What `check` says of one thing, on a machine where the API's name does not resolve.
fn finding(setup: &Setup, check: &str, arguments: &str) -> Result<String> {
    let workstation = Workstation::new(&setup.lab.site.client, &setup.lab.control_plane, &[]);
    let mut findings = workstation.findings(arguments)?.into_iter();
    findings.find(|finding| finding.contains(&format!(" {check}: "))).context("no such check")
}

#[test]
fn another_namespace_is_found() -> Result<()> {
    let setup = Setup::kubernetes()?;
    setup.cert_manager()?;
    setup.lab.kubectl.run("create namespace certs")?;
    let flags = "--context admin --certificate-namespace certs";
    let order = format!("{} --forward --ingress-vip 192.0.2.101 --ingress-class a", plain_order());
    setup.take_over(include_str!("../stored/0.2.0-order-forward.yaml"), &order)?;
    setup.report_issued("certs", VALID, None)?;
    setup.read_only("serve")?.failure("cert-manager keeps Secret certs/api-certificate")?;
    setup.read_only(&order)?.success("Secret certs/api-certificate is from")?;
    let next = format!(
        "Next: proxy-operator certificate serve --update-kubeconfig --roots ROOT.pem {flags}\n"
    );
    setup.read_only(&format!("{order} {flags}"))?.success(&next)?;
    setup.run("withdraw --purge")?.success("Issuer certs/api is deleted").map(drop)
}

#[test]
fn our_own_reservation_lets_the_certificate_move_to_another_namespace() -> Result<()> {
    let setup = Setup::kubernetes()?;
    let kubectl = &setup.lab.kubectl;
    setup.cert_manager()?;
    kubectl.install("")?;
    kubectl.run("create namespace certs")?;
    let order = format!("{} --timeout 0 --yes", plain_order());
    setup.run(&order)?.success("")?;
    let rival = fixtures::challenge("certs", "rival", "a").to_string();
    wait_for("the reservation", || {
        let refusal = kubectl.feed("create --dry-run=server -f -", &rival).err().context("none")?;
        ensure!(refusal.to_string().contains("is reserved"), "{refusal}");
        Ok(())
    })?;
    setup.run(&format!("{order} --certificate-namespace certs"))?.success("")?;
    kubectl.get("certificate/api -n certs").map(drop)
}

/// Saves the administrator's kubeconfig with one change, and gives the flag that names the copy.
fn kubeconfig(setup: &Setup, old: &str, new: &str) -> Result<String> {
    let [original, copy] = ["config", "copy"].map(|name| setup.administrator.path(name));
    fs::write(&copy, fs::read_to_string(original)?.replace(old, new))?;
    Ok(format!("--kubeconfig {}", copy.display()))
}

#[test]
fn behind_a_forward_proxy() -> Result<()> {
    let setup = &mut Setup::before_order()?;
    let _proxy = forward_proxy::start(&setup.lab.host, "secret", &API_VIPS[..1])?;
    // No VIP has this port, so only the proxy leads to the API.
    setup.lab.kubectl.apply(&fixtures::object(json!({"apiPort": 7443})))?;
    let flag =
        kubeconfig(setup, "ca.pem", "ca.pem\n    proxy-url: http://user:secret@192.0.2.40:3128")?;
    let certificate = finding(setup, "certificate", &flag)?;
    ensure!(
        certificate.starts_with("pass") && certificate.contains("from CN=ca,"),
        "{certificate}"
    );
    Ok(())
}

#[test]
fn behind_a_socks_proxy() -> Result<()> {
    let setup = &mut Setup::before_order()?;
    let _proxy = forward_proxy::socks(&setup.lab.host, "secret", &API_VIPS[..1])?;
    setup.lab.kubectl.apply(&fixtures::object(json!({"apiPort": 7443})))?;
    let flag =
        kubeconfig(setup, "ca.pem", "ca.pem\n    proxy-url: socks5://user:secret@192.0.2.40:1080")?;
    setup.gets_in(&flag)?;
    for check in ["api", "certificate"] {
        let finding = finding(setup, check, &flag)?;
        ensure!(finding.starts_with("pass"), "{finding}");
    }
    Ok(())
}

#[test]
fn in_a_pod() -> Result<()> {
    let setup = &mut Setup::before_order()?;
    let (program, address) = (setup.administrator.program.display(), ControlPlane::ADDRESS);
    let said = setup.administrator.shell(&format!(
        "account=/var/run/secrets/kubernetes.io/serviceaccount; mkdir -p $account
        cp ca.pem $account/ca.crt; printf admin > $account/token; printf default > $account/namespace
        unset KUBECONFIG; export HOME=$PWD KUBERNETES_SERVICE_HOST={address} KUBERNETES_SERVICE_PORT=443
        kubectl get namespace default; {program} check"
    ))?;
    ensure!(
        said.stdout.contains("ok    api ") && said.stdout.contains("ok    platform "),
        "{said:?}"
    );
    Ok(())
}

#[test]
fn behind_a_proxy_that_ends_tls() -> Result<()> {
    let setup = &mut Setup::before_order()?;
    let api = &setup.lab.control_plane;
    let _proxy = forward_proxy::ending_tls(&setup.lab.host, addresses(40)[0], api)?;
    let direct = "api.cluster.example:6443\n    certificate-authority: ca.pem";
    let proxied = format!(
        "192.0.2.40:8443\n    certificate-authority: {}",
        api.path("accounts.pem").display()
    );
    let flag = kubeconfig(setup, direct, &proxied)?;
    setup.fill("api-certificate", &format!("DNS:{API_NAME}"), VALID)?;
    let serve = format!("serve --yes --timeout 90s {flag}");

    for (port, grade, words) in
        [(6443, "pass", "from CN=ca,"), (7443, "skip", "cannot be seen from here")]
    {
        setup.lab.kubectl.apply(&fixtures::object(json!({"apiPort": port})))?;
        let certificate = finding(setup, "certificate", &flag)?;
        ensure!(certificate.starts_with(grade) && certificate.contains(words), "{certificate}");
    }
    setup.run(&serve)?.success("cannot be seen from here")?;

    setup.lab.kubectl.set(json!({"apiPort": 6443}))?;
    let said = setup.roll_out(&serve)?.success("The API serves the certificate")?.stderr;
    ensure!(!said.contains("Not waiting") && !said.contains("Cannot "), "{said}");
    Ok(())
}
