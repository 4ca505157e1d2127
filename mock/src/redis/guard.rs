//! Keeps scripts to the slot of their declared keys.
//!
//! A lone node lets a script reach any key, since all are its own. Taking slots from it around each script
//! costs milliseconds, so a script's twin runs in its place: the same text behind `guard.lua`.

use std::collections::HashMap;
use std::io;

use super::command::Words;
use super::link::Link;
use super::reply::Value;

const GUARD: &str = include_str!("guard.lua");

/// The digest of each script's twin, by the script's own.
#[derive(Default)]
pub(super) struct Guard(HashMap<Vec<u8>, Vec<u8>>);

impl Guard {
    /// What to send in place of a command, if it runs a script.
    pub(super) fn rewrite(&mut self, words: &Words, server: &mut Link) -> io::Result<Option<Words>> {
        let is =
            |word: &[u8], names: &[&str]| names.iter().any(|it| word.eq_ignore_ascii_case(it.as_bytes()));
        let twin = match &words[..] {
            [name, script, ..] if is(name, &["EVAL", "EVAL_RO"]) => self.load(script, server)?,
            [name, digest, ..] if is(name, &["EVALSHA", "EVALSHA_RO"]) => {
                self.0.get(&digest.to_ascii_lowercase()).cloned()
            }
            [name, verb, script] if is(name, &["SCRIPT"]) && is(verb, &["LOAD"]) => {
                self.load(script, server)?;
                None
            }
            _ => None,
        };
        Ok(twin.map(|twin| [&words[..1], &[twin], &words[2..]].concat()))
    }

    /// Caches a script and its twin, so that a flush takes both. Gives the twin, if they compile.
    pub(super) fn load(&mut self, script: &[u8], server: &mut Link) -> io::Result<Option<Vec<u8>>> {
        let twin = guarded(script);
        server.queue(&[&b"SCRIPT"[..], b"LOAD", script]);
        server.queue(&[&b"SCRIPT"[..], b"LOAD", &twin]);
        let (Value::Bytes(digest), Value::Bytes(twins)) = (server.reply()?.value, server.reply()?.value)
        else {
            return Ok(None);
        };
        self.0.insert(digest, twins);
        Ok(Some(twin))
    }
}

/// The guard follows any `#!` line, and adds no line of its own.
fn guarded(script: &[u8]) -> Vec<u8> {
    let first_line = script.split_inclusive(|&byte| byte == b'\n').next();
    let (flags, body) =
        script.split_at(first_line.filter(|line| line.starts_with(b"#!")).map_or(0, <[u8]>::len));
    let code: Vec<&str> = GUARD.lines().map(str::trim).filter(|line| !line.starts_with("--")).collect();
    [flags, code.join(" ").as_bytes(), body].concat()
}
