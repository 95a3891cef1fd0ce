//! The API server, through one small door: every read is a `Query`, and objects are JSON.

mod connect;
pub mod kind;

use futures_util::Stream;
use hyper::Request;
pub use kind::{Kind, Query};
use kube::{
    Api, Client,
    api::{DeleteParams, DynamicObject, ListParams, Patch, PatchParams, PostParams},
    runtime::watcher,
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

pub use self::connect::ConnectError;
use crate::text;

/// Our name as a field manager and as the source of Events.
pub const MANAGER: &str = "proxy-operator";

#[derive(Clone)]
pub struct Cluster {
    client: Client,
}

#[derive(Debug, thiserror::Error)]
#[error("cannot {action}: {cause}")]
pub struct ApiError {
    action: String,
    pub cause: String,
    /// The HTTP status, if the server answered.
    pub code: Option<u16>,
}

type Built = Result<Request<Vec<u8>>, kube::core::request::Error>;

impl Cluster {
    pub fn connect(config: &kube::Config) -> Result<Self, ConnectError> {
        Ok(Self { client: connect::client(config)? })
    }

    /// Fails with 404 where the cluster lacks the kind.
    pub async fn list<T: DeserializeOwned>(&self, query: &Query) -> Result<Vec<T>, ApiError> {
        #[derive(Deserialize)]
        struct List<T> {
            items: Vec<T>,
        }
        let params = ListParams {
            field_selector: query.fields.clone(),
            label_selector: query.labels.clone(),
            ..ListParams::default()
        };
        let list: List<T> = self.send("list", query, query.request().list(&params)).await?;
        Ok(list.items)
    }

    /// `None` where the cluster lacks the object, or its whole kind.
    pub async fn find<T: DeserializeOwned>(&self, query: &Query) -> Result<Option<T>, ApiError> {
        Ok(or_absent(self.list(query).await)?.and_then(|items| items.into_iter().next()))
    }

    pub async fn serves(&self, kind: &Kind) -> Result<bool, ApiError> {
        let request = Request::get(format!("/apis/{}", kind.api_version)).body(Vec::new());
        let request = request.map_err(kube::core::request::Error::BuildRequest);
        Ok(or_absent(self.send::<Value>("discover", &kind.all(), request).await)?.is_some())
    }

    pub fn watch(
        &self,
        query: &Query,
    ) -> impl Stream<Item = watcher::Result<watcher::Event<DynamicObject>>> + use<> {
        let (client, resource) = (self.client.clone(), query.kind.resource());
        let api = match &query.namespace {
            Some(namespace) => Api::namespaced_with(client, namespace, &resource),
            None => Api::all_with(client, &resource),
        };
        let config = watcher::Config {
            field_selector: query.fields.clone(),
            label_selector: query.labels.clone(),
            ..watcher::Config::default()
        };
        watcher(api, config)
    }

    pub async fn create(&self, at: &Query, object: &impl Serialize) -> Result<Value, ApiError> {
        let request = at.request().create(&PostParams::default(), json!(object).to_string().into());
        self.send("create", at, request).await
    }

    /// Fails with 409 if the object has changed since it was read.
    pub async fn update(&self, at: &Query, object: &impl Serialize) -> Result<Value, ApiError> {
        let body = json!(object).to_string().into();
        self.send("update", at, at.request().replace(&at.name, &PostParams::default(), body)).await
    }

    /// Server-side apply, which keeps the fields that others own.
    pub async fn apply(&self, at: &Query, object: &Value) -> Result<Value, ApiError> {
        let params = PatchParams::apply(MANAGER).force();
        self.send("apply", at, at.request().patch(&at.name, &params, &Patch::Apply(object))).await
    }

    /// Sets one part of an object outright, whoever owns its fields.
    pub async fn overwrite(&self, at: &Query, part: &str, value: &Value) -> Result<(), ApiError> {
        let params = PatchParams { field_manager: Some(MANAGER.into()), ..PatchParams::default() };
        let request = serde_json::from_value(json!([{"op": "add", "path": part, "value": value}]))
            .map_err(kube::core::request::Error::SerializeBody)
            .map(Patch::<()>::Json)
            .and_then(|patch| match part {
                "/status" => at.request().patch_subresource("status", &at.name, &params, &patch),
                _ => at.request().patch(&at.name, &params, &patch),
            });
        self.send::<Value>("patch", at, request).await.map(drop)
    }

    pub async fn delete(&self, at: &Query) -> Result<(), ApiError> {
        let request = at.request().delete(&at.name, &DeleteParams::background());
        or_absent(self.send::<Value>("delete", at, request).await).map(drop)
    }

    async fn send<T: DeserializeOwned>(
        &self,
        verb: &str,
        at: &Query,
        request: Built,
    ) -> Result<T, ApiError> {
        let result = match request {
            Ok(request) => connect::in_time(self.client.request(request)).await,
            Err(error) => Err(kube::Error::BuildRequest(error)),
        };
        result.map_err(|error| {
            let (cause, code) = match &error {
                kube::Error::Api(status) => (text::quoted(&status.message), Some(status.code)),
                other => (text::root_cause(other), None),
            };
            ApiError { action: format!("{verb} {at}"), cause, code }
        })
    }
}

/// Turns "not found" into `None`.
pub fn or_absent<T>(result: Result<T, ApiError>) -> Result<Option<T>, ApiError> {
    match result {
        Err(ApiError { code: Some(404), .. }) => Ok(None),
        other => other.map(Some),
    }
}

/// The elements of a JSON array, or none if it is anything else.
pub fn items(array: &Value) -> impl Iterator<Item = &Value> + Clone {
    array.as_array().into_iter().flatten()
}

/// A JSON string, or "" if it is anything else.
pub fn string(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
