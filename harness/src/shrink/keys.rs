//! Edits that make keys plainer and shorter.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::{Edits, STEPS_AT_A_GLANCE};
use crate::scenario::Scenario;

/// Single letters are simplest, in order. After them, shorter is simpler.
pub(super) fn rank(key: &str) -> u64 {
    match key.as_bytes() {
        [letter @ b'a'..=b'z'] => u64::from(letter - b'a'),
        bytes => 26 + bytes.len() as u64,
    }
}

fn rename(scenario: &mut Scenario, renamed: impl Fn(&str) -> Option<String>) {
    for key in scenario.steps.iter_mut().filter_map(|step| step.key.as_mut()) {
        if let Some(new) = renamed(key) {
            *key = new.into();
        }
    }
}

/// `key` without `count` characters from `start` on.
fn without(key: &str, start: u64, count: u64) -> String {
    key.chars().take(start as usize).chain(key.chars().skip((start + count) as usize)).collect()
}

fn length(key: &str) -> u64 {
    key.chars().count() as u64
}

/// Spells the keys in ASCII, with a spare letter for each other character, and keeps their case.
fn transliterate(scenario: &mut Scenario, keys: &[Arc<str>]) {
    let fold = |character: char| character.to_lowercase().next().unwrap_or(character);
    let (ascii, others): (BTreeSet<_>, BTreeSet<_>) =
        keys.iter().flat_map(|key| key.chars().map(fold)).partition(char::is_ascii);
    let spare = ('a'..='z').filter(|letter| !ascii.contains(letter));
    let letters: BTreeMap<_, _> = others.into_iter().zip(spare).collect();
    let spell = |character: char| match letters.get(&fold(character)) {
        Some(letter) if character.is_uppercase() => letter.to_ascii_uppercase(),
        Some(&letter) => letter,
        None => character,
    };
    rename(scenario, |old| Some(old.chars().map(spell).collect()));
}

pub(super) fn simplify(scenario: &Scenario, edits: &mut Edits) {
    let mut keys: Vec<Arc<str>> = Vec::new();
    for key in scenario.steps.iter().filter_map(|step| step.key.as_ref()) {
        if keys.len() < 2 * STEPS_AT_A_GLANCE && !keys.contains(key) {
            keys.push(Arc::clone(key));
        }
    }
    let lettered = keys.clone();
    edits.add(move |scenario| {
        rename(scenario, |old| {
            lettered.iter().zip('a'..).find(|(key, _)| ***key == *old).map(|(_, letter)| letter.into())
        });
    });
    for (nth, key) in keys.iter().enumerate() {
        for letter in
            ('a'..='z').take(nth + 1).take_while(|letter| rank(letter.encode_utf8(&mut [0; 4])) < rank(key))
        {
            let key = Arc::clone(key);
            edits.add(move |scenario| rename(scenario, |old| (*old == *key).then(|| letter.into())));
        }
    }

    // Keys that are confused must stay alike, so they lose the same characters: first, last or middle.
    let shortest = keys.iter().map(|key| length(key)).filter(|&length| length > 1).min().unwrap_or(0);
    let cuts: [fn(&str, u64, u64) -> String; 5] = [
        |key, count, _| without(key, 0, count),
        |key, count, _| without(key, length(key) - count, count),
        |key, count, shortest| without(key, shortest - count, count),
        |key, count, _| without(key, 1, count),
        |key, count, _| without(key, length(key).saturating_sub(count + 1), count),
    ];
    for cut in cuts {
        edits.search(shortest, move |scenario, count| {
            rename(scenario, |old| (length(old) >= shortest).then(|| cut(old, count, shortest)));
        });
    }
    for key in keys.iter().filter(|key| length(key) > 1) {
        for &cut in &cuts[..2] {
            let key = Arc::clone(key);
            edits.search(length(&key) - 1, move |scenario, count| {
                rename(scenario, |old| (*old == *key).then(|| cut(old, count, 0)));
            });
        }
    }
    if !keys.iter().all(|key| key.is_ascii()) {
        edits.add(move |scenario| transliterate(scenario, &keys));
    }
}
