//! A walk through every key that careless storage might confuse with another.

use std::collections::HashSet;
use std::sync::{Arc, LazyLock};

use super::dice::Dice;
use super::draft::Draft;
use super::keys::{LONGEST, LOOKALIKES, SEPARATORS, SIDECARS, long_pair};
use crate::scenario::Op;

/// Enough calls to visit every key twice.
pub(super) const WHOLE: u32 = 2_000;

static KEYS: LazyLock<Vec<Arc<str>>> = LazyLock::new(|| {
    let lookalikes = LOOKALIKES.iter().flat_map(|&(one, other)| [one.to_owned(), other.to_owned()]);
    let mut seen = HashSet::new();
    lookalikes
        .chain(marked())
        .chain(sidecars())
        .chain(long())
        .map(Arc::from)
        .filter(|key| seen.insert(Arc::clone(key)))
        .collect()
});

/// Each mark beside its absence, every other mark, its double and its usual escapes.
fn marked() -> impl Iterator<Item = String> {
    let marks =
        (0..=127_u8).filter(|byte| byte.is_ascii_punctuation() || b"\0\t\n\r\x1f \x7f".contains(byte));
    let spellings = marks.flat_map(|byte| {
        let mark = char::from(byte);
        let plain = [format!("p{mark}q"), format!("p{mark}{mark}q"), format!("p{mark}"), format!("{mark}p")];
        plain.into_iter().chain([
            format!("p\\{mark}q"),
            format!("p%{byte:02X}q"),
            format!("p%{byte:02x}q"),
            format!("p_{byte:02x}q"),
        ])
    });
    ["pq", "p"].map(String::from).into_iter().chain(spellings)
}

/// The names under which a store may keep something else about the key `s`.
fn sidecars() -> impl Iterator<Item = String> {
    let after = SEPARATORS[..6]
        .iter()
        .flat_map(|separator| SIDECARS.iter().map(move |word| format!("s{separator}{word}")));
    let before = SIDECARS.iter().chain(&["RL", "rl", "ratelimit"]).map(|word| format!("{word}:s"));
    std::iter::once("s".into()).chain(after).chain(before)
}

fn long() -> impl Iterator<Item = String> {
    let cut = (0..4).flat_map(|difference| long_pair(difference, LONGEST, "x", None));
    // Wherever bytes are cut, one of these is cut inside a character.
    let wide = ["", "x"].map(|start| start.to_owned() + &"\u{1f600}".repeat(1_100));
    // A hash that samples every few bytes misses one of these.
    let sampled = (99..103).map(|place| format!("{}y{}", "x".repeat(place), "x".repeat(199 - place)));
    // The Thue-Morse sequence and its opposite collide in every 64-bit polynomial hash with an odd base.
    let thue_morse = [0, 1]
        .map(|flip| (0..1_024_u32).map(|nth| ['a', 'b'][(nth.count_ones() as usize + flip) % 2]).collect());
    cut.chain(wide).chain(sampled).chain(thue_morse)
}

impl Draft<'_> {
    pub(super) fn key_sweep(&mut self, dice: &mut Dice<'_>, calls: u32) {
        self.set_limit(1);
        let profile = &self.info.profile;
        let room = profile.capacity.unwrap_or(u64::MAX).min((calls / 2).into()).max(2) as usize;
        let first = dice.up_to(KEYS.len() as u64 - 1) as usize;
        let mut keys: Vec<Arc<str>> = Vec::new();
        if let Some(most) = profile.key_max_bytes.filter(|&most| most < LONGEST as u64 && room > 100) {
            let longest = (0..4).flat_map(|difference| long_pair(difference, LONGEST, "x", Some(most)));
            keys.extend(longest.map(Arc::from));
        }
        let rest = room - keys.len();
        keys.extend(KEYS[first..].iter().chain(&KEYS[..first]).take(rest).cloned());

        self.visit(self.info.attempt(), &keys, 0, 1);
        self.visit(self.info.attempt(), &keys, 0, 1);
        // Each other call spells its keys by itself, perhaps as a prefix or a pattern that others match.
        let mut others: Vec<Op> = [Op::Forget, Op::Reset, Op::Peek, Op::Refund]
            .into_iter()
            .filter(|&op| self.may_use(op))
            .collect();
        if self.info.backend.is_some() && keys.len() > 200 {
            others.retain(|&op| op == Op::Forget || op == Op::Reset);
        }
        for op in others {
            for parity in 0..if op == Op::Forget { 2 } else { 1 } {
                match op {
                    Op::Reset => self.visit(op, &keys[..1], 0, 1),
                    Op::Forget => self.visit(op, &keys, parity, 2),
                    _ => self.visit(op, &keys, 0, 1),
                }
                if op != Op::Peek {
                    self.visit(self.info.attempt(), &keys, 0, 1);
                }
            }
        }
    }

    fn visit(&mut self, op: Op, keys: &[Arc<str>], first: usize, stride: usize) {
        for key in keys.iter().skip(first).step_by(stride) {
            self.push(self.call(op, key));
        }
    }
}

#[test]
fn a_whole_sweep_has_room_for_every_key() {
    assert!(KEYS.len() + 8 <= WHOLE as usize / 2, "{} keys", KEYS.len());
}
