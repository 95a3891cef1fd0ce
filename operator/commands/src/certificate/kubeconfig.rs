//! Changes the CAs that a kubeconfig trusts for one cluster, and nothing else in it.

use std::{
    fmt::Display,
    fs,
    io::{self, Write},
    os::unix::fs::{MetadataExt, fchown},
    path::{Path, PathBuf},
};

use k8s_openapi::ByteString;
use kube::config::Kubeconfig;
use model::{Der, first_line};
use pem::{EncodeConfig, LineEnding, Pem};
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::{Error, Result, kubeconfig::Kubeconfig as Loaded};

type Cause = Box<dyn std::error::Error>;

/// A new version of a file, not yet written.
pub struct Edit {
    pub path: PathBuf,
    before: Vec<u8>,
    after: String,
}

/// In the form that kubeconfigs and Issuers hold certificates.
pub fn bundle(certificates: &[Der]) -> ByteString {
    let blocks = Vec::from_iter(certificates.iter().map(|der| Pem::new("CERTIFICATE", &der[..])));
    let config = EncodeConfig::new().set_line_ending(LineEnding::LF);
    ByteString(blocks.iter().flat_map(|it| pem::encode_config(it, config).into_bytes()).collect())
}

impl Edit {
    /// Makes `roots` the CAs of the context's cluster, in the first of the files to define that
    /// cluster, which is the one that kubectl obeys.
    pub fn prepare(Loaded { files, cluster, .. }: &Loaded, roots: &[Der]) -> Result<Self> {
        let defines = |file: &&PathBuf| {
            Kubeconfig::read_from(file)
                .is_ok_and(|config| config.clusters.iter().any(|entry| entry.name == *cluster))
        };
        let changed = || Error::new("The kubeconfig has changed.", "Run this command again.");
        let file = files.iter().find(defines).ok_or_else(changed)?;
        let edit = || -> Result<Self, Cause> {
            // If it is a link, the link stays and its target changes.
            let path = fs::canonicalize(file)?;
            let before = fs::read(&path)?;
            Ok(Self { after: with_roots(&before, cluster, roots)?, path, before })
        };
        edit().map_err(|error| cannot_update(file, error))
    }

    /// Returns the backup's path. An interruption leaves the old file or the new one, never a part.
    pub fn write(&self) -> Result<PathBuf> {
        let write = || -> io::Result<PathBuf> {
            if fs::read(&self.path)? != self.before {
                return Err(io::Error::other("another program has changed it meanwhile"));
            }
            let mut names = (1..).map(|n| self.path.with_added_extension(format!("backup-{n}")));
            let backup = names.find(|name| !name.exists()).unwrap_or_default();
            self.sibling(&self.before)?.persist_noclobber(&backup)?;
            self.sibling(self.after.as_bytes())?.persist(&self.path)?;
            Ok(backup)
        };
        write().map_err(|error| cannot_update(&self.path, error))
    }

    /// A file beside the kubeconfig with its owner and mode, and private until it has them.
    fn sibling(&self, content: &[u8]) -> io::Result<NamedTempFile> {
        let original = fs::metadata(&self.path)?;
        let mut file = NamedTempFile::new_in(self.path.parent().unwrap_or(Path::new("/")))?;
        file.write_all(content)?;
        fchown(&file, Some(original.uid()), Some(original.gid()))?;
        file.as_file().set_permissions(original.permissions())?;
        file.as_file().sync_all()?;
        Ok(file)
    }
}

/// The CAs are embedded even if they were given by file, as other programs may read that file.
fn with_roots(file: &[u8], cluster: &str, roots: &[Der]) -> Result<String, Cause> {
    let mut document: Value = serde_saphyr::from_reader(file)?;
    let mut clusters =
        document.get_mut("clusters").and_then(Value::as_array_mut).into_iter().flatten();
    let entry = clusters.find(|entry| entry["name"] == cluster).ok_or("its cluster is gone")?;
    let authority =
        json!({"certificate-authority": null, "certificate-authority-data": bundle(roots)});
    json_patch::merge(entry, &json!({"cluster": authority}));
    if file.trim_ascii_start().starts_with(b"{") {
        return Ok(serde_json::to_string_pretty(&document)? + "\n");
    }
    Ok(serde_saphyr::to_string(&document)?)
}

fn cannot_update(file: &Path, error: impl Display) -> Error {
    let fix = "Correct that, or use a copy: `kubectl config view --flatten` makes one.";
    Error::new(format!("Cannot update {}: {}.", file.display(), first_line(error)), fix)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::{PermissionsExt, symlink};

    use super::*;

    const ORIGINAL: &str = "\
clusters:
- name: other
  cluster: {server: 'https://other.example', certificate-authority: other.pem}
- name: lab
  cluster: {server: 'https://api.example', certificate-authority: ca.pem, future-field: null}
users:
- name: 'no'
  user: {token: '0123', password: '1e3', username: '2026-12-25', client-key: ../key.pem}
";

    fn roots() -> [Der; 2] {
        [Der::from(vec![1; 900]), Der::from(vec![2; 900])]
    }

    #[test]
    fn only_the_authority_changes_however_the_file_was_saved() {
        let original: Value = serde_saphyr::from_str(ORIGINAL).unwrap();
        let mut expected = original.clone();
        expected["clusters"][1]["cluster"] = json!({
            "server": "https://api.example",
            "certificate-authority-data": bundle(&roots()),
            "future-field": null,
        });
        let windows = format!("\u{feff}{}", ORIGINAL.replace('\n', "\r\n"));
        let utf16 = Vec::from_iter(windows.encode_utf16().flat_map(u16::to_le_bytes));
        for saved in [ORIGINAL.as_bytes(), windows.as_bytes(), &utf16] {
            let edited = with_roots(saved, "lab", &roots()).unwrap();
            assert_eq!(serde_saphyr::from_str::<Value>(&edited).unwrap(), expected);
        }
        let edited = with_roots(original.to_string().as_bytes(), "lab", &roots()).unwrap();
        assert_eq!(serde_json::from_str::<Value>(&edited).unwrap(), expected);
    }

    #[test]
    fn the_link_the_mode_and_earlier_backups_are_kept() {
        let dir = tempfile::tempdir().unwrap();
        let [file, link] = ["config", "link"].map(|name| dir.path().join(name));
        fs::write(&file, ORIGINAL).unwrap();
        fs::set_permissions(&file, PermissionsExt::from_mode(0o440)).unwrap();
        symlink(&file, &link).unwrap();
        let (files, config) =
            (vec![dir.path().join("missing"), link.clone()], kube::Config::new(Default::default()));
        let loaded = Loaded { config, files, cluster: "lab".into() };

        let stale = Edit::prepare(&loaded, &roots()).unwrap();
        let first = Edit::prepare(&loaded, &roots()[..1]).unwrap().write().unwrap();
        assert!(stale.write().unwrap_err().cause.contains("changed it meanwhile"));
        let second = Edit::prepare(&loaded, &roots()).unwrap().write().unwrap();

        assert!(link.is_symlink());
        assert_eq!(fs::read_to_string(&first).unwrap(), ORIGINAL);
        for path in [file, first, second] {
            assert_eq!(fs::metadata(path).unwrap().mode() & 0o777, 0o440);
        }
        assert_eq!(fs::read_dir(&dir).unwrap().count(), 4);
    }
}
