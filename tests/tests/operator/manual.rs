//! What the manual and `--help` tell people to type.

use std::{env, fs, os::unix::fs::symlink};

use anyhow::Result;
use proxy_lab::{Host, binary, workspace};

use crate::Lab;

#[test]
fn the_examples_are_accepted() -> Result<()> {
    let lab = Lab::new()?;
    let kubectl = &lab.kubectl;
    for page in ["api", "install"] {
        let text = fs::read_to_string(workspace().join(format!("docs/{page}.md")))?;
        for example in text.split("```").filter_map(|block| block.strip_prefix("yaml\n")) {
            kubectl.feed("apply -f -", example)?;
        }
    }
    assert_eq!(kubectl.list("http01proxies")?.len(), 1);
    Ok(())
}

#[test]
fn the_command_describes_itself_and_names_mistakes() -> Result<()> {
    let host = Host::new("workstation")?;
    let broken = tempfile::NamedTempFile::new()?;
    fs::write(&broken, "users:\n- name: a\n  user:\n    token: s3cret\n\tstray: tab\n")?;
    for (arguments, succeeds, words) in [
        ("--version", true, env!("CARGO_PKG_VERSION")),
        ("--help", true, "Examples:"),
        ("completions bash", true, "--certificate-namespace"),
        ("run --namespace a", false, "--agent-image"),
        ("run -n a --agent-image b --metrics-address 8085", false, "write it as :8085"),
        ("check --kubeconfig /nonexistent", false, "/nonexistent"),
        ("check", false, "line 4"),
        ("run -n a --agent-image b", false, "line 4"),
    ] {
        let mut command = host.command(binary("proxy-operator")?);
        command.env_clear().env("KUBECONFIG", broken.path());
        let output = command.args(arguments.split(' ')).output()?;
        let text = String::from_utf8([output.stdout, output.stderr].concat())?;
        assert!(output.status.success() == succeeds && text.contains(words), "{text}");
        assert!(!text.contains("s3cret"), "{text}");
    }
    Ok(())
}

#[test]
fn a_symlink_makes_it_a_plugin_of_kubectl_and_oc() -> Result<()> {
    let (host, dir) = (Host::new("workstation")?, tempfile::tempdir()?);
    symlink(binary("proxy-operator")?, dir.path().join("kubectl-http01"))?;
    let path = format!("{}:{}", dir.path().display(), env::var("PATH")?);
    for client in ["kubectl", "oc"] {
        let mut command = host.command(client);
        let output =
            command.env("PATH", &path).args(["http01", "certificate", "--help"]).output()?;
        assert!(String::from_utf8(output.stdout)?.contains("withdraw"), "{client}");
    }
    Ok(())
}
