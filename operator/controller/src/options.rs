//! The command line of `proxy-operator run`.

use std::net::SocketAddr;

use clap::{Args, value_parser};
use model::{decide::manifests::AgentOptions, word};
use proxy_common::settings::Format;

#[derive(Args)]
pub struct RunOptions {
    /// The namespace of the HTTP01Proxy and its agents
    #[arg(long, short, env = "POD_NAMESPACE", value_parser = word)]
    pub namespace: String,

    #[command(flatten)]
    pub agent: AgentOptions,

    /// Where to serve /metrics, /healthz and /readyz; ":PORT" means every address
    #[arg(long, value_name = "ADDRESS", default_value = ":8085", value_parser = listen_address)]
    pub metrics_address: ListenAddress,

    /// Seconds between checks of the path
    #[arg(long, value_name = "SECONDS", default_value_t = 60, value_parser = value_parser!(u64).range(1..=3600))]
    pub path_check_interval: u64,

    /// error, warn, info, debug or trace
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    pub log_level: tracing::Level,

    #[arg(long, value_enum, ignore_case = true, value_name = "FORMAT", default_value = "text")]
    pub log_format: Format,
}

#[derive(Clone, Copy, Debug)]
pub enum ListenAddress {
    Everywhere(u16),
    At(SocketAddr),
}

fn listen_address(text: &str) -> Result<ListenAddress, &'static str> {
    let address = match text.trim().strip_prefix(':') {
        Some(port) => port.parse().ok().map(ListenAddress::Everywhere),
        None => text.trim().parse().ok().map(ListenAddress::At),
    };
    address.ok_or("write it as :8085, 192.0.2.1:8085 or [2001:db8::1]:8085")
}
