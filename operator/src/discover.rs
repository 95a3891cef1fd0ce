//! Reads the VIPs and the API's name from OpenShift's `Infrastructure/cluster`.
//!
//! Each is read only when the spec leaves it open, so an override also gets past a bad field.

use std::net::IpAddr;

use hyper::Uri;
use proxy_common::settings::{HostName, parse_vip};
use serde_json::Value;

use crate::{
    api::{Outcome, Reason},
    text::quoted,
};

/// The platforms whose nodes hold the VIPs, and the key of each one's block.
const ON_PREMISES: [(&str, &str); 7] = [
    ("BareMetal", "baremetal"),
    ("EquinixMetal", "equinixMetal"),
    ("KubeVirt", "kubevirt"),
    ("Nutanix", "nutanix"),
    ("OpenStack", "openstack"),
    ("VSphere", "vsphere"),
    ("oVirt", "ovirt"),
];

const OVERRIDE: &str = "If nodes hold the API's address, set spec.apiVIPs and spec.ingressVIPs.";

/// The object, if the cluster has one.
#[derive(Clone, Copy)]
pub struct Infrastructure<'a>(pub Option<&'a Value>);

impl<'a> Infrastructure<'a> {
    pub fn api_vips(self) -> Result<Vec<IpAddr>, Outcome> {
        let (platform, block) = self.platform()?;
        if self.text(&format!("{block}.loadBalancer.type"))? == Some("UserManaged") {
            return Err(Reason::UserManagedLoadBalancer.failure(format!(
                "Platform {platform} has a user-managed load balancer, so no node holds the API \
                 VIP. Have that load balancer send port 80 of the API's address to the ingress."
            )));
        }
        self.vips("apiServerInternalIP", "API")
    }

    pub fn ingress_vips(self) -> Result<Vec<IpAddr>, Outcome> {
        self.vips("ingressIP", "ingress")
    }

    pub fn host(self) -> Result<HostName, Outcome> {
        const PATH: &str = "apiServerURL";
        let url = self.text(PATH)?.ok_or_else(|| {
            Reason::MissingHosts.failure(
                "No Infrastructure/cluster gives the API's name. Set spec.hosts to the name that \
                 the certificate is for.",
            )
        })?;
        let uri: Uri = url.parse().map_err(|_| malformed(PATH, "it is not a URL"))?;
        uri.host().unwrap_or_default().parse().map_err(|error| malformed(PATH, error))
    }

    /// The platform's name, and the path of its block.
    fn platform(self) -> Result<(&'a str, String), Outcome> {
        if self.0.is_none() {
            return Err(Reason::MissingVIPs.failure(
                "This cluster has no Infrastructure/cluster to take VIPs from. Set spec.apiVIPs, \
                 spec.ingressVIPs and spec.hosts.",
            ));
        }
        let platform = match self.text("platformStatus.type")? {
            Some(platform) => platform,
            None => self
                .text("platform")?
                .ok_or_else(|| malformed("platformStatus.type", "it is not set"))?,
        };
        match ON_PREMISES.iter().find(|(name, _)| *name == platform) {
            Some((_, key)) => Ok((platform, format!("platformStatus.{key}"))),
            None => Err(Reason::UnsupportedPlatform
                .failure(format!("Platform {} has no VIPs. {OVERRIDE}", quoted(platform)))),
        }
    }

    /// The list, or else the deprecated single address, whose field lacks the final "s".
    fn vips(self, field: &str, role: &str) -> Result<Vec<IpAddr>, Outcome> {
        let (platform, block) = self.platform()?;
        let mut path = format!("{block}.{field}s");
        let mut texts = match self.at(&path)? {
            Value::Null => Vec::new(),
            list => serde_json::from_value::<Vec<String>>(list.clone())
                .map_err(|_| malformed(&path, "it is not a list of strings"))?,
        };
        if texts.is_empty() {
            path.pop();
            texts.extend(self.text(&path)?.map(str::to_owned));
        }
        if texts.is_empty() {
            return Err(Reason::MissingVIPs.failure(format!(
                "Infrastructure/cluster lists no {role} VIP for platform {platform}. {OVERRIDE}"
            )));
        }
        texts.iter().map(|text| parse_vip(text).map_err(|error| malformed(&path, error))).collect()
    }

    fn text(self, path: &str) -> Result<Option<&'a str>, Outcome> {
        match self.at(path)? {
            Value::Null => Ok(None),
            Value::String(text) => Ok(Some(text.trim()).filter(|text| !text.is_empty())),
            _ => Err(malformed(path, "it is not a string")),
        }
    }

    /// The value at a dotted path under `status`. What is absent is null; what has the wrong
    /// shape is an error, since taking it for absent would remove a running proxy.
    fn at(self, path: &str) -> Result<&'a Value, Outcome> {
        let status = self.0.map_or(&Value::Null, |object| &object["status"]);
        path.split('.').try_fold(status, |parent, key| match parent {
            Value::Object(_) | Value::Null => Ok(&parent[key]),
            _ => Err(malformed(path, "a parent of it is not an object")),
        })
    }
}

fn malformed(path: &str, why: impl ToString) -> Outcome {
    Reason::MalformedInfrastructure.failure(format!(
        "Infrastructure/cluster is malformed at status.{path}: {}. Correct it, or set \
         spec.apiVIPs, spec.ingressVIPs and spec.hosts.",
        quoted(&why.to_string())
    ))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::text::list;

    fn api_vips(platform: &str, key: &str, block: Value) -> Result<String, Outcome> {
        let object = json!({"status": {"platformStatus": {"type": platform, key: block}}});
        Infrastructure(Some(&object)).api_vips().map(list)
    }

    #[test]
    fn the_list_wins_over_the_deprecated_field() {
        let block =
            json!({"apiServerInternalIPs": ["2001:DB8::1"], "apiServerInternalIP": "192.0.2.9"});
        assert_eq!(api_vips("BareMetal", "baremetal", block).unwrap(), "2001:db8::1");
        let block = json!({"apiServerInternalIPs": [], "apiServerInternalIP": "192.0.2.9"});
        assert_eq!(api_vips("BareMetal", "baremetal", block).unwrap(), "192.0.2.9");
    }

    #[test]
    fn absent_and_malformed_are_told_apart() {
        for (block, reason) in [
            (json!(null), Reason::MissingVIPs),
            (json!({"apiServerInternalIP": ""}), Reason::MissingVIPs),
            (json!("text"), Reason::MalformedInfrastructure),
            (json!({"apiServerInternalIPs": "192.0.2.1"}), Reason::MalformedInfrastructure),
            (json!({"apiServerInternalIPs": ["192.0.2"]}), Reason::MalformedInfrastructure),
            (json!({"apiServerInternalIP": 7}), Reason::MalformedInfrastructure),
        ] {
            assert_eq!(api_vips("VSphere", "vsphere", block).unwrap_err().reason, reason);
        }
        let blank = Infrastructure(Some(&json!({}))).api_vips();
        assert_eq!(blank.unwrap_err().reason, Reason::MalformedInfrastructure);
    }

    #[test]
    fn an_old_cluster_names_its_platform_outside_the_block() {
        let object = json!({"status": {"platform": "AWS"}});
        let problem = Infrastructure(Some(&object)).api_vips().unwrap_err();
        assert!(problem.message.starts_with("Platform AWS has no VIPs"), "{problem:?}");
    }
}
