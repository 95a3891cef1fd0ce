//! Finds and merges kubeconfig files as kubectl does.

use std::{
    env,
    path::{Path, PathBuf},
};

use kube::config::{self, Config, KubeConfigOptions, KubeconfigError};

use crate::{ClusterOptions, Error, Result};

pub struct Kubeconfig {
    pub config: Config,
    /// The first that defines a cluster, a user or a context decides it.
    pub files: Vec<PathBuf>,
    /// The name of the context's cluster.
    pub cluster: String,
}

impl Kubeconfig {
    pub async fn load(options: &ClusterOptions) -> Result<Self> {
        let files = options.kubeconfig.clone().map_or_else(default_files, |file| vec![file]);
        Self::merge(files, options.context.as_deref()).await.map_err(Error::of_kubeconfig)
    }

    async fn merge(files: Vec<PathBuf>, context: Option<&str>) -> Result<Self, KubeconfigError> {
        let mut merged = config::Kubeconfig::default();
        for file in &files {
            let mut next = config::Kubeconfig::read_from(file)?;
            // kubectl writes an empty one into each file that has none.
            next.current_context.take_if(|name| name.is_empty());
            merged = merged.merge(next)?;
        }
        let context = context.map(str::to_owned).or_else(|| merged.current_context.clone());
        let chosen = merged.contexts.iter().find(|it| Some(&it.name) == context.as_ref());
        let cluster = chosen.and_then(|it| Some(it.context.as_ref()?.cluster.clone()));
        let choice = KubeConfigOptions { context, ..KubeConfigOptions::default() };
        let config = Config::from_custom_kubeconfig(merged, &choice).await?;
        Ok(Self { config, files, cluster: cluster.unwrap_or_default() })
    }

    /// The name that this kubeconfig expects in the API's certificate.
    pub fn server_name(&self) -> String {
        let name = self.config.tls_server_name.as_deref().or(self.config.cluster_url.host());
        name.unwrap_or_default().trim_matches(['[', ']', '.']).to_ascii_lowercase()
    }
}

fn default_files() -> Vec<PathBuf> {
    let variable = env::var_os("KUBECONFIG").unwrap_or_default();
    let mut files = Vec::from_iter(env::split_paths(&variable).filter(|it| it != Path::new("")));
    if files.is_empty() {
        files.push(env::home_dir().unwrap_or_default().join(".kube/config"));
    }
    // Missing files are skipped. If all are missing, the error must name one.
    if files.iter().any(|file| file.exists()) {
        files.retain(|file| file.exists());
    }
    files
}
