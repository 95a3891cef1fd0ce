//! `proxy-operator check`: each finding is caused in turn, and is then the only one.

mod kubeconfig;
mod renewal;

use anyhow::Result;
use proxy_lab::{
    Agent,
    cluster::{
        ControlPlane, DAEMON_SET, Kubectl, OBJECT, Workstation,
        fixtures::{self, *},
    },
    ingress::Ingress,
    lan::{API_NAME, API_VIPS, INGRESS_VIPS, addresses},
    site::ROUTER,
    wait_for,
};
use serde_json::{Value, json};

use crate::Lab;

const HOME: &str = "openshift-config";
const SOLVER_LABEL: &str = "acme.cert-manager.io/http01-solver";

/// A cluster in which a challenge passes. The operator has stopped, as `check` must not need it.
fn working_cluster() -> Result<(Lab, Workstation, Agent, Ingress)> {
    let lab = Lab::new()?;
    let agent = Agent::start(&lab.site.node, "")?;
    let ingress = Ingress::start(&lab.site.router, &INGRESS_VIPS)?;
    lab.kubectl.define(&[INFRASTRUCTURE])?;
    lab.kubectl.apply(&bare_metal(&API_VIPS[..1], &INGRESS_VIPS[..1]))?;
    lab.kubectl.apply(&fixtures::object(json!({})))?;
    let mut operator = lab.operator("")?;
    lab.kubectl.report_agents_ready()?;
    lab.kubectl.wait_for("Ready", "True", "ChallengePasses")?;
    operator.daemon.stop()?;
    let workstation = Workstation::new(&lab.host, &lab.control_plane, &API_VIPS[..1]);
    Ok((lab, workstation, agent, ingress))
}

fn route(namespace: &str, name: &str) -> Value {
    let admitted =
        json!({"routerName": "default", "conditions": [{"type": "Admitted", "status": "True"}]});
    let (spec, status) = (json!({"host": API_NAME}), json!({"ingress": [admitted]}));
    ROUTE
        .object(name, json!({"metadata": {"namespace": namespace}, "spec": spec, "status": status}))
}

fn list_of(objects: impl IntoIterator<Item = Value>) -> Value {
    json!({"apiVersion": "v1", "kind": "List", "items": Value::from_iter(objects)})
}

fn solver_ingress(namespace: &str, path_type: &str, class: &str) -> Value {
    let backend = json!({"service": {"name": "solver", "port": {"number": 8089}}});
    let path = json!({"path": "/token", "pathType": path_type, "backend": backend});
    json!({
        "apiVersion": "networking.k8s.io/v1",
        "kind": "Ingress",
        "metadata": {"name": "solver", "namespace": namespace, "labels": {SOLVER_LABEL: "true"}},
        "spec": {"ingressClassName": class, "rules": [{"host": API_NAME, "http": {"paths": [path]}}]},
    })
}

fn delete(kubectl: &Kubectl, object: &Value) -> Result<()> {
    kubectl.feed("delete -f -", &object.to_string()).map(drop)
}

