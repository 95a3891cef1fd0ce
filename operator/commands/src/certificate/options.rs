//! The command line of `proxy-operator certificate`.

use std::{convert::Infallible, net::IpAddr, path::PathBuf};

use clap::{Args, Subcommand};
use model::{Directory, word};
use proxy_common::settings::{HostName, parse_vip};

use crate::Common;

pub const EXAMPLES: &str = "\
Each command is safe to interrupt and to repeat.

Examples:
  proxy-operator certificate order --server letsencrypt --email admin@example.com
  proxy-operator certificate serve --update-kubeconfig
  proxy-operator certificate renew
  proxy-operator certificate trust
  proxy-operator certificate withdraw";

#[derive(Subcommand)]
pub enum Command {
    /// Reserve the API's name, start the agents, and have cert-manager get a certificate
    Order(Box<Order>),
    /// Have the API serve that certificate, without locking your kubeconfig out
    Serve(Serve),
    /// Have cert-manager renew the certificate now, and wait for the result
    Renew(Common),
    /// Go back to the cluster's own certificate, even if ours has expired
    Withdraw(Withdraw),
    /// Have a kubeconfig that is locked out trust the API. It needs no login
    Trust(Trust),
}

impl Command {
    pub fn common(&self) -> &Common {
        match self {
            Self::Order(order) => &order.common,
            Self::Renew(common) => common,
            Self::Trust(trust) => &trust.common,
            Self::Serve(Serve { common, .. }) | Self::Withdraw(Withdraw { common, .. }) => common,
        }
    }
}

#[derive(Args)]
pub struct Order {
    /// The CA: letsencrypt, letsencrypt-staging, or the URL of an ACME directory. Ordering accepts
    /// its terms of service. Without it, the CA and the mode stay as they are
    #[arg(long, value_name = "URL")]
    pub server: Option<Directory>,

    /// Where the CA can write to you
    #[arg(long, value_name = "ADDRESS", value_parser = email)]
    pub email: Option<String>,

    /// Of the chains that the CA offers, take the one whose top is issued by this common name
    #[arg(long, value_name = "NAME", value_parser = common_name)]
    pub preferred_chain: Option<String>,

    /// Have agents forward challenges to the ingress, in place of account mode
    #[arg(long)]
    pub forward: bool,

    /// The class of the solver's Ingress [default: the cluster's]
    #[arg(long, value_name = "NAME", requires = "forward", value_parser = word)]
    pub ingress_class: Option<String>,

    /// Order even though DNS looks wrong from here, as where the CA sees other records
    #[arg(long)]
    pub skip_dns_check: bool,

    #[command(flatten)]
    pub common: Common,

    /// PEM certificates by which cert-manager trusts the ACME server
    #[arg(long, value_name = "FILE", help_heading = PRIVATE_CA)]
    pub ca_bundle: Option<PathBuf>,

    /// The key ID for external account binding
    #[arg(long, value_name = "ID", requires = "eab_secret", value_parser = word, help_heading = PRIVATE_CA)]
    pub eab_key_id: Option<String>,

    /// The Secret, beside the Certificate, that holds its HMAC key in base64url
    #[arg(long, value_name = "NAME", requires = "eab_key_id", value_parser = word, help_heading = PRIVATE_CA)]
    pub eab_secret: Option<String>,

    /// The entry of that Secret
    #[arg(long, value_name = "KEY", default_value = "secret", value_parser = word, help_heading = PRIVATE_CA)]
    pub eab_secret_key: String,

    /// A name for the certificate; repeat it, or use commas
    #[arg(long = "host", value_name = "NAME", value_delimiter = ',', help_heading = NO_DISCOVERY)]
    pub hosts: Vec<HostName>,

    /// An address whose port 80 the agents serve
    #[arg(long = "api-vip", value_name = "ADDRESS", value_delimiter = ',', value_parser = parse_vip, help_heading = NO_DISCOVERY)]
    pub api_vips: Vec<IpAddr>,

    /// An address of the ingress, for --forward
    #[arg(long = "ingress-vip", value_name = "ADDRESS", value_delimiter = ',', value_parser = parse_vip, help_heading = NO_DISCOVERY)]
    pub ingress_vips: Vec<IpAddr>,
}

const PRIVATE_CA: &str = "For a private CA";
const NO_DISCOVERY: &str = "For the HTTP01Proxy, where the cluster does not tell";

#[derive(Args)]
pub struct Serve {
    #[command(flatten)]
    pub kubeconfig: KubeconfigUpdate,

    #[command(flatten)]
    pub common: Common,
}

#[derive(Args)]
pub struct Withdraw {
    /// Then delete all that `order` made, which stops the agents. The two Secrets stay
    #[arg(long)]
    pub purge: bool,

    #[command(flatten)]
    pub kubeconfig: KubeconfigUpdate,

    #[command(flatten)]
    pub common: Common,
}

#[derive(Args)]
#[command(mut_arg("timeout", |arg| arg.hide(true)))]
#[command(mut_arg("dry_run", |arg| arg.help("Show what would be added, and write nothing")))]
pub struct Trust {
    /// PEM certificates among which to find the API's root [default: the system's]
    #[arg(long, value_name = "FILE")]
    pub roots: Option<PathBuf>,

    /// Change nothing, and write the CAs that a client needs, the cluster's own included
    #[arg(long, conflicts_with = "dry_run")]
    pub print: bool,

    #[command(flatten)]
    pub common: Common,
}

#[derive(Args)]
pub struct KubeconfigUpdate {
    /// Add the root of the API's next certificate to each entry of the kubeconfig that needs it,
    /// and leave a backup. With withdraw, also remove the roots that serve added
    #[arg(long)]
    pub update_kubeconfig: bool,

    /// PEM certificates among which to find that root [default: the system's, or for withdraw the
    /// cluster's]
    #[arg(long, value_name = "FILE")]
    pub roots: Option<PathBuf>,
}

fn common_name(text: &str) -> Result<String, Infallible> {
    Ok(text.trim().trim_start_matches("CN=").to_owned())
}

fn email(text: &str) -> Result<String, &'static str> {
    let address = word(text)?;
    let address = address.strip_prefix("mailto:").unwrap_or(&address);
    match address.split_once('@') {
        Some((user, domain)) if !user.is_empty() && domain.parse::<HostName>().is_ok() => {
            Ok(address.to_owned())
        }
        _ => Err("give one address, as in admin@example.com"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_email_address_is_one_address() {
        assert_eq!(email(" mailto:admin@example.com\n").unwrap(), "admin@example.com");
        for text in ["admin", "@example.com", "a@example.com,b@example.com", "A <a@example.com>"] {
            assert!(email(text).is_err(), "{text}");
        }
    }
}
