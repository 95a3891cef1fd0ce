//! The copier as it ships, with no capability, between a folder like kubelet's and one like a node's.

mod folders;

use std::{fs, os::unix::fs::MetadataExt};

use anyhow::{Result, ensure};
use proxy_lab::wait_for;

use self::folders::{Folders, NAMES, OWN, VALID};

const EXPIRED: [&str; 2] = ["-90days", "-1day"];
const WITHDRAW: &str = "env HTTP01_COPIER_TASK=withdraw";
const SERVING: [&str; 6] =
    ["README.txt", "api.pem", "apiserver.crt", "apiserver.key", "one", "slot"];

#[test]
fn each_renewal_becomes_one_private_file_that_outlasts_the_copier() -> Result<()> {
    let folders = Folders::new()?;
    let mut copier = folders.start("")?;
    copier.wait_for_log("tls.crt cannot be read")?;
    assert!(!folders.is_ready()? && folders.served()? == OWN);
    for _ in 0..2 {
        folders.wait_until_served(&folders.fill(NAMES, VALID)?)?;
        assert!(folders.is_ready()?);
    }
    assert_eq!(fs::metadata(folders.file())?.mode(), 0o100600);
    assert_eq!(folders.files()?, SERVING);

    let identity = || fs::metadata(folders.file()).map(|file| (file.ino(), file.ctime_nsec()));
    let (before, wake_ups) = (identity()?, copier.wake_ups()?);
    wait_for("three more looks", || {
        ensure!(copier.wake_ups()? >= wake_ups + 3);
        Ok(())
    })?;
    assert_eq!(identity()?, before);
    assert!(copier.stop()?.success());
    assert_eq!(identity()?, before);
    assert_eq!(folders.served()?, fs::read_to_string(folders.file())?);
    Ok(())
}

#[test]
fn a_bad_or_deleted_secret_leaves_the_good_file() -> Result<()> {
    let folders = Folders::new()?;
    let (good, copier) = (folders.fill(NAMES, VALID)?, folders.start("")?);
    folders.wait_until_served(&good)?;
    let is_refused = |words| {
        copier.wait_for_log(words)?;
        ensure!(folders.served()? == good && folders.is_ready()?, "{words}");
        Ok(())
    };
    let (certificate, key) = (folders.issue(NAMES, VALID)?.0, folders.issue(NAMES, VALID)?.1);
    folders.mount(&[("tls.crt", &certificate), ("tls.key", &key)])?;
    is_refused("its key does not match")?;
    folders.mount(&[("tls.crt", ""), ("tls.key", "")])?;
    is_refused("its tls.crt is unusable")?;
    folders.fill("DNS:shop.cluster.example", VALID)?;
    is_refused("does not cover api.cluster.example")?;
    folders.fill(NAMES, EXPIRED)?;
    is_refused("expired on")?;
    let (temporary, key) = folders.issue_by("cert-manager.local", NAMES, VALID)?;
    folders.mount(&[("tls.crt", &temporary), ("tls.key", &key)])?;
    is_refused("self-signed or temporary")?;
    // This is what kubelet makes of an optional Secret that is deleted.
    folders.mount(&[])?;
    is_refused("its tls.crt cannot be read")?;

    // A node whose clock is behind the CA's takes the certificate once its time has come.
    let early = folders.fill(NAMES, ["10seconds", "90days"])?;
    copier.wait_for_log("is not valid before")?;
    folders.wait_until_served(&early)
}

#[test]
fn where_there_is_no_usable_file_any_matching_pair_is_written() -> Result<()> {
    let folders = Folders::new()?;
    let (certificate, key) = (folders.issue(NAMES, VALID)?.0, folders.issue(NAMES, VALID)?.1);
    folders.mount(&[("tls.crt", &certificate), ("tls.key", &key)])?;
    let copier = folders.start("")?;
    copier.wait_for_log("its key does not match")?;
    assert!(folders.served()? == OWN && !folders.is_ready()?);

    let expired = folders.fill("DNS:shop.cluster.example", EXPIRED)?;
    folders.wait_until_served(&expired)?;
    assert!(folders.is_ready()?);
    fs::remove_file(folders.file())?;
    folders.wait_until_served(&expired)?;
    fs::write(folders.file(), "")?;
    folders.wait_until_served(&expired)?;
    let valid = folders.fill(NAMES, VALID)?;
    folders.wait_until_served(&valid)?;
    for part in ["apiserver.key", "one", "slot"] {
        fs::rename(folders.file().with_file_name(part), folders.file().with_extension(part))?;
        folders.wait_until_served(&valid)?;
    }

    // With nothing to put back, the path must still lead somewhere.
    folders.mount(&[])?;
    copier.wait_for_log("tls.crt cannot be read")?;
    fs::remove_file(folders.file())?;
    folders.wait_until_served(OWN)
}

