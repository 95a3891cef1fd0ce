//! Changes the CAs that entries of kubeconfig files trust, and nothing else in those files.

use std::{
    fmt::Display,
    fs::{self, File},
    io::{self, ErrorKind, Write},
    os::unix::fs::{MetadataExt, fchown},
    path::{self, Path, PathBuf},
};

use k8s_openapi::ByteString;
use model::{Der, Problem, first_line, list, sanitized};
use pem::{EncodeConfig, LineEnding, Pem};
use serde_json::{Value, json};
use tempfile::{NamedTempFile, TempPath};

use super::{ADDED_ROOTS, Cause, Entry};
use crate::{Result, fail};

/// A new version of a file, not yet written.
pub struct Edit {
    /// As in "/home/a/.kube/config, for cluster lab".
    pub title: String,
    /// As the user named it.
    file: PathBuf,
    /// If the file is a link, the link stays and its target changes.
    target: PathBuf,
    before: Vec<u8>,
    after: String,
}

/// In the form that kubeconfigs and Issuers hold certificates.
pub fn bundle(certificates: &[Der]) -> ByteString {
    let blocks = Vec::from_iter(certificates.iter().map(|der| Pem::new("CERTIFICATE", &der[..])));
    let config = EncodeConfig::new().set_line_ending(LineEnding::LF);
    ByteString(
        blocks.iter().flat_map(|block| pem::encode_config(block, config).into_bytes()).collect(),
    )
}

/// An edit for each file of these entries, which gives them these roots.
pub fn prepare(entries: &[Entry]) -> Result<Vec<Edit>> {
    let edit = |entries: &[Entry]| -> Result<Edit, Cause> {
        let (file, names) =
            (&entries[0].file, list(entries.iter().map(|entry| sanitized(&entry.name))));
        let (title, before) = (format!("{}, for {names}", file.display()), fs::read(file)?);
        let (target, after) = (fs::canonicalize(file)?, with_roots(&before, entries)?);
        Ok(Edit { title, file: file.clone(), target, before, after })
    };
    let by_file = entries.chunk_by(|a, b| a.file == b.file);
    by_file.map(|all| edit(all).map_err(|error| cannot_update(&all[0].file, error))).collect()
}

impl Edit {
    /// Takes the lock that kubectl takes to write the file, until the result is dropped.
    pub fn lock(&self) -> Result<TempPath> {
        let lock = self.file.with_added_extension("lock");
        let taken = File::create_new(&lock).and_then(|_| TempPath::try_from_path(&lock));
        taken.map_err(|error| match error.kind() {
            ErrorKind::AlreadyExists => fail(
                format!("Another program holds the lock {}.", lock.display()),
                "Run this command again. If no kubectl or oc is running, delete that file first.",
            ),
            _ => cannot_update(&self.file, error),
        })
    }

    /// Returns the backup's path. A failure that leaves the file as it was leaves no backup.
    pub fn write(&self) -> Result<PathBuf> {
        let is_untouched = || fs::read(&self.target).is_ok_and(|now| now == self.before);
        let write = || -> io::Result<PathBuf> {
            if !is_untouched() {
                return Err(io::Error::other("another program has changed it meanwhile"));
            }
            let mut names = (1..).map(|n| self.file.with_added_extension(format!("backup-{n}")));
            let backup = names.find(|name| !name.exists()).unwrap_or_default();
            let copy = private_file(&self.file, &self.before)?;
            // If it cannot have the original's owner and group, it stays private.
            let _ = self.give_owner_and_mode(&copy);
            copy.persist_noclobber(&backup)?;
            let result = self.replace();
            if result.is_err() && is_untouched() {
                fs::remove_file(&backup)?;
            }
            result.map(|()| backup)
        };
        write().map_err(|error| cannot_update(&self.file, error))
    }

    /// By a rename if possible, as that never leaves a part of the file. Otherwise it is written in
    /// place, as kubectl does: it may be a mount point, or have a group that we cannot give a new file.
    fn replace(&self) -> io::Result<()> {
        let rename = || -> io::Result<()> {
            let next = private_file(&self.target, self.after.as_bytes())?;
            self.give_owner_and_mode(&next)?;
            Ok(next.persist(&self.target).map(drop)?)
        };
        match rename() {
            Err(error) if error.kind() != ErrorKind::StorageFull => {
                fs::write(&self.target, &self.after)
            }
            result => result,
        }
    }

