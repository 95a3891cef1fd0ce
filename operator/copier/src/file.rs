//! The file on the node. Whatever stops a write, it has either its old content or its new.

use std::{
    fs::{self, File},
    io::{self, ErrorKind, Write},
    os::unix::fs::OpenOptionsExt,
    path::Path,
};

use model::decide::copier::FILE;

use crate::pair::{Pair, Present};

/// Always the same name, so that killed copiers do not pile up keys.
const DRAFT: &str = "api.pem.new";

pub fn read(folder: &Path) -> Present {
    match fs::read(folder.join(FILE)) {
        Ok(pem) => {
            Pair::new(&pem, &pem).map_or(Present::Nothing, |pair| Present::Pair(pair.into()))
        }
        Err(error) if error.kind() == ErrorKind::NotFound => Present::Nothing,
        Err(_) => Present::Unreadable,
    }
}

pub fn replace(folder: &Path, content: &[u8]) -> io::Result<()> {
    let directory = File::open(folder)?;
    let draft = folder.join(DRAFT);
    // If one is left and cannot be removed, creating it fails and says why.
    let _ = fs::remove_file(&draft);
    let result = write_new(&draft, content).and_then(|()| fs::rename(&draft, folder.join(FILE)));
    if result.is_err() {
        let _ = fs::remove_file(&draft);
    }
    result.and_then(|()| directory.sync_all())
}

pub fn delete(folder: &Path) -> io::Result<()> {
    [DRAFT, FILE].iter().try_for_each(|name| remove(&folder.join(name)))
}

/// Removes a file, a link or a folder, if there is one.
pub fn remove(path: &Path) -> io::Result<()> {
    match fs::symlink_metadata(path) {
        Ok(found) if found.is_dir() => fs::remove_dir_all(path),
        Ok(_) => fs::remove_file(path),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        Err(error) => Err(error),
    }
}

fn write_new(path: &Path, content: &[u8]) -> io::Result<()> {
    let mut file = File::options().write(true).create_new(true).mode(0o600).open(path)?;
    file.write_all(content)?;
    file.sync_all()
}
