//! `proxy-operator run`: serve health, win the lease, and reconcile until told to stop.

mod admin;
mod apply;
mod leader;
mod metrics;
mod monitor;
mod reconcile;
mod report;
mod status;
mod watch;

use std::{convert::Infallible, io, sync::Arc, time::Duration};

use tokio::{
    signal::unix::{SignalKind, signal},
    sync::Notify,
    time::{Instant, sleep, timeout},
};
use tracing::{info, warn};

use self::{leader::Lease, metrics::Metrics, reconcile::Reconciler};
use crate::{cli::RunOptions, cluster::Cluster};

/// Changes come in bursts, and one pass serves a whole burst.
const SETTLE: Duration = Duration::from_millis(50);

pub async fn run(cluster: Cluster, group: &str, options: &RunOptions) -> io::Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let metrics = Arc::new(Metrics::new());
    tokio::spawn(admin::serve(admin::bind(options.metrics_address).await?, metrics.clone()));
    info!(version = env!("CARGO_PKG_VERSION"), namespace = options.namespace, group, "started");

    let mut lease = Lease::new(cluster.clone(), &options.namespace, metrics.clone());
    let campaign = async {
        loop {
            lease.acquire().await;
            info!("leading");
            tokio::select! {
                () = lease.keep() => warn!("lost the lease; agents serve on, and we stand by"),
                never = lead(&cluster, group, options, &metrics) => match never {},
            }
            metrics.step_down();
        }
    };
    tokio::select! {
        _ = campaign => {}
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    lease.release().await;
    info!("stopped");
    Ok(())
}

/// Makes a pass after each change, and none at rest. Dropping it ends every task that it started.
async fn lead(
    cluster: &Cluster,
    group: &str,
    options: &RunOptions,
    metrics: &Arc<Metrics>,
) -> Infallible {
    let changed = Arc::new(Notify::new());
    let mut reconciler = Reconciler::new(cluster, group, options, metrics, &changed);
    let _watches = watch::all(cluster, reconciler.inputs(), &changed);
    let mut backoff = Backoff::default();
    loop {
        sleep(SETTLE).await;
        let started = Instant::now();
        let result = reconciler.pass().await;
        metrics.count_pass(result.is_ok(), started.elapsed());
        let patience = match result {
            Ok(revisit) => {
                backoff = Backoff::default();
                revisit.unwrap_or(Duration::MAX)
            }
            Err(error) => {
                let delay = backoff.next();
                warn!(retry_in = ?delay, "{error}");
                delay
            }
        };
        let _ = timeout(patience, changed.notified()).await;
    }
}

/// Delays that double from a quarter of a second to half a minute.
#[derive(Default)]
struct Backoff(Duration);

impl Backoff {
    fn next(&mut self) -> Duration {
        self.0 = (self.0 * 2).clamp(Duration::from_millis(250), Duration::from_secs(30));
        self.0
    }
}