#[test]
fn each_harmful_object_is_found_and_a_healthy_cluster_passes() -> Result<()> {
    let (lab, workstation, _agent, _ingress) = working_cluster()?;
    let kubectl = &lab.kubectl;

    // Without OpenShift's and cert-manager's kinds, their checks are skipped.
    let skipped = workstation.findings("")?.iter().filter(|it| it.contains("has no kind")).count();
    assert_eq!(skipped, 11);
    let rivals = [HOME, "default"].map(|namespace| solver_ingress(namespace, "Exact", "nginx"));
    rivals.iter().try_for_each(|ingress| kubectl.apply(ingress))?;
    workstation.expect_failures("", &[("host-claim", "several namespaces")])?;
    let home = format!("--certificate-namespace {HOME}");
    workstation.expect_failures(&home, &[("host-claim", "Ingress default/solver")])?;
    rivals.iter().try_for_each(|ingress| delete(kubectl, ingress))?;
    let backend = json!({"service": {"name": "any", "port": {"number": 80}}});
    for (spec, words) in [
        (json!({"rules": [{"host": "*.cluster.example"}]}), "a wildcard host"),
        (json!({"rules": [{}]}), "a rule with no host"),
        (json!({"defaultBackend": backend}), "a default backend"),
    ] {
        let mut catch_all = solver_ingress("default", "", "");
        catch_all["spec"] = spec;
        kubectl.apply(&catch_all)?;
        let (findings, words) = (workstation.findings(&home)?, format!("default/solver ({words})"));
        let is_warning =
            |line: &String| line.starts_with("warn host-claim") && line.contains(&words);
        assert!(findings.iter().any(is_warning), "{findings:#?}");
        delete(kubectl, &catch_all)?;
    }

    kubectl.define(&[API_SERVER, CHALLENGE, INGRESS_CONTROLLER, MACHINE_CONFIG, PROXY, ROUTE])?;
    workstation.expect_failures("", &[("host-claim", "any project could")])?;
    let named = |name: &str| {
        let certificates = json!({"namedCertificates": [{"names": [name]}]});
        API_SERVER.object("cluster", json!({"spec": {"servingCerts": certificates}}))
    };
    let challenge = |name: &str, host: &str, status: Value| {
        CHALLENGE.object(
            name,
            json!({"metadata": {"namespace": HOME}, "spec": {"dnsName": host}, "status": status}),
        )
    };
    for harmless in [
        route(HOME, "reservation"),
        challenge("done", API_NAME, json!({"state": "valid"})),
        challenge("new", API_NAME, json!({"state": "pending", "processing": true})),
        challenge("unrelated", "shop.example", json!({"state": "pending"})),
    ] {
        kubectl.apply(&harmless)?;
    }
    let (succeeded, report) = workstation.check("")?;
    // A warning, here of the missing admission policy, does not change the exit status.
    assert!(succeeded && report.ends_with(" 0 failed, 9 skipped, 1 warning\n"), "{report}");

    let leftover = |name| MACHINE_CONFIG.object(name, json!({}));
    let open = json!({"spec": {"routeAdmission": {"namespaceOwnership": "InterNamespaceAllowed"}}});
    let failed = json!({"state": "invalid", "reason": "wrong status code '503'"});
    for (object, check, words) in [
        (leftover("98-nftables-crtmgr-http01-dnat"), "machine-configs", "http01-dnat"),
        (named("api-int.cluster.example"), "named-certificates", "Remove api-int."),
        (named("*.cluster.example"), "named-certificates", "Remove *.cluster.example"),
        (route("default", "rival"), "host-claim", "Route default/rival"),
        (INGRESS_CONTROLLER.object("default", open), "host-claim", "Strict"),
        (solver_ingress(HOME, "Exact", "openshift-default"), "solver-ingresses", "Exact=false"),
        (solver_ingress(HOME, "Prefix", "nginx"), "solver-ingresses", "class nginx"),
        (challenge("failed", API_NAME, failed), "challenges", "invalid: wrong status code '503'"),
        (cluster_proxy("http://192.0.2.20:3128", ""), "cluster-proxy", "Add api.cluster.example"),
    ] {
        kubectl.apply(&object)?;
        workstation.expect_failures("", &[(check, words)])?;
        delete(kubectl, &object)?;
    }

    // The first failure is repeated at the end, and has a colour only on a terminal.
    kubectl
        .apply(&list_of([leftover("98-nftables-crtmgr-http01-dnat"), route("default", "rival")]))?;
    let (_, piped) = workstation.check("")?;
    assert!(
        piped.contains("\nThe first broken link is machine-configs: ") && !piped.contains('\x1b'),
        "{piped}"
    );
    let shown = workstation.check_on_terminal()?;
    assert!(shown.contains("\x1b[31mFAIL  host-claim"), "{shown:?}");
    Ok(())
}

#[test]
fn faults_of_dns_the_path_and_the_deployment_are_found() -> Result<()> {
    let (lab, mut workstation, mut agent, _ingress) = working_cluster()?;
    let kubectl = &lab.kubectl;
    let [router_v4, router_v6] = addresses(ROUTER);
    for (records, words) in [
        (vec![], "does not resolve"),
        (vec![router_v4], "The A record of api.cluster.example, 192.0.2.20,"),
        (vec![API_VIPS[0], router_v6], "The AAAA record of api.cluster.example, 2001:db8::20,"),
    ] {
        workstation.records = records;
        workstation.expect_failures("", &[("dns", words)])?;
    }
    workstation.records = API_VIPS[..1].to_vec();

    kubectl.apply(&infrastructure("AWS", "aws", json!({})))?;
    workstation.expect_failures("", &[("platform", "Platform AWS has no VIPs")])?;
    kubectl.apply(&bare_metal(&API_VIPS[..1], &INGRESS_VIPS[..1]))?;

    let report = |status| {
        kubectl.patch(&format!("{DAEMON_SET} --subresource status"), &json!({"status": status}))
    };
    report(json!({"numberReady": 0, "numberAvailable": 0}))?;
    workstation.expect_failures("", &[("agents", "0 of 1 agents are ready")])?;
    report(json!({"desiredNumberScheduled": 0}))?;
    workstation.expect_failures("", &[("agents", "No node can run an agent")])?;
    kubectl.report_agents_ready()?;

    // A broken path is not blamed on the cluster-wide proxy as well.
    kubectl.define(&[PROXY])?;
    kubectl.apply(&cluster_proxy("http://192.0.2.20:3128", ""))?;
    agent.daemon.stop()?;
    let refused = ("path", "refuses connections");
    workstation.expect_failures("", &[refused])?;

    let mut second = fixtures::object(json!({}));
    second["metadata"]["namespace"] = "default".into();
    kubectl.apply(&second)?;
    workstation.expect_failures("", &[refused])?;
    let stray = "HTTP01Proxy default/default has no effect";
    assert!(
        workstation
            .findings("")?
            .iter()
            .any(|finding| finding.starts_with("warn agents") && finding.contains(stray))
    );
    kubectl.run(&format!("delete {DAEMON_SET}"))?;
    workstation.expect_failures("", &[("agents", "No agents are deployed"), refused])?;
    kubectl.apply(&unrelated_daemon_set("cert-manager-http01-proxy"))?;
    workstation.expect_failures("", &[("agents", "belongs to something else"), refused])?;
    kubectl.run(&format!("delete {OBJECT}"))?;
    workstation.expect_failures("", &[("agents", stray), refused])?;
    delete(kubectl, &second)?;
    workstation.expect_failures("", &[("agents", "There is no HTTP01Proxy"), refused])
}

