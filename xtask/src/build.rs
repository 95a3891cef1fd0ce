//! Builds binaries as they ship: optimised and static, so that they run `FROM scratch`.

use std::{env::consts::ARCH, path::PathBuf};

use anyhow::{Context, Result};
use clap::ValueEnum;
use xshell::{Shell, cmd};

use crate::{
    rust::Rust,
    tools::{self, Tool::Debian},
};

pub const PACKAGES: [&str; 2] = ["proxy-agent", "proxy-operator"];

/// An architecture, by the name that images use.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Arch {
    #[value(alias = "x86_64")]
    Amd64,
    #[value(alias = "aarch64")]
    Arm64,
}

impl Arch {
    pub fn native() -> Result<Self> {
        Self::from_str(ARCH, false).ok().with_context(|| format!("{ARCH} is not supported"))
    }

    /// This machine's own, and then the other if its C compiler is installed.
    pub fn at_hand() -> Result<Vec<Self>> {
        let mut found = vec![Self::native()?];
        for &arch in Self::value_variants().iter().filter(|arch| !arch.is_native()) {
            match (arch.compiler(), arch.image_name()) {
                ((program, _), _) if tools::find(program).is_some() => found.push(arch),
                ((_, package), name) => println!("Leaving out {name}, which needs {package}."),
            }
        }
        Ok(found)
    }

    pub fn image_name(self) -> &'static str {
        match self {
            Self::Amd64 => "amd64",
            Self::Arm64 => "arm64",
        }
    }

    /// As `uname -m` prints it.
    pub fn machine(self) -> &'static str {
        match self {
            Self::Amd64 => "x86_64",
            Self::Arm64 => "aarch64",
        }
    }

    /// Where [`release_for`] leaves a package's binary.
    pub fn binary(self, package: &str) -> PathBuf {
        proxy_lab::release_dir(self.machine()).join(package)
    }

    pub fn is_native(self) -> bool {
        self.machine() == ARCH
    }

    /// The cross compiler, which links and builds ring's C, and its Debian package.
    fn compiler(self) -> (&'static str, &'static str) {
        match self {
            Self::Amd64 => ("x86_64-linux-gnu-gcc", "crossbuild-essential-amd64"),
            Self::Arm64 => ("aarch64-linux-gnu-gcc", "crossbuild-essential-arm64"),
        }
    }
}

/// Builds the tests, and beside them binaries that are not optimised, into `target/debug`.
pub fn tests(sh: &Shell) -> Result<()> {
    Ok(cmd!(sh, "cargo build --locked --workspace --all-targets --target-dir target").run()?)
}

/// Builds for this machine, into [`proxy_lab::release_dir`].
pub fn release(sh: &Shell, packages: &[&str]) -> Result<()> {
    release_for(sh, Arch::native()?, packages)
}

pub fn release_for(sh: &Shell, arch: Arch, packages: &[&str]) -> Result<()> {
    let (target, (compiler, its_package)) = (proxy_lab::target(arch.machine()), arch.compiler());
    let (mut flags, mut rust) = ("-Ctarget-feature=+crt-static".to_owned(), None);
    if !arch.is_native() {
        tools::install(sh, &[&[Debian(compiler, its_package)]])?;
        flags += &format!(" -Clinker={compiler}");
        rust = Some(Rust::install(sh)?);
    }
    // One by one, or the operator's choice of features would be built into the agent too.
    for package in packages {
        // With an explicit target, the flags spare build scripts and macros, which cannot be static.
        let build = cmd!(
            sh,
            "cargo build --locked --release --target-dir target --target {target} -p {package}"
        )
        .env("RUSTFLAGS", &flags);
        match &rust {
            // Macros are built differently with this, and in a shared directory each architecture
            // would make the other build everything again.
            Some(rust) => rust
                .build_std(build, "std,panic_abort")
                .env("CARGO_BUILD_BUILD_DIR", sh.current_dir().join("target/cross"))
                .run()?,
            None => build.run()?,
        }
    }
    Ok(())
}
