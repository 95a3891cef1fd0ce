//! The status, laid out for a person.

use std::{collections::BTreeMap, fmt};

use proxy_common::status::Status;

pub struct Text<'a>(pub &'a Status);

impl fmt::Display for Text<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut row = |label: &str, value: String| writeln!(f, "{label:<13}{value}");
        let Self(status) = self;
        let Status { data_path, ingress, counters, flood_guard: guard, .. } = status;

        let state = status
            .missing
            .as_ref()
            .map_or("ready".to_owned(), |missing| format!("not ready: {missing}"));
        row("Agent", format!("{}, {state}, on port {}", status.version, status.port))?;
        row("Hosts", status.hosts.join(", "))?;
        for vip in &data_path.vips {
            let place = if vip.held {
                format!("held on {}", vip.interfaces.join(", "))
            } else {
                "not on this node".to_owned()
            };
            row("API VIP", format!("{}, {place}", vip.address))?;
        }
        match &status.account {
            Some(account) => row("Account", format!("{account}, so nothing is forwarded"))?,
            None => {
                let vips = list(ingress.vips.iter().map(ToString::to_string));
                row("Ingress", format!("{vips}, port {}", ingress.port))?;
                row("Allowed", status.allowed_accounts.join(", "))?;
            }
        }
        if let Some(error) = &ingress.error {
            row("", format!("the last request failed: {error}"))?;
        }
        if let Some(hint) = &ingress.hint {
            row("Warning", hint.clone())?;
        }

        let hooks = &data_path.hooks;
        let lookup = hooks.sk_lookup.then(|| "sk_lookup".to_owned());
        let tc = hooks.tc.iter().map(|interface| format!("tc on {interface}"));
        let xdp = hooks.xdp.iter().map(|xdp| match &xdp.error {
            None => format!("XDP on {}", xdp.interface),
            Some(error) => format!("no XDP on {} ({error})", xdp.interface),
        });
        row("Hooks", list(lookup.into_iter().chain(tc).chain(xdp)))?;
        let budgets = format!(
            "{}/s with bursts of {} from one source, {}/s with bursts of {} in all",
            guard.source_rate, guard.source_burst, guard.total_rate, guard.total_burst
        );
        row("Flood guard", if guard.on { budgets } else { "off".to_owned() })?;
        for gap in &data_path.unguarded {
            row("Unguarded", gap.clone())?;
        }
        for warning in &data_path.warnings {
            row("Warning", warning.clone())?;
        }

        row("Connections", status.connections.to_string())?;
        row("Packets", counted(&counters.packets))?;
        row("Conntrack", format!("{} entries swept", counters.swept_conntrack_entries))?;
        row("Challenges", counted(&counters.challenges))?;
        row("Refusals", counted(&counters.refusals))?;
        row("Path checks", counted(&counters.path_checks))?;
        if counters.dropped_log_lines.values().any(|&count| count > 0) {
            row("Not logged", counted(&counters.dropped_log_lines))?;
        }
        for one in &status.recent_challenges {
            let result = one
                .error
                .clone()
                .or_else(|| one.status.map(|status| status.to_string()))
                .unwrap_or_default();
            row(
                "Recent",
                format!("{} {} {} {} {result}", one.time, one.client, one.host, one.token),
            )?;
        }
        Ok(())
    }
}

fn counted(counts: &BTreeMap<String, u64>) -> String {
    list(
        counts
            .iter()
            .filter(|(_, count)| **count > 0)
            .map(|(name, count)| format!("{name} {count}")),
    )
}

fn list(items: impl Iterator<Item = String>) -> String {
    items.reduce(|list, item| format!("{list}, {item}")).unwrap_or_else(|| "none".to_owned())
}
