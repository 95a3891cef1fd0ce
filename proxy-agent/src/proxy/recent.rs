//! A short list of recent events, shared fairly: a source that adds many pushes out only its own.

use std::collections::VecDeque;

use crate::source::Source;

const LENGTH: usize = 16;

/// Oldest first.
pub struct Recent<T>(VecDeque<(Source, T)>);

impl<T> Default for Recent<T> {
    fn default() -> Self {
        Self(VecDeque::new())
    }
}

impl<T> Recent<T> {
    /// If the list is full, the source with the most entries loses its oldest.
    pub fn push(&mut self, source: Source, event: T) {
        self.0.push_back((source, event));
        if self.0.len() > LENGTH {
            let entries_of = |source| self.0.iter().filter(|(from, _)| *from == source).count();
            let oldest = if entries_of(source) > LENGTH / 2 {
                self.0.iter().position(|(from, _)| *from == source)
            } else {
                // Of equals `max_by_key` takes the last, so go from the newest to the oldest.
                (0..self.0.len()).rev().max_by_key(|&at| entries_of(self.0[at].0))
            };
            self.0.remove(oldest.unwrap_or_default());
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.0.iter().map(|(_, event)| event)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::source::numbered;

    #[test]
    fn a_busy_source_pushes_out_its_own_entries_and_equals_lose_the_oldest() {
        let mut recent = Recent::default();
        for (n, source) in [1, 1, 2].into_iter().chain([3; 97]).enumerate() {
            recent.push(numbered(source).into(), n);
        }
        assert_eq!(Vec::from_iter(recent.iter().copied()), Vec::from_iter((0..3).chain(87..100)));
        (100..200).for_each(|n| recent.push(numbered(n as u16).into(), n));
        assert_eq!(Vec::from_iter(recent.iter().copied()), Vec::from_iter(184..200));
    }
}
