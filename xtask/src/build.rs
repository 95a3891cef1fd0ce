//! Builds binaries as they ship: optimised and static, so that they run `FROM scratch`.

use anyhow::Result;
use xshell::{Shell, cmd};

pub const PACKAGES: [&str; 2] = ["proxy-agent", "proxy-operator"];

/// Leaves each binary in [`proxy_lab::release_dir`].
pub fn release(sh: &Shell, packages: &[&str]) -> Result<()> {
    // With an explicit target, the flag spares build scripts and macros, which cannot be static.
    let target = proxy_lab::static_target();
    let _static = sh.push_env("RUSTFLAGS", "-Ctarget-feature=+crt-static");
    // One by one, or the operator's choice of features would be built into the agent too.
    for package in packages {
        cmd!(
            sh,
            "cargo build --locked --release --target-dir target --target {target} -p {package}"
        )
        .run()?;
    }
    Ok(())
}
