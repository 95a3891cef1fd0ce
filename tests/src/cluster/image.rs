//! The images and the chart that a cluster is given. `cargo xtask test` builds the images.

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Result, ensure};

use crate::workspace;

pub const REPOSITORY: &str = "registry.example.com/http01-proxy";
/// Holds a pod's namespaces open. Having no agent in it, it is also an image that cannot start.
pub const PAUSE: &str = "registry.example.com/pause:1";
/// Where kubeadm is told that Kubernetes' images are.
pub const KUBERNETES_REPOSITORY: &str = "registry.example.com/kubernetes";
/// One image has all of these, and is given each one's name.
pub const KUBERNETES_PROGRAMS: [&str; 4] =
    ["kube-apiserver", "kube-controller-manager", "kube-proxy", "kube-scheduler"];

/// These two are below a checkout's root.
pub const ARCHIVE: &str = "target/http01-proxy-image.tar";
pub const PAUSE_ARCHIVE: &str = "target/pause-image.tar";

pub fn name() -> String {
    format!("{REPOSITORY}:{}", env!("CARGO_PKG_VERSION"))
}

/// The archive and the name of the image with Kubernetes' programs, for a version as in `v1.34.3`.
pub fn kubernetes(version: &str) -> (PathBuf, String) {
    let archive = workspace().join(format!("target/kubernetes-{version}-image.tar"));
    (archive, format!("{KUBERNETES_REPOSITORY}/all:{version}"))
}

/// A checkout whose image has been built.
pub struct Release {
    pub checkout: PathBuf,
    /// What the nodes call its image.
    pub tag: &'static str,
}

impl Release {
    pub fn working_tree() -> Self {
        Self { checkout: workspace().to_owned(), tag: env!("CARGO_PKG_VERSION") }
    }

    /// It gets a tag of its own, as its version may be the working tree's.
    pub fn earlier(checkout: &Path) -> Self {
        Self { checkout: checkout.to_owned(), tag: "earlier" }
    }

    /// Only the chart of a commit, unpacked in `dir`.
    pub fn chart_of(commit: &str, dir: &Path) -> Result<Self> {
        let script = r#"git archive "$0" operator/chart | tar --extract --directory "$1""#;
        let mut unpack = Command::new("sh");
        unpack.args(["-c", script, commit]).arg(dir).current_dir(workspace());
        ensure!(
            unpack.status()?.success(),
            "this needs the project's git history, back to {commit}"
        );
        Ok(Self::earlier(dir))
    }

    pub fn operator(&self) -> PathBuf {
        self.checkout.join("target/lab/proxy-operator")
    }

    pub fn image_name(&self) -> String {
        format!("{REPOSITORY}:{}", self.tag)
    }
}

/// The commands that give a node its images, for a cluster that starts with `first`.
pub(super) fn import_commands(first: &Release) -> Result<Vec<String>> {
    let mut commands = Vec::new();
    if first.checkout != workspace() {
        let flags = format!("--index-name {}", first.image_name());
        commands.push(import(&flags, first.checkout.join(ARCHIVE))?);
    }
    for archive in [PAUSE_ARCHIVE, ARCHIVE] {
        commands.push(import("", workspace().join(archive))?);
    }
    Ok(commands)
}

/// Those that give it Kubernetes' own, which stand for the `earlier` version too.
pub(super) fn kubernetes_import_commands(version: &str, earlier: &str) -> Result<[String; 2]> {
    let (archive, name) = kubernetes(version);
    let names = KUBERNETES_PROGRAMS.iter().flat_map(|program| {
        [version, earlier].map(|tag| format!(" {KUBERNETES_REPOSITORY}/{program}:{tag}"))
    });
    let tag = format!("ctr -n k8s.io images tag --force {name}{}", String::from_iter(names));
    Ok([import("", archive)?, tag])
}

fn import(flags: &str, archive: PathBuf) -> Result<String> {
    let path = archive.display();
    ensure!(archive.exists(), "{path} is missing: `cargo xtask test` builds it");
    Ok(format!("ctr -n k8s.io images import {flags} {path}"))
}
