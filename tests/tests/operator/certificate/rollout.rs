//! Two API servers that restart in turn, the operator, and a client that never stops calling.

use std::{
    fs,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    thread,
    time::Duration,
};

use anyhow::{Result, ensure};
use proxy_lab::{
    cluster::{Administrator, OBJECT, Operator, openshift_api},
    host::join,
    lan::API_NAME,
    wait_for,
};
use serde_json::json;

use super::{SECRET, SERVE, Setup, VALID};
use crate::Lab;

const SHOP: &str = "shop.example";
const EAGER: &str = "--path-check-interval 1";
const EVENTS: &str = "events --field-selector reason=RootChanged,type=Warning";
const CHANGE_TIME: &str = "certificate_root_change_seconds";
/// Leaves the processor to the servers. A restart, during which a fault would show, takes seconds.
const BETWEEN_CALLS: Duration = Duration::from_millis(100);

#[test]
fn no_name_ever_gets_anothers_certificate_and_a_new_root_is_reported() -> Result<()> {
    let mut lab = Lab::new()?;
    lab.control_plane.add_api_server()?;
    let mut setup = Setup::before_serve(lab)?;
    setup.store_chain("accounts", &[])?;
    let next_root = setup.lab.control_plane.pki().authority("next")?;

    // The client gets ready as a CI job would.
    let client = Administrator::new(&setup.lab.site.client, &setup.lab.control_plane)?;
    let bundle = setup.read("ca.pem")? + &setup.read("root.pem")? + &next_root;
    fs::write(client.path("ca.pem"), &bundle)?;
    setup.write("ca.pem", &bundle)?;

    let (has_shop, is_over) = (AtomicBool::new(false), AtomicBool::new(false));
    thread::scope(|scope| {
        let calls = scope.spawn(|| call(&client, &has_shop, &is_over));
        let outcome = serve_renew_withdraw(&mut setup, &has_shop);
        is_over.store(true, Relaxed);
        join(calls.join()).and(outcome)
    })
}

/// An API server that stops may cut a call short, but no call may fail to verify.
fn call(client: &Administrator, has_shop: &AtomicBool, is_over: &AtomicBool) -> Result<()> {
    let mut answered = [0; 2];
    while !is_over.load(Relaxed) {
        let names = &[API_NAME, SHOP][..1 + usize::from(has_shop.load(Relaxed))];
        for (name, count) in names.iter().zip(&mut answered) {
            match client.kubectl(&format!("get --raw /version --tls-server-name {name}")) {
                Ok(_) => *count += 1,
                Err(error) => ensure!(!error.to_string().contains("x509"), "{name}: {error}"),
            }
            thread::sleep(BETWEEN_CALLS);
        }
    }
    ensure!(!answered.contains(&0), "only {answered:?} calls were answered");
    Ok(())
}

fn serve_renew_withdraw(setup: &mut Setup, has_shop: &AtomicBool) -> Result<()> {
    let kubectl = setup.lab.kubectl.clone();
    let mut operator = setup.lab.operator(EAGER)?;
    setup.roll_out(SERVE)?.success("The API serves the certificate")?;
    setup.fill("shop", &format!("DNS:{SHOP}"), VALID)?;
    setup.name_certificates(&[(SECRET, API_NAME), ("shop", SHOP)])?;
    // Two restarts, and the report that they are over.
    (0..3).try_for_each(|_| openshift_api::step(&mut setup.lab.control_plane))?;
    has_shop.store(true, Relaxed);

    // Its verdict comes last, so that it cannot hide a fault of `withdraw`.
    let renewals = change_the_root(setup, &mut operator);
    setup.run("withdraw --yes --timeout 0")?.success("")?;
    setup.roll_out("withdraw --yes")?.success("no longer serves")?;
    let listed = kubectl.get("apiserver/cluster")?["spec"]["servingCerts"].take();
    let shop = json!({"names": [SHOP], "servingCertificate": {"name": "shop"}});
    ensure!(listed == json!({"namedCertificates": [shop]}), "{listed}");
    renewals?;

    kubectl.wait_until(OBJECT, |it| it["status"]["certificateRoot"].is_null())?;
    ensure!(operator.metric(CHANGE_TIME)? == 0, "the alert would go on");
    let events = kubectl.list(EVENTS)?;
    ensure!(events.len() == 1, "only the new root is a change: {events:#?}");
    Ok(())
}

fn change_the_root(setup: &mut Setup, operator: &mut Operator) -> Result<()> {
    let kubectl = setup.lab.kubectl.clone();
    ensure!(kubectl.get(OBJECT)?["spec"]["apiServesCertificate"] == true, "serve left no record");
    let root = |issuer: &str| {
        let object =
            kubectl.wait_until(OBJECT, |it| it["status"]["certificateRoot"]["issuer"] == issuer);
        object.map(|mut it| it["status"]["certificateRoot"].take())
    };
    root("CN=accounts")?;

    let pki = setup.lab.control_plane.pki();
    pki.authority("r1")?;
    let lower = pki.certify("r1", "accounts", VALID, "sha256")?;
    setup.renew("r1", &[&lower])?;
    kubectl.wait_until(OBJECT, |it| it["status"].to_string().contains("from CN=r1"))?;
    ensure!(root("CN=accounts")?["changeTime"].is_null(), "a new intermediate is no new root");

    setup.renew("next", &[])?;
    ensure!(root("CN=next")?["previous"] == "CN=accounts", "it forgot the old root");
    kubectl.wait_until(EVENTS, |it| it.to_string().contains("was CN=accounts, and is CN=next"))?;

    let changed = operator.metric(CHANGE_TIME)?;
    operator.daemon.stop()?;
    *operator = setup.lab.operator(EAGER)?;
    wait_for("the time of the change", || {
        let shown = operator.metric(CHANGE_TIME)?;
        ensure!(shown == changed && shown > 0, "it shows {shown}, and before it showed {changed}");
        Ok(())
    })
}
