//! Wakes the controller whenever something that it reads has changed.

use std::sync::Arc;

use cluster::{Cluster, Selection, observe, watch::Watch};
use kube::runtime::watcher::Event;
use model::IssuerName;
use tokio::{sync::Notify, task::JoinSet};

/// Dropping it ends the watches.
pub struct Watches {
    cluster: Cluster,
    changed: Arc<Notify>,
    _fixed: JoinSet<()>,
    challenges: Option<(IssuerName, JoinSet<()>)>,
}

impl Watches {
    pub fn start(cluster: &Cluster, group: &str, namespace: &str, changed: &Arc<Notify>) -> Self {
        let inputs = observe::inputs(group, namespace).into_iter();
        let _fixed = inputs.map(|it| wake(cluster.clone(), it, changed.clone())).collect();
        Self { cluster: cluster.clone(), changed: changed.clone(), _fixed, challenges: None }
    }

    /// Watches the Challenges in this Issuer's namespace, and those of no other.
    pub fn follow(&mut self, issuer: Option<IssuerName>) {
        if self.challenges.as_ref().map(|(current, _)| current) != issuer.as_ref() {
            self.challenges = issuer.map(|issuer| {
                let selection = observe::challenges(&issuer).selection;
                let task = wake(self.cluster.clone(), selection, self.changed.clone());
                (issuer, JoinSet::from_iter([task]))
            });
        }
    }
}

async fn wake(cluster: Cluster, selection: Selection, changed: Arc<Notify>) {
    let mut watch = Watch::new(&cluster, selection);
    loop {
        // A new list wakes the controller once, at its end.
        if !matches!(watch.next().await, Some(Event::Init | Event::InitApply(_))) {
            changed.notify_one();
        }
    }
}
