//! `proxy-operator check`: everything between a CA and the API's certificate. It only reads.

mod certificate;
mod deployment;
mod issuance;
mod network;
mod openshift;
mod report;
mod tenants;

use kube::config::{Config, KubeConfigOptions, Kubeconfig, KubeconfigError};
use proxy_common::settings::HostName;
use serde_json::Value;

use self::report::{Finding, Report};
use crate::{
    cli::CheckOptions,
    cluster::{ApiError, Cluster, Query, kind},
};

/// A check ends early with the finding that says why.
type Checked = Result<Finding, Finding>;

pub async fn kubeconfig(options: &CheckOptions) -> Result<Config, KubeconfigError> {
    let file = options.kubeconfig.as_ref().map_or_else(Kubeconfig::read, Kubeconfig::read_from)?;
    let choice = KubeConfigOptions { context: options.context.clone(), ..Default::default() };
    Config::from_custom_kubeconfig(file, &choice).await
}

pub async fn run(
    cluster: &Cluster,
    config: &Config,
    group: &str,
    options: &CheckOptions,
) -> Report {
    let mut report = Report::default();
    let reached = reach(cluster, config).await;
    let api = Reader(reached.is_ok().then_some(cluster));
    report.add("api", reached);

    let object = deployment::object(api, group, options.namespace.as_deref()).await;
    let plan = deployment::plan(api, object.as_ref().ok()).await;
    report.add("platform", plan.as_ref().map(deployment::describe).map_err(Clone::clone));
    let (agents, addresses) = deployment::agents(api, object).await;
    report.add("agents", agents);

    // Without a plan, the kubeconfig still gives the API's name, and DNS its addresses.
    let (hosts, vips): (Vec<HostName>, _) = match plan {
        Ok(plan) => (plan.hosts, Some(plan.api_vips)),
        Err(_) => (config.cluster_url.host().into_iter().flat_map(str::parse).collect(), None),
    };
    let path_fails = network::check(&mut report, &hosts, vips, addresses).await;
    report.add("cluster-proxy", network::cluster_proxy(api, &hosts, path_fails).await);
    report.add("machine-configs", openshift::machine_configs(api).await);
    report.add("named-certificates", openshift::named_certificates(api).await);
    for host in &hosts {
        let home = options.certificate_namespace.as_deref();
        report.add("host-claim", tenants::claim(api, host, home).await);
        report.add("solver-ingresses", issuance::solver_ingresses(api, host).await);
        report.add("challenges", issuance::challenges(api, host).await);
        report.add("certificate", certificate::check(config, host.as_str()).await);
    }
    if hosts.is_empty() {
        for check in ["host-claim", "solver-ingresses", "challenges"] {
            report.add(check, Err(nameless()));
        }
        report.add("certificate", certificate::check(config, certificate::server(config)).await);
    }
    report
}

async fn reach(cluster: &Cluster, config: &Config) -> Checked {
    let server = certificate::server(config);
    let (cause, code) = match cluster.serves(&kind::DAEMON_SET).await {
        Ok(_) | Err(ApiError { code: Some(403), .. }) => {
            return Ok(Finding::pass(format!("{server} answers, and the kubeconfig trusts it.")));
        }
        Err(ApiError { cause, code, .. }) => (cause, code),
    };
    // rustls's error arrives inside several that cannot be looked into, so its words must do.
    Err(if cause.contains("certificate expired") {
        Finding::fail(
            format!("The certificate of {server} has expired."),
            "Agents serve without the API, so cert-manager can still renew it. To see why it has \
             not, use `kubectl --insecure-skip-tls-verify`, or a kubeconfig on a control-plane node.",
        )
    } else if cause.contains("invalid peer certificate") {
        Finding::fail(
            format!("The kubeconfig does not trust the certificate of {server} ({cause})."),
            "If the API has a new certificate, add its CA to the kubeconfig's \
             certificate-authority-data, or remove that field to use the system's roots.",
        )
    } else if code == Some(401) {
        Finding::fail(format!("{server} refuses the kubeconfig's credentials."), "Log in again.")
    } else {
        Finding::fail(
            format!("{server} does not answer: {cause}."),
            "Check the kubeconfig's server, and the network from here.",
        )
    })
}

/// Reads from the API, if it answers. What cannot be read skips the check that needs it.
#[derive(Clone, Copy)]
struct Reader<'a>(Option<&'a Cluster>);

impl<'a> Reader<'a> {
    fn cluster(self) -> Result<&'a Cluster, Finding> {
        self.0.ok_or_else(|| Finding::skip("It needs the API."))
    }

    async fn list(self, query: &Query) -> Result<Vec<Value>, Finding> {
        self.list_if_served(query)
            .await?
            .ok_or_else(|| Finding::skip(format!("This cluster has no kind {}.", query.kind.name)))
    }

    async fn list_if_served(self, query: &Query) -> Result<Option<Vec<Value>>, Finding> {
        // RBAC is checked before the kind is, and would make an absent kind look forbidden.
        let cluster = self.cluster()?;
        if query.kind.api_version.contains('/') && !cluster.serves(&query.kind).await? {
            return Ok(None);
        }
        Ok(crate::cluster::or_absent(cluster.list(query).await)?)
    }
}

fn nameless() -> Finding {
    Finding::skip("The API's name is unknown.")
}

/// "namespace/name", as a person would look for it.
fn name_of(object: &Value) -> String {
    let part = |key| crate::cluster::string(&object["metadata"][key]);
    format!("{}/{}", part("namespace"), part("name"))
}
