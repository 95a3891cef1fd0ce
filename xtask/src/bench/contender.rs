//! Each way of serving a challenge on the API VIP, on a site of its own.

use std::{fs, net::IpAddr};

use anyhow::Result;
use proxy_lab::{
    Daemon, Host, Site, agent, binary, http,
    lan::{API_NAME, API_VIPS, INGRESS_VIPS},
    solver::THUMBPRINT,
};
use tempfile::TempDir;

use super::{Cores, pin};

pub const AGENT: &str = "proxy-agent";
pub const PEERS: [&str; 2] = ["nginx", "haproxy"];
pub const DNAT: &str = "kernel DNAT";
pub const PROXIES: [&str; 3] = [AGENT, PEERS[0], PEERS[1]];

const CHALLENGE: &str = r"^/\.well-known/acme-challenge/([-_A-Za-z0-9]{1,255})$";

/// Where the answer to a challenge comes from.
#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Forward,
    /// The agent's account mode, and a peer's own fixed response.
    Account,
}

pub struct Contender {
    pub name: &'static str,
    mode: Mode,
    /// Whether the agent has its flood guard, which would stop a load from one address.
    pub is_guarded: bool,
    pub site: Site,
    /// DNAT has none.
    pub process: Option<Daemon>,
    cores: Cores,
    _ingress: Daemon,
    dir: TempDir,
}

impl Contender {
    /// Everything but the proxy's process.
    pub fn prepare(name: &'static str, cores: Cores) -> Result<Self> {
        let (site, dir) = (Site::new()?, TempDir::with_prefix("http01-lab-")?);
        match name {
            AGENT => {}
            DNAT => {
                site.node.sysctl("ipv4/ip_forward", "1")?;
                translate(&site.node, API_VIPS[0], &format!("dnat to {}", INGRESS_VIPS[0]))?;
                let back = "add chain ip proxy back { type nat hook postrouting priority 100; ct status dnat masquerade; }";
                site.node.feed("nft -f -", back)?;
            }
            _ => redirect(&site.node)?,
        }
        pin(cores.load)?;
        let (mode, answer) = (Mode::Forward, nginx_answer());
        let solver = format!(
            r#"server {{ listen 80 backlog=4096; location ~ "{CHALLENGE}" {{ {answer} }} }}"#
        );
        let ingress = nginx(&site.router, &dir, &solver)?;
        ingress.wait_until(|| site.router.listens_on(80))?;
        Ok(Self {
            name,
            mode,
            is_guarded: false,
            site,
            process: None,
            cores,
            _ingress: ingress,
            dir,
        })
    }

    /// Starts the proxy's process, in place of any earlier one, and does not wait for it.
    fn spawn(&mut self) -> Result<()> {
        self.process = None;
        pin(self.cores.proxy)?;
        let node = &self.site.node;
        self.process = match self.name {
            "nginx" => Some(nginx(node, &self.dir, &nginx_proxy(self.mode))?),
            "haproxy" => {
                let config = self.dir.path().join("haproxy.cfg");
                fs::write(&config, haproxy_proxy(self.mode))?;
                Some(Daemon::start(
                    "haproxy",
                    node.command("haproxy").arg("-db").arg("-f").arg(config),
                )?)
            }
            DNAT => None,
            _ => Some(Daemon::start(
                AGENT,
                &mut agent::command(
                    node,
                    &binary(AGENT)?,
                    &agent_flags(self.mode, self.is_guarded),
                ),
            )?),
        };
        pin(self.cores.load)
    }

    /// Returns once a challenge passes in `mode`.
    pub fn restart(&mut self, mode: Mode) -> Result<()> {
        self.mode = mode;
        self.spawn()?;
        proxy_lab::wait_for(self.name, || self.validate())
    }

    pub fn validate(&self) -> Result<()> {
        http::validate(&self.site.client, API_VIPS[0], "token")
    }
}

/// The rule that a proxy without eBPF needs.
pub fn redirect(node: &Host) -> Result<()> {
    API_VIPS.into_iter().try_for_each(|vip| translate(node, vip, "redirect to :8888"))
}

fn translate(node: &Host, vip: IpAddr, action: &str) -> Result<()> {
    let family = if vip.is_ipv6() { "ip6" } else { "ip" };
    let rule = format!("{family} daddr {vip} tcp dport 80 {action}");
    let table = format!(
        "table {family} proxy {{ chain in {{ type nat hook prerouting priority -100; {rule}; }}; }}"
    );
    node.feed("nft -f -", &table).map(drop)
}

/// One process with no master, which is nginx at its smallest.
fn nginx(host: &Host, dir: &TempDir, http: &str) -> Result<Daemon> {
    let config = dir.path().join(format!("{}.conf", host.name));
    let paths = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        .map(|kind| format!("{kind}_temp_path {kind};"));
    let text = format!(
        "daemon off; master_process off; pcre_jit on; pid {}.pid; error_log stderr crit;
        events {{ worker_connections 11000; multi_accept on; }}
        http {{ access_log off; server_tokens off; keepalive_requests 100000000; {} {http} }}",
        host.name,
        paths.concat(),
    );
    fs::write(&config, text)?;
    Daemon::start(
        "nginx",
        host.command("nginx").args(["-e", "stderr", "-p"]).arg(dir.path()).arg("-c").arg(config),
    )
}

fn agent_flags(mode: Mode, is_guarded: bool) -> String {
    let guard = if is_guarded { "on" } else { "off" };
    match mode {
        Mode::Forward => format!("--flood-guard {guard}"),
        Mode::Account => format!("--flood-guard {guard} --account {THUMBPRINT}"),
    }
}

fn nginx_answer() -> String {
    format!(r#"return 200 "$1.{THUMBPRINT}";"#)
}

fn nginx_proxy(mode: Mode) -> String {
    let action = match mode {
        Mode::Forward => format!(
            r#"proxy_pass http://ingress;
            proxy_http_version 1.1;
            proxy_pass_request_headers off;
            proxy_set_header Connection "";
            proxy_set_header Host {API_NAME};"#
        ),
        Mode::Account => nginx_answer(),
    };
    format!(
        r#"upstream ingress {{ server {}:80; keepalive 128; keepalive_requests 100000000; }}
        server {{
            listen 8888 default_server deferred backlog=1024;
            listen [::]:8888 default_server deferred backlog=1024;
            client_header_timeout 5s;
            return 403;
        }}
        server {{
            listen 8888;
            listen [::]:8888;
            server_name {API_NAME};
            location / {{ return 403; }}
            location ~ "{CHALLENGE}" {{ limit_except GET {{ deny all; }} {action} }}
        }}"#,
        INGRESS_VIPS[0]
    )
}

fn haproxy_proxy(mode: Mode) -> String {
    let action = match mode {
        Mode::Forward => format!("http-reuse always\nserver ingress {}:80", INGRESS_VIPS[0]),
        Mode::Account => format!(
            "http-request return content-type text/plain lf-string %[path,field(-1,/)].{THUMBPRINT}"
        ),
    };
    format!(
        "global
            nbthread 1
            maxconn 11000
            no strict-limits
        defaults
            mode http
            timeout connect 2s
            timeout client 5s
            timeout http-request 5s
            timeout server 9s
        listen api
            bind :8888 defer-accept
            bind :::8888 v6only defer-accept
            backlog 1024
            http-request return status 403 unless METH_GET {{ path_reg '{CHALLENGE}' }} {{ hdr(host) -i {API_NAME} }}
            {action}\n"
    )
}
