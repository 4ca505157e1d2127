//! Edits that make keys plainer and shorter.

use std::sync::Arc;

use super::{Edits, halvings};
use crate::scenario::Scenario;

/// Single letters are simplest, in order. After them, shorter is simpler.
pub(super) fn rank(key: &str) -> u64 {
    match key.as_bytes() {
        [letter @ b'a'..=b'z'] => u64::from(letter - b'a'),
        bytes => 26 + bytes.len() as u64,
    }
}

fn rename(edits: &mut Edits, renamed: impl Fn(&str) -> Option<String> + Send + 'static) {
    edits.add(move |scenario| {
        for key in scenario.steps.iter_mut().filter_map(|step| step.key.as_mut()) {
            if let Some(new) = renamed(key) {
                *key = new.into();
            }
        }
    });
}

/// `key` without `count` characters from `start` on.
fn without(key: &str, start: usize, count: usize) -> String {
    key.chars().take(start).chain(key.chars().skip(start + count)).collect()
}

pub(super) fn simplify(scenario: &Scenario, edits: &mut Edits) {
    let mut keys: Vec<Arc<str>> = Vec::new();
    for key in scenario.steps.iter().filter_map(|step| step.key.as_ref()) {
        if !keys.contains(key) {
            keys.push(Arc::clone(key));
        }
    }
    for (nth, key) in keys.iter().enumerate() {
        for letter in
            ('a'..='z').take(nth + 1).take_while(|letter| rank(letter.encode_utf8(&mut [0; 4])) < rank(key))
        {
            let key = Arc::clone(key);
            rename(edits, move |old| (*old == *key).then(|| letter.into()));
        }
    }

    // Keys that are confused must stay alike, so they lose the same characters.
    let long: Vec<Vec<char>> =
        keys.iter().filter(|key| key.len() > 1).map(|key| key.chars().collect()).collect();
    let shortest = long.iter().map(Vec::len).min().unwrap_or(0);
    for count in halvings(shortest as u64).map(|count| count as usize) {
        for start in [0, shortest - count, (shortest - count) / 2] {
            rename(edits, move |old| (old.len() > 1).then(|| without(old, start, count)));
        }
    }
    for key in keys.iter().filter(|key| key.len() > 1 && keys.len() <= 8) {
        let length = key.chars().count();
        for count in halvings(length as u64 - 1).map(|count| count as usize) {
            for start in [0, length - count] {
                let key = Arc::clone(key);
                rename(edits, move |old| (*old == *key).then(|| without(old, start, count)));
            }
        }
    }
}
