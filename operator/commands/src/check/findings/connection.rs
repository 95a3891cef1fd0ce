//! Whether the API answers, and whether it and the kubeconfig trust each other.

use model::ApiError;

use super::own_certificate;
use crate::{
    Checked, Reading,
    connection::{is_distrust, limitation},
    fail,
};

pub fn is_trusted(reading: &Reading) -> Checked {
    let (server, connection_error) =
        (&reading.workstation.server.name, &reading.workstation.connection_error);
    let Some(error @ ApiError { cause, code, .. }) = connection_error else {
        return Ok(format!("{server} answers, and the kubeconfig trusts it."));
    };
    // kubeadm's client certificates expire with the server's.
    let own =
        own_certificate::expired(reading).filter(|_| is_distrust(error) || *code == Some(401));
    Err(if let Some((_, finding)) = own {
        finding
    } else if cause.contains("certificate expired") {
        fail(
            format!("The certificate of {server} has expired."),
            "Agents serve without the API, so cert-manager can still renew it. To see why it has \
             not, use a kubeconfig on a control-plane node or, on OpenShift, set tls-server-name \
             to the api-int name in the installer's kubeconfig.",
        )
    } else if let Some(problem) = limitation(error) {
        problem
    } else if is_distrust(error) {
        let fix = match cause.contains("not valid for name") {
            true => "Put a name that it covers in the kubeconfig's server.",
            false => "If the API has a new certificate, run `proxy-operator certificate trust`.",
        };
        fail(format!("The kubeconfig does not trust the certificate of {server} ({cause})."), fix)
    } else if *code == Some(401) {
        fail(format!("{server} refuses the kubeconfig's credentials."), "Log in again.")
    } else {
        fail(
            format!("{server} does not answer: {cause}."),
            "Check the kubeconfig's server, and the network from here.",
        )
    })
}
