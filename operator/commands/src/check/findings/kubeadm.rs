//! On kubeadm: the copier, and the flag by which each API server loads its file.

use model::{ProxyObject, list, sanitized};
use proxy_common::settings::HostName;

use crate::{
    Checked,
    check::Survey,
    control_plane::{
        ControlPlane,
        copier::NAME,
        kubeadm::{CONFIG_MAP, Configuration, FLAG, flag_value},
    },
    fail, warn,
};

const SERVE: &str = "`proxy-operator certificate serve`";

/// `None` where there is no copier and should be none.
pub fn copier(survey: &Survey) -> Option<Checked> {
    let control_plane = &survey.control_plane;
    let applies = is_serving(survey) || control_plane.copier.daemon_set.is_some();
    applies.then(|| is_copying(control_plane))
}

/// `None` unless the API should serve our certificate. After `withdraw`, nodes drop the flag in turn.
pub fn flag(survey: &Survey, hosts: &[HostName]) -> Option<Checked> {
    let stored = survey.control_plane.kubeadm().filter(|_| is_serving(survey))?;
    Some(has_flag(&survey.control_plane, stored, &flag_value(&stored.folder(), hosts)))
}

fn is_serving(Survey { control_plane, snapshot, .. }: &Survey) -> bool {
    control_plane.kubeadm().is_some()
        && snapshot.proxy.found().is_some_and(ProxyObject::api_serves_certificate)
}

fn is_copying(ControlPlane { copier, api_servers, objects, .. }: &ControlPlane) -> Checked {
    objects.all_known()?;
    let Some(image) = copier.image().map(sanitized) else {
        return Err(warn(
            "No copier runs, so someone must copy each renewal to the control-plane nodes.",
            format!("Run {SERVE}, and accept the copier."),
        ));
    };
    let awaited = copier.awaited(api_servers).map_err(|error| fail(error.cause, error.fix))?;
    if !awaited.is_empty() {
        let describe = format!("kubectl -n {} describe daemonset {NAME}", copier.namespace);
        return Err(warn(awaited.join(" "), format!("If that lasts, see `{describe}`.")));
    }
    match copier.operators_image().map(sanitized).filter(|newer| *newer != image) {
        Some(newer) => Err(warn(
            format!("The copier still has the image {image}, and the operator now has {newer}."),
            format!("Run {SERVE}, which updates it. No API server restarts."),
        )),
        None => Ok(format!("The file is on {}.", list(api_servers.iter().map(|it| &it.name)))),
    }
}

/// Only this value will do: with another file or other names, some caller misses each renewal.
fn has_flag(control_plane: &ControlPlane, stored: &Configuration, value: &str) -> Checked {
    control_plane.objects.all_known()?;
    let running = control_plane.api_servers.iter().filter(|it| it.named_certificates.is_some());
    let lacking = list(running.filter(|server| !server.has_flag(value)).map(|it| &it.name));
    let fix = format!("Run {SERVE}, and the steps that it prints.");
    if !lacking.is_empty() {
        Err(warn(format!("The API server on {lacking} lacks our --{FLAG}."), fix))
    } else if !stored.named_certificates().contains(&value) {
        let fact = format!("ConfigMap kube-system/{CONFIG_MAP} lacks our --{FLAG}");
        Err(warn(format!("{fact}, so kubeadm's next upgrade removes it."), fix))
    } else {
        Ok(format!("Each API server has our --{FLAG}, and kubeadm keeps it through an upgrade."))
    }
}
