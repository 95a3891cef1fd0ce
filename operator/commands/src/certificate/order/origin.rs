//! Whether the Secret's certificate is from the CA that is to renew it.

use model::{Directory, Issuer};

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
    let acme = issuer.as_ref().and_then(|issuer| issuer.spec.acme.as_ref());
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
fn present_issuer(reading: &Reading) -> Result<Option<Issuer>> {
    let Some(certificate) = reading.certificate() else { return Ok(reading.issuer().cloned()) };
    match reading.issuer_of(certificate) {
        Some(seen) => Ok(seen.known()?.cloned()),
        None => Ok(Some(Issuer::default())),
    }
}
