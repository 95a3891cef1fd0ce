//! Whether the API answers, and whether it and the kubeconfig trust each other.

use model::ApiError;

use crate::{Checked, check::Survey, connection::is_distrust, fail};

pub fn is_trusted(Survey { server, connection_error, .. }: &Survey) -> Checked {
    let Some(error @ ApiError { cause, code, .. }) = connection_error else {
        return Ok(format!("{server} answers, and the kubeconfig trusts it."));
    };
    Err(if cause.contains("certificate expired") {
        fail(
            format!("The certificate of {server} has expired."),
            "Agents serve without the API, so cert-manager can still renew it. To see why it has \
             not, use a kubeconfig on a control-plane node or, on OpenShift, set tls-server-name \
             to the api-int name in the installer's kubeconfig.",
        )
    } else if cause.contains("CaUsedAsEndEntity") {
        fail(
            format!(
                "The certificate of {server} is marked as a CA. This command is stricter than \
                 kubectl: its TLS library does not follow a chain from such a certificate."
            ),
            "Add that certificate itself to the kubeconfig's certificate-authority-data, or \
             reissue it with CA:FALSE.",
        )
    } else if is_distrust(error) {
        fail(
            format!("The kubeconfig does not trust the certificate of {server} ({cause})."),
            "If the API has a new certificate, add its CA to the kubeconfig's \
             certificate-authority-data, or remove that field to use the system's roots.",
        )
    } else if *code == Some(401) {
        fail(format!("{server} refuses the kubeconfig's credentials."), "Log in again.")
    } else {
        fail(
            format!("{server} does not answer: {cause}."),
            "Check the kubeconfig's server, and the network from here.",
        )
    })
}
