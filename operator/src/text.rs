//! Turns lists, errors and other people's words into one line of a message.

use std::{error::Error, fmt::Display};

use kube::ResourceExt;

pub fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    strings(items).join(", ")
}

pub fn strings(items: impl IntoIterator<Item = impl Display>) -> Vec<String> {
    items.into_iter().map(|item| item.to_string()).collect()
}

/// "namespace/name", as a person would look for the object.
pub fn full_name(object: &impl ResourceExt) -> String {
    format!("{}/{}", object.namespace().unwrap_or_default(), object.name_any())
}

/// The innermost cause, which is the one that says what happened.
pub fn root_cause(error: &(dyn Error + 'static)) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}

/// Text from elsewhere, made short and unable to move a terminal's cursor or forge a line.
pub fn quoted(text: &str) -> String {
    const LIMIT: usize = 400;
    let words = text.split(|c: char| c.is_whitespace() || c.is_control());
    let line = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ");
    match line.char_indices().nth(LIMIT) {
        Some((end, _)) => format!("{}...", &line[..end]),
        None => line,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn foreign_text_becomes_one_short_line() {
        assert_eq!(quoted("no\r\nok  dns\x1b[2K\n"), "no ok dns [2K");
        assert_eq!(quoted(&"é".repeat(401)), "é".repeat(400) + "...");
    }
}
