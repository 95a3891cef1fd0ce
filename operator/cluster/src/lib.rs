//! The API server, and probes of the network. Only this crate holds a client, and every call that
//! it makes has a deadline.

mod connect;
pub mod observe;
pub mod probe;
mod query;
mod verifier;
pub mod watch;
mod write;

use std::{fmt::Display, time::Duration};

use kube::{
    Api, Client, Resource,
    api::{ApiResource, ListParams},
    core::{ListMeta, Request},
};
use model::{ApiError, Seen, root_cause, sanitized};
use proxy_common::backoff::Backoff;
use serde::Deserialize;

pub use self::{
    connect::{ConnectError, dial},
    query::{Object, Query, Selection},
    write::as_our_manager,
};

/// How many objects of a list are in memory before the unwanted ones are dropped.
const PAGE_SIZE: u32 = 250;
/// The delays between retries of a request that keeps failing.
pub const BACKOFF: Backoff = Backoff::new(Duration::from_millis(250), Duration::from_secs(30));

#[derive(Clone)]
pub struct Cluster {
    client: Client,
}

/// kube's own list demands `items`, which Kubernetes 1.30 leaves out of some empty lists.
#[derive(Deserialize)]
struct Page<K> {
    #[serde(default)]
    metadata: ListMeta,
    items: Option<Vec<K>>,
}

impl Cluster {
    pub fn connect(config: &kube::Config) -> Result<Self, ConnectError> {
        Ok(Self { client: connect::client(config)? })
    }

    pub async fn find<K: Object>(&self, query: &Query<K>) -> Seen<K> {
        self.list(query).await.first()
    }

    /// For an object that must exist.
    pub async fn get<K: Object>(&self, query: &Query<K>) -> Result<K, ApiError> {
        call("get", query, self.api(query).get(&query.selection.name)).await
    }

    pub async fn list<K: Object>(&self, query: &Query<K>) -> Seen<Vec<K>> {
        self.list_where(query, &|_| true).await
    }

    /// Reads a page at a time and keeps only the matches, so a long list needs little memory.
    pub async fn list_where<K: Object>(
        &self,
        query: &Query<K>,
        keep: &dyn Fn(&K) -> bool,
    ) -> Seen<Vec<K>> {
        let (api, selection) = (self.api(query), &query.selection);
        let mut params = ListParams {
            field_selector: selection.fields.clone(),
            label_selector: selection.labels.clone(),
            limit: Some(PAGE_SIZE),
            ..ListParams::default()
        };
        let mut kept = Vec::new();
        loop {
            let page = match call("list", query, self.page(&api, &params)).await {
                Ok(page) => page,
                Err(error) => return self.classify(error, &selection.resource).await,
            };
            kept.extend(page.items.into_iter().flatten().filter(keep));
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                return Seen::Found(kept);
            }
        }
    }

    async fn page<K: Object>(&self, api: &Api<K>, params: &ListParams) -> kube::Result<Page<K>> {
        let path = Request::new(api.resource_url());
        let request =
            if K::metadata_api() { path.list_metadata(params) } else { path.list(params) };
        self.client.request(request.map_err(kube::Error::BuildRequest)?).await
    }

    /// Whether the cluster has a kind. Every authenticated user may ask.
    pub async fn serves<K: Resource<DynamicType = ()>>(&self) -> Seen<()> {
        self.discover(&ApiResource::erase::<K>(&())).await
    }

    async fn discover(&self, resource: &ApiResource) -> Seen<()> {
        if resource.group.is_empty() {
            return Seen::Found(());
        }
        let request = self.client.list_api_group_resources(&resource.api_version);
        match call("discover", &resource.plural, request).await {
            Ok(group) if group.resources.iter().any(|served| served.name == resource.plural) => {
                Seen::Found(())
            }
            Ok(_) | Err(ApiError { code: Some(404), .. }) => Seen::KindNotServed,
            Err(error @ ApiError { code: Some(403), .. }) => Seen::Forbidden(error),
            Err(error) => Seen::Failed(error),
        }
    }

    async fn classify<T>(&self, error: ApiError, resource: &ApiResource) -> Seen<T> {
        match error.code {
            Some(404) => Seen::KindNotServed,
            // The server checks rights first, which makes a missing kind look forbidden.
            Some(403) => match self.discover(resource).await {
                Seen::KindNotServed => Seen::KindNotServed,
                _ => Seen::Forbidden(error),
            },
            _ => Seen::Failed(error),
        }
    }

    fn api<K: Resource>(&self, query: &Query<K>) -> Api<K> {
        query.api(self.client.clone())
    }
}

/// Awaits one request until its deadline, and names the action in its error.
async fn call<T>(
    verb: &str,
    object: impl Display,
    request: impl Future<Output = kube::Result<T>>,
) -> Result<T, ApiError> {
    // Boxing keeps the futures of callers, which make many requests in turn, small.
    connect::in_time(Box::pin(request)).await.map_err(|error| {
        let (cause, code) = match &error {
            kube::Error::Api(status) => (sanitized(&status.message), Some(status.code)),
            other => (sanitized(&root_cause(other)), None),
        };
        ApiError { action: format!("{verb} {object}"), cause, code }
    })
}
