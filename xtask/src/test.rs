//! `cargo xtask test`: the tests, and what must be built for them.

use std::os::unix::fs::symlink;

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::{
    build::{self, Arch},
    ebpf,
    kernel::{self, Kernel},
    lab,
    tools::{self, Tool, Tool::Debian},
    upgrade,
};

const TOOLS: &[Tool] = &[Debian("setpriv", "util-linux"), Debian("strace", "strace")];

/// What is left out before a commit, as a filter for nextest: all that needs an API server but one
/// journey of the commands, and all floods but one for each hook.
const SLOW: &str = "(package(proxy-lab) & binary(/^(operator|cluster|kubeadm|upgrade)$/) \
    - test(a_healthy_cluster_is_quiet)) + test(/^crowds::|::other_shapes::/)";

#[derive(clap::Args)]
pub struct Options {
    /// Run all that is otherwise left out: API servers, clusters, the upgrade, and other floods.
    #[arg(long, conflicts_with_all = ["kernel", "unit", "filters"])]
    all: bool,
    /// Run the data path's tests on these kernels, in QEMU.
    #[arg(long, value_delimiter = ',')]
    kernel: Vec<Kernel>,
    /// Run only the unit tests, which need neither root nor other programs.
    #[arg(long, conflicts_with = "kernel")]
    unit: bool,
    /// Run only the tests whose names contain one of these.
    filters: Vec<String>,
}

pub fn run(sh: &Shell, Options { all, kernel, unit, filters }: &Options) -> Result<()> {
    if *unit {
        return Ok(cmd!(sh, "cargo test --locked --workspace --lib --bins -- {filters...}").run()?);
    }
    tools::need_root("test")?;
    if !kernel.is_empty() {
        return kernel::test(sh, kernel, filters);
    }
    tools::install(sh, &[tools::DATA_PATH, TOOLS])?;
    tools::cargo_install(sh, "cargo-nextest", "0.9.143")?;
    if *all {
        return the_rest(sh);
    }
    let selection = match filters[..] {
        [] => vec!["--filterset".into(), format!("not ({SLOW})")],
        _ => filters.clone(),
    };
    prepare_for(sh, &selection)?;
    Ok(cmd!(sh, "cargo nextest run --locked --workspace {selection...}").run()?)
}

/// These run the binaries as they ship.
fn the_rest(sh: &Shell) -> Result<()> {
    lab::prepare_clusters(sh)?;
    tools::install_older_api_servers(sh)?;
    upgrade::prepare(sh, upgrade::LAST_RELEASE)?;
    cmd!(sh, "cargo nextest run --locked --workspace --filterset {SLOW}").run()?;

    // The agent embeds the committed object. This shows that the source makes one as good.
    sh.set_var("LAB_EBPF_OBJECT", ebpf::build(sh)?);
    let tables = "binary(datapath) & test(/packets::|budgets::/)";
    Ok(cmd!(sh, "cargo nextest run --locked --workspace --filterset {tables}").run()?)
}

/// Builds only what these tests run. The operator is the one that cargo builds beside the tests,
/// which saves minutes of optimising.
fn prepare_for(sh: &Shell, selection: &[String]) -> Result<()> {
    build::tests(sh)?;
    let listed =
        cmd!(sh, "cargo nextest list --locked --workspace -T oneline {selection...}").read()?;
    let includes = |suites: &[&str]| {
        let mut chosen = listed.lines().filter_map(|line| line.strip_prefix("proxy-lab::"));
        chosen.any(|line| suites.iter().any(|suite| line.starts_with(suite)))
    };
    let has_nodes = includes(&["cluster", "kubeadm", "upgrade"]);
    if has_nodes || includes(&["agent", "datapath", "memory", "operator"]) {
        tools::install(sh, &[tools::NETWORK, tools::ACME])?;
        build::release(sh, &["proxy-agent"])?;
    }
    if has_nodes || includes(&["operator"]) {
        tools::install(sh, &[tools::IMAGE, tools::KUBERNETES])?;
    }
    if listed.contains("on_kubernetes_1_") {
        tools::install_older_api_servers(sh)?;
    }
    if includes(&["upgrade"]) {
        upgrade::prepare(sh, upgrade::LAST_RELEASE)?;
    }
    let dir = sh.current_dir().join("target/lab");
    sh.remove_path(&dir)?;
    sh.create_dir(&dir)?;
    symlink(Arch::native()?.binary("proxy-agent"), dir.join("proxy-agent"))?;
    symlink("../debug/proxy-operator", dir.join("proxy-operator"))?;
    sh.set_var("LAB_BIN_DIR", &dir);
    if has_nodes {
        lab::pack_draft(sh, &dir)?;
        lab::pack_companions(sh)?;
    }
    Ok(())
}
