//! One pass: observe, decide, apply, and report the status.

use std::{sync::Arc, time::Duration};

use cluster::{Cluster, observe};
use model::{
    ApiError, Decision, Probes, Problem, ProxyObject, Snapshot, Status, Target,
    decide::{account, agents, decide, renewal, status},
};
use serde_json::json;
use tokio::{sync::Notify, time::Instant};
use tracing::warn;

use super::{
    RunOptions,
    apply::{Applier, ApplyError},
    metrics::Metrics,
    probes::Monitors,
    report,
    watches::Watches,
};

/// How long calls to the API may fail before the status says so.
const API_FAULT_GRACE: Duration = Duration::from_secs(15);
/// How soon to look again at a state that can end without any event.
const REVISIT_INTERVAL: Duration = Duration::from_secs(15);

pub struct Reconciler<'a> {
    cluster: &'a Cluster,
    namespace: &'a str,
    image: &'a str,
    metrics: &'a Metrics,
    watches: Watches,
    applier: Applier,
    monitors: Monitors,
    /// When the first of the present run of failed calls failed.
    failing_since: Option<Instant>,
}

impl<'a> Reconciler<'a> {
    pub fn new(
        cluster: &'a Cluster,
        options: &'a RunOptions,
        metrics: &'a Metrics,
        changed: &Arc<Notify>,
    ) -> Self {
        Self {
            cluster,
            namespace: &options.namespace,
            image: &options.agent.image,
            metrics,
            watches: Watches::start(cluster, &options.namespace, changed),
            applier: Applier::new(cluster, &options.namespace, options.agent.clone()),
            monitors: Monitors::new(Duration::from_secs(options.path_check_interval), changed),
            failing_since: None,
        }
    }

    /// Returns how soon to come back if nothing changes.
    pub async fn pass(&mut self) -> Result<Option<Duration>, ApiError> {
        let snapshot = observe::snapshot(self.cluster, self.namespace).await;
        if snapshot.daemon_set.error().is_none() {
            self.metrics.migration_pending.set(agents::unmigrated(&snapshot).is_some().into());
        }
        // The garbage collector removes what a deleted object owned.
        if let Some(proxy) = snapshot.proxy.found().cloned()
            && proxy.metadata.deletion_timestamp.is_none()
        {
            return self.reconcile(&proxy, snapshot).await;
        }
        self.probe(None, &snapshot);
        snapshot.daemon_set.known()?;
        snapshot.proxy.known()?;
        if let Some(problem) = agents::unmigrated(&snapshot) {
            warn!("{problem}");
        }
        self.watches.follow(Vec::new());
        self.metrics.show_status(&Status::default());
        Ok(None)
    }

    /// How long until the present run of failed calls shows in the status, if it does not yet.
    pub fn grace_left(&self) -> Option<Duration> {
        API_FAULT_GRACE.checked_sub(self.failing_since?.elapsed())
    }

    async fn reconcile(
        &mut self,
        proxy: &ProxyObject,
        mut snapshot: Snapshot,
    ) -> Result<Option<Duration>, ApiError> {
        self.watches.follow(observe::named_inputs(&snapshot));
        let decision = decide(&snapshot);

        let (decision, write_error) =
            match self.applier.carry_out(&decision, proxy, &mut snapshot).await {
                Ok(()) => (decision, None),
                Err(ApplyError::DaemonSet(error)) => {
                    (Decision::LeaveRunning(Problem::of_operator(&error)), Some(error))
                }
                Err(ApplyError::Other(error)) => (decision, Some(error)),
            };
        let probes = self.probe(Target::of(&decision, &snapshot), &snapshot);

        let is_refused = write_error.as_ref().is_some_and(ApiError::is_refusal);
        let dispute = self.applier.dispute().filter(|_| matches!(decision, Decision::Deploy(_)));
        let apply_problem = write_error.as_ref().map(Problem::of_operator).or(dispute);
        let error = write_error.or_else(|| snapshot.read_error().cloned());
        self.failing_since =
            error.as_ref().map(|_| self.failing_since.unwrap_or_else(Instant::now));
        let reported = if self.grace_left().is_some() && !is_refused {
            Ok(())
        } else {
            let status = status::next(&status::Pass {
                snapshot: &snapshot,
                decision: &decision,
                probes: &probes,
                apply_problem: apply_problem.as_ref(),
                image: self.image,
            });
            self.report(proxy, &status).await
        };
        if let Some(error) = error {
            // The first error is the one returned, so that the second cannot hide it.
            reported.unwrap_or_else(|second| warn!("{second}"));
            return Err(error);
        }
        let needs_revisit = apply_problem.is_some()
            || account::problem(&snapshot).is_some()
            || renewal::is_forbidden(&snapshot)
            || agents::assess(&snapshot)
                .is_some_and(|agents| agents.is_rolling || agents.is_waiting);
        // A status that has just been written wakes us, and the next pass finds its deadlines.
        let next_change = status::until_next_change(&snapshot);
        reported.map(|()| needs_revisit.then_some(REVISIT_INTERVAL).or(next_change))
    }

    fn probe(&mut self, target: Option<Target>, snapshot: &Snapshot) -> Probes {
        let probes = self.monitors.follow(target, snapshot);
        if let Some(verdicts) = self.monitors.path_verdicts() {
            self.metrics.show_path(&verdicts);
        }
        self.metrics.show_certificates(probes.certificates.as_deref().unwrap_or_default());
        probes
    }

    async fn report(&self, proxy: &ProxyObject, status: &Status) -> Result<(), ApiError> {
        self.metrics.show_status(status);
        if proxy.status == *status {
            return Ok(());
        }
        let (query, version) = (observe::proxy(self.namespace), &proxy.metadata.resource_version);
        match self.cluster.set_status(&query, version.as_deref(), json!(status)).await {
            Ok(()) => report::announce(self.cluster, proxy, status).await,
            // Someone has written meanwhile, which wakes us for another pass.
            Err(ApiError { code: Some(409), .. }) => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }
}
