//! An in-memory store made of parts, so that a fault is one part swapped.

use std::collections::{HashMap, VecDeque};

use ratetwin::{Ability, Anchor, Call, Profile, Reply, Subject};

use super::end_of_window;

/// A call, with the store's settings.
#[derive(Clone, Copy)]
pub(super) struct Ask<'a> {
    pub(super) key: &'a str,
    pub(super) now: u64,
    pub(super) window_ms: u64,
    pub(super) limit: i64,
    pub(super) cost: i64,
}

#[derive(Clone, Copy)]
pub(super) struct Entry {
    pub(super) count: i64,
    pub(super) end: u64,
    pub(super) opened_at: u64,
    pub(super) hit_at: u64,
    /// How many hits the table had taken when this entry took its last.
    pub(super) serial: u64,
}

#[derive(Default)]
pub(super) struct Table {
    pub(super) entries: HashMap<String, Entry>,
    pub(super) hits: u64,
    /// For a part that keeps house: when it next does.
    pub(super) due: u64,
    /// For a part that keeps keys in order, each with a number.
    pub(super) queue: VecDeque<(u64, String)>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Parts {
    pub(super) profile: fn() -> Profile,
    pub(super) offers: &'static [Ability],
    /// The time as the store keeps it.
    pub(super) clock: fn(u64) -> u64,
    /// Runs before each hit.
    pub(super) tidy: fn(&mut Table, Ask),
    /// What a hit's entry is filed under.
    pub(super) name: fn(Ask) -> String,
    pub(super) is_live: fn(Entry, Ask) -> bool,
    /// Starts a window, in place of the one that ended if there was one.
    pub(super) open: fn(Option<Entry>, Ask) -> Entry,
    pub(super) charge: fn(Entry, Ask) -> Entry,
    /// Answers from the entry before and after a hit. Without it the answer is the count.
    pub(super) answer: Option<fn(Entry, Entry, Ask) -> Reply>,
    pub(super) peek: fn(&mut Table, Ask) -> i64,
    pub(super) refund: fn(&mut Table, Ask),
    pub(super) forget: fn(&mut Table, Ask),
    pub(super) reset: fn(&mut Table),
}

/// Windows on the epoch's grid. An ended one stays until its key is hit again.
pub(super) const GRID: Parts = Parts {
    profile: Profile::new,
    offers: &[],
    clock: |now| now,
    tidy: |_, _| {},
    name: |ask| ask.key.into(),
    is_live: |entry, ask| ask.now < entry.end,
    open: |_, ask| ask.on_grid(),
    charge: |entry, ask| entry.holding(entry.count + ask.cost),
    answer: None,
    peek: |table, ask| table.live(ask).map_or(0, |entry| entry.count),
    refund: |table, ask| table.live(ask).into_iter().for_each(|entry| entry.count = (entry.count - 1).max(0)),
    forget: |table, ask| {
        table.entries.remove(ask.key);
    },
    reset: |table| table.entries.clear(),
};

/// Windows that start at a key's first hit.
pub(super) const FIRST_HIT: Parts = Parts {
    profile: || Profile::new().anchor(Anchor::FirstHit),
    open: |_, ask| ask.until(ask.now + ask.window_ms),
    ..GRID
};

/// The abilities that need no clean-up and no second instance.
pub(super) const CALLS: &[Ability] =
    &[Ability::Peek, Ability::Refund, Ability::Forget, Ability::Reset, Ability::Cost];

impl Ask<'_> {
    pub(super) fn until(self, end: u64) -> Entry {
        Entry { count: 0, end, opened_at: self.now, hit_at: self.now, serial: 0 }
    }

    pub(super) fn on_grid(self) -> Entry {
        self.until(end_of_window(self.now, self.window_ms))
    }
}

impl Entry {
    pub(super) fn holding(self, count: i64) -> Self {
        Self { count, ..self }
    }
}

impl Table {
    pub(super) fn live(&mut self, ask: Ask) -> Option<&mut Entry> {
        self.entries.get_mut(ask.key).filter(|entry| ask.now < entry.end)
    }

    /// Whether a period of the epoch's grid has ended since this last said so.
    pub(super) fn is_due(&mut self, now: u64, period_ms: u64) -> bool {
        std::mem::replace(&mut self.due, end_of_window(now, period_ms)) <= now
    }
}

fn ask(window_ms: u64, call: Call<'_>) -> Ask<'_> {
    Ask { key: call.key(), now: call.now(), window_ms, limit: call.limit() as i64, cost: call.cost() as i64 }
}

impl Parts {
    fn hit(&self, table: &mut Table, ask: Ask) -> Reply {
        let ask = Ask { now: (self.clock)(ask.now), ..ask };
        table.hits += 1;
        (self.tidy)(table, ask);
        let name = (self.name)(ask);
        let before = match table.entries.get(&name).copied() {
            Some(held) if (self.is_live)(held, ask) => held,
            ended => (self.open)(ended, ask),
        };
        let after = Entry { hit_at: ask.now, serial: table.hits, ..(self.charge)(before, ask) };
        table.entries.insert(name, after);
        self.answer.map_or(after.count.into(), |answer| answer(before, after, ask))
    }

    pub(crate) fn showing_only_verdicts(self) -> Option<Self> {
        let terse = Self { answer: Some(|_, after, ask| (after.count <= ask.limit).into()), ..self };
        self.answer.is_none().then_some(terse)
    }

    pub(crate) fn subject(self, name: &str) -> Subject {
        let store = Subject::new(name, |setup| (Table::default(), setup.window_ms()))
            .hit(move |(table, window_ms), call| self.hit(table, ask(*window_ms, call)))
            .profile((self.profile)());
        let Self { peek, refund, forget, reset, .. } = self;
        let store = self.offers.iter().fold(store, |store, ability| match ability {
            Ability::Peek => store.peek(move |(table, ms), call| peek(table, ask(*ms, call))),
            Ability::Refund => store.refund(move |(table, ms), call| refund(table, ask(*ms, call))),
            Ability::Forget => store.forget(move |(table, ms), call| forget(table, ask(*ms, call))),
            Ability::Reset => store.reset(move |(table, _)| reset(table)),
            Ability::Size => store.size(|(table, _)| table.entries.len()),
            Ability::Cost => store.cost(),
            Ability::Clients => store.clients(),
            other => unreachable!("no part offers {}", other.name()),
        });
        store.into()
    }
}
