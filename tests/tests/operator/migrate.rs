//! What earlier releases stored is migrated whole, while the garbage collector runs.
//!
//! Each file in `stored/` has objects as a release wrote them. Never edit one: add one for each
//! release. The charts, with their CRDs, come from the project's history.

use anyhow::{Result, ensure};
use proxy_lab::{
    Daemon, Lan,
    cluster::{
        Administrator, ControlPlane, DAEMON_SET, Kubectl, NAMESPACE, OBJECT, Operator, Release,
        cert_manager::CertManager, fixtures, openshift_api,
    },
    lan::{API_NAME, API_VIPS, INGRESS_VIPS},
    manual,
};
use serde_json::{Value, json};

use crate::OWNED;

const RED_HATS_GROUP: &str = "operator.openshift.io";
const GROUPS: [&str; 2] = [RED_HATS_GROUP, "http01.example.com"];
const THUMBPRINT: &str = "AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA";

struct Stored {
    commit: &'static str,
    /// YAML documents, of which one is the `HTTP01Proxy`.
    objects: String,
    status: Value,
}

impl Stored {
    fn first_release() -> Self {
        let object = first_release()["object"].take();
        Self { commit: "efeb5f2", objects: object.to_string(), status: object["status"].clone() }
    }

    fn second_release() -> Self {
        Self::ordered("1fba1f4", include_str!("stored/0.2.0-order-account.yaml"))
    }

    fn third_release() -> Self {
        Self::ordered("ce45bd9", include_str!("stored/0.3.0-order-account.yaml"))
    }

    fn ordered(commit: &'static str, objects: &str) -> Self {
        let issuer = json!({"namespace": "openshift-config", "name": "api"});
        let account = json!({"issuer": issuer, "thumbprint": THUMBPRINT, "challengeTime": "2026-01-01T00:00:00Z"});
        let status = json!({"apiVIPs": [API_VIPS[0]], "hosts": [API_NAME], "account": account});
        Self { commit, objects: objects.into(), status }
    }
}

fn first_release() -> Value {
    serde_json::from_str(include_str!("stored/0.1.0.json")).expect("it is JSON")
}

struct Upgrade {
    kubectl: Kubectl,
    administrator: Administrator,
    _load_balancer: Daemon,
    control_plane: ControlPlane,
    lan: Lan,
}

/// What the migration must keep, and the garbage collector that would take it.
struct Before {
    labels: Value,
    spec: Value,
    status: Value,
    uids: Vec<Value>,
    _collector: Daemon,
}

impl Upgrade {
    fn on_openshift() -> Result<Self> {
        let lan = Lan::new()?;
        let (control_plane, node) = (ControlPlane::start(&lan)?, lan.host("node", 11)?);
        node.hold(API_VIPS[0])?;
        let _load_balancer = openshift_api::load_balancer(&node, API_VIPS[0], &control_plane)?;
        let kubectl = control_plane.kubectl.clone();
        kubectl.define(&[fixtures::INFRASTRUCTURE, fixtures::ROUTE, fixtures::SCC])?;
        kubectl.define(&fixtures::MONITORING)?;
        kubectl.apply(&fixtures::bare_metal(&API_VIPS[..1], &INGRESS_VIPS[..1]))?;
        openshift_api::install(&control_plane)?;
        CertManager::install(&kubectl, &node, API_VIPS[0])?;
        let administrator = Administrator::new(&node, &control_plane)?;
        Ok(Self { kubectl, administrator, _load_balancer, control_plane, lan })
    }

    fn install_earlier(&self, commit: &str, group: &str) -> Result<()> {
        let dir = tempfile::tempdir()?;
        let release = Release::chart_of(commit, dir.path())?;
        self.kubectl.install_release(&release, &format!("--set apiGroup={group}")).map(drop)
    }

