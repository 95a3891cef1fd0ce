//! Notices when a renewal changes the root that the API's clients must trust.

use jiff::SignedDuration;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use proxy_common::settings::HostName;

use crate::{
    Chain, Handshake, Infrastructure, Probes, SERVICE_NAME, Snapshot, api::CertificateRoot,
};

/// How long some API servers may go on serving the certificate from before a renewal.
const OLD_ROOT_GRACE: SignedDuration = SignedDuration::from_mins(10);

/// The name for which to fetch the cluster's own certificate, if the root is being watched.
pub fn own_name(snapshot: &Snapshot) -> Option<HostName> {
    snapshot.proxy.found().filter(|proxy| proxy.api_serves_certificate())?;
    let internal = snapshot.infrastructure.found().and_then(Infrastructure::internal_host);
    internal.as_deref().unwrap_or(SERVICE_NAME).parse().ok()
}

/// What the status should remember.
pub fn next(snapshot: &Snapshot, probes: &Probes) -> Option<CertificateRoot> {
    let proxy = snapshot.proxy.found()?;
    if proxy.spec.as_ref().is_ok_and(|spec| !spec.api_serves_certificate) {
        return None;
    }
    let (old, issuer) = match (proxy.status.certificate_root.clone(), served(snapshot, probes)) {
        (Some(old), Some(issuer)) => (old, issuer),
        (None, Some(issuer)) => return Some(CertificateRoot { issuer, ..Default::default() }),
        (old, None) => return old,
    };
    let is_recent = |Time(time): &Time| snapshot.now.duration_since(*time) < OLD_ROOT_GRACE;
    let is_lagging =
        old.previous.as_ref() == Some(&issuer) && old.change_time.as_ref().is_some_and(is_recent);
    if old.issuer == issuer || is_lagging {
        return Some(old);
    }
    Some(CertificateRoot {
        issuer,
        previous: Some(old.issuer),
        change_time: Some(Time(snapshot.now)),
    })
}

/// The root of our certificate. Until the rollout after `serve` has ended, an API server may serve
/// the cluster's own instead, or that of another entry.
fn served(snapshot: &Snapshot, probes: &Probes) -> Option<String> {
    let own = probes.own_certificate.as_ref()?.root_name();
    let is_named = snapshot.proxy.found()?.certificate().is_some();
    let is_ours = |host: &String, chain: &Chain| match snapshot.certificate.found() {
        Some(certificate) => certificate.has(chain),
        None => !is_named && chain.names().contains(host),
    };
    let root = |Handshake { host, result }: &Handshake| {
        let chain = result.as_ref().ok().filter(|chain| is_ours(host, chain))?;
        Some(chain.root_name()).filter(|root| *root != own)
    };
    probes.certificates.as_ref()?.iter().find_map(root)
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;
    use rcgen::{CertificateParams, CertifiedIssuer, DnType, KeyPair};
    use serde_json::json;

    use super::*;
    use crate::{
        Seen,
        decide::testing::{found, undeployed},
    };

    const HOST: &str = "api.example.com";

    /// From the common names of a root and of each CA below it. The root is not sent.
    fn chain(host: &str, authorities: &[&str]) -> Chain {
        let mut issued: Vec<CertifiedIssuer<KeyPair>> = Vec::new();
        for name in authorities.iter().chain([&host]) {
            let mut params = CertificateParams::new([host.to_owned()]).unwrap();
            params.distinguished_name.push(DnType::CommonName, *name);
            let key = KeyPair::generate().unwrap();
            issued.push(match issued.last() {
                Some(issuer) => CertifiedIssuer::signed_by(params, key, issuer).unwrap(),
                None => CertifiedIssuer::self_signed(params, key).unwrap(),
            });
        }
        Chain::from_der(
            issued[1..].iter().rev().map(|certificate| certificate.der().clone()).collect(),
        )
        .unwrap()
    }

    #[test]
    fn what_another_entry_served_before_ours_is_not_remembered() {
        let named = json!({"namespace": "home", "name": "api"});
        let mut snapshot = undeployed(json!({"apiServesCertificate": true, "certificate": named}));
        let served = chain(HOST, &["theirs"]);
        let probes = Probes {
            certificates: Some(vec![Handshake { host: HOST.into(), result: Ok(served.clone()) }]),
            own_certificate: Some(chain(HOST, &["own"])),
            ..Probes::default()
        };
        for (not_after, is_ours) in [(snapshot.now, false), (served.not_after(), true)] {
            snapshot.certificate = found(json!({"status": {"notAfter": not_after}}));
            assert_eq!(next(&snapshot, &probes).is_some(), is_ours);
        }
    }

    #[test]
    fn only_a_new_root_of_our_certificate_is_a_change() {
        let mut remembered = None;
        // The minute, the spec's field, what is served, and then the root and when it changed.
        for (minute, is_set, host, authorities, expected) in [
            (0, false, HOST, &["old", "r1"][..], None),
            (1, true, HOST, &["own"], None),
            (2, true, "*.example.com", &["third"], None),
            (3, true, HOST, &["old", "r1"], Some(("CN=old", None))),
            (4, true, HOST, &["own"], Some(("CN=old", None))),
            (5, true, HOST, &["old", "new", "r2"], Some(("CN=old", None))),
            (6, true, HOST, &["new", "r2"], Some(("CN=new", Some(6)))),
            (7, true, HOST, &["old", "r1"], Some(("CN=new", Some(6)))),
            (20, true, HOST, &["old", "r1"], Some(("CN=old", Some(20)))),
            (21, false, HOST, &["own"], None),
        ] {
            let mut snapshot =
                undeployed(if is_set { json!({"apiServesCertificate": true}) } else { json!({}) });
            snapshot.now = Timestamp::from_second(minute * 60).unwrap();
            let Seen::Found(proxy) = &mut snapshot.proxy else { unreachable!() };
            proxy.status.certificate_root = remembered.clone();
            // As after a restart of the operator.
            assert_eq!(next(&snapshot, &Probes::default()), remembered.filter(|_| is_set));

            let served = Handshake { host: HOST.into(), result: Ok(chain(host, authorities)) };
            let (certificates, own_certificate) = (Some(vec![served]), Some(chain(HOST, &["own"])));
            remembered =
                next(&snapshot, &Probes { certificates, own_certificate, ..Probes::default() });
            let found = remembered.as_ref().map(|root| {
                (&*root.issuer, root.change_time.as_ref().map(|time| time.0.as_second() / 60))
            });
            assert_eq!(found, expected, "minute {minute}");
        }
    }
}
