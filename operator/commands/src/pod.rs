//! What other projects' pods show of themselves.

use k8s_openapi::api::core::v1::Pod;

pub fn is_ready(pod: &Pod) -> bool {
    let mut conditions = pod.status.iter().flat_map(|status| &status.conditions).flatten();
    conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True")
}

/// The values of the flag `--name`. Each follows an equals sign, or is the next word.
pub fn flag_values<'a>(name: &str, mut words: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let mut values = Vec::new();
    while let Some(word) = words.next() {
        match word.strip_prefix("--").and_then(|rest| rest.strip_prefix(name)) {
            Some("") => values.extend(words.next()),
            Some(rest) => values.extend(rest.strip_prefix('=')),
            None => {}
        }
    }
    values
}
