//! Reads the VIPs and the API's name from OpenShift's `Infrastructure/cluster`.
//!
//! Each is read only when the spec leaves it open, so an override also gets past a bad field.

use std::{fmt::Display, net::IpAddr};

use http::Uri;
use proxy_common::settings::{HostName, parse_vip};

use super::problem::NoPlan;
use crate::{Field, Infrastructure, PlatformVips, Reason, sanitized};

const OVERRIDE: &str = "If nodes hold the API's address, set spec.apiVIPs and spec.ingressVIPs.";

/// A platform whose nodes hold the VIPs.
struct Platform<'a> {
    name: &'a str,
    /// Where its block is, under `status`.
    path: String,
    block: PlatformVips,
}

pub fn api_vips(infrastructure: Option<&Infrastructure>) -> Result<Vec<IpAddr>, NoPlan> {
    let platform = Platform::of(infrastructure)?;
    let Platform { name, path, block } = &platform;
    let path = format!("{path}.loadBalancer");
    if let Some(load_balancer) = read(&block.load_balancer, &path)?
        && text(&load_balancer.type_, &path)? == Some("UserManaged")
    {
        return Err(NoPlan::RuledOut(Reason::UserManagedLoadBalancer.problem(
            format!(
                "Platform {name} has a user-managed load balancer, so no node holds the API VIP."
            ),
            "Have that load balancer send port 80 of the API's address to the ingress.",
        )));
    }
    platform.vips("API", "apiServerInternalIP", &block.api_vips, &block.api_vip)
}

pub fn ingress_vips(infrastructure: Option<&Infrastructure>) -> Result<Vec<IpAddr>, NoPlan> {
    let platform = Platform::of(infrastructure)?;
    platform.vips("ingress", "ingressIP", &platform.block.ingress_vips, &platform.block.ingress_vip)
}

pub fn host(infrastructure: Option<&Infrastructure>) -> Result<HostName, NoPlan> {
    const PATH: &str = "apiServerURL";
    let status = infrastructure.map(|found| read(&found.status, PATH)).transpose()?.flatten();
    let url = status.map(|status| text(&status.api_server_url, PATH)).transpose()?.flatten();
    let url = url.ok_or_else(|| {
        NoPlan::Unclear(Reason::MissingHosts.problem(
            "No Infrastructure/cluster gives the API's name.",
            "Set spec.hosts to the name that the certificate is for.",
        ))
    })?;
    let uri: Uri = url.parse().map_err(|_| malformed(PATH, "it is not a URL"))?;
    uri.host().unwrap_or_default().parse().map_err(|error| malformed(PATH, error))
}

impl<'a> Platform<'a> {
    fn of(infrastructure: Option<&'a Infrastructure>) -> Result<Self, NoPlan> {
        const TYPE: &str = "platformStatus.type";
        // The object may be gone only for a moment, as during a restore.
        let infrastructure = infrastructure.ok_or_else(|| {
            NoPlan::Unclear(Reason::MissingVIPs.problem(
                "This cluster has no Infrastructure/cluster to take VIPs from.",
                "Set spec.apiVIPs, spec.ingressVIPs and spec.hosts.",
            ))
        })?;
        let unset = || malformed(TYPE, "it is not set");
        let status = read(&infrastructure.status, TYPE)?.ok_or_else(unset)?;
        let blocks = read(&status.platform_status, "platformStatus")?;
        let name = match blocks.map(|blocks| text(&blocks.type_, TYPE)).transpose()?.flatten() {
            Some(name) => name,
            None => text(&status.platform, "platform")?.ok_or_else(unset)?,
        };
        let blocks = blocks.cloned().unwrap_or_default();
        let (key, block) = match name {
            "BareMetal" => ("baremetal", blocks.baremetal),
            "EquinixMetal" => ("equinixMetal", blocks.equinix_metal),
            "KubeVirt" => ("kubevirt", blocks.kubevirt),
            "Nutanix" => ("nutanix", blocks.nutanix),
            "OpenStack" => ("openstack", blocks.openstack),
            "VSphere" => ("vsphere", blocks.vsphere),
            "oVirt" => ("ovirt", blocks.ovirt),
            _ => {
                let cause = format!("Platform {} has no VIPs.", sanitized(name));
                return Err(NoPlan::RuledOut(Reason::UnsupportedPlatform.problem(cause, OVERRIDE)));
            }
        };
        let path = format!("platformStatus.{key}");
        Ok(Self { name, block: read(&block, &path)?.cloned().unwrap_or_default(), path })
    }

    /// The list, or else the deprecated single address, whose field lacks the final "s".
    fn vips(
        &self,
        role: &str,
        field: &str,
        list: &Field<Vec<String>>,
        single: &Field<String>,
    ) -> Result<Vec<IpAddr>, NoPlan> {
        let mut path = format!("{}.{field}s", self.path);
        let mut texts = read(list, &path)?.cloned().unwrap_or_default();
        if texts.is_empty() {
            path.pop();
            texts.extend(text(single, &path)?.map(str::to_owned));
        }
        if texts.is_empty() {
            let cause =
                format!("Infrastructure/cluster lists no {role} VIP for platform {}.", self.name);
            return Err(NoPlan::RuledOut(Reason::MissingVIPs.problem(cause, OVERRIDE)));
        }
        texts.iter().map(|text| parse_vip(text).map_err(|error| malformed(&path, error))).collect()
    }
}

fn read<'a, T>(field: &'a Field<T>, path: &str) -> Result<Option<&'a T>, NoPlan> {
    match field {
        Field::WrongType(_) => Err(malformed(path, "it has the wrong type")),
        Field::Set(_) | Field::Unset => Ok(field.get()),
    }
}

/// A blank string counts as unset.
fn text<'a>(field: &'a Field<String>, path: &str) -> Result<Option<&'a str>, NoPlan> {
    Ok(read(field, path)?.map(|text| text.trim()).filter(|text| !text.is_empty()))
}

pub fn malformed(path: &str, why: impl Display) -> NoPlan {
    NoPlan::Unclear(Reason::MalformedInfrastructure.problem(
        format!(
            "Infrastructure/cluster is malformed at status.{path}: {}.",
            sanitized(&why.to_string())
        ),
        "Correct it, or set spec.apiVIPs, spec.ingressVIPs and spec.hosts.",
    ))
}
