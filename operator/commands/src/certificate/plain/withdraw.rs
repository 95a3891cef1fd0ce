//! What `withdraw` does and prints: first the flag goes, then the copier, and last the file.

use kube::api::DeleteParams;
use model::list;

use super::steps::{self, numbered};
use crate::{
    ClusterOptions, ControlPlane, Error, Result,
    certificate::{Awaited, Installation, Plan, Step},
    control_plane::{
        ApiServerInstance,
        kubeadm::{Configuration, EARLIER_FILE, FLAG},
    },
};

/// The steps to print while an API server has our certificate, or is set to get it.
pub fn steps(found: &Installation, cluster: &ClusterOptions) -> String {
    let stored = found.control_plane.kubeadm().filter(|_| found.control_plane.names_our_file());
    stored.map_or_else(by_hand, |stored| on_kubeadm(&found.control_plane, stored, cluster))
}

/// Removes the copier, once no API server needs its file.
pub fn remove_copier(found: &Installation, plan: &mut Plan) -> Result<()> {
    let control_plane = &found.control_plane;
    let has_copier = control_plane.copier.daemon_set.is_some();
    if has_copier || control_plane.kubeadm().is_some() {
        control_plane.objects.all_known()?;
    }
    if has_copier {
        delete_copier(control_plane, plan)?;
    }
    // Whoever could edit the DaemonSet must not get to choose what root deletes.
    let folder = control_plane.kubeadm().map(Configuration::folder);
    plan.steps.extend(folder.map(|folder| Step::Print(steps::delete_folder(&folder))));
    Ok(())
}

fn delete_copier(control_plane: &ControlPlane, plan: &mut Plan) -> Result<()> {
    let unseen = control_plane.api_servers.iter().filter(|it| it.named_certificates.is_none());
    let unseen = list(unseen.map(|server| &server.name));
    if !unseen.is_empty() {
        let cause = format!(
            "We cannot see whether the API server on {unseen} still needs the copier's file."
        );
        return Err(Error::new(
            cause,
            "Start that API server, or delete its Node if it has gone for good.",
        ));
    }
    // A copier that still ran would write the file again.
    let delete = Step::Delete(control_plane.copier.query().selection, DeleteParams::foreground());
    plan.push("Remove the copier", [delete, Step::Wait(Awaited::CopierGone)]);
    Ok(())
}

fn on_kubeadm(
    control_plane: &ControlPlane,
    stored: &Configuration,
    cluster: &ClusterOptions,
) -> String {
    let entry = stored.names_our_file().then(|| steps::remove_entry(stored, cluster));
    let has_flag = |server: &&ApiServerInstance| server.names_our_file();
    let nodes = steps::regenerate(control_plane.api_servers.iter().filter(has_flag));
    let last = match control_plane.copier.daemon_set {
        Some(_) => {
            let again = cluster.command("proxy-operator certificate withdraw");
            format!("Run `{again}` again. Until then the copier keeps the file current.")
        }
        None => steps::delete_folder(&stored.folder()),
    };
    let mut given = control_plane.api_servers.iter().flat_map(ApiServerInstance::our_values);
    let earlier = given.any(|value| value.contains(EARLIER_FILE));
    let earlier = earlier.then(|| format!("Delete {EARLIER_FILE} and its key on each node."));
    let left = Vec::from_iter(entry.into_iter().chain(nodes).chain(earlier).chain([last]));
    numbered("The flag is yours to remove, which restarts each API server that has it.", &left)
}

fn by_hand() -> String {
    format!(
        "The rest is up to you, and is untested on your distribution. One control-plane node at a \
         time, remove our --{FLAG} flag from kube-apiserver, and from any configuration that it is \
         made from. Only then delete what that flag named."
    )
}
