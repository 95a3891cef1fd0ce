//! The pinned Rust with its library's source, for targets whose library is not installed: BPF, and
//! another machine's architecture.

use std::path::PathBuf;

use anyhow::{Context, Result};
use xshell::{Cmd, Shell, cmd};

use crate::tools;

const VERSION: &str = "1.95.0";

pub struct Rust {
    pub sysroot: PathBuf,
    /// The source of `core` and `std`.
    pub library: PathBuf,
}

impl Rust {
    pub fn install(sh: &Shell) -> Result<Self> {
        if !cmd!(sh, "rustc --version").read()?.contains(VERSION) {
            cmd!(sh, "rustup toolchain install {VERSION} --profile minimal --component clippy")
                .run()
                .with_context(|| format!("other targets are built with Rust {VERSION}"))?;
            sh.set_var("RUSTUP_TOOLCHAIN", VERSION);
        }
        let sysroot = PathBuf::from(cmd!(sh, "rustc --print sysroot").read()?);
        let prefix = tools::cache()?.join("rust-src");
        let places = [&sysroot, &prefix].map(|root| root.join("lib/rustlib/src/rust/library"));
        let found = || places.iter().find(|place| place.exists()).cloned();
        if found().is_none()
            && cmd!(sh, "rustup component add rust-src").ignore_stderr().run().is_err()
        {
            tools::conda_install(sh, &prefix, &["--no-deps", &format!("rust-src={VERSION}")])?;
        }
        Ok(Self { library: found().context("cannot find the rust-src component")?, sysroot })
    }

    /// Has a cargo command compile these crates of the standard library too.
    pub fn build_std<'a>(&self, cargo: Cmd<'a>, crates: &str) -> Cmd<'a> {
        cargo
            .arg(format!("-Zbuild-std={crates}"))
            .env("RUSTC_BOOTSTRAP", "1")
            // Cargo has no public way to name the library's source. This is why Rust is pinned.
            .env("__CARGO_TESTS_ONLY_SRC_ROOT", &self.library)
    }
}
