//! Turns lists, errors and other people's words into one line of a message.

use std::{error::Error, fmt::Display};

use jiff::Timestamp;
use kube_core::ResourceExt;

pub fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    strings(items).join(", ")
}

/// Like [`list`], for items whose number is up to other people.
pub fn some_of(items: impl IntoIterator<Item = impl Display>) -> String {
    const SHOWN: usize = 5;
    let mut items = items.into_iter();
    let shown = list(items.by_ref().take(SHOWN));
    match items.count() {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

pub fn date(time: Timestamp) -> String {
    time.strftime("%F %R UTC").to_string()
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

/// A parser's error without its further lines, which quote the file with its tokens and passwords.
pub fn first_line(error: impl Display) -> String {
    error.to_string().lines().next().unwrap_or_default().to_owned()
}

/// Text from elsewhere, made short and unable to move a terminal's cursor or forge a line.
pub fn sanitized(text: &str) -> String {
    const LIMIT: usize = 400;
    let words = text.split(|c: char| c.is_whitespace() || c.is_control());
    let line = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ");
    match line.char_indices().nth(LIMIT) {
        Some((end, _)) => format!("{}...", &line[..end]),
        None => line,
    }
}

/// Parses a flag that takes a name.
pub fn word(text: &str) -> Result<String, &'static str> {
    match text.split_whitespace().collect::<Vec<_>>()[..] {
        [word] => Ok(word.to_owned()),
        _ => Err("it must be one word"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_list_is_cut_short() {
        assert_eq!(some_of(1..=5), "1, 2, 3, 4, 5");
        assert_eq!(some_of(1..=10_000), "1, 2, 3, 4, 5 and 9995 more");
    }

    #[test]
    fn foreign_text_becomes_one_short_line() {
        assert_eq!(sanitized("no\r\nok  dns\x1b[2K\n"), "no ok dns [2K");
        assert_eq!(sanitized(&"é".repeat(401)), "é".repeat(400) + "...");
    }
}