    fn give_owner_and_mode(&self, file: &NamedTempFile) -> io::Result<()> {
        let original = fs::metadata(&self.target)?;
        fchown(file, Some(original.uid()), Some(original.gid()))?;
        file.as_file().set_permissions(original.permissions())
    }
}

fn private_file(beside: &Path, content: &[u8]) -> io::Result<NamedTempFile> {
    let mut file =
        NamedTempFile::new_in(path::absolute(beside)?.parent().unwrap_or(Path::new("/")))?;
    file.write_all(content)?;
    file.as_file().sync_all()?;
    Ok(file)
}

/// The CAs are embedded even if they were given by file, as other programs may read that file.
fn with_roots(file: &[u8], entries: &[Entry]) -> Result<String, Cause> {
    let mut document: Value = serde_saphyr::from_reader(file)?;
    for Entry { name, roots, added, .. } in entries {
        let clusters = document.get_mut("clusters").and_then(Value::as_array_mut);
        let entry = clusters.into_iter().flatten().find(|entry| entry["name"] == *name);
        let entry = entry.ok_or("its cluster is gone")?;
        let mut extensions = entry["cluster"]["extensions"].as_array().cloned().unwrap_or_default();
        extensions.retain(|extension| extension["name"] != ADDED_ROOTS);
        if !added.is_empty() {
            extensions.push(json!({"name": ADDED_ROOTS, "extension": {"sha256": added}}));
        }
        let cluster = json!({
            "certificate-authority": null,
            "certificate-authority-data": roots.as_deref().map(bundle),
            "extensions": (!extensions.is_empty()).then_some(extensions),
        });
        json_patch::merge(entry, &json!({"cluster": cluster}));
    }
    if file.trim_ascii_start().starts_with(b"{") {
        return Ok(serde_json::to_string_pretty(&document)? + "\n");
    }
    Ok(serde_saphyr::to_string(&document)?)
}

fn cannot_update(file: &Path, error: impl Display) -> Problem {
    let fix = "Correct that, or use a copy: `kubectl config view --flatten` makes one.";
    fail(format!("Cannot update {}: {}.", file.display(), first_line(error)), fix)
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

    fn entry(file: &Path, roots: &[Der]) -> [Entry; 1] {
        let (file, roots) = (file.to_owned(), Some(roots.to_vec()));
        [Entry { file, name: "lab".into(), roots, ..Entry::default() }]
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
            let edited = with_roots(saved, &entry(Path::new(""), &roots())).unwrap();
            assert_eq!(serde_saphyr::from_str::<Value>(&edited).unwrap(), expected);
        }
        let edited =
            with_roots(original.to_string().as_bytes(), &entry(Path::new(""), &roots())).unwrap();
        assert_eq!(serde_json::from_str::<Value>(&edited).unwrap(), expected);
    }

    #[test]
    fn the_link_the_mode_and_earlier_backups_are_kept() {
        let dir = tempfile::tempdir().unwrap();
        let [file, link] = ["config", "link"].map(|name| dir.path().join(name));
        fs::write(&file, ORIGINAL).unwrap();
        fs::set_permissions(&file, PermissionsExt::from_mode(0o440)).unwrap();
        symlink(&file, &link).unwrap();
        let edit = |roots: &[Der]| prepare(&entry(&link, roots)).unwrap().remove(0);

        let stale = edit(&roots());
        let first = edit(&roots()[..1]).write().unwrap();
        assert!(stale.write().unwrap_err().cause.contains("changed it meanwhile"));
        let second = edit(&roots()).write().unwrap();

        assert!(link.is_symlink());
        assert_eq!(fs::read_to_string(&first).unwrap(), ORIGINAL);
        for path in [file, first, second] {
            assert_eq!(fs::metadata(path).unwrap().mode() & 0o777, 0o440);
        }
        assert_eq!(fs::read_dir(&dir).unwrap().count(), 4);
    }
}
