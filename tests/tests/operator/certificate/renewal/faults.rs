//! Each way in which a renewal dies.

use anyhow::{Context, Result, ensure};
use jiff::{SignedDuration, Timestamp};
use proxy_lab::{
    Daemon,
    cluster::{OBJECT, openshift_api::CONFIG_NAMESPACE},
    json::items,
    lan::{API_NAME, addresses},
};
use serde_json::{Value, json};

use super::Served;
use crate::certificate::{NAMES, SECRET, VALID, chosen};

const CERTIFICATE: &str = "certificate/api -n openshift-config";
const ISSUER: &str = "issuer/api -n openshift-config";

type Case = fn(&mut Served) -> Result<()>;

#[test]
fn each_dead_renewal_is_degraded_until_it_is_mended() -> Result<()> {
    let mut served = Served::start()?;
    let cases = [
        ("deleted objects", deleted_objects_are_restored as Case),
        ("a deleted Secret", a_deleted_secret_is_given_no_time),
        ("another server", an_edited_server_is_reported),
        ("a lost key", a_new_account_is_reported_until_its_record_is_shown),
        ("an unready Issuer", an_issuer_gets_ten_minutes),
        ("a failed Challenge", a_failed_challenge_gives_the_cas_words),
        ("no approver", a_request_that_nobody_approves_is_named),
        ("no cert-manager", a_renewal_that_does_not_begin),
        ("an older Role", a_role_that_lacks_a_right_is_reported),
        ("a node that lags", a_node_with_another_certificate_gets_an_hour),
        ("renewBefore", the_renewal_time_decides),
        ("a refused order", an_order_can_fail_with_no_challenge),
    ];
    served.setup.override_safeguard()?;
    for (name, case) in chosen(&cases) {
        served.is_quiet().and_then(|()| case(&mut served)).with_context(|| name.to_string())?;
    }
    Ok(())
}

impl Served {
    /// `Degraded` and `check` must both have these words.
    fn is_dead(&self, reason: &str, check: &str, words: &str) -> Result<()> {
        self.setup.lab.degraded(reason, words)?;
        self.setup.finds(&format!("fail {check}:"), words)
    }

    /// Makes a condition older, so that its time runs out in two seconds, with no further event.
    fn age(&self, object: &str, type_: &str, minutes: i64) -> Result<()> {
        let kubectl = &self.setup.lab.kubectl;
        let stored = kubectl.get(object)?;
        let is_wanted = |condition: &Value| condition["type"] == type_;
        let index = items(&stored["status"]["conditions"]).position(is_wanted);
        let path = format!("/status/conditions/{}/lastTransitionTime", index.context("none")?);
        let patch = json!([{"op": "replace", "path": path, "value": almost_ago(minutes)}]);
        kubectl.patch(&format!("{object} --subresource status"), &patch)
    }
}

fn almost_ago(minutes: i64) -> String {
    format!("{:.0}", Timestamp::now() - SignedDuration::from_secs(minutes * 60 - 2))
}

fn deleted_objects_are_restored(served: &mut Served) -> Result<()> {
    let (kubectl, before) = (served.setup.lab.kubectl.clone(), served.secret()?);
    kubectl.run(&format!("delete {ISSUER}"))?;
    served.is_dead(
        "IssuerMissing",
        "issuer",
        "Issuer openshift-config/api, which does not exist",
    )?;
    kubectl.run(&format!("delete {CERTIFICATE}"))?;
    served.is_dead("CertificateMissing", "renewal", "openshift-config/api does not exist")?;
    let other = "order --forward --yes --server https://other.example/dir";
    served.setup.run(other)?.failure("whether or not its clients trust it")?;
    served.order()?.success("valid until")?;

    kubectl.set(json!({"certificate": null}))?;
    kubectl.run(&format!("delete {ISSUER}"))?;
    served.order()?.failure("we cannot tell whether that is https://")?;
    served.run(&format!("{} --yes", served.order))?.success("valid until")?;
    ensure!(served.secret()? == before, "it ordered a new certificate");
    Ok(())
}

