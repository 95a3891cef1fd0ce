//! The commands. The settings of `run` are in `proxy_common::settings`, which the operator shares.

use std::{
    net::{IpAddr, Ipv4Addr, SocketAddr},
    path::PathBuf,
    time::Duration,
};

use clap::{Args, Parser};
use proxy_common::settings::{
    ADMIN_SOCKET_VARIABLE, DEFAULT_ADMIN_PORT, Format, Settings, parse_address, parse_choice,
    parse_port,
};

const EXAMPLES: &str = "\
Examples:
  proxy-agent run --api-vip 192.0.2.100 --ingress-vip 192.0.2.101 --host api.example.com \\
      --allow-account THUMBPRINT
  proxy-agent run --api-vip 192.0.2.100,2001:db8::100 --ingress-vip 192.0.2.101 \\
      --host api.example.com --allow-account THUMBPRINT --xdp-interface eth0 --log-format json
  proxy-agent run --api-vip 192.0.2.100 --host api.example.com --account THUMBPRINT
  proxy-agent status
  proxy-agent completions bash > /etc/bash_completion.d/proxy-agent";

/// Serves ACME HTTP-01 challenges on a cluster's API VIP: from the ingress, or for one account.
#[derive(Parser)]
#[command(name = "proxy-agent", version, after_help = EXAMPLES)]
pub enum Command {
    /// Steer port 80 of the API VIPs here, and serve challenges until SIGTERM.
    #[command(after_help = EXAMPLES)]
    Run {
        #[command(flatten)]
        settings: Settings,
        #[command(flatten)]
        admin: Admin,
        /// The time between sweeps of conntrack, which tests shorten.
        #[arg(long, hide = true, value_parser = humantime::parse_duration)]
        sweep_interval: Option<Duration>,
    },
    /// Print a running agent's state. Exits 0 only if it is ready.
    Status(Query),
    /// Print a completion script.
    Completions {
        #[arg(ignore_case = true)]
        shell: clap_complete::Shell,
    },
}

#[derive(Args)]
pub struct Query {
    #[command(flatten)]
    pub admin: Admin,
    /// Text for a person, or the JSON of /status.
    #[arg(long, short, value_name = "text|json", default_value = "text", value_parser = parse_choice::<Format>)]
    pub output: Format,
}

#[derive(Args)]
pub struct Admin {
    /// Where /healthz, /readyz, /metrics and /status are served. Never on a VIP.
    #[arg(long, env = "HTTP01_PROXY_ADMIN_ADDRESS", value_name = "IP:PORT", value_parser = socket_address,
          default_value_t = (Ipv4Addr::LOCALHOST, DEFAULT_ADMIN_PORT).into())]
    pub admin_address: SocketAddr,
    /// A Unix socket with the same routes. It tells two agents on one node apart.
    #[arg(long, env = ADMIN_SOCKET_VARIABLE, value_name = "PATH", value_parser = path)]
    pub admin_socket: Option<PathBuf>,
}

/// Brackets may go round either family, so that `[$(NODE_IP)]:9780` works in any pod.
fn socket_address(text: &str) -> Result<SocketAddr, String> {
    const FORM: &str = "give an address and a port, as in 127.0.0.1:9780 or [::1]:9780";
    let (address, number) = text.trim().rsplit_once(':').ok_or(FORM)?;
    let address: IpAddr = match address {
        "" => Ipv4Addr::UNSPECIFIED.into(),
        _ if address.eq_ignore_ascii_case("localhost") => Ipv4Addr::LOCALHOST.into(),
        _ if address.contains(':') && !address.starts_with('[') => return Err(FORM.into()),
        _ => parse_address(address).map_err(|_| FORM)?,
    };
    Ok((address, parse_port(number)?).into())
}

fn path(text: &str) -> Result<PathBuf, &'static str> {
    Some(text.trim()).filter(|path| !path.is_empty()).map(PathBuf::from).ok_or("give a path")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn admin_addresses_are_read_in_any_unambiguous_spelling() {
        for (text, read) in [
            (" 192.0.2.1:9780\r\n", Some("192.0.2.1:9780")),
            ("[192.0.2.1]:9780", Some("192.0.2.1:9780")),
            ("[2001:DB8::1]:9780", Some("[2001:db8::1]:9780")),
            ("LocalHost:1", Some("127.0.0.1:1")),
            (":9780", Some("0.0.0.0:9780")),
            ("2001:db8::1:9780", None),
            ("192.0.2.1", None),
            ("192.0.2.1:65536", None),
        ] {
            let address = socket_address(text).ok().map(|address| address.to_string());
            assert_eq!(address.as_deref(), read, "{text:?}");
        }
    }
}
