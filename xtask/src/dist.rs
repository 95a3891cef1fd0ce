//! `cargo xtask dist`: everything that a release consists of, for each architecture whose
//! toolchain is at hand.

use std::{env::consts::ARCH, path::Path};

use anyhow::Result;
use proxy_lab::cluster::image::ARCHIVE;
use xshell::{Shell, cmd};

use crate::{
    build::{self, Arch},
    ebpf, generate, image,
};

const OUT: &str = "target/dist";
const VERSION: &str = env!("CARGO_PKG_VERSION");

pub fn run(sh: &Shell) -> Result<()> {
    // Before `generate`, whose build replaces this program's file.
    let xtask = std::env::current_exe()?;
    ebpf::check_digest(sh)?;
    generate::run(sh, &generate::Options { check: true })?;
    // It builds the binaries too. As a task of its own, it can become root in a user namespace.
    cmd!(sh, "{xtask} image").quiet().run()?;

    sh.remove_path(OUT)?;
    let out = sh.create_dir(OUT)?;
    for arch in Arch::at_hand()? {
        for name in build::PACKAGES {
            let file = format!("{name}-{VERSION}-{}", arch.machine());
            sh.copy_file(arch.binary(name), out.join(file))?;
        }
    }
    sh.copy_file(ARCHIVE, out.join(format!("http01-proxy-image-{VERSION}-{ARCH}.tar")))?;
    sh.copy_file(image::INDEX_ARCHIVE, out.join(format!("http01-proxy-index-{VERSION}.tar")))?;
    for file in sh.read_dir("deploy")?.iter().map(AsRef::as_ref).chain([Path::new("LICENSE")]) {
        sh.copy_file(file, &out)?;
    }
    cmd!(sh, "helm package operator/chart --destination {out}").run()?;

    let _inside = sh.push_dir(&out);
    let files = sh.read_dir(".")?;
    let names = files.iter().filter_map(|file| file.file_name());
    let sums = cmd!(sh, "sha256sum {names...}").read()?;
    sh.write_file("SHA256SUMS", format!("{sums}\n"))?;
    println!("\nIn {OUT}:\n{sums}");
    Ok(())
}