fn a_deleted_secret_is_given_no_time(served: &mut Served) -> Result<()> {
    served.setup.lab.kubectl.run(&format!("delete secret/{SECRET} -n {CONFIG_NAMESPACE}"))?;
    served.cert_manager.step()?;
    served.is_dead("SecretMissing", "renewal", "has been deleted")?;
    served.cert_manager.wait_until_issued(CONFIG_NAMESPACE, "api").map(drop)
}

fn an_edited_server_is_reported(served: &mut Served) -> Result<()> {
    let kubectl = &served.setup.lab.kubectl;
    let server = |url: &Value| kubectl.patch(ISSUER, &json!({"spec": {"acme": {"server": url}}}));
    let before = kubectl.get(ISSUER)?["spec"]["acme"]["server"].take();
    server(&json!("https://other.example/dir"))?;
    served.is_dead("IssuerChanged", "renewal", "no longer orders from")?;
    server(&before)?;
    served.cert_manager.step()
}

fn a_new_account_is_reported_until_its_record_is_shown(served: &mut Served) -> Result<()> {
    let kubectl = served.setup.lab.kubectl.clone();
    kubectl.run(&format!("delete secret/api-acme-account -n {CONFIG_NAMESPACE}"))?;
    // The stand-in looks at the key only when the Issuer has changed.
    kubectl.patch(ISSUER, &json!({"spec": {"acme": {"email": "a@cluster.example"}}}))?;
    served.cert_manager.step()?;
    served.is_dead("AccountChanged", "renewal", "A CAA record that names the earlier one")?;
    let account = kubectl.run(&format!("get {ISSUER} -o jsonpath={{.status.acme.uri}}"))?;
    ensure!(served.run("order")?.success("")?.stdout.contains(&format!("accounturi={account};")));
    Ok(())
}

fn an_issuer_gets_ten_minutes(served: &mut Served) -> Result<()> {
    // The loss of an account whose CAA record was shown is given no time.
    served.setup.lab.kubectl.set(json!({"certificate": {"account": null}}))?;
    served.setup.lab.kubectl.patch(ISSUER, &json!({"spec": {"acme": {"caBundle": null}}}))?;
    served.cert_manager.step()?;
    served.setup.finds("warn issuer", "is not ready")?;
    served.is_quiet()?;
    served.age(ISSUER, "Ready", 10)?;
    served.is_dead("IssuerNotReady", "issuer", "is not ready: Failed to register")?;
    served.order()?.success("valid until").map(drop)
}

fn a_failed_challenge_gives_the_cas_words(served: &mut Served) -> Result<()> {
    let ca = served.setup.lab.site.client.clone();
    let chain =
        "chain out { type filter hook output priority 0; tcp dport 80 reject with tcp reset; }";
    ca.feed("nft -f -", &format!("table ip closed {{\n{chain}\n}}"))?;
    served.run("renew")?.failure("The order failed: Error accepting authorization")?;
    ca.run("nft delete table ip closed")?;
    served.is_dead("ChallengeFailed", "challenges", "connection refused")?;
    served.setup.finds("fail renewal:", "`proxy-operator certificate renew`")?;
    served.run("renew")?.success("has passed").map(drop)
}

fn an_order_can_fail_with_no_challenge(served: &mut Served) -> Result<()> {
    let names = json!({"spec": {"dnsNames": [API_NAME, "under_score.example"]}});
    served.setup.lab.kubectl.patch(CERTIFICATE, &names)?;
    served.run("renew")?.failure("Failed to create Order")?;
    served.is_dead("OrderFailed", "renewal", "Failed to create Order")
}

fn a_request_that_nobody_approves_is_named(served: &mut Served) -> Result<()> {
    served.cert_manager.has_approver = false;
    served.run("renew --timeout 0")?.success("is told to issue now")?;
    served.cert_manager.step()?;
    let request = "CertificateRequest openshift-config/api-";
    served.run(&format!("{} --timeout 1s", served.order))?.failure(request)?;
    served.age(CERTIFICATE, "Issuing", 10)?;
    served.is_dead("IssuanceStuck", "renewal", "has been issuing since")?;
    served.setup.finds("fail renewal:", request)?;
    served.setup.run("renew --timeout 0")?.success("It is being issued already")?;
    served.cert_manager.has_approver = true;
    served.cert_manager.wait_until_issued(CONFIG_NAMESPACE, "api").map(drop)
}

