//! Where the API server's path leads: to our file, or to kubeadm's own pair. `README.txt` explains
//! the path. It leads to one of the two at every moment, whatever stops a change.

use std::{
    fs::{self, File},
    io::{self, ErrorKind},
    os::unix::fs::symlink,
    path::Path,
};

use model::decide::copier::{FILE, PAIR, SLOT};
use rustix::fs::{CWD, RenameFlags, renameat_with};

use crate::file::remove;

/// Two levels down, so that `slot/../..` stays in our folder.
const INNER: [&str; 2] = ["one", "one/two"];
/// What is about to become the slot, or has just been it.
const SPARE: &str = "slot.new";
const README: &str = "README.txt";

pub fn leads_to_our_file(folder: &Path) -> bool {
    let Ok(ours) = fs::canonicalize(folder.join(FILE)) else { return false };
    let end = |name| fs::canonicalize(folder.join(SLOT).join("../..").join(name));
    PAIR.iter().all(|name| end(name).is_ok_and(|end| end == ours))
}

pub fn leads_to_kubeadms_pair(folder: &Path) -> bool {
    fs::symlink_metadata(folder.join(SLOT)).is_ok_and(|slot| slot.is_dir())
}

/// Our file must be there.
pub fn turn_to_our_file(folder: &Path) -> io::Result<()> {
    if leads_to_our_file(folder) {
        // A copier that was killed just after the exchange has left this.
        return remove(&folder.join(SPARE));
    }
    // If the slot is a link already, a part of what it leads to is gone.
    turn_back(folder)?;
    remove_links(folder)?;
    fs::create_dir_all(folder.join(INNER[1]))?;
    PAIR.iter().try_for_each(|name| symlink(FILE, folder.join(name)))?;
    // It is only for people, and so no reason to stop.
    let _ = fs::write(folder.join(README), include_str!("../README.txt"));
    File::open(folder.join(INNER[0]))?.sync_all()?;
    exchange(folder, |spare| symlink(INNER[1], spare))
}

pub fn turn_back(folder: &Path) -> io::Result<()> {
    if leads_to_kubeadms_pair(folder) {
        return Ok(());
    }
    match fs::create_dir(folder.join(SLOT)) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            exchange(folder, |spare| fs::create_dir(spare))
        }
        result => result,
    }
}

/// Call it only once the slot has been turned back.
pub fn remove_links(folder: &Path) -> io::Result<()> {
    let mut names = PAIR.into_iter().chain([INNER[0], SPARE, README]);
    names.try_for_each(|name| remove(&folder.join(name)))
}

/// A plain rename cannot put a link in a folder's place.
fn exchange(folder: &Path, make: impl Fn(&Path) -> io::Result<()>) -> io::Result<()> {
    let (spare, directory) = (folder.join(SPARE), File::open(folder)?);
    remove(&spare)?;
    make(&spare)?;
    // After a loss of power, the disk must not have the new slot without what it leads to.
    directory.sync_all()?;
    renameat_with(CWD, &spare, CWD, folder.join(SLOT), RenameFlags::EXCHANGE)?;
    directory.sync_all()?;
    remove(&spare)
}