    /// Installs a release with its objects, and then upgrades the chart.
    fn upgrade_from(&self, stored: &Stored, group: &str) -> Result<Before> {
        let kubectl = &self.kubectl;
        self.install_earlier(stored.commit, group)?;
        let old = format!("http01proxies.{group}/default");
        let objects = stored.objects.replace(RED_HATS_GROUP, group);
        kubectl.feed("create --field-manager proxy-operator -f -", &objects)?;
        kubectl.patch(&format!("{old} --subresource status"), &json!({"status": stored.status}))?;
        kubectl.run(&format!("annotate {old} owner=platform"))?;
        let mut object = kubectl.get(&old)?;
        let owner = json!({
            "apiVersion": object["apiVersion"],
            "kind": "HTTP01Proxy",
            "name": "default",
            "uid": object["metadata"]["uid"],
            "controller": true,
        });
        let plain =
            |kind, name| json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name}});
        let mut deny = first_release()["allowPolicy"].take();
        deny["metadata"]["name"] = "http01-proxy-agent-deny-all".into();
        let mut owned = [
            first_release()["daemonSet"].take(),
            first_release()["allowPolicy"].take(),
            deny,
            plain("ServiceAccount", "http01-proxy-agent"),
            // Nothing hands this one over, so its end shows that the collector has been at work.
            plain("ConfigMap", "garbage"),
        ];
        owned.iter_mut().for_each(|object| object["metadata"]["ownerReferences"] = json!([owner]));
        let list = json!({"apiVersion": "v1", "kind": "List", "items": owned});
        kubectl
            .feed("apply --server-side --field-manager proxy-operator -f -", &list.to_string())?;
        self.migrate("--yes")?.failure("The operator is still of an earlier release")?;

        let notes = kubectl.install("--reset-then-reuse-values")?;
        ensure!(
            notes.contains("proxy-operator migrate") && notes.contains("apiGroup has no effect"),
            "{notes}"
        );
        Ok(Before {
            labels: object["metadata"]["labels"].take(),
            spec: object["spec"].take(),
            status: object["status"].take(),
            uids: self.uids()?,
            _collector: self.control_plane.controller_manager("garbagecollector")?,
        })
    }

    fn migrate(&self, flags: &str) -> Result<proxy_lab::cluster::Transcript> {
        self.administrator.run(&format!("migrate {flags}"), || Ok(()))
    }

    fn uids(&self) -> Result<Vec<Value>> {
        let owned = self.kubectl.list(&OWNED.join(" "))?;
        Ok(owned.iter().map(|object| object["metadata"]["uid"].clone()).collect())
    }

    fn operator(&self) -> Result<Operator> {
        Operator::start(&self.lan.host("operator", 40)?, &self.control_plane, "", &[])
    }

    fn expect_migrated(&self, before: &Before) -> Result<()> {
        let kubectl = &self.kubectl;
        kubectl.wait_until_gone("configmap/garbage")?;
        assert_eq!(self.uids()?, before.uids);
        let new = kubectl.get(OBJECT)?;
        for (field, value) in before.spec.as_object().into_iter().flatten() {
            assert_eq!(new["spec"][field], *value, "{field}");
        }
        assert_eq!(new["metadata"]["labels"], before.labels);
        assert_eq!(new["metadata"]["annotations"]["owner"], "platform");
        for field in ["account", "apiVIPs", "hosts"] {
            assert_eq!(new["status"][field], before.status[field], "{field}");
        }
        for owned in kubectl.list(&OWNED.join(" "))? {
            assert_eq!(owned["metadata"]["ownerReferences"].as_array().map(Vec::len), Some(1));
            assert_eq!(owned["metadata"]["ownerReferences"][0]["uid"], new["metadata"]["uid"]);
        }
        kubectl.wait_until("crd", |all| {
            all.to_string().matches(r#""plural":"http01proxies""#).count() == 2
        })?;
        self.migrate("")?.success("up to date")?;
        kubectl.define(&[fixtures::RED_HATS_PROXY])
    }

    fn reset(&self) -> Result<()> {
        self.kubectl.helm("uninstall http01-proxy")?;
        self.kubectl.run(&format!(
            "delete crd http01proxies.http01-proxy.io http01proxies.{RED_HATS_GROUP}"
        ))?;
        self.kubectl.run(&format!("delete --ignore-not-found {}", OWNED.join(" ")))?;
        let kinds = "issuers,certificates,routes,roles,rolebindings,validatingadmissionpolicies,validatingadmissionpolicybindings";
        let ours = "app.kubernetes.io/managed-by=proxy-operator-certificate";
        self.kubectl.run(&format!("delete {kinds} -A -l {ours}")).map(drop)
    }
}

fn in_each_group(stored: &Stored, then: impl Fn(&Upgrade) -> Result<()>) -> Result<()> {
    let upgrade = Upgrade::on_openshift()?;
    for group in GROUPS {
        let before = upgrade.upgrade_from(stored, group)?;
        let said = upgrade.migrate("--yes")?.success("Copy the HTTP01Proxy")?.stderr;
        assert_eq!(
            said.contains("spec.allowedAccounts"),
            before.spec["account"].is_null(),
            "{said}"
        );
        upgrade.expect_migrated(&before)?;
        if group == GROUPS[0] {
            upgrade.reset()?;
        }
    }
    then(&upgrade)
}

