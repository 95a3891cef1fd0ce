//! Everything that decides how an agent behaves, and the rules that span several settings.

use std::net::IpAddr;

use clap::ValueEnum;
use serde::{Deserialize, Serialize};
use tracing::Level;

use super::{
    Account, AllowedAccount, BadVip, DEFAULT_INGRESS_PORT, DEFAULT_PORT, DEFAULT_SOURCE_BURST,
    DEFAULT_SOURCE_RATE, DEFAULT_TOTAL_BURST, DEFAULT_TOTAL_RATE, HostName, check_vips, flag,
};

/// The agent reads these from its command line, and the operator writes them there. Each field has
/// a row in `arguments.rs`, which holds its flag and its help.
#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    pub api_vips: Vec<IpAddr>,
    pub ingress_vips: Vec<IpAddr>,
    pub hosts: Vec<HostName>,
    /// `None` forwards challenges to the ingress.
    pub account: Option<Account>,
    pub allowed_accounts: Vec<AllowedAccount>,
    pub port: u16,
    pub ingress_port: u16,
    pub ingress_proxy_protocol: bool,
    pub steering: Steering,
    pub log_level: Level,
    pub log_format: Format,
    pub guard: Guard,
    pub no_syn_cookies: bool,
    pub xdp_interfaces: Vec<String>,
}

/// The flood guard's budgets, in new connections: a rate is for each second, a burst is at once.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Guard {
    pub on: bool,
    pub source_rate: u32,
    pub source_burst: u32,
    pub total_rate: u32,
    pub total_burst: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Steering {
    Tc,
    Socket,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Format {
    Text,
    Json,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadSettings {
    #[error("--{0} is empty")]
    Empty(&'static str),
    #[error(
        "whoever holds the name at the ingress could get its certificate, so name your own ACME \
         account with --allow-account THUMBPRINT, or accept that with --allow-account any"
    )]
    NoAllowedAccount,
    #[error(transparent)]
    Vips(#[from] BadVip),
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            api_vips: Vec::new(),
            ingress_vips: Vec::new(),
            hosts: Vec::new(),
            account: None,
            allowed_accounts: Vec::new(),
            port: DEFAULT_PORT,
            ingress_port: DEFAULT_INGRESS_PORT,
            ingress_proxy_protocol: false,
            steering: Steering::Tc,
            log_level: Level::INFO,
            log_format: Format::Text,
            guard: Guard {
                on: true,
                source_rate: DEFAULT_SOURCE_RATE,
                source_burst: DEFAULT_SOURCE_BURST,
                total_rate: DEFAULT_TOTAL_RATE,
                total_burst: DEFAULT_TOTAL_BURST,
            },
            no_syn_cookies: false,
            xdp_interfaces: Vec::new(),
        }
    }
}

impl Settings {
    /// Whether an agent can run with these.
    pub fn check(&self) -> Result<(), BadSettings> {
        if self.api_vips.is_empty() {
            return Err(BadSettings::Empty(flag::API_VIP));
        }
        if self.ingress_vips.is_empty() && self.account.is_none() {
            return Err(BadSettings::Empty(flag::INGRESS_VIP));
        }
        if self.allowed_accounts.is_empty() && self.account.is_none() {
            return Err(BadSettings::NoAllowedAccount);
        }
        if self.hosts.is_empty() {
            return Err(BadSettings::Empty(flag::HOST));
        }
        Ok(check_vips(&self.api_vips, &self.ingress_vips)?)
    }

    /// Whether the guard answers SYNs past a budget with cookies, where the kernel lets it.
    pub fn sends_cookies(&self) -> bool {
        self.guard.on && !self.no_syn_cookies
    }

    pub fn is_vip(&self, address: IpAddr) -> bool {
        let address = address.to_canonical();
        self.api_vips.contains(&address) || self.ingress_vips.contains(&address)
    }
}
