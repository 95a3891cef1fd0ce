//! One pass: read, plan, apply, verify, report.

use std::{sync::Arc, time::Duration};

use serde::Deserialize;
use serde_json::Value;
use tokio::sync::Notify;

use super::{
    apply::Applier,
    metrics::Metrics,
    monitor::Monitor,
    report,
    status::{self, Deployed, State},
};
use crate::{
    agents,
    api::{ManagementState, Reason, Status, Truth},
    cli::RunOptions,
    cluster::{ApiError, Cluster, Kind, Query, kind, or_absent},
    discover::Infrastructure,
    manifests::{Inputs, Owned},
    path::{
        cluster_proxy::Detour,
        direct::{self, Path},
    },
    plan::{self, Plan},
};

/// A pod that stays unready causes no event, so a rollout is looked at again after this long.
const WHILE_ROLLING: Duration = Duration::from_secs(15);

pub struct Reconciler<'a> {
    cluster: &'a Cluster,
    kind: Kind,
    options: &'a RunOptions,
    metrics: &'a Metrics,
    applier: Applier,
    path: Monitor<Path>,
    detour: Monitor<Detour>,
}

impl<'a> Reconciler<'a> {
    pub fn new(
        cluster: &'a Cluster,
        group: &str,
        options: &'a RunOptions,
        metrics: &'a Metrics,
        changed: &Arc<Notify>,
    ) -> Self {
        let interval = Duration::from_secs(options.path_check_interval);
        Self {
            cluster,
            kind: kind::http01_proxy(group),
            options,
            metrics,
            applier: Applier::new(cluster.clone(), &options.namespace),
            path: Monitor::new(interval, changed.clone()),
            detour: Monitor::new(interval, changed.clone()),
        }
    }

    /// Everything that a pass reads, and so everything to watch.
    pub fn inputs(&self) -> Vec<Query> {
        let namespace = &self.options.namespace;
        let mut inputs = vec![
            self.kind.all(),
            kind::INFRASTRUCTURE.named("cluster"),
            kind::PROXY.named("cluster"),
            agents::pods(namespace),
            agents::refusals(namespace),
        ];
        inputs.extend(Owned::ALL.map(|owned| owned.query(namespace)));
        inputs
    }

    /// Returns how soon to come back if nothing changes.
    pub async fn pass(&mut self) -> Result<Option<Duration>, ApiError> {
        let objects: Vec<Value> =
            or_absent(self.cluster.list(&self.kind.all()).await)?.unwrap_or_default();
        // The garbage collector removes what a deleted object owned.
        let (ours, strays): (Vec<_>, Vec<_>) = objects
            .iter()
            .filter(|object| object["metadata"]["deletionTimestamp"].is_null())
            .partition(|object| object["metadata"]["namespace"] == *self.options.namespace);

        let result = match ours.first() {
            Some(object) => self.reconcile(object).await,
            None => {
                self.stop_verifying();
                self.metrics.show_status(&Status::default());
                Ok(None)
            }
        };
        let misplaced = State::Blocked(Reason::WrongNamespace.failure(format!(
            "This object has no effect here. Create it in namespace {}, where the operator runs.",
            self.options.namespace
        )));
        let mut reported = Ok(());
        for stray in strays {
            let (old, new) = statuses(stray, &misplaced);
            reported =
                reported.and(report::write(self.cluster, &self.kind, stray, &old, &new).await);
        }
        result.and_then(|revisit| reported.map(|()| revisit))
    }

    async fn reconcile(&mut self, object: &Value) -> Result<Option<Duration>, ApiError> {
        let (state, converged) = match self.converge(object).await {
            Ok(state) => (state, Ok(())),
            Err(error) => (State::Unsure(status::api_error(&error)), Err(error)),
        };
        if !matches!(state, State::Deployed(_) | State::Unsure(_)) {
            self.stop_verifying();
        }
        let (old, new) = statuses(object, &state);
        self.metrics.show_status(&new);
        let reported = report::write(self.cluster, &self.kind, object, &old, &new).await;
        match (&converged, &reported) {
            (_, Ok(())) => report::announce(self.cluster, object, &old, &new).await,
            // The first error is the one returned, so that this one cannot hide it.
            (Err(_), Err(error)) => tracing::warn!("{error}"),
            (Ok(()), Err(_)) => {}
        }
        let is_rolling = matches!(&state, State::Deployed(it) if it.agents.is_rolling);
        converged.and(reported).map(|()| is_rolling.then_some(WHILE_ROLLING))
    }

