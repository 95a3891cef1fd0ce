//! In each crate, modules import one way, so that a reader can start at the bottom.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};

use anyhow::{Result, ensure};

const CRATES: [&str; 8] = [
    "operator/cluster",
    "operator/commands",
    "operator/controller",
    "operator/copier",
    "operator/model",
    "proxy-agent",
    "proxy-common",
    "proxy-ebpf",
];

/// The source of a file, or of all the files in a directory, without tests.
fn source(path: &Path) -> Result<String> {
    if path.ends_with("tests") || path.ends_with("tests.rs") {
        Ok(String::new())
    } else if path.is_dir() {
        fs::read_dir(path)?.map(|entry| source(&entry?.path())).collect()
    } else {
        Ok(fs::read_to_string(path)?.split("#[cfg(test)]\nmod tests {").take(1).collect())
    }
}

/// The first name of each path that follows `prefix`, as `a` and `c` in `{a::{b}, c}`.
fn imported<'a>(source: &'a str, prefix: &str) -> Vec<&'a str> {
    let mut names = Vec::new();
    for rest in source.split(prefix).skip(1) {
        let mut depth = 0;
        for piece in rest.split(';').next().unwrap_or_default().split_inclusive(['{', '}', ',']) {
            if depth <= 1 {
                names.extend(piece.trim().split([':', '{', '}', ',', ' ']).next());
            }
            depth = depth + piece.matches('{').count() - piece.matches('}').count();
        }
    }
    names
}

fn defines(source: &str, name: &str) -> bool {
    let starts = ["struct", "enum", "type", "trait", "fn", "const"]
        .map(|kind| format!("\npub {kind} {name}"));
    let mut rests = starts.iter().flat_map(|start| source.split(start).skip(1));
    rests.any(|rest| rest.starts_with([' ', '(', '<', ':']))
}

#[test]
fn no_module_imports_one_that_imports_it() -> Result<()> {
    for name in CRATES {
        let mut modules = BTreeMap::new();
        for entry in fs::read_dir(proxy_lab::workspace().join(name).join("src"))? {
            let path = entry?.path();
            let mut text = source(&path)?;
            if path.is_file() {
                text = text.replace("use super::", "use crate::");
            }
            modules.insert(path.file_stem().unwrap().to_str().unwrap().to_owned(), text);
        }
        modules.retain(|module, _| module != "lib" && module != "main");

        // A name that the crate's root re-exports counts for the module that defines it.
        let home = |name: &str| {
            let defining = || modules.iter().find(|(_, text)| defines(text, name));
            Some(modules.get_key_value(name).or_else(defining)?.0)
        };
        let mut imports = BTreeMap::new();
        for (module, text) in &modules {
            let homes = imported(text, "use crate::").into_iter().filter_map(home);
            imports.insert(module, BTreeSet::from_iter(homes.filter(|home| *home != module)));
        }
        ensure!(imports.values().any(|homes| !homes.is_empty()), "no import was found in {name}");

        // Take away each module that imports none of the rest, until only circles are left.
        while let Some(bottom) =
            imports.iter().find_map(|(module, homes)| homes.is_empty().then_some(*module))
        {
            imports.remove(bottom);
            for homes in imports.values_mut() {
                homes.remove(bottom);
            }
        }
        ensure!(imports.is_empty(), "in {name}, some of these import each other: {imports:#?}");
    }
    Ok(())
}
