//! Gathers the document at `/status` from the agent's parts.

use std::rc::Rc;

use proxy_common::{
    settings::Settings,
    status::{Counters, Ingress, Status},
};

use crate::{
    cli::Admin,
    datapath::{DataPath, Warning},
    logging,
    proxy::Server,
};

/// The parts that the status is read from.
pub struct Agent {
    pub settings: Rc<Settings>,
    pub admin: Admin,
    pub port: u16,
    pub landlock: bool,
    pub data_path: Rc<DataPath>,
    pub server: Rc<Server>,
}

impl Agent {
    pub fn status(&self) -> Status {
        self.status_with(&self.data_path.warnings())
    }

    pub fn status_with(&self, warnings: &[Warning]) -> Status {
        let (settings, missing) = (&self.settings, self.data_path.missing());
        let tally = self.server.responder.tally.borrow();
        Status {
            version: env!("CARGO_PKG_VERSION").to_owned(),
            ready: missing.is_none(),
            missing,
            port: self.port,
            hosts: settings.hosts.iter().map(ToString::to_string).collect(),
            account: settings.account.as_ref().map(ToString::to_string),
            allowed_accounts: settings.allowed_accounts.iter().map(ToString::to_string).collect(),
            steering: settings.steering,
            flood_guard: settings.guard,
            landlock: self.landlock,
            data_path: self.data_path.report(warnings),
            ingress: Ingress {
                vips: settings.ingress_vips.clone(),
                port: settings.ingress_port,
                error: tally.ingress_failure.map(|failure| failure.to_string()),
                hint: tally.ingress_hint.map(|hint| hint.explanation().to_owned()),
            },
            connections: self.server.open_connections(),
            counters: Counters {
                swept_conntrack_entries: self.data_path.swept_entries(),
                packets: self.data_path.counters(),
                challenges: tally.challenges(),
                refusals: tally.refusals(),
                path_checks: tally.path_checks(),
                dropped_log_lines: logging::dropped_lines(),
            },
            recent_challenges: tally.recent(),
        }
    }
}
