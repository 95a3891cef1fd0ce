//! CAs as people have them: busy, with several directories on one host, and with keys to bind.

use std::fs;

use anyhow::{Result, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use proxy_lab::{
    acme::Ca,
    cluster::openshift_api::CONFIG_NAMESPACE,
    json::text,
    lan::{API_VIPS, addresses},
};
use serde_json::json;

use super::{ORDER, Setup, VALID};

const ISSUER: &str = "issuer/api -n openshift-config";

#[test]
fn a_refused_registration_is_repeated() -> Result<()> {
    let setup = &mut Setup::before_order()?;
    let (mut cert_manager, site) = (setup.cert_manager()?, &setup.lab.site);
    let ca = Ca::start(&site.client, addresses(50)[0], &API_VIPS[..1])?;
    fs::copy(ca.https_certificate(), setup.administrator.path("pebble.pem"))?;
    let order = format!("order --server {} --ca-bundle pebble.pem", ca.directory);
    let chain =
        "chain in { type filter hook input priority 0; tcp dport 14000 reject with tcp reset; }";
    site.client.feed("nft -f -", &format!("table ip busy {{\n{chain}\n}}"))?;
    setup.run(&format!("{order} --timeout 0"))?.success("")?;
    cert_manager.step()?;
    site.client.run("nft delete table ip busy")?;
    setup.report_ready()?;
    // With cert-manager stopped, the refusal from before must not be taken for its answer.
    setup.run(&format!("{order} --timeout 1s"))?.failure("has not acted on it yet")?;
    cert_manager.step()?;
    ensure!(text(&setup.lab.kubectl.get(ISSUER)?["status"]["acme"]["uri"]).starts_with("https://"));
    Ok(())
}

#[test]
fn another_directory_on_one_host_is_another_ca() -> Result<()> {
    let setup = &mut Setup::before_order()?;
    let kubectl = &setup.lab.kubectl;
    setup.run(&format!("{ORDER} --timeout 0"))?.success("")?;
    setup.report_issued(CONFIG_NAMESPACE, VALID, None)?;
    kubectl.patch(ISSUER, &json!({"spec": {"acme": {"profile": "shortlived"}}}))?;
    let account = json!({"status": {"acme": {"uri": "https://ca.example/account/1"}}});
    kubectl.patch(&format!("{ISSUER} --subresource status"), &account)?;
    // Once it has recorded that account, the same server changes nothing.
    setup.run(&format!("{ORDER} --timeout 0"))?.success("Publish this record")?;
    setup.read_only(&format!("{ORDER} --timeout 0"))?.success("")?;

    let other = "order --server https://ca.example/other --timeout 0";
    setup.refuses(other, r#"- spec.acme.profile: "shortlived""#)?;
    setup.run(&format!("{other} --yes"))?.success("register with the CA again")?;
    let issuer = kubectl.get(ISSUER)?;
    ensure!(
        issuer["status"]["acme"].is_null() && issuer["spec"]["acme"]["profile"].is_null(),
        "{issuer}"
    );
    Ok(())
}

#[test]
fn a_key_in_another_base64_is_refused_with_its_correction() -> Result<()> {
    let setup = &mut Setup::before_order()?;
    let (kubectl, order) =
        (&setup.lab.kubectl, format!("{ORDER} --eab-key-id 1 --eab-secret eab --timeout 0"));
    let store = |key: &str| {
        let metadata = json!({"namespace": CONFIG_NAMESPACE, "name": "eab"});
        kubectl.apply(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"secret": key}}))
    };
    for typed in ["s3-cr_et0A==", "s3-cr_et0A ", "s3+cr/et0A\n"] {
        store(typed)?;
        let said = setup.refuses(&order, "not in base64url")?.stderr;
        ensure!(!said.contains("et0A"), "{said}");
        setup.administrator.shell(said.lines().last().unwrap_or_default())?.success("")?;
        let stored = kubectl.get("secret/eab -n openshift-config")?;
        ensure!(stored["data"]["secret"] == BASE64_STANDARD.encode("s3-cr_et0A"), "{stored}");
    }
    store("key: s3cret")?;
    setup.refuses(&order, "as the CA gave it")?;
    store("s3-cr_et0A\r\n")?;
    setup.run(&order)?.success("")?;
    ensure!(kubectl.get(ISSUER)?["spec"]["acme"]["externalAccountBinding"]["keyID"] == "1");
    Ok(())
}

#[test]
fn an_address_behind_nat_is_explained() -> Result<()> {
    let setup = &mut Setup::before_order()?;
    setup.administrator.records = vec![addresses(20)[0]];
    // This one calls the API by its address.
    let kubeconfig = setup.lab.control_plane.path("admin.json");
    let said = setup
        .run(&format!("{ORDER} --timeout 0 --kubeconfig {}", kubeconfig.display()))?
        .failure("192.0.2.20, is no API VIP (192.0.2.100)")?
        .stderr;
    ensure!(said.contains("hairpin NAT") && said.contains("split DNS"), "{said}");
    ensure!(said.contains("The agents and the reservation stay"), "{said}");
    Ok(())
}
