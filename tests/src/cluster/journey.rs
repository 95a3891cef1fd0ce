//! Three real nodes with all that `proxy-operator certificate` needs, for a test and the demo.

use std::fs;

use anyhow::{Context, Result, ensure};

use super::{
    Administrator, CLUSTER_TIMEOUT, Cluster, Transcript,
    cert_manager::CertManager,
    fixtures,
    openshift_api::{self, CONFIG_NAMESPACE},
};
use crate::{
    Daemon,
    acme::Ca,
    lan::{API_VIPS, addresses},
    wait::wait_within,
};

pub struct Journey {
    pub administrator: Administrator,
    pub ca: Ca,
    cert_manager: CertManager,
    _load_balancer: Daemon,
    pub cluster: Cluster,
}

impl Journey {
    /// The chart is installed, and there is no ingress. The administrator has the certificate of
    /// the CA's server in `pebble.pem`, and its root in `root.pem`.
    pub fn start() -> Result<Self> {
        Self::around(Cluster::start("")?)
    }

    /// The same on a cluster that has been started otherwise.
    pub fn around(mut cluster: Cluster) -> Result<Self> {
        cluster.ingress = None;
        let Cluster { kubectl, control_plane, client, router, nodes, .. } = &cluster;
        kubectl.define(&[fixtures::ROUTE])?;
        openshift_api::install(control_plane)?;
        let load_balancer =
            openshift_api::load_balancer(&nodes[0].host, API_VIPS[0], control_plane)?;
        let cert_manager = CertManager::install(kubectl, router, API_VIPS[0])?;
        let ca = Ca::start(client, addresses(30)[0], &API_VIPS[..1])?;
        let administrator = Administrator::new(client, control_plane)?;
        fs::copy(ca.https_certificate(), administrator.path("pebble.pem"))?;
        fs::copy(ca.root()?, administrator.path("root.pem"))?;
        Ok(Self { administrator, ca, cert_manager, _load_balancer: load_balancer, cluster })
    }

    /// Runs a command while the stand-ins do their part.
    pub fn run(&mut self, arguments: &str) -> Result<Transcript> {
        let Self { administrator, cert_manager, cluster, .. } = self;
        administrator.follow(arguments, |is_waiting| match is_waiting {
            true => step(administrator, cert_manager, cluster),
            false => cert_manager.step(),
        })
    }

    /// Has each stand-in take one step, while no command runs.
    pub fn step(&mut self) -> Result<()> {
        step(&self.administrator, &mut self.cert_manager, &mut self.cluster)
    }

    /// Has cert-manager renew, and waits until the API serves another certificate.
    pub fn renew(&mut self) -> Result<()> {
        let Self { administrator, cert_manager, cluster, .. } = self;
        let before = administrator.served()?;
        cert_manager.renew(CONFIG_NAMESPACE, "api")?;
        cert_manager.wait_until_issued(CONFIG_NAMESPACE, "api")?;
        step(administrator, cert_manager, cluster)?;
        wait_within(CLUSTER_TIMEOUT, "the API to reload", || {
            ensure!(administrator.served()? != before, "it still serves {before}");
            Ok(())
        })?;
        step(administrator, cert_manager, cluster)
    }
}

/// Only the stand-ins change what the API serves, so trying the kubeconfig after each of their
/// steps shows that it never stops working.
fn step(
    administrator: &Administrator,
    cert_manager: &mut CertManager,
    cluster: &mut Cluster,
) -> Result<()> {
    cert_manager.step()?;
    openshift_api::step(&mut cluster.control_plane)?;
    administrator.kubectl("get --raw /version").map(drop).context("the kubeconfig is locked out")
}
