//! The flags of `proxy-agent run`, and the checked configuration that they become.

use std::net::IpAddr;

use clap::{Args, ValueEnum};
use proxy_common::settings::{self, BadVip, HostName, MAX_BUDGET, check_vips, parse_vip};
use serde::{Deserialize, Serialize};
use tracing::Level;

use crate::cli::{Admin, Format, Items, choice, number, port, switch};

#[derive(Args)]
pub struct Flags {
    /// The addresses whose port 80 is steered here. Every list repeats or takes commas.
    #[arg(long, env = "HTTP01_PROXY_API_VIP", value_name = "IP", required = true, num_args = 1..,
          value_parser = |text: &str| Items::parse(text, parse_vip))]
    api_vip: Vec<Items<IpAddr>>,
    /// The addresses that challenges are forwarded to.
    #[arg(long, env = "HTTP01_PROXY_INGRESS_VIP", value_name = "IP", required = true, num_args = 1..,
          value_parser = |text: &str| Items::parse(text, parse_vip))]
    ingress_vip: Vec<Items<IpAddr>>,
    /// The names whose challenges are forwarded.
    #[arg(long, env = "HTTP01_PROXY_HOST", value_name = "NAME", required = true, num_args = 1..,
          value_parser = |text: &str| Items::parse(text, str::parse::<HostName>))]
    host: Vec<Items<HostName>>,
    /// The loopback port to listen on. If it is taken, a free one is used.
    #[arg(long, env = "HTTP01_PROXY_PORT", default_value_t = settings::DEFAULT_PORT, value_parser = port)]
    port: u16,
    /// The ingress's HTTP port.
    #[arg(long, env = "HTTP01_PROXY_INGRESS_PORT", value_name = "PORT", value_parser = port,
          default_value_t = settings::DEFAULT_INGRESS_PORT)]
    ingress_port: u16,
    /// Open each connection to the ingress with a PROXY protocol header.
    #[arg(long, env = "HTTP01_PROXY_INGRESS_PROXY_PROTOCOL", value_parser = switch)]
    ingress_proxy_protocol: bool,
    /// "socket" attaches no tc program, for a node that translates port 80 to somewhere else.
    #[arg(long, env = "HTTP01_PROXY_STEERING", value_name = "tc|socket", default_value = "tc",
          value_parser = choice::<Steering>)]
    steering: Steering,
    #[command(flatten)]
    admin: Admin,
    /// error, warn, info, debug or trace. Debug adds refusals and the eBPF programs' own lines.
    #[arg(long, env = "HTTP01_PROXY_LOG_LEVEL", value_name = "LEVEL", default_value = "info",
          value_parser = |text: &str| text.trim().parse::<Level>())]
    log_level: Level,
    /// The form of log lines, which go to standard error.
    #[arg(long, env = "HTTP01_PROXY_LOG_FORMAT", value_name = "text|json", default_value = "text",
          value_parser = choice::<Format>)]
    log_format: Format,
    #[command(flatten, next_help_heading = "Flood guard")]
    guard: Guard,
    /// Run the guard in these interfaces' drivers too. Many NICs reset their queues at each attach.
    #[arg(long, env = "HTTP01_PROXY_XDP_INTERFACE", value_name = "NAME", num_args = 1..,
          value_parser = |text: &str| Items::parse(text, interface))]
    xdp_interface: Vec<Items<String>>,
}

#[derive(Args, Clone, Copy, Serialize, Deserialize)]
pub struct Guard {
    /// Off lifts the packet budgets and the cap on one source's connections.
    #[arg(long = "flood-guard", env = "HTTP01_PROXY_FLOOD_GUARD", value_name = "on|off",
          default_value = "on", action = clap::ArgAction::Set, value_parser = switch)]
    pub on: bool,
    /// New connections a second from one IPv4 address or IPv6 /64.
    #[arg(long, env = "HTTP01_PROXY_SOURCE_RATE", value_name = "N", value_parser = number::<MAX_BUDGET>,
          default_value_t = settings::DEFAULT_SOURCE_RATE)]
    pub source_rate: u32,
    /// New connections at once from one source.
    #[arg(long, env = "HTTP01_PROXY_SOURCE_BURST", value_name = "N", value_parser = number::<MAX_BUDGET>,
          default_value_t = settings::DEFAULT_SOURCE_BURST)]
    pub source_burst: u32,
    /// New connections a second from all sources.
    #[arg(long, env = "HTTP01_PROXY_TOTAL_RATE", value_name = "N", value_parser = number::<MAX_BUDGET>,
          default_value_t = settings::DEFAULT_TOTAL_RATE)]
    pub total_rate: u32,
    /// New connections at once from all sources.
    #[arg(long, env = "HTTP01_PROXY_TOTAL_BURST", value_name = "N", value_parser = number::<MAX_BUDGET>,
          default_value_t = settings::DEFAULT_TOTAL_BURST)]
    pub total_burst: u32,
}

