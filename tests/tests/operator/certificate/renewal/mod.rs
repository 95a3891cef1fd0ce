//! The operator watches a renewal with a real CA, agent and ingress, and the commands mend it.

mod faults;

use std::fs;

use anyhow::{Result, ensure};
use proxy_lab::{
    Agent,
    acme::Ca,
    cluster::{
        OBJECT, Operator, Transcript,
        cert_manager::CertManager,
        openshift_api::{self, CONFIG_NAMESPACE},
    },
    ingress::Ingress,
    lan::{API_VIPS, INGRESS_VIPS, addresses},
    wait_for,
};
use serde_json::Value;

use super::{SECRET, SERVE, Setup};

/// A cluster that forwards, and whose API serves the certificate.
struct Served {
    order: String,
    cert_manager: CertManager,
    _operator: Operator,
    _path: (Agent, Ingress, Ca),
    setup: Setup,
}

impl Served {
    fn start() -> Result<Self> {
        Self::at(Setup::openshift()?)
    }

    fn at(setup: Setup) -> Result<Self> {
        let site = &setup.lab.site;
        let ca = Ca::start(&site.client, addresses(50)[0], &API_VIPS[..1])?;
        fs::copy(ca.https_certificate(), setup.administrator.path("pebble.pem"))?;
        fs::copy(ca.root()?, setup.administrator.path("root.pem"))?;
        let mut this = Self {
            order: format!("order --forward --server {} --ca-bundle pebble.pem", ca.directory),
            cert_manager: setup.cert_manager()?,
            _operator: setup.lab.operator("--path-check-interval 1")?,
            _path: (
                Agent::start(&site.node, "--allow-account any")?,
                Ingress::start(&site.router, &INGRESS_VIPS)?,
                ca,
            ),
            setup,
        };
        this.setup.run(&format!("{} --timeout 0", this.order))?.success("")?;
        this.setup.lab.kubectl.report_agents_ready()?;
        this.order()?.success("valid until")?;
        this.run(SERVE)?.success("The API serves the certificate")?;
        this.is_quiet().map(|()| this)
    }

    /// Runs a command while the stand-ins do their part.
    fn run(&mut self, arguments: &str) -> Result<Transcript> {
        let Self { cert_manager, setup: Setup { administrator, lab, .. }, .. } = self;
        administrator.follow(arguments, |is_waiting| {
            cert_manager.step()?;
            if is_waiting { openshift_api::step(&mut lab.control_plane) } else { Ok(()) }
        })
    }

    fn order(&mut self) -> Result<Transcript> {
        self.run(&self.order.clone())
    }

    fn is_quiet(&mut self) -> Result<()> {
        openshift_api::step(&mut self.setup.lab.control_plane)?;
        let kubectl = &self.setup.lab.kubectl;
        kubectl.wait_for("RenewalHealthy", "True", "RenewalScheduled")?;
        kubectl.wait_for("CertificateServed", "True", "ServedEverywhere")?;
        kubectl.wait_for("Degraded", "False", "AsExpected").map(drop)
    }

    fn secret(&self) -> Result<Value> {
        let secret = self.setup.lab.kubectl.get(&format!("secret/{SECRET} -n {CONFIG_NAMESPACE}"));
        Ok(secret?["data"].take())
    }
}

#[test]
fn a_healthy_cluster_is_quiet_from_its_order_to_its_withdrawal() -> Result<()> {
    let mut served = Served::start()?;
    let kubectl = served.setup.lab.kubectl.clone();
    served.setup.finds("pass renewal-watch", "watches Certificate openshift-config/api")?;
    kubectl
        .wait_until(OBJECT, |object| object["status"]["certificateRoot"]["issuer"].is_string())?;
    let seen = served.setup.lab.control_plane.audit()?.len();
    let calls = wait_for("the lease's next renewal", || {
        let calls = served.setup.lab.control_plane.audit()?.split_off(seen);
        ensure!(calls.contains(&"update leases".to_owned()));
        Ok(calls)
    })?;
    let is_read =
        |call: &str| ["get ", "list ", "watch "].iter().any(|verb| call.starts_with(verb));
    assert!(calls.iter().all(|call| is_read(call) || call == "update leases"), "{calls:?}");

    served.cert_manager.keeps_authorizations = true;
    let before = served.secret()?;
    let said = served.run("renew")?.success("A challenge for api.cluster.example has passed")?;
    assert!(said.stderr.starts_with("A CA may reuse") && served.secret()? != before);
    served.run("renew")?.success("The CA reused a validation of api.cluster.example")?;
    served.is_quiet()?;

    let repeated = served.order()?.success("valid until")?;
    // Five steps, the result, and the advice for the CAA record. No router admits our Route here.
    let lines = repeated.stderr.split("\n\n").filter(|paragraph| !paragraph.contains("host-claim"));
    assert_eq!(lines.flat_map(str::lines).count(), 7, "{}", repeated.stderr);

    served.run("withdraw --yes")?.success("still trusts the roots that `serve` added")?;
    kubectl.wait_for("Degraded", "False", "AsExpected")?;
    served
        .run("withdraw --purge --update-kubeconfig")?
        .success("Certificate openshift-config/api is deleted")?;
    assert_eq!(served.setup.listed()?, served.setup.read("ca.pem")?);
    assert!(kubectl.get(OBJECT).is_err());
    assert!(!served.setup.lab.control_plane.audit()?.concat().contains("secrets"));
    kubectl.expect_no_warning()
}

fn journey_on(api_server: &'static str) -> Result<()> {
    let mut served = Served::at(Setup::openshift_at(crate::Lab::with_api_server(api_server)?)?)?;
    served.setup.finds("pass renewal:", "will be renewed")?;
    served.run("renew")?.success("has passed")?;
    served
        .run("withdraw --purge --yes")?
        .success("Certificate openshift-config/api is deleted")
        .map(drop)
}

#[test]
fn the_journey_works_on_kubernetes_1_29() -> Result<()> {
    journey_on("kube-apiserver-1.29")
}

#[test]
fn the_journey_works_on_kubernetes_1_30() -> Result<()> {
    journey_on("kube-apiserver-1.30")
}
