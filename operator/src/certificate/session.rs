//! A command's connection to the cluster, and the one way in which it writes objects.

use k8s_openapi::api::apps::v1::DaemonSet;
use kube::Config;
use serde_json::Value;

use super::{
    change::{Change, title},
    failure::Failure,
    progress::{detail, output, say},
};
use crate::{
    cli::certificate::Common,
    cluster::{self, Cluster, Kubeconfig, Write},
    probe,
    snapshot::Seen,
    text::{root_cause, sanitized},
    x509::{Chain, Der},
};

/// Every cluster's own certificates include this name.
pub const SERVICE_NAME: &str = "kubernetes.default.svc";

pub struct Session {
    pub cluster: Cluster,
    /// As it is on disk.
    pub kubeconfig: Kubeconfig,
    /// What `cluster` uses, which may verify the API by another name.
    pub config: Config,
    dry_run: bool,
}

/// OpenShift's nodes call `api.<cluster>` by the name `api-int.<cluster>`.
pub fn usual_internal_name(host: &str) -> Option<String> {
    Some(format!("api-int.{}", host.strip_prefix("api.")?))
}

impl Session {
    /// If the API's certificate is expired or untrusted, asks for the cluster's own by an internal
    /// name, and verifies that against the kubeconfig's CAs or else `spare_roots`.
    pub async fn open(options: &Common, spare_roots: &[Der]) -> Result<Self, Failure> {
        let (file, context) = (&options.cluster.kubeconfig, &options.cluster.context);
        let kubeconfig = Kubeconfig::load(file.as_deref(), context.as_deref()).await?;
        let mut config = kubeconfig.config.clone();
        let dry_run = options.dry_run;
        let error = match connect(&config).await {
            Ok(cluster) => return Ok(Self { cluster, kubeconfig, config, dry_run }),
            // rustls's error arrives inside several that cannot be looked into.
            Err(failure) if failure.cause.contains("invalid peer certificate") => failure.cause,
            Err(failure) => return Err(failure),
        };
        config.root_cert.get_or_insert_default().extend(spare_roots.iter().map(|it| it.to_vec()));
        let usual = usual_internal_name(&kubeconfig.server_name());
        for name in usual.into_iter().chain([SERVICE_NAME.to_owned()]) {
            config.tls_server_name = Some(name.clone());
            if let Ok(cluster) = connect(&config).await {
                say(format_args!(
                    "{error}\nGoing on with the cluster's own certificate, for {name}.\n"
                ));
                return Ok(Self { cluster, kubeconfig, config, dry_run });
            }
        }
        let fix = "Use a kubeconfig that trusts the cluster's own CA, such as the installer's. \
                   `serve` and `withdraw` also take that CA with --roots FILE.";
        Err(Failure::new(error, fix))
    }

    /// Makes later connections trust these CAs.
    pub fn trust(&mut self, roots: &[Der]) -> Result<(), Failure> {
        self.config.root_cert.get_or_insert_default().extend(roots.iter().map(|it| it.to_vec()));
        self.cluster = Cluster::connect(&self.config)?;
        Ok(())
    }

    /// The certificate that the API now presents for `name`, trusted or not.
    pub async fn served(&self, name: &str) -> Result<Chain, Failure> {
        let fetch =
            async { probe::certificate::handshake(cluster::dial(&self.config).await?, name).await };
        fetch.await.map_err(|why| {
            let why = sanitized(&root_cause(&*why));
            let cause = format!("Cannot fetch the API's certificate for {name}: {why}.");
            Failure::new(cause, "Check the network from here, and run this command again.")
        })
    }

    pub async fn stored(&self, at: &Value) -> Result<Option<Value>, Failure> {
        Ok(self.cluster.read_json(at).await.known()?.cloned())
    }

    pub async fn compare(&self, objects: Vec<Value>) -> Result<Vec<Change>, Failure> {
        let mut changes = Vec::new();
        for wanted in objects {
            changes.push(Change { stored: self.stored(&wanted).await?, wanted });
        }
        Ok(changes)
    }

    /// Has the API judge every change before the first is made, so that a missing right, an old
    /// CRD or an admission policy stops the command while nothing has changed.
    pub async fn rehearse(&self, changes: impl Iterator<Item = &Change>) -> Result<(), Failure> {
        for change in changes.filter(|change| change.is_needed() && !self.dry_run) {
            self.write(change, Write::Rehearse).await?;
        }
        Ok(())
    }

    pub async fn apply(&self, changes: &[Change]) -> Result<(), Failure> {
        for change in changes {
            let state = match (change.is_needed(), &change.stored, self.dry_run) {
                (false, ..) => "is in place",
                (true, None, true) => "would be created",
                (true, None, false) => "is created",
                (true, Some(_), true) => "would be changed",
                (true, Some(_), false) => "is changed",
            };
            if self.dry_run {
                let yaml = serde_saphyr::to_string(&change.manifest());
                output(format_args!("---\n{}", yaml.expect("JSON is YAML").trim_end()));
            } else if change.is_needed() {
                self.write(change, Write::Store).await?;
            }
            detail(format_args!("{} {state}.", title(&change.wanted)));
        }
        Ok(())
    }

    async fn write(&self, change: &Change, write: Write) -> Result<(), Failure> {
        let reply = match change.stored {
            None => self.cluster.create_json(&change.result(), write).await?,
            Some(_) => self.cluster.merge_json(&change.wanted, write).await?,
        };
        let Some(field) = change.dropped_field(&reply) else { return Ok(()) };
        Err(Failure::new(
            format!(
                "The cluster drops {field} from {}: its CRD is too old.",
                title(&change.wanted)
            ),
            "Upgrade what installed that CRD: our chart, or cert-manager to 1.12 or later.",
        ))
    }
}

async fn connect(config: &Config) -> Result<Cluster, Failure> {
    let cluster = Cluster::connect(config)?;
    match cluster.serves::<DaemonSet>().await {
        Seen::Failed(error) => Err(error.into()),
        _ => Ok(cluster),
    }
}
