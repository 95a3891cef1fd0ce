//! Leader election on a Lease.
//!
//! Every write is conditional on the version read, and expiry is timed on our own monotonic clock,
//! so neither a race nor clock skew makes two leaders. A leader that cannot renew steps down
//! before anyone may succeed it, and stands by: an API outage restarts nothing.

use std::{sync::Arc, time::Duration};

use cluster::{Cluster, Query};
use jiff::Timestamp;
use k8s_openapi::{
    api::coordination::v1::{Lease, LeaseSpec},
    apimachinery::pkg::apis::meta::v1::MicroTime,
};
use kube::api::ObjectMeta;
use model::{ApiError, OPERATOR};
use tokio::time::{Instant, sleep, sleep_until, timeout, timeout_at};
use tracing::warn;

use super::metrics::Metrics;

const LEASE_DURATION: Duration = Duration::from_secs(60);
const RENEW_DEADLINE: Duration = Duration::from_secs(45);
const RENEW_INTERVAL: Duration = Duration::from_secs(15);
const RETRY_INTERVAL: Duration = Duration::from_secs(3);

pub struct Election {
    cluster: Cluster,
    query: Query<Lease>,
    identity: String,
    metrics: Arc<Metrics>,
    /// The Lease as last seen.
    seen: Lease,
    /// When it was first seen so, or when we set out to write it.
    since: Instant,
}

impl Election {
    pub fn new(cluster: Cluster, namespace: &str, metrics: Arc<Metrics>) -> Self {
        // A restarted container has the same name and process id, and resumes at once.
        let host = std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default();
        let identity = format!("{}_{}", host.trim(), std::process::id());
        let query = Query::named(OPERATOR).within(namespace);
        Self { cluster, query, identity, metrics, seen: Lease::default(), since: Instant::now() }
    }

    pub async fn acquire(&mut self) {
        while self.claim().await != Some(true) {
            sleep(RETRY_INTERVAL).await;
        }
        self.metrics.leader.set(1);
    }

    /// Returns when the lease is lost.
    pub async fn keep(&mut self) {
        loop {
            let deadline = self.since + RENEW_DEADLINE;
            sleep_until(self.since + RENEW_INTERVAL).await;
            loop {
                match timeout_at(deadline, self.claim()).await {
                    Ok(Some(true)) => break,
                    Ok(None) if Instant::now() + RETRY_INTERVAL < deadline => {
                        sleep(RETRY_INTERVAL).await
                    }
                    _ => return,
                }
            }
        }
    }

    /// Lets a successor start without waiting for the lease to expire.
    pub async fn release(mut self) {
        if self.holder() == self.identity {
            self.seen.spec.get_or_insert_default().holder_identity = Some(String::new());
            let _ = timeout(RETRY_INTERVAL, self.cluster.replace(&self.query, &self.seen)).await;
        }
    }

    /// Whether we hold the lease now; `None` if the API would not say.
    async fn claim(&mut self) -> Option<bool> {
        let result = self.try_claim().await;
        self.metrics.ready.set(result.is_ok().into());
        result.inspect_err(|error| warn!("{error}")).ok()
    }

    async fn try_claim(&mut self) -> Result<bool, ApiError> {
        let lease = self.cluster.find(&self.query).await.known()?.cloned().unwrap_or_default();
        if lease != self.seen {
            (self.seen, self.since) = (lease, Instant::now());
        }
        let is_ours = self.holder() == self.identity;
        if !is_ours && !self.holder().is_empty() && self.since.elapsed() < self.duration() {
            return Ok(false);
        }

        let (started, now) = (Instant::now(), Some(MicroTime(Timestamp::now())));
        let version = self.seen.metadata.resource_version.clone();
        let acquired = self.seen.spec.as_ref().and_then(|spec| spec.acquire_time.clone());
        let lease = Lease {
            metadata: ObjectMeta {
                name: Some(OPERATOR.to_owned()),
                resource_version: version.clone(),
                ..ObjectMeta::default()
            },
            spec: Some(LeaseSpec {
                holder_identity: Some(self.identity.clone()),
                lease_duration_seconds: Some(LEASE_DURATION.as_secs() as i32),
                acquire_time: if is_ours { acquired } else { now.clone() },
                renew_time: now,
                ..LeaseSpec::default()
            }),
        };
        self.seen = match version {
            None => self.cluster.create(&self.query, &lease, false).await?,
            Some(_) => self.cluster.replace(&self.query, &lease).await?,
        };
        self.since = started;
        Ok(true)
    }

    /// The duration that the Lease states, as in Kubernetes' own elections.
    fn duration(&self) -> Duration {
        let seconds = self.seen.spec.as_ref().and_then(|spec| spec.lease_duration_seconds);
        seconds
            .and_then(|seconds| seconds.try_into().ok())
            .map_or(LEASE_DURATION, Duration::from_secs)
    }

    fn holder(&self) -> &str {
        self.seen.spec.as_ref().and_then(|spec| spec.holder_identity.as_deref()).unwrap_or_default()
    }
}
