//! The command line.

pub mod certificate;

use std::{net::SocketAddr, path::PathBuf};

use clap::{Args, Parser, Subcommand, ValueEnum, value_parser};
pub use proxy_common::settings::Format;
use proxy_common::settings::HostName;

use crate::{
    api,
    decide::manifests::{Installation, SecurityProfile},
};

const EXAMPLES: &str = "\
Examples:
  Give the API a trusted certificate:
    proxy-operator certificate order --server letsencrypt
    proxy-operator certificate serve --update-kubeconfig

  Find out why a certificate is not issued:
    proxy-operator check

  Run outside the cluster, with the current kubeconfig:
    proxy-operator run --namespace cert-manager-operator \\
        --agent-image registry.example.com/http01-proxy:0.2.0

  Install the API under another group:
    proxy-operator crd --api-group http01.example.com | kubectl apply -f -";

/// Runs http01-proxy's agent on every control-plane node, and finds what blocks a challenge.
#[derive(Parser)]
#[command(name = "proxy-operator", version, after_help = EXAMPLES)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,

    /// The API group of HTTP01Proxy
    #[arg(long, global = true, value_name = "GROUP", default_value = api::DEFAULT_GROUP)]
    pub api_group: HostName,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run the operator
    Run(RunOptions),
    /// Check everything between a CA and the API's certificate, changing nothing
    #[command(after_help = "Exits with 1 if a check fails.\n\nExample:\n  \
        proxy-operator check --output json | jq '.[] | select(.result == \"fail\")'")]
    Check(CheckOptions),
    /// Order the API's certificate, serve it, or withdraw it
    #[command(subcommand, after_help = certificate::EXAMPLES)]
    Certificate(certificate::Command),
    /// Print the CustomResourceDefinition
    Crd {
        #[arg(long, short, value_enum, default_value = "yaml")]
        output: Document,
    },
    /// Print completions for a shell
    #[command(after_help = "Example:\n  source <(proxy-operator completions bash)")]
    Completions { shell: clap_complete::Shell },
}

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

#[derive(Args)]
pub struct AgentOptions {
    /// The image that agents run
    #[arg(long = "agent-image", env = "RELATED_IMAGE_CERT_MANAGER_HTTP01PROXY", value_parser = word)]
    pub image: String,

    /// When nodes pull that image
    #[arg(long = "agent-pull-policy", value_name = "POLICY", default_value = "IfNotPresent", value_parser = ["Always", "IfNotPresent", "Never"])]
    pub pull_policy: String,

    /// A Secret for pulling that image; repeat it, or use commas
    #[arg(long = "agent-pull-secret", value_name = "NAME", value_delimiter = ',', value_parser = word)]
    pub pull_secrets: Vec<String>,

    /// How tightly agents are confined
    #[arg(
        long = "agent-security-profile",
        value_enum,
        ignore_case = true,
        value_name = "PROFILE",
        default_value = "default"
    )]
    pub security_profile: SecurityProfile,
}

impl AgentOptions {
    pub fn installation(&self) -> Installation {
        Installation {
            image: self.image.clone(),
            pull_policy: self.pull_policy.clone(),
            pull_secrets: self.pull_secrets.clone(),
            security_profile: self.security_profile,
        }
    }
}

#[derive(Args)]
pub struct CheckOptions {
    #[command(flatten)]
    pub cluster: ClusterOptions,

    #[arg(long, short, value_enum, ignore_case = true, default_value = "text")]
    pub output: Format,
}

/// Which cluster a command on a workstation works with, and where in it.
#[derive(Args, Default)]
pub struct ClusterOptions {
    /// The kubeconfig to use, in place of $KUBECONFIG or ~/.kube/config
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,

    /// The context to use, in place of the current one
    #[arg(long)]
    pub context: Option<String>,

    /// The namespace of the HTTP01Proxy; it is found if this is left out
    #[arg(long, short, value_parser = word)]
    pub namespace: Option<String>,

    /// The namespace of the API's Certificate [default: openshift-config on OpenShift, or that of
    /// spec.account.issuer, or kube-system. `check` prefers the Issuer's, and last looks for the only
    /// namespace with a Certificate for the API]
    #[arg(long, value_name = "NAMESPACE", value_parser = word)]
    pub certificate_namespace: Option<String>,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Document {
    Yaml,
    Json,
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

fn word(text: &str) -> Result<String, &'static str> {
    match text.split_whitespace().collect::<Vec<_>>()[..] {
        [word] => Ok(word.to_owned()),
        _ => Err("it must be one word"),
    }
}
