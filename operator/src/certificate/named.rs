//! The list of named certificates in `APIServer/cluster`, in which one entry is ours.

use proxy_common::settings::HostName;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    change::{Change, object, with},
    failure::Failure,
};
use crate::{
    text::{sanitized, strings},
    x509::covers,
};

/// The API server's operator serves no more, although the CRD takes 32.
const MAX_ENTRIES: usize = 10;

pub fn api_server() -> Value {
    object("config.openshift.io/v1", "APIServer", None, "cluster")
}

pub struct NamedCertificates {
    stored: Value,
    entries: Vec<Entry>,
}

#[derive(Clone, Deserialize, Serialize)]
struct Entry {
    /// If there are none, the certificate's own names apply.
    #[serde(skip_serializing_if = "Option::is_none")]
    names: Option<Vec<String>>,
    /// Kept as it is, so that others' entries are written back unchanged.
    #[serde(flatten)]
    rest: Value,
}

impl Entry {
    fn secret(&self) -> &str {
        self.rest["servingCertificate"]["name"].as_str().unwrap_or_default()
    }

    fn names(&self) -> &[String] {
        self.names.as_deref().unwrap_or_default()
    }
}

impl NamedCertificates {
    pub fn new(stored: Value) -> Result<Self, Failure> {
        let list = Option::deserialize(&stored["spec"]["servingCerts"]["namedCertificates"]);
        let list = list.map_err(|error| {
            let cause =
                format!("APIServer/cluster is malformed: {}.", sanitized(&error.to_string()));
            Failure::new(cause, "Correct its spec.servingCerts.namedCertificates.")
        })?;
        Ok(Self { stored, entries: list.unwrap_or_default() })
    }

    /// The names for which the Secret is served, if it is listed.
    pub fn names_of(&self, secret: &str) -> Option<&[String]> {
        self.entries.iter().find(|entry| entry.secret() == secret).map(Entry::names)
    }

    /// The other Secrets that could be served for `host` once ours is gone, best match first.
    pub fn successors(&self, ours: &str, host: &str) -> Vec<&str> {
        let others = || self.entries.iter().filter(|entry| entry.secret() != ours);
        let listing = others().filter(|entry| entry.names().iter().any(|name| covers(name, host)));
        listing
            .chain(others().filter(|entry| entry.names().is_empty()))
            .map(Entry::secret)
            .collect()
    }

    pub fn add(&self, secret: &str, hosts: &[HostName]) -> Result<Change, Failure> {
        let others = || self.entries.iter().filter(|entry| entry.secret() != secret);
        // A wildcard is no obstacle, as an exact name wins over it.
        let is_ours = |name: &&String| name.parse().is_ok_and(|name| hosts.contains(&name));
        if let Some((rival, name)) =
            others().find_map(|it| Some((it, it.names().iter().find(is_ours)?)))
        {
            return Err(Failure::new(
                format!(
                    "APIServer/cluster already serves Secret {} for {name}.",
                    sanitized(rival.secret())
                ),
                "Remove that name with `oc edit apiserver cluster`, once your kubeconfig trusts the \
                 cluster's own CA.",
            ));
        }
        if others().count() >= MAX_ENTRIES {
            return Err(Failure::new(
                format!(
                    "APIServer/cluster already has {MAX_ENTRIES} named certificates, the most it serves."
                ),
                "Remove one with `oc edit apiserver cluster`.",
            ));
        }
        let rest = json!({"servingCertificate": {"name": secret}});
        let mut entries = self.entries.clone();
        // An entry keeps its place, because any change of the list restarts the API servers.
        match entries.iter_mut().find(|entry| entry.secret() == secret) {
            Some(entry) => entry.names = Some(strings(hosts)),
            None => entries.push(Entry { names: Some(strings(hosts)), rest }),
        }
        Ok(self.change_to(&entries))
    }

    /// `None` if the Secret is not listed.
    pub fn remove(&self, secret: &str) -> Option<Change> {
        let mut entries = self.entries.clone();
        entries.retain(|entry| entry.secret() != secret);
        (entries.len() < self.entries.len()).then(|| self.change_to(&entries))
    }

    fn change_to(&self, entries: &[Entry]) -> Change {
        let spec = json!({"servingCerts": {"namedCertificates": entries}});
        let mut wanted = with(api_server(), json!({"spec": spec}));
        // The list is replaced whole, so the write must fail if someone has added to it meanwhile.
        wanted["metadata"]["resourceVersion"] = self.stored["metadata"]["resourceVersion"].clone();
        Change { wanted, stored: Some(self.stored.clone()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entry(secret: &str, name: &str) -> Value {
        json!({"names": [name], "servingCertificate": {"name": secret}})
    }

    fn listing(entries: &[Value]) -> NamedCertificates {
        let spec =
            json!({"audit": {"profile": "None"}, "servingCerts": {"namedCertificates": entries}});
        let mut stored = with(api_server(), json!({"spec": spec}));
        stored["metadata"]["resourceVersion"] = "7".into();
        NamedCertificates::new(stored).unwrap()
    }

    fn add(entries: &[Value]) -> Result<Change, Failure> {
        listing(entries).add("ours", &["api.cluster.example".parse().unwrap()])
    }

    #[test]
    fn our_entry_comes_and_goes_and_the_others_stay() {
        let unnamed = json!({"servingCertificate": {"name": "unnamed"}, "future": true});
        let others = [unnamed, entry("wildcard", "*.cluster.example")];
        let added = add(&others).unwrap();
        assert_eq!(added.wanted["metadata"]["resourceVersion"], "7");
        let after = NamedCertificates::new(added.result()).unwrap();
        assert_eq!(after.names_of("ours").unwrap(), ["api.cluster.example"]);
        assert_eq!(after.successors("ours", "api.cluster.example"), ["wildcard", "unnamed"]);
        assert_eq!(after.remove("ours").unwrap().result(), listing(&others).stored);
        assert!(listing(&others).remove("ours").is_none());
    }

    #[test]
    fn a_second_run_changes_nothing() {
        let entries = [entry("ours", "api.cluster.example"), entry("shop", "shop.example")];
        assert!(!add(&entries).unwrap().is_needed());
    }

    #[test]
    fn a_rival_entry_or_a_full_list_is_refused() {
        let failure = add(&[entry("old", "API.cluster.example.")]).unwrap_err();
        assert!(failure.cause.contains("already serves Secret old"), "{failure}");
        let full = vec![entry("shop", "shop.example"); MAX_ENTRIES];
        assert!(add(&full).unwrap_err().cause.contains("already has 10"));
        assert!(add(&full[1..]).is_ok());
    }
}
