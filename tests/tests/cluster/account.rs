//! Account mode with an Issuer, from its first Challenge to a change of key with a node down.

use anyhow::Result;
use proxy_lab::{
    acme::Ca,
    cluster::{Cluster, NAMESPACE, OBJECT, Workstation, cert_manager::CertManager, fixtures},
    http,
    lan::{API_VIPS, INGRESS_VIPS, addresses},
};
use serde_json::{Value, json};

use crate::{EAGER, containers};

const HOME: &str = "certificates";

#[test]
fn a_first_challenge_and_a_new_key_each_lead_to_a_certificate_with_no_ingress() -> Result<()> {
    // A pod on the VIP's node does not pass tc, so a DNAT catches its requests.
    let on_first_node = r"--set operator.nodeSelector.kubernetes\.io/hostname=node1";
    let mut cluster = Cluster::start(&format!("{EAGER} {on_first_node}"))?;
    let (kubectl, vip) = (cluster.kubectl.clone(), API_VIPS[0]);
    let ca = Ca::start(&cluster.client, addresses(30)[0], &[vip])?;
    let mut cert_manager = CertManager::install(&kubectl, &cluster.router, vip)?;
    for line in [
        format!("create namespace {HOME}"),
        format!(
            "-n {HOME} create role challenges --verb list,watch --resource challenges.acme.cert-manager.io"
        ),
        format!(
            "-n {HOME} create rolebinding challenges --role challenges --serviceaccount {NAMESPACE}:http01-proxy-operator"
        ),
    ] {
        kubectl.run(&line)?;
    }
    kubectl.apply(&fixtures::object(
        json!({"account": {"issuer": {"namespace": HOME, "name": "api"}}}),
    ))?;
    kubectl.wait_for("Ready", "True", "WaitingForChallenge")?;
    let early = http::send(&cluster.client, (vip, 80), &http::challenge_request("early"))?;
    assert_eq!(early.status, 503);

    let (node, ingress) = (&cluster.nodes[0].host, INGRESS_VIPS[0]);
    let rule = format!("ip daddr {vip} tcp dport 80 dnat to {ingress}");
    let chain = format!("chain fault {{ type nat hook prerouting priority -100; {rule}; }}");
    node.feed("nft -f -", &format!("table ip fault {{\n{chain}\n}}"))?;
    kubectl.wait_for("Ready", "False", "WrongResponder")?;
    node.run("nft delete table ip fault")?;
    cluster.ingress = None;

    let learnt = || kubectl.get(OBJECT).map(|mut it| it["status"]["account"]["thumbprint"].take());
    cert_manager.request(HOME, "api", &ca, "none")?;
    let first = cert_manager.wait_until_issued(HOME, "api")?;
    assert_eq!(learnt()?, first);
    kubectl.wait_for("Progressing", "False", "AsExpected")?;
    kubectl.wait_for("Ready", "True", "ChallengePasses")?;
    // The stand-in has no pod and no lease, by which `check` would know that it runs.
    Workstation::new(&cluster.client, &cluster.control_plane, &[vip])
        .expect_failures("", &[("cert-manager", "is not running")])?;

    let agents = containers(&cluster)?;
    let other = "b".repeat(43);
    let with_issuer = |name: &str, issuer: Value| {
        let mut challenge = fixtures::challenge(HOME, name, &other);
        challenge["spec"]["issuerRef"] = issuer;
        challenge
    };
    for challenge in [
        fixtures::challenge("default", "another-namespace", &other),
        with_issuer("another-issuer", json!({"name": "other"})),
        with_issuer("cluster-issuer", json!({"name": "api", "kind": "ClusterIssuer"})),
        fixtures::challenge(HOME, "malformed", "short --host=shop.example"),
    ] {
        kubectl.apply(&challenge)?;
    }
    // A status for the next generation shows that a pass has seen them all.
    kubectl.set(json!({"logLevel": "info"}))?;
    kubectl.wait_for("Ready", "True", "ChallengePasses")?;
    assert_eq!((learnt()?, containers(&cluster)?), (json!(first), agents));

    cluster.stop_last_node()?;
    kubectl.run(&format!("delete secret api-account -n {HOME}"))?;
    cert_manager.renew(HOME, "api")?;
    let second = cert_manager.wait_until_issued(HOME, "api")?;
    assert!(second != first && learnt()? == second);
    kubectl.wait_for("Progressing", "False", "AsExpected")?;
    kubectl.wait_for("Ready", "True", "ChallengePasses")?;
    let events = kubectl.run("get events --field-selector reason=AccountChanged")?;
    assert!(events.contains(&first) && events.contains(&second), "{events}");

    // The third agent's pod stays terminating, which neither the status nor `check` minds.
    assert!(kubectl.run("get pods")?.contains("Terminating"));
    kubectl.wait_for("Degraded", "False", "AsExpected")?;
    let findings =
        Workstation::new(&cluster.client, &cluster.control_plane, &[vip]).findings("")?;
    assert!(findings.iter().any(|it| it.starts_with("pass agents")), "{findings:?}");
    Ok(())
}
