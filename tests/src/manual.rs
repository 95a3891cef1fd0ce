//! The manual's commands, so that tests run them as they are typed there.

use std::{env, fs, path::Path};

use anyhow::{Context, Result, ensure};

use crate::{binary, cluster::ControlPlane, workspace};

/// The first command in `page` that begins with `start`, with any lines that continue it.
pub fn command(page: &str, start: &str) -> Result<String> {
    let text = fs::read_to_string(workspace().join(page))?.replace("\\\n", "");
    let line = text.lines().find(|line| line.starts_with(start));
    line.map(str::to_owned).with_context(|| format!("{page} has no `{start}`"))
}

/// Runs it in the checkout, and gives what it wrote to standard error.
pub fn run(control_plane: &ControlPlane, line: &str) -> Result<String> {
    let mut shell = control_plane.host.command("sh");
    shell.args(["-ec", line]).current_dir(workspace());
    shell.env("KUBECONFIG", control_plane.path("admin.json"));
    shell.env("KUBECACHEDIR", control_plane.path("cache"));
    let output = shell.env("PATH", search_path()?).output()?;
    let said = String::from_utf8(output.stderr)?;
    ensure!(output.status.success(), "`{line}` failed: {said}");
    Ok(said)
}

/// Each block of shell commands in `page`.
pub fn scripts(page: &str) -> Result<Vec<String>> {
    let text = fs::read_to_string(workspace().join(page))?;
    Ok(text
        .split("```")
        .filter_map(|block| block.strip_prefix("sh\n"))
        .map(str::to_owned)
        .collect())
}

/// A value for PATH that has our commands.
pub fn search_path() -> Result<String> {
    let operator = binary("proxy-operator")?;
    let ours = operator.parent().unwrap_or(Path::new("")).display();
    Ok(format!("{ours}:{}", env::var("PATH")?))
}