#[test]
fn it_turns_back_and_deletes_the_key_only_when_told_and_one_copier_at_a_time() -> Result<()> {
    let folders = Folders::new()?;
    let (ours, mut serving) = (folders.fill(NAMES, VALID)?, folders.start("")?);
    folders.wait_until_served(&ours)?;
    let mut withdrawing = folders.start(WITHDRAW)?;
    withdrawing.wait_for_log("Waiting for another copier")?;
    assert!(folders.served()? == ours && !folders.has_done("withdraw")?);

    serving.stop()?;
    folders.wait_until_served(OWN)?;
    assert!(folders.has_done("withdraw")? && !folders.has_done("clear")? && !folders.is_ready()?);
    assert_eq!(fs::read_to_string(folders.file())?, ours);

    withdrawing.stop()?;
    let clearing = folders.start("env HTTP01_COPIER_TASK=clear")?;
    clearing.wait_for_log("ours is deleted")?;
    assert!(folders.has_done("clear")? && folders.served()? == OWN);
    assert_eq!(folders.files()?, ["slot"]);
    Ok(())
}

#[test]
fn sigkill_at_any_step_of_a_turn_leaves_a_path_that_leads_to_a_pair() -> Result<()> {
    let folders = Folders::new()?;
    let ours = folders.fill(NAMES, VALID)?;
    let kill_at = |call| format!("strace -o /dev/null -e inject={call}:signal=KILL");
    for (task, call, expected) in [
        ("", "/^symlink:when=2", OWN),
        ("", "/^symlink:when=3", OWN),
        ("", "renameat2", OWN),
        // The first two are before the exchange.
        ("", "fsync:when=3", &ours),
        (WITHDRAW, "/^mkdir:when=2", &ours),
        (WITHDRAW, "renameat2", &ours),
        (WITHDRAW, "fsync:when=2", OWN),
        ("", "fsync:when=3", &ours),
    ] {
        let status = folders.start(&format!("{task} {}", kill_at(call)))?.wait()?;
        assert_eq!(status.to_string(), "signal: 9 (SIGKILL)", "{task} {call}");
        assert_eq!(folders.served()?, expected, "{task} {call}");
    }
    let _copier = folders.start("")?;
    folders.wait_until_served(&ours)?;
    folders.wait_for_files(&SERVING)
}

#[test]
fn a_full_disk_keeps_the_old_file_until_there_is_room() -> Result<()> {
    let folders = Folders::new()?;
    let (old, filler) = (folders.fill(NAMES, VALID)?, folders.file().with_file_name("filler"));
    let fill_disk = || assert!(fs::write(&filler, vec![0; 1 << 20]).is_err());

    // With no file to keep, it exits, so that its pod's status says why.
    fill_disk();
    let mut copier = folders.start("")?;
    assert!(!copier.wait()?.success() && copier.log().contains("No space left on device"));
    assert_eq!(folders.files()?, ["filler", "slot"]);
    fs::remove_file(&filler)?;

    let copier = folders.start("")?;
    folders.wait_until_served(&old)?;
    fill_disk();
    let new = folders.fill(NAMES, VALID)?;
    copier.wait_for_log("No space left on device")?;
    assert!(fs::read_to_string(folders.file())? == old && folders.is_ready()?);
    fs::remove_file(&filler)?;
    folders.wait_until_served(&new)?;
    assert_eq!(folders.files()?, SERVING);
    Ok(())
}

#[test]
fn sigkill_at_any_step_of_a_write_leaves_the_old_file() -> Result<()> {
    let folders = Folders::new()?;
    let (old, copier) = (folders.fill(NAMES, VALID)?, folders.start("")?);
    folders.wait_until_served(&old)?;
    drop(copier);

    let new = folders.fill(NAMES, VALID)?;
    let kill_at = |call| format!("strace -o /dev/null -e inject={call}:signal=KILL");
    for (wrapper, written) in [
        (kill_at("write:when=1"), 0),
        // The limit cuts the first write short, so the second is in the middle of the certificate.
        (kill_at("write:when=2") + " prlimit --fsize=300", 300),
        (kill_at("fsync"), new.len()),
        (kill_at("/^rename"), new.len()),
    ] {
        let status = folders.start(&wrapper)?.wait()?;
        assert_eq!(status.to_string(), "signal: 9 (SIGKILL)", "{wrapper}");
        let draft = folders.file().with_extension("pem.new");
        assert_eq!(fs::read_to_string(&draft)?, new[..written], "{wrapper}");
        assert_eq!(fs::metadata(&draft)?.mode(), 0o100600);
        assert!(fs::read_to_string(folders.file())? == old && folders.is_ready()?, "{wrapper}");
    }
    let _copier = folders.start("")?;
    folders.wait_until_served(&new)?;
    folders.wait_for_files(&SERVING)
}
