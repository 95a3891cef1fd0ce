//! What the agents should serve, from the spec and the platform.

use std::{fmt::Display, net::IpAddr};

use http::Uri;
use proxy_common::settings::{
    self, AllowedAccount, BadVip, DEFAULT_PORT, Guard, HostName, Settings, Thumbprint, check_vips,
    parse_interface, parse_vip,
};
use tracing::Level;

use super::{Problem, account, platform, problem::NoPlan};
use crate::{
    Reason, Snapshot, Spec,
    api::{Account, AccountStatus, LogLevel, Steering},
    sanitized,
};

#[derive(Clone, Debug)]
pub struct AgentPlan {
    pub spec: Spec,
    /// An agent accepts these, because its own parsers made them.
    pub settings: Settings,
    /// In account mode, what is known of the account.
    pub account: Option<AccountStatus>,
    /// When forwarding, the accounts that are allowed besides those in the spec.
    pub learned_accounts: Vec<AccountStatus>,
}

/// For callers that remove nothing.
pub fn plan(spec: &Spec, snapshot: &Snapshot) -> Result<AgentPlan, Problem> {
    try_plan(spec, snapshot).map_err(|(NoPlan::RuledOut(why) | NoPlan::Unclear(why))| why)
}

pub(super) fn try_plan(spec: &Spec, snapshot: &Snapshot) -> Result<AgentPlan, NoPlan> {
    // Typing mistakes come first, so that one cannot lead to a cause that removes the agents.
    let mut settings = settings(spec).map_err(NoPlan::Unclear)?;
    let account = spec.account.as_ref().map(|given| account(given, snapshot));
    let account = account.transpose().map_err(NoPlan::Unclear)?;
    settings.account = account.as_ref().map(AccountStatus::account);

    let infrastructure = snapshot.infrastructure.found();
    if settings.api_vips.is_empty() {
        settings.api_vips = distinct(platform::api_vips(infrastructure)?);
    }
    let mut ingress_vips = settings.ingress_vips.clone();
    match (ingress_vips.is_empty(), &account) {
        (false, _) => {}
        // These agents need no ingress, but must still not take its port 80.
        (true, Some(_)) => {
            ingress_vips = platform::ingress_vips(infrastructure).unwrap_or_default()
        }
        (true, None) => {
            ingress_vips = distinct(platform::ingress_vips(infrastructure)?);
            settings.ingress_vips.clone_from(&ingress_vips);
        }
    }
    if settings.hosts.is_empty() {
        settings.hosts = vec![platform::host(infrastructure)?];
    }
    check_overlap(&settings.api_vips, &ingress_vips)?;
    let mut learned_accounts = Vec::new();
    if account.is_some() {
        settings.allowed_accounts.clear();
    } else if !settings.allowed_accounts.contains(&AllowedAccount::Any) {
        learned_accounts = account::learn_all(&settings.hosts, snapshot);
        settings.allowed_accounts = allowed(&settings.allowed_accounts, &learned_accounts);
    }
    settings.check().map_err(|error| NoPlan::Unclear(invalid("spec", error)))?;
    Ok(AgentPlan { spec: spec.clone(), settings, account, learned_accounts })
}

/// The settings that the spec itself gives.
fn settings(spec: &Spec) -> Result<Settings, Problem> {
    let guard = spec.flood_guard.clone().unwrap_or_default();
    Ok(Settings {
        api_vips: parse_all("spec.apiVIPs", &spec.api_vips, parse_vip)?,
        ingress_vips: parse_all("spec.ingressVIPs", &spec.ingress_vips, parse_vip)?,
        hosts: parse_all("spec.hosts", &spec.hosts, parse_host)?,
        allowed_accounts: parse_all("spec.allowedAccounts", &spec.allowed_accounts, str::parse)?,
        port: spec.custom_deployment.as_ref().map_or(DEFAULT_PORT, |custom| custom.internal_port),
        ingress_port: spec.ingress_port,
        ingress_proxy_protocol: spec.ingress_proxy_protocol,
        steering: match spec.steering {
            Steering::Tc => settings::Steering::Tc,
            Steering::Socket => settings::Steering::Socket,
        },
        log_level: match spec.log_level {
            LogLevel::Error => Level::ERROR,
            LogLevel::Warn => Level::WARN,
            LogLevel::Info => Level::INFO,
            LogLevel::Debug => Level::DEBUG,
            LogLevel::Trace => Level::TRACE,
        },
        guard: Guard {
            on: guard.enabled,
            source_rate: guard.source_rate,
            source_burst: guard.source_burst,
            total_rate: guard.total_rate,
            total_burst: guard.total_burst,
        },
        no_syn_cookies: guard.syn_cookies == Some(false),
        xdp_interfaces: parse_all(
            "spec.floodGuard.xdpInterfaces",
            &guard.xdp_interfaces,
            parse_interface,
        )?,
        ..Settings::default()
    })
}

