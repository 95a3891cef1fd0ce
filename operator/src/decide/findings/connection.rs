//! Whether the API answers, and whether it and the kubeconfig trust each other.

use super::finding::{Checked, fail};
use crate::snapshot::{ApiError, Seen};

pub fn is_trusted(api: &Seen<()>, server: &str) -> Checked {
    let Seen::Failed(ApiError { cause, code, .. }) = api else {
        return Ok(format!("{server} answers, and the kubeconfig trusts it."));
    };
    // rustls's error arrives inside several that cannot be looked into, so its words must do.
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
    } else if cause.contains("invalid peer certificate") {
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
