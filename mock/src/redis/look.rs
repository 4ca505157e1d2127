//! Questions about keys and the sizes of databases, which any connection can carry in one round trip.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use super::key::Key;
use super::link::Link;
use super::snapshot::Sight;
use crate::exchange::MAX_LISTED;

const INSPECT: &[u8] = include_bytes!("inspect.lua");

/// Each key to look at, with the fields that are wanted if that is not all of them.
pub(super) type Wanted<'a> = BTreeMap<&'a Key, Option<Vec<&'a [u8]>>>;

/// What a look showed.
#[derive(Default)]
pub(super) struct Seen {
    pub(super) sights: BTreeMap<Key, Sight>,
    /// Databases, and how many keys each holds.
    pub(super) sizes: Vec<(u32, usize)>,
}

/// `inspect.lua` in the server's cache, by its digest.
pub(super) struct Inspector(Vec<u8>);

/// The questions that have been queued, in order.
pub(super) struct Look<'a>(Vec<Question<'a>>);

enum Question<'a> {
    Select,
    Key { key: &'a Key, is_partial: bool },
    Size { database: u32 },
}

impl Inspector {
    pub(super) fn load(link: &mut Link) -> io::Result<Self> {
        Ok(Self(link.ask(&[b"SCRIPT", b"LOAD", INSPECT])?.bytes().to_vec()))
    }

    /// Asks about `keys`, and the size of their databases, of `home` and of the `others`.
    /// `link` is in the database `home`, and is left there.
    pub(super) fn ask<'a>(
        &self,
        link: &mut Link,
        home: u32,
        others: impl Iterator<Item = u32>,
        keys: &Wanted<'a>,
    ) -> Look<'a> {
        let others = others.chain(keys.keys().map(|key| key.database));
        let others: BTreeSet<u32> = others.filter(|&database| database != home).collect();
        let (most_digested, mut questions) = (MAX_LISTED.to_string(), Vec::new());
        for &database in others.iter().chain([&home]) {
            if !others.is_empty() {
                link.queue(&["SELECT", &database.to_string()]);
                questions.push(Question::Select);
            }
            for (key, fields) in keys.iter().filter(|(key, _)| key.database == database) {
                let mut inspect = vec![&b"EVALSHA"[..], &self.0, b"1", &key.name, most_digested.as_bytes()];
                if let Some(fields) = fields {
                    inspect.push(b"only");
                    inspect.extend(fields);
                }
                link.queue(&[&b"PEXPIRETIME"[..], &key.name]);
                link.queue(&inspect);
                questions.push(Question::Key { key, is_partial: fields.is_some() });
            }
            link.queue(&["DBSIZE"]);
            questions.push(Question::Size { database });
        }
        Look(questions)
    }
}

impl Look<'_> {
    pub(super) fn hear(self, link: &mut Link) -> io::Result<Seen> {
        let mut seen = Seen::default();
        for question in self.0 {
            let answer = link.answer()?;
            match question {
                Question::Select => {}
                Question::Key { key, is_partial } => {
                    seen.sights.insert(key.clone(), Sight::new(&answer, &link.answer()?, is_partial));
                }
                Question::Size { database } => {
                    let size = answer.integer().and_then(|size| size.try_into().ok());
                    seen.sizes.push((database, size.unwrap_or_default()));
                }
            }
        }
        Ok(seen)
    }
}
