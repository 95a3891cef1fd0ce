//! The project's targets, judged from a run's medians. One whose part did not run is left out.

use std::fmt;

use serde::Serialize;

use super::{
    bystanders::{ADDED, ATTACHED, BULK, EGRESS, TC},
    contender::{AGENT, PEERS},
    crowd::{self, CROWDS},
    drops::{DROP, GUARDS},
    footprint::{CLUSTERS, IDLE, IMAGE, OPERATOR_IDLE, SIZE, WAKE_UPS},
    forged::{ANSWER, ANSWERERS, FORGED, entries, passed},
    node::CHURN,
    requests::{ANSWERED_CPU, FORWARDED_CPU},
    results::{Results, figure},
    sweep::SWEEP,
};

#[derive(Serialize)]
pub struct Target {
    target: &'static str,
    measured: f64,
    met: bool,
}

pub fn judge(results: &Results) -> Vec<Target> {
    let median = |measure: &str, subject| Some(results.subject(measure, subject)?.median);
    let ratio = |measure, over, under| {
        Some(results.subject(measure, over)?.ratio_to(results.subject(measure, under)?))
    };
    let lead =
        |measure| Some(ratio(measure, PEERS[0], AGENT)?.min(ratio(measure, PEERS[1], AGENT)?));
    let at_least = |target, bound, measured: Option<f64>| {
        measured.map(|measured| Target { target, measured, met: measured >= bound })
    };
    let at_most = |target, bound, measured: Option<f64>| {
        measured.map(|measured| Target { target, measured, met: measured <= bound })
    };
    let tc =
        [TC[0], TC[1], EGRESS].into_iter().filter_map(|way| median(ADDED, way)).reduce(f64::max);
    let noise = results.subject(BULK, ATTACHED[0]).map_or(1.0, |bare| bare.least / bare.median);
    let loads = [FORGED, CROWDS[0].0, CROWDS[1].0];
    let of_agent = |measure: fn(&str) -> String| {
        loads.into_iter().filter_map(move |load| median(&measure(load), AGENT))
    };
    let targets = [
        at_least(
            "forwarding: at least the better peer's requests per CPU second",
            1.0,
            lead(FORWARDED_CPU),
        ),
        at_least("account mode: at least the better peer's", 1.0, lead(ANSWERED_CPU)),
        at_least(
            "a crowd: at least 2× the better peer's answers per CPU second",
            2.0,
            lead(crowd::ANSWER),
        ),
        at_most("a busy node: at most 5% of a core", 5.0, median(CHURN, AGENT)),
        at_most("sweeping a large table: at most 2% of a core", 2.0, median(SWEEP, AGENT)),
        at_most("idle agent with its sweeper: at most 5 MB", 5.0, median(IDLE, AGENT)),
        at_most("idle agent: at most 12 wake-ups a minute", 12.0, median(WAKE_UPS, AGENT)),
        at_most("idle operator: at most 15 MB", 15.0, median(OPERATOR_IDLE, CLUSTERS[0])),
        at_most(
            "idle operator: at most 1.05× that in a crowded cluster",
            1.05,
            ratio(OPERATOR_IDLE, CLUSTERS[1], CLUSTERS[0]),
        ),
        at_most("tc: at most 10 ns for a packet that is not ours", 10.0, tc),
        at_least(
            "throughput with tc: within the range of nothing attached",
            noise,
            ratio(BULK, ATTACHED[1], ATTACHED[0]),
        ),
        at_most("a drop by XDP costs less than one by tc", 1.0, ratio(DROP, GUARDS[0], GUARDS[1])),
        at_most(
            "a drop by tc costs less than one by nftables",
            1.0,
            ratio(DROP, GUARDS[1], GUARDS[2]),
        ),
        at_least(
            "under each flood and crowd: all 50 validations pass",
            50.0,
            of_agent(passed).reduce(f64::min),
        ),
        at_most(
            "under each flood and crowd: at most 8,000 conntrack entries",
            8000.0,
            of_agent(entries).reduce(f64::max),
        ),
        at_most(
            "a cookie from tc costs at most 0.5× the kernel's answer behind a REDIRECT",
            0.5,
            ratio(ANSWER, ANSWERERS[0], ANSWERERS[1]),
        ),
        at_most("image: at most 20 MB", 20.0, median(SIZE, IMAGE)),
    ];
    targets.into_iter().flatten().collect()
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{:<7}{:>6}  {}",
            if self.met { "met" } else { "MISSED" },
            figure(self.measured),
            self.target
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lead_is_over_the_better_peer() {
        for (haproxy, met) in [(95.0, false), (105.0, true)] {
            let mut results = Results::default();
            for (subject, cpu) in [(AGENT, 100.0), (PEERS[0], 200.0), (PEERS[1], haproxy)] {
                results.add(FORWARDED_CPU, subject, cpu);
            }
            assert_eq!(judge(&results).iter().map(|target| target.met).collect::<Vec<_>>(), [met]);
        }
    }
}