    async fn converge(&mut self, object: &Value) -> Result<State, ApiError> {
        let spec = match plan::spec_of(object) {
            Ok(spec) => spec,
            Err(problem) => return Ok(State::Unsure(problem)),
        };
        if spec.management_state == ManagementState::Unmanaged {
            return Ok(State::Unmanaged);
        }
        let daemon_set =
            self.cluster.find(&Owned::DaemonSet.query(&self.options.namespace)).await?;
        if let Some(problem) = daemon_set.as_ref().and_then(agents::foreign) {
            return Ok(State::Blocked(problem));
        }
        if spec.management_state == ManagementState::Removed {
            self.applier.remove_all().await?;
            return Ok(State::Removed);
        }

        let infrastructure = self.cluster.find(&kind::INFRASTRUCTURE.named("cluster")).await?;
        let plan = match plan::plan(spec, Infrastructure(infrastructure.as_ref())) {
            Ok(plan) => plan,
            Err(problem) if plan::rules_out_the_proxy(&problem) => {
                self.applier.remove_all().await?;
                return Ok(State::Blocked(problem));
            }
            Err(problem) => return Ok(State::Unsure(problem)),
        };
        // MicroShift has SELinux and SCCs, but no Infrastructure.
        let is_openshift = infrastructure.is_some() || self.cluster.serves(&kind::SCC).await?;
        let inputs =
            Inputs { plan: &plan, agent: &self.options.agent, owner: object, is_openshift };
        let mut daemon_set = Value::Null;
        for owned in Owned::ALL {
            let applied = self.applier.apply(owned, owned.manifest(&inputs)).await?;
            if owned == Owned::DaemonSet {
                daemon_set = applied;
            }
        }
        Ok(State::Deployed(Box::new(self.verify(plan, &daemon_set).await?)))
    }

    async fn verify(&mut self, plan: Plan, daemon_set: &Value) -> Result<Deployed, ApiError> {
        let agents = agents::observe(self.cluster, daemon_set).await?;
        let proxy = self.cluster.find(&kind::PROXY.named("cluster")).await?;

        // A rollout ends the probe, so its end starts a new one at once.
        let path = (agents.ready > 0 && !agents.is_rolling).then(|| Path {
            vips: plan.api_vips.clone(),
            host: plan.hosts[0].clone(),
            agents: agents.addresses.clone(),
        });
        let outcomes = self.path.follow(path);
        self.metrics.show_path(outcomes.as_deref().unwrap_or_default());
        let path = outcomes.as_deref().map(direct::verdict);

        // While the path itself fails, a probe through the proxy would blame the proxy.
        let can_pass = path.as_ref().is_some_and(|path| path.truth != Truth::False);
        let detour = Detour::find(proxy.as_ref(), &plan.hosts);
        let probed = self.detour.follow(detour.clone().ok().filter(|_| can_pass));
        let detour = detour.err().or(probed);
        Ok(Deployed { plan, image: self.options.agent.image.clone(), agents, path, detour })
    }

    fn stop_verifying(&mut self) {
        self.path.follow(None);
        self.detour.follow(None);
        self.metrics.show_path(&[]);
    }
}

/// The object's status as it is, and as it should be.
fn statuses(object: &Value, state: &State) -> (Status, Status) {
    let old = Status::deserialize(&object["status"]).unwrap_or_default();
    let generation = object["metadata"]["generation"].as_i64();
    let new = status::next(&old, state, generation, k8s_openapi::jiff::Timestamp::now());
    (old, new)
}
