//! How a verdict is carried over from the old status.

use crate::{ConditionType, Reason, Status, Verdict};

/// The verdict that a status holds, if it holds one.
pub fn stored(status: Option<&Status>, type_: ConditionType) -> Option<Verdict> {
    let status = status?;
    let (truth, reason) =
        status.state(type_).filter(|(_, reason)| *reason != Reason::NotChecked)?;
    Some(Verdict::new(type_.translate(truth), reason, &status.condition(type_)?.message))
}
