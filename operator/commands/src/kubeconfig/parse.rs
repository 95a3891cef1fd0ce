//! Reads one kubeconfig. kube is stricter than kubectl, which takes a null or an empty field for
//! none, base64 on several lines, and a server without a scheme.

use std::{
    fs::File,
    path::{self, Path},
};

use kube::config::Kubeconfig;
use model::sanitized;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::Cause;

pub fn read(file: &Path) -> Result<Kubeconfig, Cause> {
    let mut document = json!({});
    // Merging drops the nulls of an object.
    json_patch::merge(&mut document, &serde_saphyr::from_reader(File::open(file)?)?);
    if !document.is_object() && !document.is_null() {
        return Err("the content is no kubeconfig".into());
    }
    let file = path::absolute(file)?;
    let folder = file.parent().unwrap_or(&file);
    Ok(Kubeconfig {
        clusters: entries(&document, "cluster", folder)?,
        auth_infos: entries(&document, "user", folder)?,
        contexts: entries(&document, "context", folder)?,
        current_context: document["current-context"]
            .as_str()
            .filter(|name| !name.is_empty())
            .map(str::to_owned),
        ..Kubeconfig::default()
    })
}

fn entries<T: DeserializeOwned>(
    document: &Value,
    kind: &str,
    folder: &Path,
) -> Result<Vec<T>, Cause> {
    let parse = |entry: &Value| {
        let mut fields = json!({});
        if entry[kind].is_object() {
            json_patch::merge(&mut fields, &tidy(&entry[kind], folder));
        }
        if kind == "context" && fields["cluster"].is_null() {
            fields["cluster"] = "".into();
        }
        let name = entry["name"].as_str().unwrap_or_default();
        // The parser's own words could quote a password.
        serde_json::from_value(json!({"name": name, kind: fields}))
            .map_err(|_| format!("a field of {kind} {} has the wrong type", sanitized(name)).into())
    };
    document[format!("{kind}s")].as_array().into_iter().flatten().map(parse).collect()
}

/// A field that stands for none becomes null.
fn tidy(fields: &Value, folder: &Path) -> Value {
    let field = |(key, value): (&String, &Value)| {
        let tidied = match (key.as_str(), value.as_str()) {
            (_, Some("")) => Value::Null,
            ("exec", _) if value.is_object() => tidy(value, folder),
            ("server", Some(url)) if !url.contains("://") => format!("https://{url}").into(),
            (
                "certificate-authority" | "client-certificate" | "client-key" | "tokenFile",
                Some(path),
            ) => folder.join(path).to_string_lossy().into(),
            // Without a slash, it is looked for on PATH.
            ("command", Some(path)) if path.contains('/') => {
                folder.join(path).to_string_lossy().into()
            }
            (_, Some(base64)) if key.ends_with("-data") => {
                String::from_iter(base64.split_whitespace()).into()
            }
            _ => value.clone(),
        };
        (key.clone(), tidied)
    };
    fields.as_object().into_iter().flatten().map(field).collect()
}
