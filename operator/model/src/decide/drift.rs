//! Decides when to undo someone else's change to an object of ours.
//!
//! Usually that is at once. But another controller may put its change back each time, and every
//! round of that would restart the agents. So a change that keeps returning is undone ever more
//! rarely, and reported.

use std::time::{Duration, Instant};

use kube_core::ObjectMeta;
use proxy_common::backoff::Backoff;
use serde_json::Value;

use super::Problem;
use crate::{FIELD_MANAGER, Reason, sanitized};

/// How many times one field is repaired without delay.
const FREE_REPAIRS: usize = 3;
/// An object that is left alone for this long after a repair is no longer in dispute.
const QUIET_PERIOD: Duration = Duration::from_secs(30);
const DELAYS: Backoff = Backoff::new(Duration::from_mins(1), Duration::from_mins(30));

/// One change that someone else has made.
#[derive(Clone, Debug)]
pub struct Drift {
    /// A JSON pointer to the first field that differs. It is empty if the object was deleted.
    pub field: String,
    pub manager: Option<String>,
}

/// The recent repairs of one object.
#[derive(Default)]
pub struct Repairs {
    fields: Vec<String>,
    last: Option<Instant>,
    dispute: Option<Dispute>,
}

struct Dispute {
    drift: Drift,
    delays: Backoff,
    /// When the change that is being left in place will be undone.
    repair_at: Option<Instant>,
}

impl Drift {
    /// `settled` and `live` are the same parts of the object, as we left it and as it is now.
    pub fn between(settled: &Value, live: &Value, metadata: &ObjectMeta) -> Self {
        let others = metadata.managed_fields.iter().flatten().filter(|entry| {
            entry.subresource.is_none() && entry.manager.as_deref() != Some(FIELD_MANAGER)
        });
        let manager =
            others.max_by_key(|entry| &entry.time).and_then(|entry| entry.manager.clone());
        Self { field: first_difference(settled, live), manager }
    }

    pub fn deletion() -> Self {
        Self { field: String::new(), manager: None }
    }
}

impl Repairs {
    /// Whether to undo `drift` now.
    pub fn is_due(&mut self, drift: &Drift, now: Instant) -> bool {
        self.forget_if_quiet(now);
        if self.fields.iter().filter(|field| **field == drift.field).count() < FREE_REPAIRS {
            return true;
        }
        let (delays, repair_at) = self
            .dispute
            .take()
            .map_or((DELAYS, None), |dispute| (dispute.delays, dispute.repair_at));
        let dispute = self.dispute.insert(Dispute { drift: drift.clone(), delays, repair_at });
        now >= *dispute.repair_at.get_or_insert_with(|| now + dispute.delays.next_delay())
    }

    /// Notes that a write of ours undid `drift`.
    pub fn record(&mut self, drift: Drift, now: Instant) {
        // This bounds the list against a controller that changes a new field each time.
        self.fields.truncate(64);
        self.fields.insert(0, drift.field);
        self.last = Some(now);
        self.settle(now);
    }

    /// Notes that the object is as we want it.
    pub fn settle(&mut self, now: Instant) {
        if self.dispute.as_mut().and_then(|dispute| dispute.repair_at.take()).is_some() {
            self.last = Some(now);
        }
        self.forget_if_quiet(now);
    }

    pub fn problem(&self, object: &str) -> Option<Problem> {
        let Drift { field, manager } = &self.dispute.as_ref()?.drift;
        let who = manager.as_ref().map(|name| format!("Field manager {}", sanitized(name)));
        let who = who.as_deref().unwrap_or("Something");
        let does = match field.as_str() {
            "" => "deleting".to_owned(),
            field => format!("changing {} of", sanitized(field)),
        };
        Some(Reason::ConflictingManager.problem(
            format!("{who} keeps {does} {object}, so the operator now waits before each repair."),
            "Make it leave that object alone, or set spec.managementState to Unmanaged.",
        ))
    }

    fn forget_if_quiet(&mut self, now: Instant) {
        let is_waiting = self.dispute.as_ref().is_some_and(|dispute| dispute.repair_at.is_some());
        if !is_waiting && self.last.is_some_and(|last| now - last > QUIET_PERIOD) {
            *self = Self::default();
        }
    }
}

fn first_difference(old: &Value, new: &Value) -> String {
    let inner = match (old, new) {
        (Value::Object(a), Value::Object(b)) => {
            let key = a.keys().chain(b.keys()).find(|key| old[key] != new[key]);
            key.map(|key| (key.clone(), &old[key], &new[key]))
        }
        (Value::Array(a), Value::Array(b)) if a.len() == b.len() => {
            (0..a.len()).find(|&i| a[i] != b[i]).map(|i| (i.to_string(), &a[i], &b[i]))
        }
        _ => None,
    };
    inner.map_or(String::new(), |(key, old, new)| format!("/{key}{}", first_difference(old, new)))
}
