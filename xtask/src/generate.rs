//! `cargo xtask generate`: the CRD, the plain manifests and two references, from their sources.

use std::{fmt::Write, process::Command};

use anyhow::{Result, ensure};
use proxy_lab::cluster::{NAMESPACE, image};
use serde_json::Value;
use xshell::{Shell, cmd};

use crate::{build, tools};

const CHART: &str = "operator/chart";
const REFERENCE: &str = "docs/api.md";
/// In the reference, what follows this line is generated.
const MARKER: &str =
    "<!-- `cargo xtask generate` writes the rest, from operator/model/src/api. -->\n";

#[derive(clap::Args)]
pub struct Options {
    /// Change nothing; fail if a file is stale.
    #[arg(long)]
    pub check: bool,
}

/// Also lints the chart and tests its alerts.
pub fn run(sh: &Shell, options: &Options) -> Result<()> {
    tools::install(sh, &[tools::CHART])?;
    let write = |path: &str, text: String| -> Result<()> {
        if sh.read_file(path).ok().as_ref() != Some(&text) {
            ensure!(!options.check, "{path} is stale: run `cargo xtask generate`");
            sh.write_file(path, text)?;
            println!("wrote {path}");
        }
        Ok(())
    };
    // Built as the tests are, because on its own it would need every dependency compiled again.
    build::tests(sh)?;
    let crd = |format| cmd!(sh, "target/debug/proxy-operator crd -o {format}").read();
    write(&format!("{CHART}/files/crd.yaml"), generated("operator/model/src/api", &crd("yaml")?))?;

    let page = sh.read_file(REFERENCE)?;
    let by_hand = page.split(MARKER).next().unwrap_or_default();
    write(
        REFERENCE,
        format!("{by_hand}{MARKER}{}", tables(&serde_json::from_str(&crd("json")?)?)?),
    )?;

    let mut commands =
        "# Commands\n\n<!-- `cargo xtask generate` writes this page, from the help. -->\n".into();
    add_help(sh, &mut commands, &[])?;
    write("docs/commands.md", commands)?;

    let repository = format!("image.repository={}", image::REPOSITORY);
    for (platform, is_openshift) in [("kubernetes", false), ("openshift", true)] {
        let values = format!("{repository},openshift={is_openshift}");
        let flags = ["-n", NAMESPACE, "--kube-version=1.31.0", "--set", &values];
        let manifest = cmd!(sh, "helm template http01-proxy {CHART} {flags...}").read()?;
        write(&format!("deploy/{platform}.yaml"), generated(CHART, &manifest))?;
    }

    let version = env!("CARGO_PKG_VERSION");
    let is_current =
        sh.read_file(format!("{CHART}/Chart.yaml"))?.contains(&format!("appVersion: {version}\n"));
    ensure!(is_current, "set appVersion in {CHART}/Chart.yaml to {version}");
    cmd!(sh, "helm lint --strict --kube-version=1.30.0 {CHART} --set {repository},openshift=true")
        .run()?;
    Ok(cmd!(sh, "promtool test rules operator/alerts.test.yaml").run()?)
}

/// Versions of Helm differ in the blank lines that they leave between documents.
fn generated(source: &str, yaml: &str) -> String {
    let documents = yaml.split("\n---\n").map(str::trim_end).collect::<Vec<_>>().join("\n---\n");
    format!("# `cargo xtask generate` writes this file, from {source}.\n{documents}\n")
}

/// Adds a section for this command, and for each one below it.
fn add_help(sh: &Shell, page: &mut String, words: &[&str]) -> Result<()> {
    // The help shows the value of each variable that is set.
    let mut command = Command::from(cmd!(sh, "target/debug/proxy-operator {words...} --help"));
    let help = String::from_utf8(command.env_clear().output()?.stdout)?;
    let lines = Vec::from_iter(help.lines().map(str::trim_end));
    let title = [&["proxy-operator"], words].concat().join(" ");
    writeln!(page, "\n## {title}\n\n```text\n{}\n```", lines.join("\n"))?;
    let listed = lines.iter().skip_while(|line| **line != "Commands:").skip(1);
    for name in listed.map_while(|line| line.split_whitespace().next()) {
        if name != "help" {
            add_help(sh, page, &[words, &[name]].concat())?;
        }
    }
    Ok(())
}

fn tables(crd: &Value) -> Result<String> {
    let schema = &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
    let mut text = String::new();
    for part in ["spec", "status"] {
        writeln!(
            text,
            "\n## Fields of `{part}`\n\n| Field | Type | Default | Meaning |\n|---|---|---|---|"
        )?;
        rows(&mut text, "", &schema["properties"][part])?;
    }
    Ok(text)
}

fn rows(text: &mut String, prefix: &str, parent: &Value) -> Result<()> {
    for (name, field) in parent["properties"].as_object().into_iter().flatten() {
        let is_required =
            parent["required"].as_array().is_some_and(|it| it.contains(&name.as_str().into()));
        let default = match &field["default"] {
            _ if is_required => "required".to_owned(),
            Value::Null => String::new(),
            value => code(value),
        };
        let meaning = field["description"].as_str().unwrap_or_default().replace('\n', " ");
        writeln!(text, "| `{prefix}{name}` | {} | {default} | {meaning} |", type_of(field))?;
        // Kubernetes documents its own types.
        if name != "resources" {
            rows(text, &format!("{prefix}{name}."), field)?;
        }
    }
    Ok(())
}

fn type_of(field: &Value) -> String {
    let name = field["type"].as_str().unwrap_or_default();
    match (&field["enum"], &field["maximum"], &field["maxItems"]) {
        (Value::Array(values), ..) => values.iter().map(code).collect::<Vec<_>>().join(", "),
        (_, Value::Number(_), _) => {
            format!("{} to {}", whole(&field["minimum"]), whole(&field["maximum"]))
        }
        (.., Value::Number(most)) => format!("up to {most} {}s", type_of(&field["items"])),
        _ if name == "array" => format!("list of {}s", type_of(&field["items"])),
        _ => name.to_owned(),
    }
}

fn code(value: &Value) -> String {
    format!("`{}`", value.to_string().trim_matches('"'))
}

fn whole(number: &Value) -> f64 {
    number.as_f64().unwrap_or_default()
}
