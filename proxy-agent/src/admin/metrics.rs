//! The status as Prometheus metrics. No label's value comes from a request.

use std::{collections::BTreeMap, fmt};

use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, NoLabelSet, text},
    metrics::MetricType,
    registry::Registry,
};
use strum::VariantArray;

use super::Agent;
use crate::datapath::WarningKind;

pub const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

type Sample = (Vec<(&'static str, String)>, u64);

#[derive(Debug)]
struct Family(&'static str, MetricType, &'static str, Vec<Sample>);

pub fn render(agent: &Agent) -> String {
    use MetricType::{Counter, Gauge};
    let warnings = agent.data_path.warnings();
    let status = agent.status_with(&warnings);
    let counters = &status.counters;
    let by = |label, counts: &BTreeMap<String, u64>| {
        counts.iter().map(|(name, count)| (vec![(label, name.clone())], *count)).collect::<Vec<_>>()
    };
    let drops = counters.packets.iter().filter_map(|(name, count)| {
        let (hook, budget) = name.split_once("_dropped_")?;
        Some((vec![("hook", hook.to_owned()), ("budget", budget.to_owned())], *count))
    });
    let held = status
        .data_path
        .vips
        .iter()
        .map(|vip| (vec![("vip", vip.address.to_string())], vip.held.into()));
    let warned = WarningKind::VARIANTS.iter().map(|&kind| {
        let count = warnings.iter().filter(|warning| warning.kind == kind).count();
        (vec![("kind", <&str>::from(kind).to_owned())], count as u64)
    });

    let mut registry = Registry::with_prefix("http01_proxy");
    for family in [
        Family(
            "build_info",
            Gauge,
            "The agent's version.",
            vec![(vec![("version", status.version.clone())], 1)],
        ),
        Family("ready", Gauge, "Whether the agent is ready.", vec![(vec![], status.ready.into())]),
        Family("vip_held", Gauge, "Whether this node holds the API VIP.", held.collect()),
        Family(
            "warnings",
            Gauge,
            "Entries under warnings and unguarded in the status.",
            warned.collect(),
        ),
        Family(
            "data_path_answering",
            Gauge,
            "Whether challenges past the guard's budgets are answered by tc or XDP.",
            vec![(vec![], agent.data_path.is_answering().into())],
        ),
        Family(
            "connections",
            Gauge,
            "Open client connections.",
            vec![(vec![], status.connections as u64)],
        ),
        Family(
            "packets",
            Counter,
            "Packets for port 80 of an API VIP.",
            by("outcome", &counters.packets),
        ),
        Family("guard_drops", Counter, "Packets that the flood guard dropped.", drops.collect()),
        Family(
            "swept_conntrack_entries",
            Counter,
            "Conntrack entries for port 80 of an API VIP that the sweeper deleted.",
            vec![(vec![], counters.swept_conntrack_entries)],
        ),
        Family(
            "challenges",
            Counter,
            "Challenges, forwarded or answered for the account.",
            by("result", &counters.challenges),
        ),
        Family(
            "refusals",
            Counter,
            "Requests and connections that were refused.",
            by("reason", &counters.refusals),
        ),
        Family(
            "path_checks",
            Counter,
            "Requests for the reserved token.",
            by("result", &counters.path_checks),
        ),
        Family(
            "dropped_log_lines",
            Counter,
            "Log lines that were never written.",
            by("reason", &counters.dropped_log_lines),
        ),
    ] {
        registry.register_collector(Box::new(family));
    }
    let mut page = String::new();
    text::encode(&mut page, &registry).expect("a string takes any text");
    page
}

impl Collector for Family {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let Self(name, kind, help, samples) = self;
        let mut family = encoder.encode_descriptor(name, help, None, *kind)?;
        for (labels, value) in samples {
            match kind {
                MetricType::Counter if labels.is_empty() => {
                    family.encode_counter::<NoLabelSet, _, u64>(value, None)?
                }
                MetricType::Counter => family
                    .encode_family(labels)?
                    .encode_counter::<NoLabelSet, _, u64>(value, None)?,
                _ if labels.is_empty() => family.encode_gauge(value)?,
                _ => family.encode_family(labels)?.encode_gauge(value)?,
            }
        }
        Ok(())
    }
}
