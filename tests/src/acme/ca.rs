//! A real ACME server (pebble) with its own DNS, and a real client (lego) that orders from it.

use std::{
    fs,
    net::{IpAddr, SocketAddr},
    path::PathBuf,
};

use anyhow::{Result, ensure};
use serde_json::json;
use tempfile::TempDir;

use super::{
    Key,
    account::{Account, EMAIL},
    client::Client,
    https,
};
use crate::{Daemon, Host, ingress::SOLVER_ADDRESS, lan::API_NAME};

const PORT: u16 = 14000;
const MANAGEMENT_PORT: u16 = 15000;

pub struct Ca {
    /// The URL that ACME clients are given.
    pub directory: String,
    host: Host,
    address: IpAddr,
    _daemons: [Daemon; 2],
    dir: TempDir,
}

impl Ca {
    /// Serves at `address` on `host`, and resolves the API's name to `records`.
    ///
    /// pebble validates a dual-stack name over IPv6 alone.
    pub fn start(host: &Host, address: IpAddr, records: &[IpAddr]) -> Result<Self> {
        let dir = TempDir::with_prefix("http01-lab-")?;
        let mut dnsmasq = host.command("dnsmasq");
        dnsmasq.args([
            "--no-daemon",
            "--conf-file=/dev/null",
            "--no-resolv",
            "--no-hosts",
            "--local=/#/",
        ]);
        dnsmasq.args(records.iter().map(|record| format!("--host-record={API_NAME},{record}")));
        let dnsmasq = Daemon::start("dnsmasq", &mut dnsmasq)?;

        let path = dir.path().display();
        host.run(&format!(
            "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=pebble \
             -addext subjectAltName=IP:{address} -keyout {path}/key.pem -out {path}/tls.pem"
        ))?;
        let listen = SocketAddr::new(address, PORT);
        let config = json!({"pebble": {
            "listenAddress": listen.to_string(),
            "managementListenAddress": SocketAddr::new(address, MANAGEMENT_PORT).to_string(),
            "certificate": format!("{path}/tls.pem"),
            "privateKey": format!("{path}/key.pem"),
            "httpPort": 80,
        }});
        fs::write(format!("{path}/pebble.json"), config.to_string())?;
        let mut pebble = host.command("pebble");
        pebble.args(["-config", &format!("{path}/pebble.json"), "-dnsserver", "127.0.0.1:53"]);
        // By default pebble delays and misbehaves at random, to test clients.
        pebble.env("PEBBLE_VA_NOSLEEP", "1").env("PEBBLE_WFE_NONCEREJECT", "0");
        // At 0 it would still reuse one valid authorization in a hundred. At 100 it leaves nothing
        // to chance, and a client that wants a challenge next time deactivates its authorization.
        let pebble = Daemon::start("pebble", pebble.env("PEBBLE_AUTHZREUSE", "100"))?;

        dnsmasq.wait_until(|| host.listens_on(53))?;
        pebble.wait_until(|| host.listens_on(PORT))?;
        let directory = format!("https://{listen}/dir");
        Ok(Self { directory, host: host.clone(), address, _daemons: [dnsmasq, pebble], dir })
    }

    pub fn account(&self) -> Result<Account> {
        Account::new(&self.host, &SocketAddr::new(self.address, PORT).to_string())
    }

    /// [`Ca::order_as`] a new account.
    pub fn order(&self, host: &Host) -> Result<String> {
        self.order_as(host, &self.account()?)
    }

    /// Orders a certificate for the API's name, with lego as the solver behind the ingress on
    /// `host`. Returns what openssl says of the certificate; an error holds what lego said.
    pub fn order_as(&self, host: &Host, account: &Account) -> Result<String> {
        let mut lego = host.command("lego");
        lego.env_clear().env("PATH", std::env::var_os("PATH").unwrap_or_default());
        lego.env("LEGO_CA_CERTIFICATES", self.https_certificate());
        lego.args(["--server", &self.directory, "--accept-tos", "--email", EMAIL]);
        lego.args(["--domains", API_NAME, "--http", "--http.port", SOLVER_ADDRESS]);
        lego.arg("--path").arg(account.path());
        lego.args(["run", "--always-deactivate-authorizations=true"]);
        let mut lego = Daemon::start("lego", &mut lego)?;
        ensure!(lego.wait()?.success(), "{}", lego.log());
        host.run(&format!(
            "openssl x509 -noout -issuer -serial -dates -ext subjectAltName \
             -in {}/certificates/{API_NAME}.crt",
            account.path().display()
        ))
    }

    /// Orders with a new account, whose answer `serve` must put behind the ingress. Fails with the
    /// CA's reason unless the challenge passes.
    pub fn validate_with<T>(&self, serve: impl FnOnce(String) -> Result<T>) -> Result<()> {
        let (trust, key) =
            (fs::read(self.https_certificate())?, Key::from_pkcs8(&Key::generate_pkcs8()?)?);
        let client = Client::register(&self.host, &self.directory, &trust, key)?;
        let order = client.order(&[API_NAME.to_owned()])?;
        let _solver = serve(order.challenges[0].answer.clone())?;
        client.accept(&order.challenges[0])
    }

    /// The self-signed certificate of the CA's own HTTPS server.
    pub fn https_certificate(&self) -> PathBuf {
        self.dir.path().join("tls.pem")
    }

    /// A file with the root of all that it issues.
    pub fn root(&self) -> Result<PathBuf> {
        let url = format!("https://{}/roots/0", SocketAddr::new(self.address, MANAGEMENT_PORT));
        let file = self.dir.path().join("root.pem");
        fs::write(
            &file,
            https::send(&self.host, &self.https_certificate(), "GET", &url, "")?.body,
        )?;
        Ok(file)
    }
}
