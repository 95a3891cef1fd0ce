//! `cargo xtask`: everything that is done to the project, one file for each task.

mod bench;
mod build;
mod buildah;
mod debian;
mod demo;
mod demo_cluster;
mod demo_kubeadm;
mod dist;
mod ebpf;
mod generate;
mod image;
mod kernel;
mod kubeadm;
mod lab;
mod lint;
mod rust;
mod test;
mod tools;
mod upgrade;

use std::env;

use anyhow::Result;
use clap::Parser;
use xshell::Shell;

/// Builds, tests, demonstrates and measures http01-proxy. Each task installs what it needs.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Measure the agent beside nginx, haproxy and kernel DNAT.
    Bench(bench::Options),
    /// Build the static release binaries.
    Build,
    /// Build the eBPF object that the agent embeds.
    BuildEbpf,
    /// Get a certificate in a closed network.
    Demo {
        /// On three real Kubernetes nodes, with the operator: as on OpenShift, and then on kubeadm.
        #[arg(long)]
        cluster: bool,
    },
    /// Write a release: binaries, image, chart, manifests and checksums.
    Dist,
    /// Write the CRD, the manifests and the references; lint the chart and test its alerts.
    Generate(generate::Options),
    /// Build the container image, and push it if asked to.
    Image(image::Options),
    /// Take a kubeadm cluster through an upgrade, resets, faults and a migration.
    Kubeadm,
    /// Check formatting, run the linters, and fail on a stale generated file.
    Lint,
    /// Run the tests that come before a commit, or with --all the others.
    Test(test::Options),
    /// Upgrade an earlier revision to the working tree on three nodes.
    Upgrade(upgrade::Options),
}

#[expect(unsafe_code)]
fn main() -> Result<()> {
    let task = Task::parse();
    // SAFETY: no other thread exists yet.
    unsafe { env::set_var("PATH", tools::path()?) };
    // `cargo run` sets these. ring's build script watches them, so passing them on would make it,
    // and the operator above it, build again whenever cargo is run both by hand and from here.
    for (name, _) in env::vars_os() {
        if ["CARGO_PKG_", "CARGO_MANIFEST_"].iter().any(|it| name.to_string_lossy().starts_with(it))
        {
            // SAFETY: as above.
            unsafe { env::remove_var(name) };
        }
    }
    // Ctrl-C reaches our children too. We stay, to remove what we made.
    ctrlc::set_handler(proxy_lab::wait::interrupt)?;
    let sh = &Shell::new()?;
    sh.change_dir(proxy_lab::workspace());
    match task {
        Task::Bench(options) => bench::run(sh, &options),
        Task::Build => build::release(sh, &build::PACKAGES),
        Task::BuildEbpf => ebpf::update(sh),
        Task::Demo { cluster: false } => demo::run(sh),
        Task::Demo { cluster: true } => demo_cluster::run(sh),
        Task::Dist => dist::run(sh),
        Task::Generate(options) => generate::run(sh, &options),
        Task::Image(options) => image::run(sh, &options),
        Task::Kubeadm => kubeadm::run(sh),
        Task::Lint => lint::run(sh),
        Task::Test(options) => test::run(sh, &options),
        Task::Upgrade(options) => upgrade::run(sh, &options),
    }
}
