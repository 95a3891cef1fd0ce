//! Wakes the controller whenever something that it reads has changed.

use std::sync::Arc;

use cluster::{Cluster, Selection, observe, watch::Watch};
use kube::runtime::watcher::Event;
use tokio::{sync::Notify, task::JoinSet};

/// Dropping it ends the watches.
pub struct Watches {
    cluster: Cluster,
    changed: Arc<Notify>,
    _fixed: JoinSet<()>,
    named: (Vec<Selection>, JoinSet<()>),
}

impl Watches {
    pub fn start(cluster: &Cluster, namespace: &str, changed: &Arc<Notify>) -> Self {
        let inputs = observe::inputs(namespace).into_iter();
        let _fixed = inputs.map(|input| wake(cluster.clone(), input, changed.clone())).collect();
        Self {
            cluster: cluster.clone(),
            changed: changed.clone(),
            _fixed,
            named: Default::default(),
        }
    }

    /// Watches these besides the fixed inputs, in place of those from before.
    pub fn follow(&mut self, inputs: Vec<Selection>) {
        if self.named.0 != inputs {
            let watch = |input| wake(self.cluster.clone(), input, self.changed.clone());
            self.named = (inputs.clone(), inputs.into_iter().map(watch).collect());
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