#[test]
fn an_object_of_the_first_release_gives_the_same_agents() -> Result<()> {
    in_each_group(&Stored::first_release(), |upgrade| {
        let _operator = upgrade.operator()?;
        // The operator makes two writes, and this field goes with the second.
        let mut daemon_set = upgrade
            .kubectl
            .wait_until(DAEMON_SET, |agents| agents["spec"]["minReadySeconds"].is_null())?;
        let (mut old, mut new) =
            (first_release()["daemonSet"]["spec"].take(), daemon_set["spec"].take());
        let (old_arguments, mut arguments) = (take_arguments(&mut old), take_arguments(&mut new));
        // The stored agents were not on OpenShift.
        old["template"]["spec"]["containers"][0]["securityContext"]["seLinuxOptions"] =
            json!({"type": "spc_t"});
        // With this, a rollout could stall.
        old.as_object_mut().map(|spec| spec.remove("minReadySeconds"));
        assert_eq!(new, old);
        assert!(old_arguments.iter().all(|argument| arguments.contains(argument)), "{arguments:?}");
        arguments.retain(|argument| !old_arguments.contains(argument));
        assert_eq!(arguments, ["--allow-account=pending", "--log-format=text"]);
        assert_eq!(upgrade.kubectl.get(OWNED[3])?["spec"], first_release()["allowPolicy"]["spec"]);
        Ok(())
    })
}

/// Takes out of a DaemonSet's spec the image, which names a release, and the agent's arguments. A
/// list becomes an argument for each item, which means the same.
fn take_arguments(spec: &mut Value) -> Vec<String> {
    let container = &mut spec["template"]["spec"]["containers"][0];
    container["image"].take();
    let mut arguments = Vec::new();
    for argument in
        serde_json::from_value::<Vec<String>>(container["args"].take()).unwrap_or_default()
    {
        match argument.split_once('=') {
            Some((flag, list)) => {
                arguments.extend(list.split(',').map(|item| format!("{flag}={item}")))
            }
            None => arguments.push(argument),
        }
    }
    arguments
}

/// Today's `order` finds nothing to change or to ask about.
fn order_has_nothing_to_do(upgrade: &Upgrade) -> Result<()> {
    let order = "order --server https://ca.example/dir --timeout 0";
    let kinds = "http01proxies.http01-proxy.io,issuers,certificates,routes,roles,rolebindings,\
                 validatingadmissionpolicies,validatingadmissionpolicybindings";
    let stored = || upgrade.kubectl.list(&format!("{kinds} -A"));
    let labels =
        upgrade.kubectl.get(&format!("namespace/{NAMESPACE}"))?["metadata"]["labels"].take();
    assert_eq!(labels["openshift.io/cluster-monitoring"], "true", "the alerts are off");
    let before = stored()?;
    upgrade.administrator.run(order, || Ok(()))?.success("")?;
    assert_eq!(stored()?, before);
    Ok(())
}

#[test]
fn an_order_of_the_second_release_is_watched_afterwards() -> Result<()> {
    in_each_group(&Stored::second_release(), |upgrade| {
        assert_eq!(upgrade.kubectl.get(OBJECT)?["spec"]["certificate"]["name"], "api");
        order_has_nothing_to_do(upgrade)
    })
}

#[test]
fn an_order_of_the_third_release_needs_nothing_more() -> Result<()> {
    in_each_group(&Stored::third_release(), order_has_nothing_to_do)
}

#[test]
fn everything_names_the_command_and_it_can_be_killed_after_each_write() -> Result<()> {
    let upgrade = Upgrade::on_openshift()?;
    let before = upgrade.upgrade_from(&Stored::second_release(), RED_HATS_GROUP)?;
    let operator = upgrade.operator()?;
    operator.daemon.wait_for_log("proxy-operator migrate")?;
    assert_eq!(operator.metric("migration_pending")?, 1);
    for command in ["order --server https://ca.example/dir", "serve", "renew", "withdraw"] {
        upgrade.administrator.run(command, || Ok(()))?.failure("`proxy-operator migrate`")?;
    }
    let program = upgrade.administrator.program.display();
    let report = upgrade.administrator.shell(&format!("{program} check"))?;
    assert!(!report.succeeded && report.stdout.contains("`proxy-operator migrate`"), "{report:?}");
    upgrade.migrate("")?.failure("again with --yes")?;
    upgrade.migrate("--dry-run")?.success("default of operator.openshift.io would be deleted")?;
    assert!(
        upgrade
            .migrate("--dry-run")?
            .success("Copy its status")?
            .stdout
            .contains("apiVersion: http01-proxy.io")
    );
    assert!(upgrade.kubectl.get(OBJECT).is_err());
    upgrade.kubectl.get(&format!("http01proxies.{RED_HATS_GROUP}/default"))?;

    // It prints its plan, and then a line before each write. It is killed at the second of those.
    let killed = format!(
        "strace -o /dev/null -P $PWD/said -e inject=write:signal=KILL:when=3 {program} migrate --yes 2>$PWD/said"
    );
    let mut writes = 0;
    while !upgrade.administrator.shell(&format!("touch said; {killed}"))?.succeeded {
        writes += 1;
        ensure!(writes < 30, "{}", std::fs::read_to_string(upgrade.administrator.path("said"))?);
        assert_eq!(upgrade.uids()?, before.uids);
        let agents = upgrade.kubectl.get(DAEMON_SET)?;
        assert!(agents["metadata"]["generation"] == 1 || agents.to_string().contains(THUMBPRINT));
    }
    assert!(writes >= 9, "{writes}");
    upgrade.expect_migrated(&before)?;
    upgrade.kubectl.wait_until(DAEMON_SET, |agents| agents.to_string().contains(THUMBPRINT))?;
    assert_eq!(operator.metric("migration_pending")?, 0);
    Ok(())
}

