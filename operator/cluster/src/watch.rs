//! Watches that never give up. They carry only an object's identity: whoever is woken by one
//! reads afresh, and so never acts on a stale cache.

use std::{borrow::Cow, time::Duration};

use futures_util::{StreamExt, stream::BoxStream};
use k8s_openapi::NamespaceResourceScope;
use kube::{
    Resource,
    api::{ApiResource, ObjectMeta},
    runtime::watcher::{self, Error, Event, watcher},
};
use model::root_cause;
use proxy_common::backoff::Backoff;
use serde::Deserialize;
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
        page_size: Some(super::PAGE_SIZE),
        ..watcher::Config::default()
    };
    watcher(cluster.api(&query), config).boxed()
}

/// Any object's metadata, which is all that the server is asked to send.
#[derive(Clone, Debug, Deserialize)]
pub struct Identity {
    metadata: ObjectMeta,
}

impl Resource for Identity {
    type DynamicType = ApiResource;
    type Scope = NamespaceResourceScope;

    fn kind(resource: &ApiResource) -> Cow<'_, str> {
        (&resource.kind).into()
    }

    fn group(resource: &ApiResource) -> Cow<'_, str> {
        (&resource.group).into()
    }

    fn version(resource: &ApiResource) -> Cow<'_, str> {
        (&resource.version).into()
    }

    fn plural(resource: &ApiResource) -> Cow<'_, str> {
        (&resource.plural).into()
    }

    fn metadata_api() -> bool {
        true
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}
