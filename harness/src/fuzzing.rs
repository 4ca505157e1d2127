//! The bodies of ratetwin's own fuzz targets for the adapter protocol. This is not public API.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::adapter::greeting::read_greeting;
use crate::adapter::wire::{read_burst, read_reply};
use crate::generate::Generator;
use crate::scenario::Op;
use crate::{Call, Checker, Reply, Subject};

/// A flood would repeat the same few replies, and slow the fuzzer.
const MOST_CALLS_RUN: u64 = 24;

fn first_line(bytes: &[u8]) -> (&[u8], &[u8]) {
    let mut parts = bytes.splitn(2, |&byte| byte == b'\n');
    (parts.next().unwrap_or_default(), parts.next().unwrap_or_default())
}

fn assert_printable(text: &str) {
    assert!(!text.contains(|c: char| c.is_control() && c != '\n'), "{text:?}");
}

/// A greeting on one line, then the generator's bytes. Whatever an adapter declares, it gets only
/// valid scenarios that stay within that.
pub fn greeting(bytes: &[u8]) {
    let (line, rest) = first_line(bytes);
    let info = match read_greeting(line, "adapter") {
        Ok(info) => info,
        Err(message) => return assert_printable(&message),
    };
    info.warnings.iter().for_each(|warning| assert_printable(warning));
    // A campaign refuses such a profile before it generates anything.
    if info.validate().is_err() {
        return;
    }
    let scenario = Generator::new(info.clone(), None).decode(rest);
    if let Err(cause) = scenario.validate().and_then(|()| Ok(scenario.fits(&info)?)) {
        panic!("{cause}\n{scenario}");
    }
}

/// The generator's bytes on one line, then one reply a line, which a store and a limiter give in
/// turn. Whatever they say is judged, and shown in a report that a terminal can take.
pub fn replies(bytes: &[u8]) {
    let (dice, rest) = first_line(bytes);
    let lines: Arc<[Vec<u8>]> = rest.split(|&byte| byte == b'\n').map(<[u8]>::to_vec).collect();
    for line in lines.iter() {
        if let Err(message) = read_reply(None, line, &mut BTreeSet::new()) {
            assert_printable(&message);
        }
        match read_burst(&[Op::Hit, Op::Peek], line, &mut BTreeSet::new()) {
            Ok(outcomes) => assert_eq!(outcomes.len(), 2),
            Err(message) => assert_printable(&message),
        }
    }

    let parrot = || {
        let lines = Arc::clone(&lines);
        Subject::new("parrot", move |_| Parrot { lines: Arc::clone(&lines), next: 0 })
            .size(|parrot| parrot.say(Op::Size))
            .reset(|parrot| parrot.say(Op::Reset))
    };
    let say = |parrot: &mut Parrot, call: Call<'_>| parrot.say(call.op());
    for subject in [parrot().hit(say).peek(say).refund(say).forget(say).cost(), parrot().check(say)] {
        let checker = Checker::new(subject).expect("it needs no backend");
        let scenario = checker.decode(dice);
        if scenario.calls() <= MOST_CALLS_RUN
            && let Ok(Some(failure)) = checker.check(&scenario)
        {
            assert_printable(&failure.to_string());
        }
    }
}

struct Parrot {
    lines: Arc<[Vec<u8>]>,
    next: usize,
}

impl Parrot {
    fn say(&mut self, op: Op) -> Reply {
        let line = &self.lines[self.next % self.lines.len()];
        self.next += 1;
        read_reply(Some(op), line, &mut BTreeSet::new()).map_or_else(Reply::error, Reply)
    }
}
