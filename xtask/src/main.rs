//! `cargo xtask`: everything that is done to the project, one file for each task.

mod build;
mod ebpf;
mod tools;

use anyhow::Result;
use clap::Parser;
use xshell::Shell;

/// Builds, tests, demonstrates and measures http01-proxy. Each task installs what it needs.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Build the static release binaries.
    Build,
    /// Build the eBPF object that the agent embeds.
    BuildEbpf,
    /// Install the programs that the lab needs.
    Tools,
}

#[expect(unsafe_code)]
fn main() -> Result<()> {
    let task = Task::parse();
    // SAFETY: no other thread exists yet.
    unsafe { std::env::set_var("PATH", tools::path()?) };
    // Ctrl-C reaches our children too. We stay, to remove what we made.
    ctrlc::set_handler(proxy_lab::wait::interrupt)?;
    let sh = &Shell::new()?;
    sh.change_dir(proxy_lab::workspace());
    match task {
        Task::Build => build::release(sh, &build::PACKAGES),
        Task::BuildEbpf => ebpf::update(sh),
        Task::Tools => {
            tools::need_root("tools")?;
            tools::install(sh, &[tools::NETWORK, tools::ACME])
        }
    }
}
