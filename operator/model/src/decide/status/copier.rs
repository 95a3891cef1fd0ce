//! The `CopierReady` condition.

use jiff::{SignedDuration, Timestamp};

use super::stored::stored;
use crate::{ConditionType::CopierReady, Reason, Snapshot, Status, Truth, Verdict, decide::copier};

/// How long a copier may be unready before it needs a person.
const GRACE: SignedDuration = SignedDuration::from_mins(2);

pub fn condition(snapshot: &Snapshot) -> Option<Verdict> {
    copier::namespace(snapshot)?;
    let status = &snapshot.proxy.found()?.status;
    let before = stored(Some(status), CopierReady);
    let is_overdue = status.state(CopierReady) == Some((Truth::False, Reason::CopierNotReady))
        || deadline(status).is_some_and(|deadline| deadline <= snapshot.now);
    match copier::judge(snapshot) {
        // Where there has never been a copier, something else brings the API its certificate.
        Some(verdict) if verdict.reason() == Reason::CopierNotKept && before.is_none() => None,
        Some(Verdict::Bad(problem)) if problem.reason == Reason::CopierNotReady && !is_overdue => {
            Some(Reason::RollingOut.unknown(problem.cause))
        }
        verdict => verdict.or(before),
    }
}

/// When a wait for the copier turns into a problem. The condition is unknown only while it waits.
pub fn deadline(status: &Status) -> Option<Timestamp> {
    status.state(CopierReady).filter(|(truth, _)| *truth == Truth::Unknown)?;
    status.condition(CopierReady)?.last_transition_time.0.checked_add(GRACE).ok()
}
