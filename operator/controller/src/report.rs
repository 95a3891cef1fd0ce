//! Announces each change of the status in the log and as an Event.

use cluster::Cluster;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::{
    Resource,
    runtime::events::{Event, EventType},
};
use model::{ConditionType, ProxyObject, Status, Truth, api::AccountStatus};
use tracing::{info, warn};

/// The API server's limit on an Event's note, in bytes.
const MAX_NOTE: usize = 1024;

pub async fn announce(cluster: &Cluster, proxy: &ProxyObject, new: &Status) {
    let old = &proxy.status;
    let is_news = |new: &&Condition| {
        let is_same = |old: &Condition| {
            (&old.type_, &old.status, &old.reason) == (&new.type_, &new.status, &new.reason)
        };
        !old.conditions.iter().any(is_same)
    };
    let transitions = new.conditions.iter().filter(is_news).map(transition);
    let accounts = new.accounts().filter_map(|account| account_change(old, account));
    for mut event in accounts.chain(root_change(old, new)).chain(transitions) {
        let note = event.note.get_or_insert_default();
        info!(reason = event.reason, "{note}");
        note.truncate(note.floor_char_boundary(MAX_NOTE));
        // An Event is a courtesy: the status already has the news.
        if let Err(error) = cluster.publish(&event, &proxy.object_ref(&())).await {
            warn!("{error}");
        }
    }
}

fn transition(condition: &Condition) -> Event {
    let Condition { type_, status, reason, message, .. } = condition;
    let is_bad_news = match type_.parse() {
        Ok(ConditionType::Degraded) => status.parse() == Ok(Truth::True),
        // Degraded already warns of whatever is wrong with these.
        Ok(ConditionType::Ready | ConditionType::Progressing) => false,
        _ => status.parse() == Ok(Truth::False),
    };
    Event {
        type_: if is_bad_news { EventType::Warning } else { EventType::Normal },
        reason: reason.clone(),
        note: Some(format!("{type_}={status}: {message}")),
        action: type_.clone(),
        secondary: None,
    }
}

fn account_change(old: &Status, new: &AccountStatus) -> Option<Event> {
    let issuer = new.issuer.as_ref()?;
    let before = old.accounts().find(|account| account.issuer == new.issuer);
    let (reason, note) =
        match (before.and_then(|old| old.thumbprint.as_ref()), new.thumbprint.as_ref()?) {
            (None, new) => ("AccountLearned", format!("Issuer {issuer} uses ACME account {new}.")),
            (Some(old), new) if old == new => return None,
            (Some(old), new) => (
                "AccountChanged",
                format!("Issuer {issuer} has a new key: its ACME account was {old}, and is {new}."),
            ),
        };
    let (reason, action) = (reason.to_owned(), "Account".to_owned());
    Some(Event { type_: EventType::Normal, reason, note: Some(note), action, secondary: None })
}

fn root_change(old: &Status, new: &Status) -> Option<Event> {
    let [old, new] =
        [&old.certificate_root.as_ref()?.issuer, &new.certificate_root.as_ref()?.issuer];
    let note = format!(
        "The root of the API's certificate was {old}, and is {new}. A client that lacks it is \
         locked out until it runs `proxy-operator certificate trust`."
    );
    let (reason, action) = ("RootChanged".to_owned(), "Certificate".to_owned());
    let event =
        Event { type_: EventType::Warning, reason, note: Some(note), action, secondary: None };
    (old != new).then_some(event)
}
