//! Which API servers have our certificate, and how far the copier has come.

use model::{Chain, SERVICE_NAME, date};
use proxy_common::settings::HostName;

use crate::{
    Error, Result,
    certificate::{Installation, wait::Progress},
    control_plane::ApiServerInstance,
};

/// Whether any API server serves our Secret or an earlier version, or is set to.
pub fn is_served(found: &Installation) -> Result<bool> {
    let (control_plane, hosts) = (&found.control_plane, found.served_hosts());
    let mut servers = control_plane.api_servers.iter();
    if control_plane.names_our_file() || servers.any(|server| serves_ours(found, server, &hosts)) {
        return Ok(true);
    } else if found.chain().is_none() && found.certificate.is_none() {
        return Ok(false);
    }
    let own = found.served(&found.own_name())?;
    for host in &hosts {
        if is_ours(found, host, found.served(host.as_str())?, own) {
            return Ok(true);
        }
    }
    Ok(false)
}

fn serves_ours(found: &Installation, server: &ApiServerInstance, hosts: &[HostName]) -> bool {
    hosts.iter().any(|host| {
        let answers = server.served(host.as_str()).zip(server.served(SERVICE_NAME));
        answers.is_some_and(|(served, own)| is_ours(found, host, served, own))
    })
}

/// A node's copy may be any number of renewals behind the Secret, and a CA changes its
/// intermediates and even its root. So only what cannot be such a copy is someone else's.
fn is_ours(found: &Installation, host: &HostName, served: &Chain, own: &Chain) -> bool {
    let may_be_copy =
        served.issuer() != own.issuer() && served.name_covering(host.as_str()).is_some();
    let was_issued = found.certificate.as_ref().is_some_and(|ours| ours.status.not_after.is_some());
    let Some(ours) = found.chain() else { return may_be_copy && was_issued };
    let is_successor =
        served.not_before() > ours.not_before() && served.root_name() != ours.root_name();
    served.has_same_leaf(&ours) || (may_be_copy && !is_successor)
}

/// One line on what this API server serves. `flag` is the value that it should have.
pub fn describe(
    server: &ApiServerInstance,
    ours: &Chain,
    hosts: &[HostName],
    flag: &str,
) -> String {
    let answers = Option::<Vec<_>>::from_iter(hosts.iter().map(|it| server.served(it.as_str())));
    let other = answers.map(|all| all.into_iter().find(|served| !served.has_same_leaf(ours)));
    let state = match (server.has_flag(flag), other) {
        (true, Some(None)) => "serves the certificate".into(),
        (false, Some(None)) => "serves the certificate, but not by our flag".into(),
        (true, Some(Some(other))) => format!(
            "has the flag, and still serves a certificate from {} that ends on {}",
            other.issuer(),
            date(other.not_after())
        ),
        (true, None) => "has the flag, and does not answer from here".into(),
        (false, _) if server.named_certificates.is_none() => "shows no API server".into(),
        (false, _) => "lacks the flag".into(),
    };
    format!("Node {} {state}.", server.name)
}

pub fn progress_of_copier(found: &Installation) -> Result<Progress> {
    let copier = &found.control_plane.copier;
    found.control_plane.objects.all_known()?;
    if copier.daemon_set.is_none() {
        return Err(Error::new("The copier has been deleted.", "Run this command again."));
    }
    let awaited = copier.awaited(&found.control_plane.api_servers)?;
    Ok(match awaited.is_empty() {
        true => Progress::Done("Every control-plane node has the file.".into()),
        false => Progress::Pending(awaited.join(" ")),
    })
}

pub fn progress_of_removal(found: &Installation) -> Result<Progress> {
    let copier = &found.control_plane.copier;
    found.control_plane.objects.all_known()?;
    Ok(match copier.daemon_set.is_none() && copier.pods.is_empty() {
        true => Progress::Done("No copier runs.".into()),
        false => Progress::Pending("The copier is stopping.".into()),
    })
}