fn a_renewal_that_does_not_begin(served: &mut Served) -> Result<()> {
    let due = json!({"status": {"renewalTime": almost_ago(10)}});
    served.setup.lab.kubectl.patch(&format!("{CERTIFICATE} --subresource status"), &due)?;
    served.is_dead("RenewalNotStarted", "renewal", "was due for renewal")?;
    served.cert_manager.wait_until_issued(CONFIG_NAMESPACE, "api").map(drop)
}

fn a_role_that_lacks_a_right_is_reported(served: &mut Served) -> Result<()> {
    let kubectl = served.setup.lab.kubectl.clone();
    let role = "role/http01-proxy-operator-certificates -n openshift-config";
    kubectl.patch(role, &json!([{"op": "remove", "path": "/rules/1"}]))?;
    // An open watch outlives the right, so the operator is given a reason to read.
    kubectl.set(json!({"logLevel": "info"}))?;
    let message = kubectl.wait_for("RenewalHealthy", "False", "CertificatesForbidden")?;
    served.setup.finds("fail renewal-watch", "may not read")?;
    let mut fixes = message.split('`').filter_map(|part| part.strip_prefix("kubectl "));
    fixes.try_for_each(|fix| kubectl.run(fix).map(drop))
}

fn a_node_with_another_certificate_gets_an_hour(served: &mut Served) -> Result<()> {
    let lab = &served.setup.lab;
    let node = lab.site.lan.host("lagging", 61)?;
    let (certificate, key) = lab.control_plane.issue("accounts", NAMES, VALID)?;
    lab.control_plane.replace("lagging.pem", (certificate + &key).as_bytes())?;
    let mut server = node.command("openssl");
    server
        .args(["s_server", "-www", "-accept", "6443", "-cert"])
        .arg(lab.control_plane.path("lagging.pem"));
    let server = Daemon::start("openssl", &mut server)?;
    server.wait_until(|| node.listens_on(6443))?;
    let containers = json!([{"name": "agent", "image": "a"}]);
    lab.kubectl.apply(&json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": "agent", "labels": {"app.kubernetes.io/name": "http01-proxy-agent"}},
        "spec": {"nodeName": "lagging", "serviceAccountName": "http01-proxy-agent", "containers": containers},
    }))?;
    let status =
        json!({"hostIP": addresses(61)[0], "conditions": [{"type": "Ready", "status": "True"}]});
    lab.kubectl.patch("pod/agent --subresource status", &json!({"status": status}))?;

    let words = "is served by node lagging (for api.cluster.example, one from CN=accounts";
    lab.kubectl.wait_for("CertificateServed", "Unknown", "AwaitingReload")?;
    lab.kubectl.wait_for("Degraded", "False", "AsExpected")?;
    served.setup.finds("warn api-servers", words)?;
    served.age(OBJECT, "CertificateServed", 60)?;
    served.is_dead("OtherCertificateServed", "api-servers", words)?;
    // A node that does not answer is ignored.
    drop(server);
    served.is_quiet()?;
    served.setup.lab.kubectl.run("delete pod/agent --force").map(drop)
}

fn the_renewal_time_decides(served: &mut Served) -> Result<()> {
    let (setup, kubectl) = (&served.setup, served.setup.lab.kubectl.clone());
    let (certificate, key) = setup.lab.control_plane.issue("ca", NAMES, ["-78days", "12days"])?;
    let content = json!({"stringData": {"tls.crt": certificate, "tls.key": key}});
    kubectl.patch(&format!("secret/{SECRET} -n {CONFIG_NAMESPACE}"), &content)?;
    kubectl.patch(CERTIFICATE, &json!({"spec": {"renewBefore": "240h"}}))?;
    served.cert_manager.step()?;
    kubectl.wait_for("CertificateServed", "Unknown", "AwaitingReload")?;
    served.is_quiet()?;
    let message = kubectl.wait_for("CertificateCurrent", "True", "CertificateValid")?;
    ensure!(message.contains("from CN=ca,"), "{message}");
    served.setup.finds("pass certificate:", "from CN=ca,")
}
