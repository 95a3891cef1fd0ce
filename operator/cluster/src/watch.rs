//! Watches that never give up. They carry only an object's identity: whoever is woken by one
//! reads afresh, and so never acts on a stale cache.

use std::time::Duration;

use futures_util::{StreamExt, stream::BoxStream};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::{
    api::{ApiResource, ObjectMeta},
    runtime::watcher::{self, Error, Event, watcher},
};
use model::root_cause;
use proxy_common::backoff::Backoff;
use serde::{Deserialize, Deserializer};
use tokio::time::{Instant, sleep};
use tracing::{debug, info, warn};

use super::{Cluster, Query, Selection};

/// The server ends each watch after this long, and kube resumes one that has been silent for five
/// seconds more. That exposes a relay that acknowledges our packets but no longer forwards them.
const WATCH_SECONDS: u32 = 40;
/// A watch that lasted this long was working, so it is reopened with the shortest delay.
const HEALTHY_AFTER: Duration = Duration::from_secs(15);

pub struct Watch {
    cluster: Cluster,
    selection: Selection,
    events: BoxStream<'static, watcher::Result<Event<Identity>>>,
    opened: Instant,
    backoff: Backoff,
    /// The HTTP status that the watch keeps failing with, which is reported only once.
    failing_with: Option<u16>,
}

impl Watch {
    pub fn new(cluster: &Cluster, selection: Selection) -> Self {
        Self {
            events: open(cluster, &selection),
            cluster: cluster.clone(),
            selection,
            opened: Instant::now(),
            backoff: super::BACKOFF,
            failing_with: None,
        }
    }

    /// The next event. After an error it lists everything again, from `Event::Init` to
    /// `Event::InitDone`, so nothing is missed. `None` means that the watch has just failed in a
    /// new way, for example because the right or the kind is gone.
    pub async fn next(&mut self) -> Option<Event<Identity>> {
        loop {
            let error = match self.events.next().await {
                Some(Ok(event)) => {
                    if let Event::InitDone = event {
                        self.failing_with = None;
                    }
                    return Some(event);
                }
                Some(Err(error)) => error,
                None => unreachable!("kube's watcher never ends"),
            };
            let is_news = self.report(&error);
            if self.opened.elapsed() > HEALTHY_AFTER {
                self.backoff.reset();
            }
            sleep(self.backoff.next_delay()).await;
            (self.events, self.opened) = (open(&self.cluster, &self.selection), Instant::now());
            if is_news {
                return None;
            }
        }
    }

    /// Logs the error, and returns whether it is a new loss of the right or the kind.
    fn report(&mut self, error: &Error) -> bool {
        let code = match error {
            Error::InitialListFailed(kube::Error::Api(status))
            | Error::WatchStartFailed(kube::Error::Api(status))
            | Error::WatchFailed(kube::Error::Api(status))
            | Error::WatchError(status) => Some(status.code),
            _ => None,
        };
        let lasting = code.filter(|code| matches!(code, 403 | 404));
        let was = std::mem::replace(&mut self.failing_with, lasting);
        let Self { selection, .. } = self;
        match code {
            _ if lasting.is_some() && lasting == was => return false,
            Some(404) => info!("the cluster has no kind {}; waiting", selection.resource.kind),
            Some(410) => debug!("the watch of {selection} expired"),
            _ => warn!("reopening the watch of {selection}: {}", root_cause(error)),
        }
        lasting.is_some()
    }
}

fn open(
    cluster: &Cluster,
    selection: &Selection,
) -> BoxStream<'static, watcher::Result<Event<Identity>>> {
    let query = Query::<Identity>::new(selection.resource.clone());
    let query = match &selection.namespace {
        Some(namespace) => query.within(namespace),
        None => query,
    };
    let config = watcher::Config {
        field_selector: selection.fields.clone(),
        label_selector: selection.labels.clone(),
        timeout: Some(WATCH_SECONDS),
        // Other people may write what is outside our namespace, and even its metadata can be
        // large. So only one such object is in memory at a time.
        page_size: Some(if selection.namespace.is_some() { super::PAGE_SIZE } else { 1 }),
        ..watcher::Config::default()
    };
    watcher(cluster.api(&query), config).boxed()
}

/// Any object, reduced to the few small fields that identify it.
#[derive(Clone, Debug, Deserialize)]
pub struct Identity {
    #[serde(deserialize_with = "small_fields")]
    pub metadata: ObjectMeta,
}

impl Identity {
    /// A query for this very object, whose replies are reduced in the same way.
    pub fn query(&self, resource: ApiResource) -> Query<Self> {
        let ObjectMeta { name, namespace, .. } = &self.metadata;
        let query = Query::new(resource).name(name.as_deref().unwrap_or_default());
        query.within(namespace.as_deref().unwrap_or_default())
    }
}

fn small_fields<'de, D: Deserializer<'de>>(input: D) -> Result<ObjectMeta, D::Error> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Small {
        name: Option<String>,
        namespace: Option<String>,
        generation: Option<i64>,
        resource_version: Option<String>,
        creation_timestamp: Option<Time>,
    }
    let Small { name, namespace, generation, resource_version, creation_timestamp } =
        Small::deserialize(input)?;
    let rest = ObjectMeta::default();
    Ok(ObjectMeta { name, namespace, generation, resource_version, creation_timestamp, ..rest })
}

model::dynamic_kind!(Identity, metadata_only: true);