#[test]
fn helm_uninstall_alone_fails_it_while_the_agents_serve_on() -> Result<()> {
    let (lab, workstation, _agent, _ingress) = working_cluster()?;
    // It is still running, and holds its lease, when its rights go.
    let operator = lab.operator("")?;
    wait_for("the lease", || {
        anyhow::ensure!(operator.metric("leader")? == 1);
        Ok(())
    })?;
    lab.kubectl.helm("uninstall http01-proxy")?;
    workstation.expect_failures("", &[("operator", "The operator is not installed")])
}

#[test]
fn it_only_reads_and_does_what_it_can_without_rights_or_trust() -> Result<()> {
    let (mut lab, mut workstation, _agent, ingress) = working_cluster()?;
    let api = &mut lab.control_plane;
    lab.kubectl.define(&[MACHINE_CONFIG])?;

    let start = api.audit()?.len();
    workstation.kubeconfig = api.kubeconfig("guest", "guest", "ca")?;
    let findings = workstation.findings("")?.join("\n");
    for check in ["platform", "agents", "machine-configs"] {
        assert!(findings.contains(&format!("skip {check}: You lack the right")), "{findings}");
    }
    assert_eq!(findings.lines().count(), 21, "{findings}");
    workstation.expect_failures("", &[])?;
    lab.kubectl.run("create clusterrolebinding guest --clusterrole cluster-admin --user guest")?;
    wait_for("the guest's rights", || lab.kubectl.run("auth can-i list daemonsets --as guest"))?;
    workstation.expect_failures("", &[])?;
    let calls = api.audit()?.split_off(start);
    assert!(calls.contains(&"list daemonsets".to_owned()), "{calls:?}");
    assert!(calls.iter().all(|it| it.starts_with("list ") || it.starts_with("get ")), "{calls:?}");

    // As in a real kubeconfig, the server has the API's name. Port 443 of the VIP leads to it.
    api.serve_behind(&lab.site.node, 443)?;
    let by_name = |api: &ControlPlane, token, authority| -> Result<_> {
        let path = api.kubeconfig("named", token, authority)?;
        std::fs::write(&path, std::fs::read_to_string(&path)?.replace("192.0.2.10", API_NAME))?;
        Ok(path)
    };
    workstation.kubeconfig = by_name(api, "stale", "ca")?;
    workstation.expect_failures("", &[("api", "refuses the kubeconfig's credentials")])?;
    workstation.kubeconfig = by_name(api, "admin", "accounts")?;
    workstation.expect_failures("", &[("api", "does not trust the certificate")])?;
    let findings = workstation.findings("")?.join("\n");
    for finding in ["pass dns", "pass path", "pass certificate", "skip agents: It needs the API"] {
        assert!(findings.contains(finding), "{findings}");
    }

    workstation.kubeconfig = by_name(api, "admin", "ca")?;
    api.serve_certificate("-85days", "5days")?;
    workstation.expect_failures("", &[("certificate", "should have been renewed")])?;
    api.serve_certificate("-91days", "-1day")?;
    workstation.expect_failures("", &[("api", "has expired"), ("certificate", "expired on")])?;

    api.stop_api_server();
    drop(ingress);
    workstation.expect_failures("", &[("api", "does not answer"), ("path", "no reply from the")])
}
