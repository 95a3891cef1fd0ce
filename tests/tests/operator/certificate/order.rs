//! `order` with a real CA, agent and ingress: interrupted, failing, and moving to another CA.

use std::fs;

use anyhow::Result;
use proxy_lab::{
    Agent,
    acme::Ca,
    cluster::Transcript,
    ingress::Ingress,
    lan::{API_NAME, API_VIPS, INGRESS_VIPS, addresses},
};

use super::Setup;

#[test]
fn a_second_order_finishes_an_interrupted_or_failed_one_and_a_new_ca_reissues() -> Result<()> {
    let mut setup = Setup::openshift()?;
    let (kubectl, site) = (setup.lab.kubectl.clone(), &setup.lab.site);
    let mut cert_manager = setup.cert_manager()?;
    let _path = (
        Agent::start(&site.node, "--allow-account any")?,
        Ingress::start(&site.router, &INGRESS_VIPS)?,
    );
    // The first CA looks for the API at an address that refuses it, until the test repairs that.
    let elsewhere = site.lan.host("elsewhere", 60)?;
    let staging = Ca::start(&site.client, addresses(50)[0], &addresses(60)[..1])?;
    let production = Ca::start(&setup.lab.host, addresses(40)[0], &API_VIPS[..1])?;
    fs::copy(staging.https_certificate(), setup.administrator.path("staging.pem"))?;
    fs::copy(production.https_certificate(), setup.administrator.path("production.pem"))?;
    let rehearsal = format!(
        "order --forward --server {}?for-staging --ca-bundle staging.pem",
        staging.directory
    );
    let order =
        format!("order --forward --server {} --ca-bundle production.pem", production.directory);
    let mut run = |setup: &Setup, arguments: &str| -> Result<Transcript> {
        setup.report_ready()?;
        let transcript = setup.administrator.run(arguments, || cert_manager.step())?;
        // The order may have changed the HTTP01Proxy once more, to name the Certificate.
        setup.report_ready().map(|()| transcript)
    };
    let certificate = || {
        kubectl.get("secret/api-certificate -n openshift-config").map(|mut it| it["data"].take())
    };

    // An agent answers at the VIP, so a record that leads to none is known to be wrong at once.
    setup.administrator.records.push(addresses(60)[1]);
    setup.refuses(&rehearsal, "2001:db8::60")?;
    setup.administrator.records.pop();
    for words in ["[1/5]", "[2/5]", "[3/5]"] {
        setup.administrator.interrupt(&rehearsal, words)?;
    }
    // The CA hears nothing while the proxy is not ready.
    let gave_up = setup.run(&format!("{rehearsal} --timeout 1s"))?.failure("Gave up after 1s")?;
    assert!(gave_up.stderr.contains("agents"), "{}", gave_up.stderr);
    assert!(kubectl.list("issuers,certificates -A")?.is_empty());
    for words in ["[4/5]", "[5/5]"] {
        setup.report_ready()?;
        setup.administrator.interrupt(&rehearsal, words)?;
    }

    // cert-manager would now wait an hour. A second run asks again at once.
    run(&setup, &rehearsal)?.failure("connection refused")?;
    elsewhere.feed(
        "nft -f -",
        &format!(
            "table ip repaired {{
            chain in {{ type nat hook prerouting priority -100; tcp dport 80 dnat to {}; }}
            chain out {{ type nat hook postrouting priority 100; masquerade; }}
        }}",
            API_VIPS[0]
        ),
    )?;
    elsewhere.sysctl("ipv4/ip_forward", "1")?;
    let rehearsed = run(&setup, &rehearsal)?.success("No client trusts a staging CA")?;
    assert_eq!(rehearsed.stdout, "");
    let from_staging = certificate()?;
    setup.read_only(&rehearsal)?.success("valid until")?;

    // The API would load the other CA's certificate unchecked.
    setup.name_certificates(&[("api-certificate", API_NAME)])?;
    setup.refuses(&format!("{order} --yes"), "whether or not its clients trust it")?;
    setup
        .refuses(&format!("{rehearsal} --host other.example"), "the new certificate would lack")?;
    setup.name_certificates(&[])?;

    // Once the Issuer has changed, only an annotation remembers that a renewal is still owed.
    setup.administrator.interrupt(&order, "[5/5]")?;
    setup.refuses("serve", "about to be replaced")?;
    assert_eq!(certificate()?, from_staging);
    assert!(
        run(&setup, &order)?
            .success("valid until")?
            .stdout
            .contains("accounturi=https://192.0.2.40:")
    );
    assert_ne!(certificate()?, from_staging);
    setup.read_only(&order)?.success("valid until").map(drop)
}
