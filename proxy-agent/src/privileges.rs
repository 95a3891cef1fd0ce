//! Privilege is for starting. It is all gone, for good, before a client's first byte is read. Only
//! the sweeper, which reads none, keeps a capability.

use std::{io, path::Path};

use landlock::{
    ABI, Access, AccessFs, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetError, RulesetStatus,
    path_beneath_rules,
};
use rustix::{
    process::{Resource, Rlimit, getrlimit, setrlimit},
    thread::{CapabilitySet, CapabilitySets, capabilities, set_capabilities, set_no_new_privs},
};

const NEEDED: [(CapabilitySet, &str); 3] = [
    (CapabilitySet::BPF, "CAP_BPF"),
    (CapabilitySet::NET_ADMIN, "CAP_NET_ADMIN"),
    // Without it the verifier allows no variable offset into a packet.
    (CapabilitySet::PERFMON, "CAP_PERFMON"),
];

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "this process lacks {0}: run it as root, or grant CAP_BPF, CAP_NET_ADMIN and CAP_PERFMON"
    )]
    Missing(String),
    #[error("cannot change this process's privileges")]
    Refused(#[from] io::Error),
    #[error("cannot give up access to files")]
    Landlock(#[from] RulesetError),
}

/// Makes permitted capabilities effective. A file that granted them as effective could not even
/// be run where one is missing, so nothing could say which.
pub fn raise() -> Result<(), Error> {
    let held = capabilities(None).map_err(io::Error::from)?;
    let missing = NEEDED.iter().filter(|(capability, _)| !held.permitted.contains(*capability));
    let missing: Vec<_> = missing.map(|(_, name)| *name).collect();
    if !missing.is_empty() {
        return Err(Error::Missing(missing.join(" and ")));
    }
    set_capabilities(None, CapabilitySets { effective: held.permitted, ..held })
        .map_err(io::Error::from)?;

    // The usual soft limit is below the cap on connections. Failing that, they are evicted sooner.
    let files = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files });
    Ok(())
}

/// Gives up all access to files, except what it takes to bind `socket`. Says whether the kernel had
/// Landlock for that. A later call can only narrow what an earlier one left.
pub fn confine(socket: Option<&Path>) -> Result<bool, Error> {
    set_no_new_privs(true).map_err(io::Error::from)?;
    let ruleset = Ruleset::default().handle_access(AccessFs::from_all(ABI::V5))?.create()?;
    // Joining turns the empty parent of a bare file name into the working directory.
    let directory = socket.and_then(Path::parent).map(|parent| Path::new(".").join(parent));
    let to_bind = AccessFs::MakeSock | AccessFs::RemoveFile;
    let ruleset = ruleset.add_rules(path_beneath_rules(directory, to_bind))?;
    Ok(ruleset.restrict_self()?.ruleset != RulesetStatus::NotEnforced)
}

pub fn drop_capabilities() -> Result<(), Error> {
    keep_only(CapabilitySet::empty())
}

pub fn keep_only_net_admin() -> Result<(), Error> {
    keep_only(CapabilitySet::NET_ADMIN)
}

fn keep_only(kept: CapabilitySet) -> Result<(), Error> {
    let sets =
        CapabilitySets { effective: kept, permitted: kept, inheritable: CapabilitySet::empty() };
    Ok(set_capabilities(None, sets).map_err(io::Error::from)?)
}
