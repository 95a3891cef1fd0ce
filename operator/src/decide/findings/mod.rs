//! The findings of `check`: everything between a CA and the API's certificate.

mod certificate;
mod deployment;
mod issuance;
mod network;
mod openshift;
mod tenants;

use serde::Serialize;

use super::{Mode, Problem, Target, Verdict};
use crate::snapshot::{Probes, Seen, Snapshot, Workstation};

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Grade {
    Pass,
    Fail,
    Skip,
}

#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    pub check: &'static str,
    pub result: Grade,
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fix: Option<String>,
}

/// A check ends early with the finding that says why.
type Checked = Result<Finding, Finding>;

/// What to probe. Without a plan, the kubeconfig's `server` still gives the API's name.
pub fn target(snapshot: &Snapshot, server: &str) -> Target {
    let planned = deployment::plan(snapshot).ok().map(|plan| Target::planned(&plan));
    let target = planned.or_else(|| Target::last_good(snapshot)).unwrap_or_else(|| Target {
        api_vips: Vec::new(),
        hosts: server.parse().into_iter().collect(),
        mode: Mode::Unknown,
    });
    Target { mode: snapshot.proxy.found().map_or(Mode::Unknown, |_| target.mode.clone()), ..target }
}

pub fn all(
    snapshot: &Snapshot,
    probes: &Probes,
    workstation: &Workstation,
    certificate_namespace: Option<&str>,
) -> Vec<Finding> {
    let target = target(snapshot, &workstation.server);
    let mut all = vec![
        ("api", deployment::api(snapshot, &workstation.server)),
        ("platform", deployment::platform(snapshot)),
        ("agents", deployment::agents(snapshot)),
    ];
    all.extend(network::dns_and_path(&target, probes, workstation));
    all.extend([
        ("cluster-proxy", network::cluster_proxy(snapshot, &target, probes)),
        ("machine-configs", openshift::machine_configs(snapshot)),
        ("named-certificates", openshift::named_certificates(snapshot)),
    ]);
    let mut certificates = (workstation.certificates.iter())
        .map(|(name, validity)| ("certificate", certificate::check(name, validity, snapshot.now)));
    for host in &target.hosts {
        all.extend([
            ("host-claim", tenants::claim(&snapshot.admin, host, certificate_namespace)),
            ("solver-ingresses", issuance::solver_ingresses(&snapshot.admin, host)),
            ("challenges", issuance::challenges(&snapshot.admin, host)),
        ]);
        all.extend(certificates.next());
    }
    if target.hosts.is_empty() {
        all.extend(
            ["host-claim", "solver-ingresses", "challenges"].map(|it| (it, Err(nameless()))),
        );
    }
    all.extend(certificates);
    all.into_iter()
        .map(|(check, Ok(finding) | Err(finding))| Finding { check, ..finding })
        .collect()
}

/// What was read, or the finding of a check that needs it and cannot have it.
fn need<'a, T>(seen: &'a Seen<T>, kind: &str) -> Result<Option<&'a T>, Finding> {
    match seen {
        Seen::Found(_) | Seen::Absent => Ok(seen.found()),
        Seen::NotRead => Err(Finding::skip("It needs the API.")),
        Seen::KindNotServed => Err(Finding::skip(format!("This cluster has no kind {kind}."))),
        Seen::Forbidden(error) => {
            Err(Finding::skip(format!("You lack the right: {}.", error.cause)))
        }
        Seen::Failed(error) => Err(Finding::fail(
            format!("The check {error}."),
            "Check the API server, and try again.",
        )),
    }
}

fn need_all<'a, T>(seen: &'a Seen<Vec<T>>, kind: &str) -> Result<&'a [T], Finding> {
    need(seen, kind).map(|_| seen.items())
}

fn nameless() -> Finding {
    Finding::skip("The API's name is unknown.")
}

impl Finding {
    fn pass(message: impl Into<String>) -> Self {
        Self { check: "", result: Grade::Pass, message: message.into(), fix: None }
    }

    fn skip(message: impl Into<String>) -> Self {
        Self { result: Grade::Skip, ..Self::pass(message) }
    }

    fn fail(message: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { result: Grade::Fail, fix: Some(fix.into()), ..Self::pass(message) }
    }
}

impl From<Problem> for Finding {
    fn from(problem: Problem) -> Self {
        Self::fail(problem.cause, problem.fix)
    }
}

impl From<Verdict> for Finding {
    fn from(verdict: Verdict) -> Self {
        match verdict {
            Verdict::Good(_, message) => Self::pass(message),
            Verdict::Unknown(_, message) => Self::skip(message),
            Verdict::Bad(problem) => problem.into(),
        }
    }
}
