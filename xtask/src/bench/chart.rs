//! The README's chart: six panels of bars, each from zero.

use super::{
    contender::PROXIES,
    crowd::{self, CROWDS},
    footprint::IDLE,
    forged::{FORGED, entries},
    requests::{ANSWERED_CPU, FORWARDED_CPU},
    results::{Measure, Results, figure},
};

const LONGEST_BAR: f64 = 220.0;

pub fn draw(results: &Results) -> String {
    let panels = [
        (FORWARDED_CPU, "CPU per challenge, forwarded (µs)"),
        (ANSWERED_CPU, "CPU per challenge, account mode (µs)"),
        (IDLE, "Memory when idle (MB)"),
        (crowd::ANSWER, "CPU per answer to a crowd, both ends (µs)"),
        (&entries(FORGED), "Conntrack entries under a forged flood"),
        (&entries(CROWDS[1].0), "Conntrack entries beside a crowd"),
    ];
    let panels = panels.iter().zip(0..).filter_map(|((measure, title), n)| {
        let (x, y, bars) = (20 + n % 2 * 390, 30 + n / 2 * 120, bars(results.measure(measure)?));
        Some(format!("<g transform='translate({x} {y})'>\n<text font-weight='bold'>{title}</text>\n{bars}</g>\n"))
    });
    format!(
        "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 790 390' font-family='sans-serif' font-size='13' fill='#1f2328'>\n\
         <rect width='790' height='390' rx='6' fill='white'/>\n{}\
         <text x='20' y='376' fill='#59636e'>Medians. Shorter is better.</text>\n</svg>\n",
        panels.collect::<String>()
    )
}

fn bars(measure: &Measure) -> String {
    let proxies =
        measure.subjects.iter().filter(|subject| PROXIES.contains(&subject.name.as_str()));
    let longest = proxies.clone().map(|subject| subject.median).fold(0.0, f64::max);
    let bars = proxies.zip(0..).map(|(subject, n)| {
        let (y, length) = (26 + n * 24, subject.median / longest * LONGEST_BAR);
        let colour = if n == 0 { "#0969da" } else { "#afb8c1" };
        format!(
            "<text y='{y}'>{}</text><rect x='90' y='{}' width='{length:.1}' height='17' fill='{colour}'/>\
             <text x='{:.1}' y='{y}'>{}</text>\n",
            subject.name,
            y - 13,
            96.0 + length,
            figure(subject.median)
        )
    });
    bars.collect()
}
