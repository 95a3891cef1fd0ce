//! Whether the Secret's certificate is from the CA that is to renew it.

use kube::ResourceExt;
use model::{CERTIFICATE_NAME as NAME, Directory, IssuerSpec};

use crate::{Reading, Result, fail};

pub enum Origin {
    /// It is from that CA.
    Same,
    /// It must be replaced now, as cert-manager does not reissue for a new CA.
    Other,
    /// The API serves it, and nothing is left that tells where it is from.
    Unknown { question: String },
}

pub fn judge(reading: &Reading, server: &Directory) -> Result<Origin> {
    let is_server = |url: &str| url.parse().as_ref() == Ok(server);
    let issuer = present_issuer(reading)?;
    let acme = issuer.as_ref().and_then(|spec| spec.acme.as_ref());
    if acme.is_some_and(|acme| is_server(&acme.server)) && !reading.awaits_new_ca() {
        return Ok(Origin::Same);
    } else if !reading.is_served()? {
        // One whose CA we cannot tell, as after `withdraw --purge`, is safe to replace.
        return Ok(Origin::Other);
    }

    let title = reading.secret_title();
    match (issuer, reading.proxy().and_then(|proxy| proxy.certificate()?.server)) {
        (None, Some(recorded)) if is_server(&recorded) => Ok(Origin::Same),
        (None, None) => {
            let from = reading.chain().map(|chain| format!(", which is from {}", chain.issuer()));
            let question = format!(
                "The API serves {title}{}. Its Issuer is gone, so we cannot tell whether that is \
                 {server}. If it is not, the next renewal locks out each client that lacks the \
                 new root.",
                from.unwrap_or_default()
            );
            Ok(Origin::Unknown { question })
        }
        _ => Err(fail(
            format!(
                "The API serves {title}, which did not come from {server} as far as we can tell. \
                 It would load a certificate from that CA at once, whether or not its clients \
                 trust it."
            ),
            "Run `proxy-operator certificate withdraw`, then this command, and then `serve`.",
        )),
    }
}

/// `None` if it has been deleted. Another project's kind of issuer gives an empty spec.
fn present_issuer(reading: &Reading) -> Result<Option<IssuerSpec>> {
    let from = reading.certificate().map(|certificate| &certificate.spec.issuer_ref);
    let name = from.map_or(NAME, |from| &from.name);
    Ok(match from {
        Some(from) if from.is_cluster_issuer() => {
            let mut all =
                reading.surroundings.cert_manager.cluster_issuers.known()?.into_iter().flatten();
            all.find(|issuer| issuer.name_any() == name).map(|issuer| issuer.spec.clone())
        }
        Some(from) if !from.is_issuer() => Some(IssuerSpec::default()),
        _ => {
            let mut all = reading.issuance.issuers.items().iter();
            all.find(|issuer| issuer.name_any() == name).map(|issuer| issuer.spec.clone())
        }
    })
}
