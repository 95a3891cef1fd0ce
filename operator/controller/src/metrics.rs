//! The operator's metrics. Every label is an enum's name, or a parsed address or host name.

use std::{net::IpAddr, time::Duration};

use model::{Handshake, Status, Truth, Verdict};
use prometheus_client::{
    encoding::text::encode,
    metrics::{
        counter::Counter,
        family::Family,
        gauge::Gauge,
        histogram::{Histogram, exponential_buckets},
        info::Info,
    },
    registry::{Registry, Unit},
};

type Labels<const N: usize> = [(&'static str, String); N];

pub struct Metrics {
    registry: Registry,
    pub ready: Gauge,
    pub leader: Gauge,
    pub migration_pending: Gauge,
    passes: Family<Labels<1>, Counter>,
    pass_duration: Histogram,
    conditions: Family<Labels<3>, Gauge>,
    path_verified: Family<Labels<1>, Gauge>,
    expiry: Family<Labels<1>, Gauge>,
    root_change: Gauge,
}

impl Metrics {
    pub fn new() -> Self {
        let mut metrics = Self {
            registry: Registry::with_prefix("http01_proxy_operator"),
            ready: Gauge::default(),
            leader: Gauge::default(),
            migration_pending: Gauge::default(),
            passes: Family::default(),
            pass_duration: Histogram::new(exponential_buckets(0.01, 4.0, 6)),
            conditions: Family::default(),
            path_verified: Family::default(),
            expiry: Family::default(),
            root_change: Gauge::default(),
        };
        let Self { ref ready, ref leader, ref passes, ref conditions, ref expiry, .. } = metrics;
        let (registry, path_verified) = (&mut metrics.registry, &metrics.path_verified);
        let version = Info::new([("version", env!("CARGO_PKG_VERSION"))]);
        registry.register("build", "The operator's version", version);
        registry.register("ready", "Whether the API answers about the lease", ready.clone());
        registry.register("leader", "Whether this replica holds the lease", leader.clone());
        let help = "Whether the agents wait for `proxy-operator migrate`";
        registry.register("migration_pending", help, metrics.migration_pending.clone());
        registry.register("reconciles", "Passes, by result", passes.clone());
        let (name, help) = ("reconcile_duration", "How long a pass takes");
        registry.register_with_unit(name, help, Unit::Seconds, metrics.pass_duration.clone());
        registry.register("condition", "The HTTP01Proxy's conditions", conditions.clone());
        registry.register("path_verified", "Whether a challenge passes", path_verified.clone());
        let (name, help) =
            ("certificate_expiry", "When the API's certificate ends, as a Unix time");
        registry.register_with_unit(name, help, Unit::Seconds, expiry.clone());
        let (name, help) =
            ("certificate_root_change", "When its root changed, as a Unix time, or 0");
        registry.register_with_unit(name, help, Unit::Seconds, metrics.root_change.clone());
        metrics
    }

    pub fn count_pass(&self, succeeded: bool, took: Duration) {
        let result = if succeeded { "success" } else { "error" };
        self.passes.get_or_create(&[("result", result.to_owned())]).inc();
        self.pass_duration.observe(took.as_secs_f64());
    }

    pub fn show_status(&self, status: &Status) {
        let changed = status.certificate_root.as_ref().and_then(|root| root.change_time.as_ref());
        self.root_change.set(changed.map_or(0, |time| time.0.as_second()));
        self.conditions.clear();
        for condition in &status.conditions {
            let labels = [
                ("type", condition.type_.clone()),
                ("status", condition.status.clone()),
                ("reason", condition.reason.clone()),
            ];
            self.conditions.get_or_create(&labels).set(1);
        }
    }

    /// A VIP that was not checked has no series.
    pub fn show_path(&self, verdicts: &[(IpAddr, Verdict)]) {
        self.path_verified.clear();
        for (vip, verdict) in
            verdicts.iter().filter(|(_, verdict)| verdict.truth() != Truth::Unknown)
        {
            let series = self.path_verified.get_or_create(&[("vip", vip.to_string())]);
            series.set((verdict.truth() == Truth::True).into());
        }
    }

    /// A host whose handshake failed has no series.
    pub fn show_certificates(&self, handshakes: &[Handshake]) {
        self.expiry.clear();
        for Handshake { host, result } in handshakes {
            let Ok(chain) = result else { continue };
            self.expiry.get_or_create(&[("host", host.clone())]).set(chain.not_after().as_second());
        }
    }

    /// Only the leader reports the object's state.
    pub fn step_down(&self) {
        self.leader.set(0);
        self.migration_pending.set(0);
        self.show_status(&Status::default());
        self.show_path(&[]);
        self.show_certificates(&[]);
    }

    pub fn render(&self) -> String {
        let mut text = String::new();
        // Writing to a String cannot fail.
        let _ = encode(&mut text, &self.registry);
        text
    }
}
