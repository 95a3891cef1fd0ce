//! Whether the Secret's certificate is from the CA that is to renew it.

use cluster::Query;
use model::{ClusterIssuer, Issuer, IssuerSpec};

use super::{Installation, NAME};
use crate::{Error, Result, certificate::directory::Directory};

pub enum Origin {
    /// It is from that CA, or there is no certificate yet.
    Same,
    /// It must be replaced now, as cert-manager does not reissue for a new CA.
    Other { serial_number: String },
    /// The API serves it, and nothing is left that tells where it is from.
    Unknown { concern: String },
}

pub fn judge(found: &Installation, server: &Directory) -> Result<Origin> {
    let is_server = |url: &str| url.parse().as_ref() == Ok(server);
    let issuer = present_issuer(found)?;
    let acme = issuer.as_ref().and_then(|spec| spec.acme.as_ref());
    if acme.is_some_and(|acme| is_server(&acme.server)) && !found.awaits_new_ca() {
        return Ok(Origin::Same);
    } else if !found.is_served()? {
        // One whose CA we cannot tell, as after `withdraw --purge`, is safe to replace.
        let serial_number = found.chain().map(|chain| chain.serial_number());
        return Ok(
            serial_number.map_or(Origin::Same, |serial_number| Origin::Other { serial_number })
        );
    }

    let title = found.secret_title();
    match (issuer, found.proxy.as_ref().and_then(|proxy| proxy.certificate()?.server)) {
        (None, Some(recorded)) if is_server(&recorded) => Ok(Origin::Same),
        (None, None) => {
            let from = found.chain().map(|chain| format!(", which is from {}", chain.issuer()));
            let concern = format!(
                "The API serves {title}{}. Its Issuer is gone, so we cannot tell whether that is \
                 {server}. If it is not, the next renewal locks out each client that lacks the \
                 new root.",
                from.unwrap_or_default()
            );
            Ok(Origin::Unknown { concern })
        }
        _ => Err(Error::new(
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
fn present_issuer(found: &Installation) -> Result<Option<IssuerSpec>> {
    let from = found.certificate.as_ref().map(|certificate| &certificate.spec.issuer_ref);
    let name = from.map_or(NAME, |from| &from.name);
    Ok(match from {
        Some(from) if from.is_cluster_issuer() => {
            found.objects.find(&Query::<ClusterIssuer>::named(name))?.map(|issuer| issuer.spec)
        }
        Some(from) if !from.is_issuer() => Some(IssuerSpec::default()),
        _ => found.objects.find(&Query::<Issuer>::named(name))?.map(|issuer| issuer.spec),
    })
}
