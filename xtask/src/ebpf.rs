//! Builds the eBPF object, and keeps the committed one tied to its source by a digest.

use std::{
    env::consts::ARCH,
    fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use sha2::{Digest, Sha256};
use xshell::{Cmd, Shell, cmd};

use crate::{rust::Rust, tools};

/// Inside the agent's package, so that `cargo install` finds it.
const OBJECT: &str = "proxy-agent/ebpf/http01.bpf.o";
const DIGEST: &str = "proxy-agent/ebpf/http01.bpf.digest";
const INPUTS: [&str; 7] = [
    "proxy-ebpf/Cargo.toml",
    "proxy-ebpf/Cargo.lock",
    "proxy-ebpf/src",
    "proxy-common/src/lib.rs",
    "proxy-common/src/datapath",
    "xtask/src/ebpf.rs",
    "xtask/src/rust.rs",
];

/// The linker uses the compiler's own LLVM, so these go with the version of [`Rust`].
const LINKER: &str = "0.13.0";
const LINKER_FEATURE: &str = "llvm-22";

/// Builds the object and records it as the committed one.
pub fn update(sh: &Shell) -> Result<()> {
    sh.write_file(OBJECT, sh.read_binary_file(build(sh)?)?)?;
    sh.write_file(DIGEST, digest(sh)?)?;
    println!("wrote {OBJECT} and its digest");
    Ok(())
}

pub fn check_digest(sh: &Shell) -> Result<()> {
    ensure!(
        sh.read_file(DIGEST)? == digest(sh)?,
        "{OBJECT} is stale: run `cargo xtask build-ebpf`"
    );
    Ok(())
}

/// Builds the object from source, and says where it is.
pub fn build(sh: &Shell) -> Result<PathBuf> {
    let toolchain = Toolchain::install(sh)?;
    toolchain.cargo(sh, "build").run()?;
    let built = sh.current_dir().join("target/ebpf/bpfel-unknown-none/release/proxy-ebpf");
    let stripped = built.with_extension("o");
    // DWARF is needed only to make BTF from, and BTF survives this.
    let lib = toolchain.rust.sysroot.join("lib");
    let objcopy = lib.join("rustlib").join(proxy_lab::target(ARCH)).join("bin/rust-objcopy");
    cmd!(sh, "{objcopy} --strip-debug {built} {stripped}")
        .env("LD_LIBRARY_PATH", lib)
        .quiet()
        .run()?;
    Ok(stripped)
}

pub fn clippy(sh: &Shell) -> Result<()> {
    Ok(Toolchain::install(sh)?.cargo(sh, "clippy").args(["--", "-Dwarnings"]).run()?)
}

fn digest(sh: &Shell) -> Result<String> {
    let mut inputs = Sha256::new();
    for input in INPUTS.map(|input| sh.current_dir().join(input)) {
        for file in if input.is_dir() { sh.read_dir(&input)? } else { vec![input] } {
            inputs.update(Sha256::digest(sh.read_binary_file(file)?));
        }
    }
    let object = Sha256::digest(sh.read_binary_file(OBJECT)?);
    Ok(format!("inputs {:x}\nobject {object:x}\n", inputs.finalize()))
}

struct Toolchain {
    rust: Rust,
    linker: PathBuf,
    cargo_home: PathBuf,
}

impl Toolchain {
    fn install(sh: &Shell) -> Result<Self> {
        let rust = Rust::install(sh)?;
        let cargo_home = sh.var_os("CARGO_HOME").context("run this as `cargo xtask`")?.into();
        Ok(Self { linker: install_linker(sh, &rust.sysroot)?, rust, cargo_home })
    }

    fn cargo<'a>(&self, sh: &'a Shell, verb: &str) -> Cmd<'a> {
        let remap = |from: &Path, to: &str| format!("--remap-path-prefix={}={to}", from.display());
        let flags = [
            // Only tracing programs depend on this, so the object runs on any little-endian host.
            "--cfg=bpf_target_arch=\"x86_64\"".to_owned(),
            format!("-Clinker={}", self.linker.display()),
            "-Cdebuginfo=2".to_owned(),
            "-Clink-arg=--btf".to_owned(),
            // BTF names source files, and must not name the builder's directories.
            remap(&sh.current_dir(), "http01-proxy"),
            remap(&self.rust.library, "rust"),
        ];
        let registries = sh.read_dir(self.cargo_home.join("registry/src")).unwrap_or_default();
        let flags: Vec<_> =
            flags.into_iter().chain(registries.iter().map(|dir| remap(dir, "crates"))).collect();
        let cargo =
            cmd!(sh, "cargo {verb} --locked --release --manifest-path proxy-ebpf/Cargo.toml")
                .args(["--target-dir=target/ebpf", "--target=bpfel-unknown-none"])
                // An incremental build inlines less, and the verifier refuses the result.
                .env("CARGO_INCREMENTAL", "0")
                .env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f"));
        self.rust.build_std(cargo, "core")
    }
}

fn install_linker(sh: &Shell, sysroot: &Path) -> Result<PathBuf> {
    let root = tools::cache()?.join(format!("bpf-linker-{LINKER}"));
    let linker = root.join("bin/bpf-linker");
    if linker.exists() {
        return Ok(linker);
    }
    let is_llvm = |path: &PathBuf| path.to_string_lossy().contains("/libLLVM.so.");
    let llvm = sh.read_dir(sysroot.join("lib"))?.into_iter().find(is_llvm);
    let llvm = llvm.context("this Rust has no shared LLVM: use one from rustup")?;
    sh.remove_path(&root)?;
    let lib = root.join("lib");
    fs::create_dir_all(&lib)?;
    symlink(&llvm, lib.join(llvm.strip_prefix(sysroot.join("lib"))?))?;
    symlink(&llvm, lib.join("libLLVM.so"))?;
    cmd!(sh, "cargo install bpf-linker@{LINKER} --locked --debug --root {root}")
        .args(["--no-default-features", "--features", LINKER_FEATURE])
        .env("LLVM_PREFIX", &root)
        .run()?;
    Ok(linker)
}
