//! Which API servers have our certificate.

use model::{Chain, SERVICE_NAME};
use proxy_common::settings::HostName;

use crate::{Result, certificate::Installation, control_plane::ApiServerInstance};

/// Whether any API server serves our Secret or an earlier version, or is set to.
pub fn is_served(found: &Installation) -> Result<bool> {
    let control_plane = &found.control_plane;
    let mut servers = control_plane.api_servers.iter();
    if !control_plane.values_in_use().is_empty() || servers.any(|one| serves_ours(found, one)) {
        return Ok(true);
    }
    is_served_at_the_vip(found)
}

pub fn is_served_at_the_vip(found: &Installation) -> Result<bool> {
    if found.chain().is_none() && found.certificate.is_none() {
        return Ok(false);
    }
    let own = found.served(&found.own_name())?;
    for host in &found.served_hosts() {
        if is_ours(found, host, found.served(host.as_str())?, own) {
            return Ok(true);
        }
    }
    Ok(false)
}

pub fn serves_ours(found: &Installation, server: &ApiServerInstance) -> bool {
    found.served_hosts().iter().any(|host| {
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
