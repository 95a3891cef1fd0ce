//! The copy step that `serve` prints for those who do not want the copier.

use std::{fs, os::unix::fs::MetadataExt};

use anyhow::Result;
use proxy_lab::cluster::{Pki, kubeadm::KubeadmJourney};

use crate::{COPIER, FOLDER, SERVE, exactly, file};

pub fn no_failure_harms_a_good_file(journey: &mut KubeadmJourney) -> Result<()> {
    // Nobody is at a terminal to consent.
    let [copy, _, _] = exactly(&journey.run(SERVE)?.success("")?.stdout)?;
    assert!(journey.cluster.kubectl.get(COPIER).is_err());
    let node = &journey.cluster.control_plane[0];
    node.shell(&copy)?;
    let good = fs::read_to_string(file(node))?;
    assert!(good.contains("BEGIN CERTIFICATE") && good.contains("PRIVATE KEY"));
    assert_eq!(fs::metadata(file(node))?.mode(), 0o100600);

    let pki = Pki { host: &journey.cluster.client, dir: journey.administrator.home.path() };
    pki.authority("other")?;
    let issue = |name: &str, last| pki.issue("other", &format!("DNS:{name}"), ["-9days", last]);
    let (valid, expired) =
        (issue("api.cluster.example", "1day")?, issue("api.cluster.example", "-1day")?);
    let shop = issue("shop.example", "1day")?;
    // A person's shell does not stop at the first error.
    let copy_with =
        |kubectl: &str| node.shell(&format!("set +e; kubectl() {{ {kubectl}; }}\n{copy}"));
    let printing = |certificate: &str, key: &str| format!("echo '{certificate}{key}'");
    for kubectl in [
        "false".to_owned(),
        "true".to_owned(),
        printing(&valid.0, &valid.1) + "; false",
        printing(&valid.0, ""),
        printing(&valid.0, &shop.1),
        printing(&shop.0, &shop.1),
        printing(&expired.0, &expired.1),
    ] {
        assert!(copy_with(&kubectl).is_err(), "{kubectl}");
        assert_eq!(fs::read_to_string(file(node))?, good);
        assert_eq!(fs::read_dir(node.path(FOLDER))?.count(), 1);
    }
    copy_with(&printing(&valid.0, &valid.1))?;
    assert!(fs::read_to_string(file(node))?.starts_with(&valid.0));
    Ok(fs::remove_dir_all(node.path(FOLDER))?)
}
