//! Tells each `HTTP01Proxy` in another namespace where it belongs.
//!
//! Other people may create these, of any size. So their content is never read.

use std::collections::HashMap;

use cluster::{Cluster, Query, watch::Watch};
use jiff::Timestamp;
use kube::{ResourceExt, runtime::watcher::Event};
use model::{api, decide::status};
use tokio::time::sleep;
use tracing::warn;

pub async fn mark(cluster: Cluster, group: String, namespace: String) {
    let elsewhere = Query::proxies(&group).fields(&format!("metadata.namespace!={namespace}"));
    let mut watch = Watch::new(&cluster, elsewhere.selection);
    // The version of the stray in each namespace that has been told.
    let mut told = HashMap::new();
    loop {
        let stray = match watch.next().await {
            Some(Event::Apply(stray) | Event::InitApply(stray)) => stray,
            Some(Event::Delete(stray)) => {
                told.remove(&stray.namespace());
                continue;
            }
            Some(Event::Init | Event::InitDone) | None => continue,
        };
        let created = stray.creation_timestamp().map_or(Timestamp::UNIX_EPOCH, |time| time.0);
        let version = (created, stray.metadata.generation);
        if told.insert(stray.namespace(), version) == Some(version) {
            continue;
        }
        let status = status::stray(&namespace, stray.metadata.generation, created);
        let mut backoff = cluster::BACKOFF;
        while let Err(error) =
            cluster.set_status(&stray.query(api::resource(&group)), &status).await
        {
            warn!(namespace = stray.namespace(), "{error}");
            if error.is_refusal() || error.code == Some(404) {
                break;
            }
            sleep(backoff.next_delay()).await;
        }
    }
}
