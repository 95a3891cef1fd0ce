//! Finds and merges kubeconfig files as kubectl does.

pub mod edit;
mod parse;

use std::{
    collections::BTreeSet,
    env, fmt, fs,
    path::{Path, PathBuf},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use http::Uri;
use kube::config::{self, Config, KubeConfigOptions, NamedCluster};
use model::{Der, Problem, first_line, sanitized, x509};

use crate::{ClusterOptions, Result, fail};

type Cause = Box<dyn std::error::Error>;

/// The extension of a cluster entry that lists the roots which `serve` added to it.
const ADDED_ROOTS: &str = "http01-proxy.io/added-roots";

pub struct Kubeconfig {
    pub config: Config,
    /// The current context's.
    pub server: Server,
    /// The name of the current context's user.
    pub user: String,
    /// Those of every file, even one that an earlier file hides, unless they skip verification.
    pub entries: Vec<Entry>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Server {
    /// The name that must be in its certificate.
    pub name: String,
    pub port: u16,
}

/// An item of a file's `clusters`.
#[derive(Clone, Debug, Default)]
pub struct Entry {
    pub file: PathBuf,
    pub name: String,
    pub server: Server,
    /// With none, it uses the system's.
    pub roots: Option<Vec<Der>>,
    /// The fingerprints of those that `serve` added.
    pub added: Vec<String>,
    pub is_current: bool,
}

impl Kubeconfig {
    pub async fn load(options: &ClusterOptions) -> Result<Self> {
        let files = options.kubeconfig.clone().map_or_else(default_files, |file| vec![file]);
        let is_in_pod = env::var_os("KUBERNETES_SERVICE_HOST").is_some();
        if is_in_pod && options.kubeconfig.is_none() && !files.iter().any(|file| file.exists()) {
            let config = Config::incluster().map_err(unusable)?;
            let server = Server::new(&config.cluster_url, None);
            return Ok(Self { config, server, user: String::new(), entries: Vec::new() });
        }
        Self::merge(files, options.context.as_deref()).await.map_err(unusable)
    }

    /// The first file that defines a cluster, a user or a context decides it.
    async fn merge(mut files: Vec<PathBuf>, context: Option<&str>) -> Result<Self, Cause> {
        let mut seen = BTreeSet::new();
        files.retain(|file| seen.insert(fs::canonicalize(file).ok()));
        let (mut merged, mut clusters) = (config::Kubeconfig::default(), Vec::new());
        for file in &files {
            let next = parse::read(file).map_err(|why| format!("in {}, {why}", file.display()))?;
            clusters.extend(next.clusters.iter().map(|cluster| (file.as_path(), cluster.clone())));
            merged = merged.merge(next)?;
        }
        let context = context.map(str::to_owned).or_else(|| merged.current_context.clone());
        let chosen = merged.contexts.iter().find(|named| Some(&named.name) == context.as_ref());
        let chosen = chosen.and_then(|named| named.context.as_ref());
        let user = chosen.and_then(|context| context.user.clone()).unwrap_or_default();
        let chosen = chosen.map(|context| &context.cluster);
        let current = clusters.iter().position(|(_, cluster)| Some(&cluster.name) == chosen);
        let entry = |(index, (file, cluster))| Entry::new(file, cluster, Some(index) == current);
        let entries = clusters.into_iter().enumerate().filter_map(entry).collect();

        let choice = KubeConfigOptions { context, ..KubeConfigOptions::default() };
        let config = Config::from_custom_kubeconfig(merged, &choice).await?;
        let server = Server::new(&config.cluster_url, config.tls_server_name.as_deref());
        Ok(Self { config, server, user, entries })
    }
}

impl Server {
    fn new(url: &Uri, name: Option<&str>) -> Self {
        let name = name.or(url.host()).unwrap_or_default().trim_matches(['[', ']', '.']);
        Self { name: name.to_ascii_lowercase(), port: url.port_u16().unwrap_or(443) }
    }
}

impl Entry {
    /// `None` if it skips verification, or is so broken that it can be locked out no further.
    fn new(file: &Path, named: NamedCluster, is_current: bool) -> Option<Self> {
        let cluster =
            named.cluster.filter(|cluster| cluster.insecure_skip_tls_verify != Some(true))?;
        let server =
            Server::new(&cluster.server?.parse().ok()?, cluster.tls_server_name.as_deref());
        let certificates = |pem: Vec<u8>| x509::certificates(&pem).ok();
        let roots = match (cluster.certificate_authority_data, cluster.certificate_authority) {
            (Some(data), _) => Some(certificates(BASE64_STANDARD.decode(data).ok()?)?),
            // To kubectl an empty file is none.
            (None, Some(file)) => match fs::read(file).ok()? {
                pem if pem.is_empty() => None,
                pem => Some(certificates(pem)?),
            },
            (None, None) => None,
        };
        let ours = cluster.extensions.into_iter().flatten().find(|named| named.name == ADDED_ROOTS);
        let added =
            ours.and_then(|ours| serde_json::from_value(ours.extension["sha256"].clone()).ok());
        let added = added.unwrap_or_default();
        Some(Self { file: file.to_owned(), name: named.name, server, roots, added, is_current })
    }
}

impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "cluster {} in {}", sanitized(&self.name), self.file.display())
    }
}

pub fn unusable(why: impl fmt::Display) -> Problem {
    fail(
        format!("Cannot use the kubeconfig: {}.", first_line(why)),
        "Correct it. If kubectl takes it, `kubectl config view --minify --flatten` prints a copy \
         that we do.",
    )
}

fn default_files() -> Vec<PathBuf> {
    let variable = env::var_os("KUBECONFIG").unwrap_or_default();
    let mut files =
        Vec::from_iter(env::split_paths(&variable).filter(|file| file != Path::new("")));
    if files.is_empty() {
        files.push(env::home_dir().unwrap_or_default().join(".kube/config"));
    }
    // Missing files are skipped. If all are missing, the error must name one.
    if files.iter().any(|file| file.exists()) {
        files.retain(|file| file.exists());
    }
    files
}
