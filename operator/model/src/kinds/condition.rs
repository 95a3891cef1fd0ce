//! Other projects' conditions, which may lack fields that Kubernetes' own type requires.

use jiff::Timestamp;
use kube_core::ObjectMeta;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Conditions(pub Vec<Condition>);

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Condition {
    #[serde(rename = "type")]
    pub type_: String,
    pub status: String,
    pub reason: String,
    pub message: String,
    pub last_transition_time: Option<Timestamp>,
    pub observed_generation: Option<i64>,
}

impl Conditions {
    pub fn get(&self, type_: &str) -> Option<&Condition> {
        self.0.iter().find(|condition| condition.type_ == type_)
    }

    /// Like [`Conditions::get`], but not if it says that it describes an earlier spec.
    pub fn current(&self, type_: &str, object: &ObjectMeta) -> Option<&Condition> {
        let is_current = |condition: &&Condition| {
            condition.observed_generation.is_none()
                || condition.observed_generation == object.generation
        };
        self.get(type_).filter(is_current)
    }

    /// Since when a condition has been as it is. One that is absent has been so from the start.
    pub fn since(&self, type_: &str, object: &ObjectMeta) -> Timestamp {
        let changed = self.get(type_).and_then(|condition| condition.last_transition_time);
        let created = object.creation_timestamp.as_ref().map(|time| time.0);
        changed.or(created).unwrap_or(Timestamp::UNIX_EPOCH)
    }

    pub fn is_true(&self, type_: &str) -> bool {
        self.get(type_).is_some_and(Condition::is_true)
    }
}

impl Condition {
    pub fn is_true(&self) -> bool {
        self.status == "True"
    }
}
