//! Watches only wake the controller. It reads afresh, so it never acts on a stale cache.

use std::{pin::pin, sync::Arc, time::Duration};

use futures_util::StreamExt;
use kube::runtime::watcher::{Error, Event};
use tokio::{
    sync::Notify,
    task::JoinSet,
    time::{Instant, sleep},
};
use tracing::{debug, info, warn};

use super::Backoff;
use crate::{
    cluster::{Cluster, Query},
    text,
};

/// A watch that lasted this long was working, so it is reopened at once.
const HEALTHY: Duration = Duration::from_secs(15);

pub fn all(cluster: &Cluster, queries: Vec<Query>, changed: &Arc<Notify>) -> JoinSet<()> {
    queries.into_iter().map(|query| follow(cluster.clone(), query, changed.clone())).collect()
}

async fn follow(cluster: Cluster, query: Query, changed: Arc<Notify>) {
    let mut backoff = Backoff::default();
    let mut was_absent = false;
    loop {
        let opened = Instant::now();
        let mut events = pin!(cluster.watch(&query));
        // Each new start lists first, so whatever was missed meanwhile wakes the controller too.
        let error = loop {
            match events.next().await {
                Some(Ok(Event::Init | Event::InitApply(_))) => {}
                Some(Ok(_)) => changed.notify_one(),
                Some(Err(error)) => break error,
                None => return,
            }
        };
        let is_absent = matches!(&error, Error::InitialListFailed(kube::Error::Api(status)) if status.code == 404);
        match error {
            _ if is_absent && was_absent => {}
            _ if is_absent => info!("the cluster has no kind {}; waiting for it", query.kind.name),
            Error::WatchError(status) if status.code == 410 => debug!("watch of {query} expired"),
            error => warn!("reopening the watch of {query}: {}", text::root_cause(&error)),
        }
        was_absent = is_absent;
        if opened.elapsed() > HEALTHY {
            backoff = Backoff::default();
        }
        sleep(backoff.next()).await;
    }
}
