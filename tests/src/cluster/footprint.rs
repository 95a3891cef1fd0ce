//! What the operator costs at rest and how soon it acts, in an empty and in a crowded cluster.

use std::{
    net::Ipv4Addr,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::{
    ControlPlane, DAEMON_SET, Kubectl, NAMESPACE, OBJECT, Operator,
    cert_manager::{CERTIFICATE, ISSUER},
    control_plane::daemon,
    fixtures,
};
use crate::{
    Host, Site, http,
    lan::{API_VIPS, INGRESS_VIPS},
    wait_for,
};

/// Half are pods and half DaemonSets, all in the operator's own namespace.
pub const UNRELATED_OBJECTS: usize = 5000;
/// The operator renews each watch this often, so a rest of this length sees each renewed once.
const REST: Duration = Duration::from_secs(40);
/// `kubectl proxy`, which spares each request the start of a kubectl.
const PROXY: (Ipv4Addr, u16) = (Ipv4Addr::LOCALHOST, 8001);

#[derive(Clone, Copy, Debug)]
pub struct Footprint {
    pub empty: Sample,
    /// With [`UNRELATED_OBJECTS`], and a new operator that has to list among them.
    pub crowded: Sample,
}

#[derive(Clone, Copy, Debug)]
pub struct Sample {
    pub idle_pss_kib: u64,
    /// By the API server's audit log, while the proxy is ready.
    pub api_calls_per_minute: f64,
    /// From sending the object until the DaemonSet can be read.
    pub object_to_daemon_set: Duration,
}

/// Takes about 100 seconds. It needs etcd, kube-apiserver, kubectl, helm and openssl.
pub fn measure() -> Result<Footprint> {
    // A real agent, so that the operator's path checks are real too.
    let (site, _agent, _solver) = Site::serving("")?;
    let control_plane = ControlPlane::start(&site.lan)?;
    let (api, kubectl) = (&control_plane.host, &control_plane.kubectl);
    kubectl.define(&[fixtures::INFRASTRUCTURE, fixtures::PROXY])?;
    kubectl.apply(&fixtures::bare_metal(&API_VIPS[..1], &INGRESS_VIPS[..1]))?;
    kubectl.install("")?;
    add_certificate(kubectl)?;
    let kubeconfig = control_plane.path("admin.json");
    let proxy = daemon(api, &format!("kubectl proxy --kubeconfig {}", kubeconfig.display()))?;
    proxy.wait_until(|| api.listens_on(PROXY.1))?;

    let empty = sample(&site.client, &control_plane)?;
    kubectl.run("create serviceaccount default")?;
    for n in 0..UNRELATED_OBJECTS / 2 {
        let daemon_set = fixtures::unrelated_daemon_set(&format!("other-{n}"));
        let mut pod = daemon_set["spec"]["template"].clone();
        pod["metadata"]["name"] = daemon_set["metadata"]["name"].clone();
        call(api, "POST", "apis/apps/v1", "daemonsets", &daemon_set)?;
        call(api, "POST", "api/v1", "pods", &pod)?;
    }
    Ok(Footprint { empty, crowded: sample(&site.client, &control_plane)? })
}

/// Gives the operator a renewal to watch, as `certificate order` does.
fn add_certificate(kubectl: &Kubectl) -> Result<()> {
    kubectl.define(&[CERTIFICATE, ISSUER, fixtures::CHALLENGE])?;
    kubectl
        .run("create role reader --verb list,watch --resource certificates,issuers,challenges")?;
    let operator = format!("{NAMESPACE}:http01-proxy-operator");
    kubectl.run(&format!("create rolebinding reader --role reader --serviceaccount {operator}"))?;
    let conditions = json!([{"type": "Ready", "status": "True"}]);
    let status = json!({"conditions": conditions, "renewalTime": "2100-01-01T00:00:00Z"});
    let content = json!({"spec": {"issuerRef": {"name": "api"}}, "status": status});
    [CERTIFICATE, ISSUER]
        .iter()
        .try_for_each(|kind| kubectl.apply(&kind.object("api", content.clone())))
}

fn sample(host: &Host, control_plane: &ControlPlane) -> Result<Sample> {
    let (api, kubectl) = (&control_plane.host, &control_plane.kubectl);
    let mut operator = Operator::start(host, control_plane, "", &[])?;
    wait_for("the first pass", || {
        ensure!(operator.metric("reconciles_total{result=\"success\"}")? > 0);
        Ok(())
    })?;

    let certificate = json!({"namespace": NAMESPACE, "name": "api"});
    let object =
        fixtures::object(json!({"certificate": certificate, "apiServesCertificate": true}));
    let create = |resource| call(api, "POST", "apis/http01-proxy.io/v1alpha1", resource, &object);
    // The API server holds the first objects of a new CRD back for 2 s, so a dry run takes that wait.
    create("http01proxies?dryRun=All")?;
    let start = Instant::now();
    create("http01proxies")?;
    let daemon_set = DAEMON_SET.replace('/', "s/");
    wait_for(DAEMON_SET, || call(api, "GET", "apis/apps/v1", &daemon_set, &Value::Null))?;
    let object_to_daemon_set = start.elapsed();

    // No controller runs, or it would keep both cores busy with the crowd.
    kubectl.report_agents_ready()?;
    kubectl.wait_for("Ready", "True", "ChallengePasses")?;
    kubectl.wait_for("RenewalHealthy", "True", "RenewalScheduled")?;
    // The status is not the last word: Events follow it, and a pass that finds nothing to do.
    let before = wait_for("a quiet second", || {
        let calls = control_plane.audit()?.len();
        thread::sleep(Duration::from_secs(1));
        ensure!(control_plane.audit()?.len() == calls);
        Ok(calls)
    })?;
    thread::sleep(REST);
    let calls = control_plane.audit()?.len() - before;
    let idle_pss_kib = operator.daemon.proc_number("smaps_rollup", "Pss")?;

    operator.daemon.stop()?;
    kubectl.run(&format!("delete {OBJECT} {DAEMON_SET}"))?;
    let api_calls_per_minute = calls as f64 * 60.0 / REST.as_secs_f64();
    Ok(Sample { idle_pss_kib, api_calls_per_minute, object_to_daemon_set })
}

fn call(api: &Host, method: &str, group: &str, resource: &str, body: &Value) -> Result<()> {
    let body = body.to_string();
    let request = format!(
        "{method} /{group}/namespaces/{NAMESPACE}/{resource} HTTP/1.0\r\nHost: localhost\r\n\
         Content-Type: application/json\r\nContent-Length: {}\r\n\r\n{body}",
        body.len()
    );
    let reply = http::send(api, PROXY, &request).with_context(|| format!("{method} {resource}"))?;
    ensure!(reply.status < 300, "{method} {resource} gave {reply:?}");
    Ok(())
}
