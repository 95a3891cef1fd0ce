//! The settings as a command line. One table both reads and writes them, so the agent and the
//! operator cannot disagree on a flag.

use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches, error::ErrorKind};

use super::{
    Settings, flag,
    value::{Value, parse_switch},
};

struct Flag {
    /// Its environment variable is this in upper case, after `HTTP01_PROXY_`.
    name: &'static str,
    takes: Takes,
    field: fn(&mut Settings) -> &mut dyn Value,
    help: &'static str,
}

/// What follows a flag, and what the help calls it.
#[derive(Clone, Copy)]
enum Takes {
    Nothing,
    One(&'static str),
    List(&'static str),
}
use Takes::{List, Nothing, One};

#[rustfmt::skip]
const FLAGS: &[Flag] = &[
    Flag { name: flag::API_VIP, takes: List("IP"), field: |s| &mut s.api_vips,
        help: "The addresses whose port 80 is steered here. Every list repeats or takes commas" },
    Flag { name: flag::INGRESS_VIP, takes: List("IP"), field: |s| &mut s.ingress_vips,
        help: "The addresses that challenges are forwarded to. Not needed with --account" },
    Flag { name: flag::HOST, takes: List("NAME"), field: |s| &mut s.hosts,
        help: "The names whose challenges are served" },
    Flag { name: flag::ACCOUNT, takes: One("THUMBPRINT"), field: |s| &mut s.account,
        help: "Answer challenges for this ACME account, and forward none. \"pending\" answers 503" },
    Flag { name: flag::ALLOW_ACCOUNT, takes: List("THUMBPRINT"), field: |s| &mut s.allowed_accounts,
        help: "Pass on the ingress's answers only for these ACME accounts. \"any\" relays every reply, and \"pending\" none" },
    Flag { name: flag::PORT, takes: One("PORT"), field: |s| &mut s.port,
        help: "The loopback port to listen on. If it is taken, a free one is used" },
    Flag { name: flag::INGRESS_PORT, takes: One("PORT"), field: |s| &mut s.ingress_port,
        help: "The ingress's HTTP port" },
    Flag { name: flag::INGRESS_PROXY_PROTOCOL, takes: Nothing, field: |s| &mut s.ingress_proxy_protocol,
        help: "Open each connection to the ingress with a PROXY protocol header" },
    Flag { name: flag::STEERING, takes: One("tc|socket"), field: |s| &mut s.steering,
        help: "\"socket\" attaches no tc program, for a node that translates port 80 to somewhere else" },
    Flag { name: flag::LOG_LEVEL, takes: One("LEVEL"), field: |s| &mut s.log_level,
        help: "error, warn, info, debug or trace. Debug adds refusals and the eBPF programs' own lines" },
    Flag { name: flag::LOG_FORMAT, takes: One("text|json"), field: |s| &mut s.log_format,
        help: "The form of log lines, which go to standard error" },
    Flag { name: flag::FLOOD_GUARD, takes: One("on|off"), field: |s| &mut s.guard.on,
        help: "Off lifts the four budgets below, and the cap on one source's connections" },
    Flag { name: flag::SOURCE_RATE, takes: One("N"), field: |s| &mut s.guard.source_rate,
        help: "New connections a second from one IPv4 address or IPv6 /64" },
    Flag { name: flag::SOURCE_BURST, takes: One("N"), field: |s| &mut s.guard.source_burst,
        help: "New connections at once from one source" },
    Flag { name: flag::TOTAL_RATE, takes: One("N"), field: |s| &mut s.guard.total_rate,
        help: "New connections a second from all sources" },
    Flag { name: flag::TOTAL_BURST, takes: One("N"), field: |s| &mut s.guard.total_burst,
        help: "New connections at once from all sources" },
    Flag { name: flag::NO_SYN_COOKIES, takes: Nothing, field: |s| &mut s.no_syn_cookies,
        help: "Drop SYNs past a budget, for a node whose firewall refuses a connection that began with a cookie" },
    Flag { name: flag::XDP_INTERFACE, takes: List("NAME"), field: |s| &mut s.xdp_interfaces,
        help: "Run the flood guard in these interfaces' drivers too. Many NICs reset their queues at each attach" },
];

impl Settings {
    /// The arguments of `proxy-agent run` that give these settings.
    pub fn to_arguments(&self) -> Vec<String> {
        let mut settings = self.clone();
        let argument = |Flag { name, takes, field, .. }: &Flag| {
            let value = field(&mut settings).write()?;
            match takes {
                Nothing => (value == "on").then(|| format!("--{name}")),
                One(_) | List(_) => Some(format!("--{name}={value}")),
            }
        };
        FLAGS.iter().filter_map(argument).collect()
    }
}

impl Flag {
    fn to_arg(&self) -> Arg {
        let &Self { name, takes, field, help } = self;
        let variable = format!("HTTP01_PROXY_{}", name.to_ascii_uppercase().replace('-', "_"));
        let default = field(&mut Settings::default()).write();
        // Each value is tried here, so that clap reports a bad one with the name of its flag.
        let check = move |text: &str| field(&mut Settings::default()).read(text);
        let arg = Arg::new(name).long(name).env(variable).help(help).value_parser(check);
        match takes {
            Nothing => arg.action(ArgAction::SetTrue).value_parser(parse_switch),
            One(value) => arg.value_name(value).default_values(default),
            List(item) => arg.value_name(item).action(ArgAction::Append).num_args(1..),
        }
    }
}

impl Args for Settings {
    fn augment_args(command: Command) -> Command {
        command.args(FLAGS.iter().map(|flag| {
            let arg = flag.to_arg();
            match flag.name {
                flag::API_VIP | flag::HOST => arg.required(true),
                flag::INGRESS_VIP => arg.required_unless_present(flag::ACCOUNT),
                // One thumbprint in 64 begins with a hyphen.
                flag::ACCOUNT | flag::ALLOW_ACCOUNT => arg.allow_hyphen_values(true).num_args(1),
                _ => arg,
            }
        }))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for Settings {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let mut settings = Self::default();
        settings.update_from_arg_matches(matches)?;
        Ok(settings)
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        for Flag { name, field, .. } in FLAGS {
            for text in matches.get_raw(name).into_iter().flatten() {
                let read = field(self).read(&text.to_string_lossy());
                read.map_err(|why| clap::Error::raw(ErrorKind::InvalidValue, why))?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use tracing::Level;

    use super::*;
    use crate::settings::{Format, Guard, Steering};

    fn parse<S: AsRef<str>>(arguments: impl IntoIterator<Item = S>) -> Settings {
        let command = Settings::augment_args(Command::new("run").no_binary_name(true));
        let arguments = arguments.into_iter().map(|argument| argument.as_ref().to_owned());
        Settings::from_arg_matches(&command.try_get_matches_from(arguments).unwrap()).unwrap()
    }

    /// The literal names every field, so a new setting does not compile until it is tested here.
    #[test]
    fn every_setting_is_read_back_as_it_was_written() {
        let settings = Settings {
            api_vips: vec!["192.0.2.100".parse().unwrap(), "2001:db8::100".parse().unwrap()],
            ingress_vips: vec!["192.0.2.101".parse().unwrap()],
            hosts: vec!["api.example.com".parse().unwrap()],
            account: Some("-".repeat(43).parse().unwrap()),
            allowed_accounts: vec!["-".repeat(43).parse().unwrap(), "any".parse().unwrap()],
            port: 1,
            ingress_port: 2,
            ingress_proxy_protocol: true,
            steering: Steering::Socket,
            log_level: Level::TRACE,
            log_format: Format::Json,
            guard: Guard {
                on: false,
                source_rate: 3,
                source_burst: 4,
                total_rate: 5,
                total_burst: 6,
            },
            no_syn_cookies: true,
            xdp_interfaces: vec!["eth0".to_owned(), "eth1".to_owned()],
        };
        assert_eq!(parse(settings.to_arguments()), settings);

        let Settings { api_vips, ingress_vips, hosts, .. } = settings;
        let smallest = Settings { api_vips, ingress_vips, hosts, ..Settings::default() };
        assert_eq!(parse(smallest.to_arguments()), smallest);
        assert_eq!(parse(&smallest.to_arguments()[..3]), smallest);
    }

    #[test]
    fn lists_and_choices_are_read_as_people_type_them() {
        let line = [
            "--api-vip| 192.0.2.100,|[2001:DB8::100]\r\n|--api-vip|::ffff:192.0.2.100",
            "--ingress-vip|192.0.2.101 192.0.2.102|--host|API.example.com., api.example.com",
            "--steering|Socket |--flood-guard|OFF|--port| 1234|--xdp-interface|",
        ];
        let settings = parse(line.join("|").split('|'));
        assert_eq!(format!("{:?}", settings.api_vips), "[192.0.2.100, 2001:db8::100]");
        assert_eq!(format!("{:?}", settings.ingress_vips), "[192.0.2.101, 192.0.2.102]");
        assert_eq!(settings.hosts, ["api.example.com".parse().unwrap()]);
        assert!(settings.steering == Steering::Socket && !settings.guard.on);
        assert_eq!((settings.port, settings.xdp_interfaces.len()), (1234, 0));
    }

    #[test]
    fn an_account_needs_no_ingress_and_may_begin_with_hyphens() {
        for thumbprint in [format!("-{}", "h".repeat(42)), format!("--{}", "a".repeat(41))] {
            let settings = parse([
                "--api-vip",
                "192.0.2.100",
                "--host",
                "a.example",
                "--allow-account",
                &thumbprint,
                "--account",
                &thumbprint,
            ]);
            assert_eq!(settings.check(), Ok(()));
            assert_eq!(settings.account.unwrap().to_string(), thumbprint);
        }
    }
}
