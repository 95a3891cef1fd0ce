//! The agent's modules import one way, so that a reader can start at the bottom.

use std::{fs, path::Path};

use anyhow::Result;

/// A module may import only from the rows above its own.
const LAYERS: &[&[&str]] = &[
    &["cli", "listeners", "netlink", "privileges", "source"],
    &["logging"],
    &["node", "sweeper"],
    &["datapath", "proxy"],
    &["admin"],
    &["run"],
    &["main"],
];

/// The source of a file, or of all the files in a directory.
fn text(path: &Path) -> Result<String> {
    if path.is_file() {
        return Ok(fs::read_to_string(path)?);
    }
    fs::read_dir(path)?.map(|entry| text(&entry?.path())).collect()
}

#[test]
fn a_module_imports_only_from_lower_layers() -> Result<()> {
    let layer = |module: &str| LAYERS.iter().position(|layer| layer.contains(&module));
    for entry in fs::read_dir(proxy_lab::workspace().join("proxy-agent/src"))? {
        let path = entry?.path();
        let module = path.file_stem().unwrap().to_str().unwrap();
        assert!(layer(module).is_some(), "{module} has no layer");
        for import in text(&path)?.split("use crate::").skip(1) {
            let paths = import.split(';').next().unwrap().split([',', '{', '}']);
            for imported in paths.filter_map(|path| path.trim().split("::").next()) {
                let is_allowed = imported == module || layer(imported) < layer(module);
                assert!(is_allowed, "{module} imports {imported}");
            }
        }
    }
    Ok(())
}