fn account(given: &Account, snapshot: &Snapshot) -> Result<AccountStatus, Problem> {
    match (&given.thumbprint, &given.issuer) {
        (Some(text), None) => {
            let thumbprint = text.parse::<Thumbprint>();
            let thumbprint = thumbprint.map_err(|why| invalid("spec.account.thumbprint", why))?;
            Ok(AccountStatus { thumbprint: Some(thumbprint.to_string()), ..Default::default() })
        }
        (None, Some(issuer)) => {
            let issuer = issuer.parse().map_err(|why| invalid("spec.account.issuer", why))?;
            Ok(account::learn(issuer, snapshot.challenges.items(), snapshot))
        }
        _ => Err(invalid("spec.account", "give exactly one of thumbprint and issuer")),
    }
}

fn allowed(listed: &[AllowedAccount], learned: &[AccountStatus]) -> Vec<AllowedAccount> {
    let learned = learned.iter().map(|account| AllowedAccount::Only(account.account()));
    let all = distinct(listed.iter().cloned().chain(learned).collect());
    if all.is_empty() { vec![AllowedAccount::Only(settings::Account::Pending)] } else { all }
}

fn check_overlap(api_vips: &[IpAddr], ingress_vips: &[IpAddr]) -> Result<(), NoPlan> {
    check_vips(api_vips, ingress_vips).map_err(|error| match error {
        BadVip::InBothLists(vip) => NoPlan::RuledOut(Reason::OverlappingVIPs.problem(
            format!("{vip} is both an API VIP and an ingress VIP, so agents would take the ingress's port 80."),
            "Where the API and the ingress share an address, challenges reach the ingress without \
             a proxy. Otherwise, correct spec.apiVIPs and spec.ingressVIPs.",
        )),
        // The schema bounds the spec's own lists.
        _ => platform::malformed("platformStatus", error),
    })
}

/// For a URL or a name with a port, the error gives the name to type.
fn parse_host(text: &str) -> Result<HostName, String> {
    text.parse::<HostName>().map_err(|error| {
        let uri = text.trim().parse::<Uri>().ok();
        match uri.and_then(|uri| uri.host()?.parse::<HostName>().ok()) {
            Some(name) => format!("write \"{name}\" in place of {text:?}"),
            None => error.to_string(),
        }
    })
}

fn parse_all<T: PartialEq, E: Display>(
    field: &str,
    texts: &[String],
    parse: fn(&str) -> Result<T, E>,
) -> Result<Vec<T>, Problem> {
    let items = texts.iter().map(|text| parse(text).map_err(|error| invalid(field, error)));
    items.collect::<Result<_, _>>().map(distinct)
}

/// In order, and without repeats.
fn distinct<T: PartialEq>(items: Vec<T>) -> Vec<T> {
    let mut distinct = Vec::new();
    for item in items {
        if !distinct.contains(&item) {
            distinct.push(item);
        }
    }
    distinct
}

pub fn invalid(field: &str, why: impl Display) -> Problem {
    Reason::InvalidSpec.problem(
        format!("The value of {field} cannot be used, so any running agents are unchanged."),
        format!("Correct {field}: {}.", sanitized(&why.to_string())),
    )
}
