//! All that a command will do. The questions, the dry run and the progress all come from it.

use cluster::Selection;
use kube::api::DeleteParams;
use model::{READER_ROLE, Spec, Target};

use super::{Awaited, Common, Installation, order::SOLVER_POLICY};
use crate::{Change, kubeconfig::Entry, reservation};

#[derive(Debug, Default)]
pub struct Plan {
    /// What the user should know before they are asked.
    pub notice: Option<String>,
    /// Why they may want to stop. Only a person is asked, so that a script goes on.
    pub warning: Option<String>,
    /// What they must agree to, besides changes to other people's values.
    pub concerns: Vec<String>,
    pub steps: Vec<Step>,
}

#[derive(Debug)]
pub enum Step {
    /// Begins the next numbered part of the progress.
    Heading(String),
    Apply(Change),
    Delete(Selection, DeleteParams),
    /// Tells the operator what to watch. It needs no consent.
    Record(Change),
    /// Stores the roots of these entries.
    EditKubeconfig(Vec<Entry>),
    /// Has cert-manager ask the CA for the Issuer's account again.
    Register,
    /// Has cert-manager issue now, if the Issuer has been seen to be ready.
    Renew,
    /// Stops unless each address of each host leads to an agent.
    CheckDns(Target),
    Wait(Awaited),
    /// The cluster is half changed from here until [`Step::Commit`].
    Begin(HalfDone),
    Commit,
    /// Shows the failures of these checks.
    Check(&'static [&'static str]),
    /// A line under the current heading.
    Tell(String),
    /// A paragraph that follows the progress.
    Advise(String),
    /// For standard output.
    Print(String),
}

/// A failure makes the change `undo` if it can, and otherwise shows the warning.
#[derive(Debug)]
pub struct HalfDone {
    pub undo: Option<Change>,
    pub warning: &'static str,
}

impl Plan {
    pub fn push(&mut self, heading: impl Into<String>, steps: impl IntoIterator<Item = Step>) {
        self.steps.push(Step::Heading(heading.into()));
        self.steps.extend(steps);
    }

    /// Waits for OpenShift to restart the API servers, if their certificates can be seen from here.
    pub fn push_rollout(&mut self, found: &Installation, awaited: Awaited, common: &Common) {
        let get = common.cluster.command("oc get clusteroperator kube-apiserver");
        let step = match found.served(&found.own_name()) {
            Err(error) if !error.is_transient => {
                Step::Tell(format!("{} See `{get}`.", error.cause))
            }
            _ => Step::Wait(awaited),
        };
        self.push("Wait while the API servers restart, one by one", [step]);
    }

    pub fn push_record(&mut self, found: &Installation, edit: impl Fn(&mut Spec)) {
        let (Some(at), Some(old)) = (found.location.proxy(), &found.proxy) else { return };
        let mut new = old.clone();
        new.spec.iter_mut().for_each(edit);
        let change = found.objects.change(at, Some(old), &new);
        self.steps.extend(change.is_needed().then_some(Step::Record(change)));
    }

    /// Deletes what we made for the reservation or for a mode, unless this plan has a use for it.
    pub fn push_cleanup(&mut self, found: &Installation) {
        let mut unused = found.helpers.ours(&found.namespace);
        // A user's copy of one of our objects has our label too.
        let helpers = [SOLVER_POLICY, READER_ROLE];
        unused.retain(|at| reservation::has_name(&at.name) || helpers.contains(&&*at.name));
        unused.retain(|at| self.changes().all(|change| change.at != *at));
        self.steps
            .extend(unused.into_iter().map(|at| Step::Delete(at, DeleteParams::background())));
    }

    pub fn changes(&self) -> impl Iterator<Item = &Change> {
        self.steps.iter().filter_map(|step| match step {
            Step::Apply(change) => Some(change),
            _ => None,
        })
    }

    /// All that needs the user's consent.
    pub fn questions(&self) -> Vec<String> {
        self.changes().filter_map(Change::question).chain(self.concerns.clone()).collect()
    }
}