#[derive(Clone, Copy, PartialEq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Steering {
    Tc,
    Socket,
}

pub struct Config {
    pub api_vips: Vec<IpAddr>,
    pub ingress_vips: Vec<IpAddr>,
    pub hosts: Vec<HostName>,
    pub port: u16,
    pub ingress_port: u16,
    pub ingress_proxy_protocol: bool,
    pub steering: Steering,
    pub admin: Admin,
    pub log_level: Level,
    pub log_format: Format,
    pub guard: Guard,
    pub xdp_interfaces: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("--{0} is empty")]
    Empty(&'static str),
    #[error(transparent)]
    Vips(#[from] BadVip),
    #[error("--admin-address is on the VIP {0}, so use the node's own address or loopback")]
    AdminOnVip(IpAddr),
}

impl Flags {
    pub fn checked(self) -> Result<Config, Error> {
        fn required<T: PartialEq>(
            flag: &'static str,
            list: Vec<Items<T>>,
        ) -> Result<Vec<T>, Error> {
            Some(Items::join(list)).filter(|list| !list.is_empty()).ok_or(Error::Empty(flag))
        }
        let config = Config {
            api_vips: required(settings::flag::API_VIP, self.api_vip)?,
            ingress_vips: required(settings::flag::INGRESS_VIP, self.ingress_vip)?,
            hosts: required(settings::flag::HOST, self.host)?,
            port: self.port,
            ingress_port: self.ingress_port,
            ingress_proxy_protocol: self.ingress_proxy_protocol,
            steering: self.steering,
            admin: self.admin,
            log_level: self.log_level,
            log_format: self.log_format,
            guard: self.guard,
            xdp_interfaces: Items::join(self.xdp_interface),
        };
        check_vips(&config.api_vips, &config.ingress_vips)?;
        let admin = config.admin.admin_address.ip();
        if config.is_vip(admin) { Err(Error::AdminOnVip(admin)) } else { Ok(config) }
    }
}

impl Config {
    pub fn is_vip(&self, address: IpAddr) -> bool {
        let address = address.to_canonical();
        self.api_vips.contains(&address) || self.ingress_vips.contains(&address)
    }
}

fn interface(name: &str) -> Result<String, String> {
    if name.len() > 15 || name.contains(['/', ':']) {
        return Err(format!(
            "{name:?} is not an interface's name: at most 15 bytes, without / or :"
        ));
    }
    Ok(name.to_owned())
}

#[cfg(test)]
mod tests {
    use clap::{CommandFactory, Parser};
    use proxy_common::settings::flag;

    use super::*;
    use crate::cli::Command;

    #[test]
    fn lists_and_choices_are_read_as_people_type_them() {
        let line = [
            "proxy-agent|run|--api-vip| 192.0.2.100,|[2001:DB8::100]\r\n|--api-vip|::ffff:192.0.2.100",
            "--ingress-vip|192.0.2.101 192.0.2.102|--host|API.example.com., api.example.com",
            "--steering|Socket |--flood-guard|OFF|--port| 1234|--xdp-interface|",
        ];
        let Command::Run(flags) = Command::parse_from(line.join("|").split('|')) else { panic!() };
        let config = flags.checked().unwrap();
        assert_eq!(format!("{:?}", config.api_vips), "[192.0.2.100, 2001:db8::100]");
        assert_eq!(format!("{:?}", config.ingress_vips), "[192.0.2.101, 192.0.2.102]");
        assert_eq!(config.hosts, ["api.example.com".parse().unwrap()]);
        assert!(config.steering == Steering::Socket && !config.guard.on);
        assert_eq!((config.port, config.xdp_interfaces.len()), (1234, 0));
    }

    #[test]
    fn every_flag_has_a_variable_named_after_it_and_the_operator_knows_its_name() {
        let command = Command::command();
        let mut flags = Vec::new();
        for argument in command.find_subcommand("run").unwrap().get_arguments() {
            let long = argument.get_long().unwrap();
            let variable = format!("HTTP01_PROXY_{}", long.to_uppercase().replace('-', "_"));
            assert_eq!(argument.get_env().unwrap(), variable.as_str());
            flags.push(long);
        }
        let shared = [
            [flag::API_VIP, flag::INGRESS_VIP, flag::HOST, flag::PORT],
            [flag::INGRESS_PORT, flag::INGRESS_PROXY_PROTOCOL, flag::STEERING, flag::ADMIN_ADDRESS],
            [flag::LOG_LEVEL, flag::LOG_FORMAT, flag::FLOOD_GUARD, flag::XDP_INTERFACE],
            [flag::SOURCE_RATE, flag::SOURCE_BURST, flag::TOTAL_RATE, flag::TOTAL_BURST],
        ];
        for name in shared.as_flattened() {
            assert!(flags.contains(name), "--{name}");
        }
    }
}
