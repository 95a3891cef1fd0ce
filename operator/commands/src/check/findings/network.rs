//! The path, as it looks from where `check` runs.

use kube::ResourceExt;
use model::{
    Probes, Target,
    decide::{cluster_proxy, path},
};

use super::cert_manager;
use crate::{Checked, Reading, fail, from_verdict, looked_up, skip};

pub fn path(target: &Target, probes: &Probes) -> Vec<Checked> {
    let results = probes.path.iter().flatten();
    let judged = Vec::from_iter(
        results.map(|(vip, result)| from_verdict(path::judge(*vip, result, target))),
    );
    if judged.is_empty() { vec![Err(skip("The API's address is unknown."))] } else { judged }
}

pub fn machine_configs(reading: &Reading) -> Checked {
    let Some(config) = looked_up(&reading.surroundings.dnat_machine_config)? else {
        return Ok("Red Hat's DNAT feature is not in use.".to_owned());
    };
    Err(fail(
        format!("Port 80 is redirected past the agent by MachineConfig {}.", config.name_any()),
        "Run `oc delete http01proxies.operator.openshift.io cluster`, which removes it. \
         Control-plane nodes reboot, one by one.",
    ))
}

pub fn cluster_proxy(reading: &Reading, target: &Target) -> Checked {
    let probes = &reading.probes;
    let proxy = looked_up(&reading.snapshot.cluster_proxy)?;
    if target.hosts.is_empty() {
        return Err(skip("The API's name is unknown."));
    }
    if let Err(verdict) = cluster_proxy::needed(proxy, &target.hosts) {
        return from_verdict(verdict);
    }
    if cert_manager::has_no_proxy_variables(&reading.surroundings.cert_manager) {
        return Ok(
            "cert-manager's pods have no proxy variables, so its self check is direct.".to_owned()
        );
    }
    let mut direct =
        probes.path.iter().flatten().map(|(vip, result)| path::judge(*vip, result, target));
    let verdict = probes.cluster_proxy.as_ref().map(cluster_proxy::judge);
    match verdict {
        Some(proxied)
            if proxied.problem().is_none() || direct.all(|path| path.problem().is_none()) =>
        {
            from_verdict(proxied)
        }
        _ => Err(skip("The proxy cannot be judged while the path itself fails.")),
    }
}
