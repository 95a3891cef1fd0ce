//! The commands and `check` find our objects wherever they are, and the API behind any proxy.

use std::fs;

use anyhow::{Context, Result, ensure};
use proxy_lab::{
    cluster::{ControlPlane, Workstation, fixtures, forward_proxy, openshift_api},
    lan::{API_NAME, API_VIPS, addresses},
    wait_for,
};
use serde_json::json;

use super::{Desk, ORDER, VALID};

fn plain_order() -> String {
    format!("{ORDER} --host {API_NAME} --api-vip 192.0.2.100")
}

/// What `check` says of one thing, on a machine where the API's name does not resolve.
fn finding(desk: &Desk, check: &str, arguments: &str) -> Result<String> {
    let workstation = Workstation::new(&desk.lab.site.client, &desk.lab.control_plane, &[]);
    let mut findings = workstation.findings(arguments)?.into_iter();
    findings.find(|finding| finding.contains(&format!(" {check}: "))).context("no such check")
}

#[test]
fn another_namespace_is_found() -> Result<()> {
    let desk = Desk::kubernetes()?;
    desk.cert_manager()?;
    desk.lab.kubectl.run("create namespace certs")?;
    let flags = "--context admin --certificate-namespace certs";
    let order = format!("{} --forward --ingress-vip 192.0.2.101 --ingress-class a", plain_order());
    desk.take_over(include_str!("../stored/0.2.0-order-forward.yaml"), &order)?;
    desk.report_issued("certs", VALID, None)?;
    desk.read_only("serve")?.failure("cert-manager keeps Secret certs/api-certificate")?;
    desk.read_only(&order)?.success("Secret certs/api-certificate is from")?;
    let next = format!(
        "Next: proxy-operator certificate serve --update-kubeconfig --roots ROOT.pem {flags}\n"
    );
    desk.read_only(&format!("{order} {flags}"))?.success(&next)?;
    desk.run("withdraw --purge")?.success("Issuer certs/api is deleted").map(drop)
}

#[test]
fn our_own_reservation_lets_the_certificate_move_to_another_namespace() -> Result<()> {
    let desk = Desk::kubernetes()?;
    let kubectl = &desk.lab.kubectl;
    desk.cert_manager()?;
    kubectl.install("")?;
    kubectl.run("create namespace certs")?;
    let order = format!("{} --timeout 0 --yes", plain_order());
    desk.run(&order)?.success("")?;
    let rival = fixtures::challenge("certs", "rival", "a").to_string();
    wait_for("the reservation", || {
        let refusal = kubectl.feed("create --dry-run=server -f -", &rival).err().context("none")?;
        ensure!(refusal.to_string().contains("is reserved"), "{refusal}");
        Ok(())
    })?;
    desk.run(&format!("{order} --certificate-namespace certs"))?.success("")?;
    kubectl.get("certificate/api -n certs").map(drop)
}

/// Saves the administrator's kubeconfig with one change, and gives the flag that names the copy.
fn kubeconfig(desk: &Desk, old: &str, new: &str) -> Result<String> {
    let [original, copy] = ["config", "copy"].map(|name| desk.administrator.path(name));
    fs::write(&copy, fs::read_to_string(original)?.replace(old, new))?;
    Ok(format!("--kubeconfig {}", copy.display()))
}

#[test]
fn behind_a_forward_proxy() -> Result<()> {
    let desk = &mut Desk::before_order()?;
    let _proxy = forward_proxy::start(&desk.lab.host, "secret", &API_VIPS[..1])?;
    // No VIP has this port, so only the proxy leads to the API.
    desk.lab.kubectl.apply(&fixtures::object(json!({"apiPort": 7443})))?;
    let flag =
        kubeconfig(desk, "ca.pem", "ca.pem\n    proxy-url: http://user:secret@192.0.2.40:3128")?;
    let certificate = finding(desk, "certificate", &flag)?;
    ensure!(
        certificate.starts_with("pass") && certificate.contains("from CN=ca,"),
        "{certificate}"
    );
    Ok(())
}

#[test]
fn behind_a_socks_proxy() -> Result<()> {
    let desk = &mut Desk::before_order()?;
    let _proxy = forward_proxy::socks(&desk.lab.host, "secret", &API_VIPS[..1])?;
    desk.lab.kubectl.apply(&fixtures::object(json!({"apiPort": 7443})))?;
    let flag =
        kubeconfig(desk, "ca.pem", "ca.pem\n    proxy-url: socks5://user:secret@192.0.2.40:1080")?;
    desk.gets_in(&flag)?;
    for check in ["api", "certificate"] {
        let finding = finding(desk, check, &flag)?;
        ensure!(finding.starts_with("pass"), "{finding}");
    }
    Ok(())
}

#[test]
fn in_a_pod() -> Result<()> {
    let desk = &mut Desk::before_order()?;
    let (program, address) = (desk.administrator.program.display(), ControlPlane::ADDRESS);
    let said = desk.administrator.shell(&format!(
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
    let desk = &mut Desk::before_order()?;
    let api = &desk.lab.control_plane;
    let _proxy = forward_proxy::ending_tls(&desk.lab.host, addresses(40)[0], api)?;
    let direct = "api.cluster.example:6443\n    certificate-authority: ca.pem";
    let proxied = format!(
        "192.0.2.40:8443\n    certificate-authority: {}",
        api.path("accounts.pem").display()
    );
    let flag = kubeconfig(desk, direct, &proxied)?;
    desk.fill("api-certificate", &format!("DNS:{API_NAME}"), VALID)?;
    let serve = format!("serve --yes --timeout 90s {flag}");

    for (port, grade, words) in
        [(6443, "pass", "from CN=ca,"), (7443, "skip", "cannot be seen from here")]
    {
        desk.lab.kubectl.apply(&fixtures::object(json!({"apiPort": port})))?;
        let certificate = finding(desk, "certificate", &flag)?;
        ensure!(certificate.starts_with(grade) && certificate.contains(words), "{certificate}");
    }
    desk.run(&serve)?.success("cannot be seen from here")?;

    desk.lab.kubectl.set(json!({"apiPort": 6443}))?;
    let transcript =
        desk.administrator.run(&serve, || openshift_api::step(&mut desk.lab.control_plane))?;
    let said = transcript.success("The API serves the certificate")?.stderr;
    ensure!(!said.contains("Not waiting") && !said.contains("Cannot "), "{said}");
    Ok(())
}
