//! `proxy-operator run`: serve health, win the lease, and reconcile until told to stop.

mod admin;
mod apply;
mod copier;
mod leader;
mod metrics;
mod monitor;
mod options;
mod owned;
mod probes;
mod reconcile;
mod report;
mod watches;

use std::{convert::Infallible, io, sync::Arc, time::Duration};

use cluster::Cluster;
use tokio::{
    signal::unix::{SignalKind, signal},
    sync::Notify,
    time::{Instant, sleep, timeout},
};
use tracing::{info, warn};

pub use self::options::RunOptions;
use self::{leader::Election, metrics::Metrics, reconcile::Reconciler};

/// Changes come in bursts, and one pass serves a whole burst.
const SETTLE_TIME: Duration = Duration::from_millis(50);

pub async fn run(cluster: Cluster, options: &RunOptions) -> io::Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let metrics = Arc::new(Metrics::new());
    tokio::spawn(admin::serve(admin::bind(options.metrics_address).await?, metrics.clone()));
    info!(version = env!("CARGO_PKG_VERSION"), namespace = options.namespace, "started");

    let mut election = Election::new(cluster.clone(), &options.namespace, metrics.clone());
    let campaign = async {
        loop {
            election.acquire().await;
            info!("leading");
            tokio::select! {
                () = election.keep() => warn!("lost the lease; agents serve on, and we stand by"),
                never = lead(&cluster, options, &metrics) => match never {},
            }
            metrics.step_down();
        }
    };
    tokio::select! {
        _ = campaign => {}
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    election.release().await;
    info!("stopped");
    Ok(())
}

/// Makes a pass after each change, and none at rest. Dropping it ends every task that it started.
async fn lead(cluster: &Cluster, options: &RunOptions, metrics: &Metrics) -> Infallible {
    let changed = Arc::new(Notify::new());
    let mut reconciler = Reconciler::new(cluster, options, metrics, &changed);
    let mut backoff = cluster::BACKOFF;
    loop {
        sleep(SETTLE_TIME).await;
        let started = Instant::now();
        let result = reconciler.pass().await;
        metrics.count_pass(result.is_ok(), started.elapsed());
        let longest_wait = match result {
            Ok(revisit) => {
                backoff.reset();
                revisit.unwrap_or(Duration::MAX)
            }
            Err(error) => {
                let delay =
                    backoff.next_delay().min(reconciler.grace_left().unwrap_or(Duration::MAX));
                warn!(retry_in = ?delay, "{error}");
                delay
            }
        };
        let _ = timeout(longest_wait, changed.notified()).await;
    }
}
