//! All that a command will do. The questions, the dry run and the progress all come from it.
//!
//! Its writes are in an order that is safe to stop at any point, so nothing is ever undone.

use cluster::Selection;
use model::Target;
use serde_json::{Value, json};

use crate::{Awaited, Reading, Write, kubeconfig::Entry};

#[derive(Debug, Default)]
pub struct Plan {
    /// What the user should know first.
    pub notes: Vec<String>,
    /// What they must agree to, besides changes to other people's values.
    pub questions: Vec<String>,
    /// Each has a heading, which is its line in the progress.
    pub parts: Vec<(String, Vec<Step>)>,
    /// What follows the progress.
    pub closing: Vec<Step>,
}

#[derive(Debug)]
pub enum Step {
    Write(Write),
    /// A merge patch of the object's status.
    WriteStatus(Selection, Value),
    /// Makes the `HTTP01Proxy` the object's owner. A plan cannot know the UID of one that it creates.
    Adopt(Selection),
    Delete(Selection),
    /// Stores the roots of these entries.
    EditKubeconfig(Vec<Entry>),
    /// Has cert-manager issue now, if the Issuer has been seen to be ready.
    Renew,
    /// Stops unless each address of each host leads to an agent.
    CheckDns(Target),
    Wait(Awaited),
    /// For the user, on standard error.
    Say(String),
    /// For standard output.
    Print(String),
}

impl Plan {
    pub fn part(&mut self, heading: impl Into<String>, steps: impl IntoIterator<Item = Step>) {
        self.parts.push((heading.into(), steps.into_iter().collect()));
    }

    /// Adds to the last part.
    pub fn extend(&mut self, steps: impl IntoIterator<Item = Step>) {
        self.parts.last_mut().expect("a part has been begun").1.extend(steps);
    }

    pub fn steps(&self) -> impl Iterator<Item = &Step> {
        self.parts.iter().flat_map(|(_, steps)| steps).chain(&self.closing)
    }

    /// The writes, grouped by their object.
    pub fn writes(&self) -> Vec<Vec<&Write>> {
        let mut groups: Vec<Vec<&Write>> = Vec::new();
        for step in self.steps() {
            let Step::Write(write) = step else { continue };
            match groups.iter_mut().find(|group| group[0].object_ref == write.object_ref) {
                Some(group) => group.push(write),
                None => groups.push(vec![write]),
            }
        }
        groups
    }

    pub fn deletions(&self) -> impl Iterator<Item = &Selection> {
        self.steps().filter_map(|step| {
            if let Step::Delete(object_ref) = step { Some(object_ref) } else { None }
        })
    }
}

impl Step {
    /// Tells the operator what to watch, by these fields of the spec. `None` if there is none.
    pub fn record(reading: &Reading, spec: Value) -> Option<Self> {
        Some(Self::Write(Write::mark(reading.location.proxy().ok()?, json!({"spec": spec}))))
    }

    /// cert-manager does not repeat a registration that was refused, and keeps an account for as long
    /// as the server's host stays the same. With no status it starts afresh, and the key stays.
    pub fn register_again(reading: &Reading) -> [Self; 2] {
        let no_account = json!({"acme": null, "conditions": null});
        [
            Self::Say("Have cert-manager register with the CA again.".into()),
            Self::WriteStatus(reading.issuer_query().selection, no_account),
        ]
    }
}
