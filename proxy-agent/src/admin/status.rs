//! Gathers the document at `/status` from the agent's parts.

use proxy_common::status::{Counters, Ingress, RecentChallenge, Status};

use super::Agent;
use crate::proxy::Outcome;

impl Agent {
    pub fn status(&self) -> Status {
        let (settings, tally, missing) =
            (&self.settings, self.proxy.tally.borrow(), self.data_path.missing());
        let recent = tally.recent.iter().map(|forwarded| RecentChallenge {
            time: humantime::format_rfc3339_seconds(forwarded.at).to_string(),
            client: forwarded.client,
            host: forwarded.challenge.host().to_owned(),
            token: forwarded.challenge.token().to_owned(),
            result: <&str>::from(Outcome::of(forwarded.result)).to_owned(),
            status: forwarded.result.ok().map(|status| status.as_u16()),
            error: forwarded.result.err().map(|failure| failure.to_string()),
        });
        Status {
            version: env!("CARGO_PKG_VERSION").to_owned(),
            ready: missing.is_none(),
            missing,
            port: self.port,
            hosts: settings.hosts.iter().map(ToString::to_string).collect(),
            account: settings.account.as_ref().map(ToString::to_string),
            steering: settings.steering,
            flood_guard: settings.guard,
            landlock: self.landlock,
            data_path: self.data_path.report(),
            ingress: Ingress {
                vips: settings.ingress_vips.clone(),
                port: settings.ingress_port,
                error: tally.ingress_failure.map(|failure| failure.to_string()),
                hint: None,
            },
            connections: self.proxy.open_connections(),
            counters: Counters {
                packets: self.data_path.counters(),
                challenges: tally.challenges(),
                refusals: tally.refusals(),
                path_checks: tally.path_checks(),
                dropped_log_lines: Default::default(),
            },
            recent_challenges: recent.collect(),
        }
    }
}