#[test]
fn an_object_that_git_has_made_is_completed_and_changes_no_agent_before_that() -> Result<()> {
    let upgrade = Upgrade::on_openshift()?;
    let mut before = upgrade.upgrade_from(&Stored::third_release(), GROUPS[1])?;
    let _operator = upgrade.operator()?;
    // These were set by hand. Git lacks them, so the API server gives its object their defaults.
    let by_hand = json!({"ingressPort": 8080, "floodGuard": {"sourceRate": 5}});
    let old = format!("http01proxies.{}/default", GROUPS[1]);
    upgrade.kubectl.patch(&old, &json!({"spec": by_hand}))?;
    before.spec = upgrade.kubectl.get(&old)?["spec"].take();
    // Git makes it while the user reads a plan that would create it.
    let from_git = fixtures::object(json!({"logLevel": "Debug", "floodGuard": {}}));
    let program = upgrade.administrator.program.display();
    let shown = upgrade.administrator.shell(&format!(
        "{{ timeout 60 sh -c 'until grep -qs \"Go on\" shown; do sleep 0.1; done'; \
         echo '{from_git}' | kubectl apply -n {NAMESPACE} -f - >&2; echo y; }} \
         | script --quiet --flush --return --command '{program} migrate' shown"
    ))?;
    assert!(
        !shown.succeeded && shown.stdout.contains("Someone has changed HTTP01Proxy"),
        "{shown:?}"
    );
    assert!(
        upgrade
            .kubectl
            .wait_for("Degraded", "True", "MigrationPending")?
            .contains("proxy-operator migrate")
    );
    assert_eq!(upgrade.kubectl.get(DAEMON_SET)?["metadata"]["generation"], 1);
    // The earlier CRD would go, and the agents with it.
    upgrade
        .migrate("--yes --namespace default")?
        .failure("Give --namespace cert-manager-operator")?;
    upgrade.migrate("--yes")?.success("the earlier one's account, certificate")?;
    before.spec["logLevel"] = "Debug".into();
    upgrade.expect_migrated(&before)
}

#[test]
fn red_hats_crd_is_never_touched() -> Result<()> {
    let upgrade = Upgrade::on_openshift()?;
    let kubectl = &upgrade.kubectl;
    let typed = |line: &str| manual::run(&upgrade.control_plane, line);
    let add_theirs = || {
        kubectl.define(&[fixtures::RED_HATS_PROXY])?;
        kubectl.apply(&fixtures::RED_HATS_PROXY.object("cluster", json!({})))
    };
    let theirs = format!("crd/http01proxies.{RED_HATS_GROUP}");
    let state = || kubectl.list(&format!("{theirs} http01proxies.{RED_HATS_GROUP}/cluster"));

    // Someone deleted an earlier CRD of ours to let theirs in, and Helm still counts it as ours.
    upgrade.install_earlier("ce45bd9", RED_HATS_GROUP)?;
    kubectl.run(&format!("delete {theirs}"))?;
    add_theirs()?;
    let refusal = kubectl.install("").unwrap_err().to_string();
    typed(refusal.lines().find(|line| line.contains("kubectl annotate")).expect(&refusal))?;
    let before = state()?;
    kubectl.install("")?;
    upgrade.migrate("--yes")?.success("Everything is up to date")?;

    let uninstall = || {
        kubectl.apply(&fixtures::object(json!({})))?;
        for start in ["proxy-operator certificate withdraw --purge", "kubectl delete crd"] {
            typed(&manual::command("docs/install.md", start)?.replace("--purge", "--purge --yes"))?;
        }
        anyhow::Ok(())
    };
    uninstall()?;
    // Theirs first, and then ours first.
    kubectl.install("")?;
    assert_eq!(state()?, before);
    kubectl.run(&format!("delete {theirs}"))?;
    add_theirs()?;
    let before = state()?;
    kubectl.install("")?;
    uninstall()?;
    assert_eq!(state()?, before);
    assert!(kubectl.get(&format!("{OBJECT} -n {NAMESPACE}")).is_err());
    Ok(())
}
