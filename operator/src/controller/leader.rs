//! Leader election on a Lease.
//!
//! Every write is conditional on the version read, and expiry is timed on our own monotonic clock,
//! so neither a race nor clock skew makes two leaders. A leader that cannot renew steps down
//! before anyone may succeed it, and stands by: an API outage restarts nothing.

use std::{sync::Arc, time::Duration};

use k8s_openapi::{apimachinery::pkg::apis::meta::v1::MicroTime, jiff::Timestamp};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, sleep_until, timeout, timeout_at};
use tracing::warn;

use super::metrics::Metrics;
use crate::cluster::{ApiError, Cluster, Query, kind, string};

const DURATION: Duration = Duration::from_secs(60);
const STEP_DOWN: Duration = Duration::from_secs(45);
const RENEW: Duration = Duration::from_secs(15);
const RETRY: Duration = Duration::from_secs(3);

pub struct Lease {
    cluster: Cluster,
    at: Query,
    identity: String,
    metrics: Arc<Metrics>,
    /// The Lease as last seen.
    seen: Value,
    /// When it was first seen so, or when we set out to write it.
    since: Instant,
}

impl Lease {
    pub fn new(cluster: Cluster, namespace: &str, metrics: Arc<Metrics>) -> Self {
        // A restarted container has the same name and process id, and resumes at once.
        let host = std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default();
        let identity = format!("{}_{}", host.trim(), std::process::id());
        let at = kind::LEASE.named("http01-proxy-operator").within(namespace);
        Self { cluster, at, identity, metrics, seen: Value::Null, since: Instant::now() }
    }

    pub async fn acquire(&mut self) {
        while self.claim().await != Some(true) {
            sleep(RETRY).await;
        }
        self.metrics.leader.set(1);
    }

    /// Returns when the lease is lost.
    pub async fn keep(&mut self) {
        loop {
            let deadline = self.since + STEP_DOWN;
            sleep_until(self.since + RENEW).await;
            loop {
                match timeout_at(deadline, self.claim()).await {
                    Ok(Some(true)) => break,
                    Ok(None) if Instant::now() + RETRY < deadline => sleep(RETRY).await,
                    _ => return,
                }
            }
        }
    }

    /// Lets a successor start without waiting for the lease to expire.
    pub async fn release(mut self) {
        if self.holder() == self.identity {
            self.seen["spec"]["holderIdentity"] = "".into();
            let _ = timeout(RETRY, self.cluster.update(&self.at, &self.seen)).await;
        }
    }

    /// Whether we hold the lease now; `None` if the API would not say.
    async fn claim(&mut self) -> Option<bool> {
        let result = self.try_claim().await;
        self.metrics.ready.set(result.is_ok().into());
        result.inspect_err(|error| warn!("{error}")).ok()
    }

    async fn try_claim(&mut self) -> Result<bool, ApiError> {
        let lease = self.cluster.find(&self.at).await?.unwrap_or(Value::Null);
        if lease != self.seen {
            (self.seen, self.since) = (lease, Instant::now());
        }
        let is_ours = self.holder() == self.identity;
        if !is_ours && !self.holder().is_empty() && self.since.elapsed() < DURATION {
            return Ok(false);
        }

        let (started, now) = (Instant::now(), json!(MicroTime(Timestamp::now())));
        let version = &self.seen["metadata"]["resourceVersion"];
        let lease = json!({
            "metadata": {"name": self.at.name, "resourceVersion": version},
            "spec": {
                "holderIdentity": self.identity,
                "leaseDurationSeconds": DURATION.as_secs(),
                "acquireTime": if is_ours { &self.seen["spec"]["acquireTime"] } else { &now },
                "renewTime": now,
            },
        });
        self.seen = match version {
            Value::Null => self.cluster.create(&self.at, &lease).await?,
            _ => self.cluster.update(&self.at, &lease).await?,
        };
        self.since = started;
        Ok(true)
    }

    fn holder(&self) -> &str {
        string(&self.seen["spec"]["holderIdentity"])
    }
}
