//! What the API is set to serve, and what it has been seen to serve.

use model::{Chain, Infrastructure, NamedCertificate, Reason, SERVICE_NAME, covers, strings};
use proxy_common::settings::HostName;

use super::Reading;
use crate::{
    Result,
    connection::{no_handshake, usual_internal_name},
    control_plane::{ApiServerInstance, kubeadm},
};

/// The name of our entry while it waits to leave the middle of the list. Nobody calls it.
pub const PARKED: &str = "withdrawn.http01-proxy.invalid";

impl Reading {
    /// The entry of `APIServer/cluster` that lists our Secret, unless it is parked.
    pub fn our_entry(&self) -> Option<&NamedCertificate> {
        self.entries()
            .iter()
            .find(|entry| entry.secret() == self.secret_name() && entry.names != [PARKED])
    }

    pub fn other_entries(&self) -> impl Iterator<Item = &NamedCertificate> {
        self.entries().iter().filter(|entry| entry.secret() != self.secret_name())
    }

    /// The names that the API is set to serve our certificate for, on either platform.
    pub fn names_in_use(&self) -> Vec<String> {
        let listed = self.our_entry().into_iter().flat_map(|entry| entry.names.clone());
        let flagged = self.control_plane.values_in_use().into_iter().flat_map(kubeadm::names_in);
        listed.chain(strings(flagged)).collect()
    }

    /// Another named certificate, such as a wildcard, that will be served for `host` in place of ours.
    pub fn successor(&self, host: &str) -> Option<Chain> {
        let listing = |matches: fn(&str, &str) -> bool| {
            self.other_entries()
                .filter(move |entry| entry.names.iter().any(|name| matches(name, host)))
        };
        let unnamed = self.other_entries().filter(|entry| entry.names.is_empty());
        // In the order in which the API server prefers them.
        let entries = listing(str::eq_ignore_ascii_case).chain(listing(covers)).chain(unnamed);
        let mut chains = entries.filter_map(|entry| self.chain_in(entry.secret()));
        chains.find(|chain| chain.name_covering(host).is_some())
    }

    /// The names that our certificate may be served for. They do not come from the HTTP01Proxy
    /// alone, because a broken or deleted one must not stand in the way of `withdraw`.
    pub fn served_hosts(&self) -> Vec<HostName> {
        let names = match (self.our_entry(), self.chain()) {
            (Some(entry), _) if !entry.names.is_empty() => entry.names.clone(),
            (_, Some(chain)) => chain.names(),
            (_, None) => return self.target().map(|target| target.hosts).unwrap_or_default(),
        };
        names.iter().flat_map(|name| name.parse()).collect()
    }

    /// The name that OpenShift was installed with, and so has its own certificate for.
    pub fn api_name(&self) -> Option<HostName> {
        self.snapshot.infrastructure.found()?.api_url()?.host()?.parse().ok()
    }

    /// The name by which nodes call the API. They trust only the cluster's own CA.
    pub fn internal_name(&self, hosts: &[HostName]) -> Option<String> {
        let stated = self.snapshot.infrastructure.found().and_then(Infrastructure::internal_host);
        stated.or_else(|| hosts.iter().find_map(|host| usual_internal_name(host.as_str())))
    }

    /// A name whose certificate is from the CA that signs the cluster's own for the API's name.
    pub fn own_name(&self) -> String {
        self.internal_name(&[]).unwrap_or(SERVICE_NAME.to_owned())
    }

    /// The certificate that the API presents for `name`, trusted or not.
    pub fn served(&self, name: &str) -> Result<&Chain> {
        let handshake = self.handshakes.iter().find(|handshake| handshake.host == name);
        match (handshake.map(|handshake| &handshake.result), &self.no_handshakes) {
            (Some(Ok(chain)), _) => Ok(chain),
            (_, Some(problem)) => Err(problem.clone()),
            (Some(Err(why)), None) => Err(no_handshake(name, why)),
            (None, None) => Err(no_handshake(name, "it was not tried")),
        }
    }

    /// Whether no certificate of the API's will ever be seen from here.
    pub fn is_out_of_reach(&self) -> bool {
        self.no_handshakes.as_ref().is_some_and(|problem| problem.reason == Reason::OutOfReach)
    }

    /// Whether the API is set to serve our Secret, or still serves it or an earlier version.
    pub fn is_served(&self) -> Result<bool> {
        let mut servers = self.control_plane.api_servers.iter();
        if self.our_entry().is_some()
            || !self.control_plane.values_in_use().is_empty()
            || servers.any(|server| self.is_served_by(server))
        {
            return Ok(true);
        }
        self.is_served_at_the_vip()
    }

    pub fn is_served_at_the_vip(&self) -> Result<bool> {
        if self.chain().is_none() && (self.location.is_openshift || self.certificate().is_none()) {
            return Ok(false);
        }
        let own = self.served(&self.own_name())?;
        for host in &self.served_hosts() {
            if self.may_be_ours(host, self.served(host.as_str())?, own) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub fn is_served_by(&self, server: &ApiServerInstance) -> bool {
        self.served_hosts().iter().any(|host| {
            let answers = server.served(host.as_str()).zip(server.served(SERVICE_NAME));
            answers.is_some_and(|(served, own)| self.may_be_ours(host, served, own))
        })
    }

    /// Except on OpenShift, a node's copy may be any number of renewals behind the Secret, and a CA
    /// changes its intermediates and even its root. So only what cannot be such a copy is another's.
    fn may_be_ours(&self, host: &HostName, served: &Chain, own: &Chain) -> bool {
        let may_be_copy = !self.location.is_openshift
            && served.issuer() != own.issuer()
            && served.name_covering(host.as_str()).is_some();
        let was_issued = self.certificate().is_some_and(|ours| ours.status.not_after.is_some());
        let Some(ours) = self.chain() else { return may_be_copy && was_issued };
        let is_successor =
            served.not_before() > ours.not_before() && served.root_name() != ours.root_name();
        served.has_same_leaf(&ours) || (may_be_copy && !is_successor)
    }
}
