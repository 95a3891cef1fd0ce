//! Short ways to make the [`Problem`] with which a command stops, or a check ends.

use k8s_openapi::Resource;
use model::{Problem, Reason, Seen, Verdict};

pub type Result<T, E = Problem> = std::result::Result<T, E>;

/// A check passes with a message, or ends early with a problem, whose reason gives its grade.
pub type Checked = Result<String>;

pub fn fail(cause: impl Into<String>, fix: impl Into<String>) -> Problem {
    Reason::Failed.problem(cause, fix)
}

pub fn warn(cause: impl Into<String>, fix: impl Into<String>) -> Problem {
    Reason::AtRisk.problem(cause, fix)
}

pub fn skip(cause: impl Into<String>) -> Problem {
    Reason::NotChecked.problem(cause, "")
}

/// The same judgement as the controller's conditions make.
pub fn from_verdict(verdict: Verdict) -> Checked {
    match verdict {
        Verdict::Good(_, message) => Ok(message),
        Verdict::Unknown(_, message) => Err(skip(message)),
        Verdict::Bad(problem) => Err(problem),
    }
}

/// A list that a check cannot do without.
pub fn listed<K: Resource>(seen: &Seen<Vec<K>>) -> Result<&[K]> {
    Ok(needed(seen, K::KIND)?.map_or(&[], Vec::as_slice))
}

/// An object that may be absent, but must have been looked for.
pub fn looked_up<K: Resource>(seen: &Seen<K>) -> Result<Option<&K>> {
    needed(seen, K::KIND)
}

fn needed<'a, T>(seen: &'a Seen<T>, kind: &str) -> Result<Option<&'a T>> {
    match seen {
        Seen::NotRead => Err(skip("It needs the API.")),
        Seen::KindNotServed => Err(skip(format!("This cluster has no kind {kind}."))),
        _ => Ok(seen.known()?),
    }
}
