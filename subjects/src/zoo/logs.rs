//! What a sliding log records, and when it lets a hit go.

use ratetwin::Algorithm::SlidingLog;
use ratetwin::Charges;
use ratetwin::Rule::{Agreement, BoundedMemory, NoFalseRefusal, NoOverAdmission};

use super::log_parts::{LOG, Log, Parts};
use super::{broken, sound};
use crate::BuiltIn;
use crate::keyed::{Hit, sliding_log};

pub(super) const ALL: &[BuiltIn] = &[
    sound("correct:zoo-log", "the zoo's sliding log with nothing planted")
        .by(|name| {
            let answer = |is_allowed, log: &Log, hit: Hit| {
                hit.verdict(is_allowed, || log.wait_ms(hit)).remaining(hit.limit - log.total)
            };
            Parts { answer, ..LOG }.store(name).cost().into()
        })
        .known_as(SlidingLog),
    broken(
        "zoo:log-merges-millisecond",
        NoOverAdmission,
        3,
        "hits of one millisecond are one member of a set",
    )
    .by(|name| Parts { admit: add_to_set, ..LOG }.store(name).into()),
    broken("zoo:log-cost-counts-once", NoOverAdmission, 2, "a cost is checked, and then recorded as one hit")
        .by(|name| Parts { admit: |log, hit| log.push(hit.now, 1), ..LOG }.store(name).cost().into()),
    broken(
        "zoo:log-stamps-in-seconds",
        NoOverAdmission,
        2,
        "a hit's time is rounded down to seconds, so it leaves early",
    )
    .by(|name| Parts { admit: |log, hit| log.push(hit.now / 1_000 * 1_000, 1), ..LOG }.store(name).into()),
    broken("zoo:log-keeps-100", NoOverAdmission, 102, "the log is trimmed to 100 hits, whatever the limit")
        .by(|name| Parts { admit: push_and_trim, ..LOG }.store(name).into()),
    broken("zoo:log-charges-refusals", NoFalseRefusal, 3, "refusals are recorded, and it does not say so")
        .by(|name| Parts { refuse: LOG.admit, ..LOG }.store(name).into()),
    broken(
        "zoo:log-spares-refusals",
        NoOverAdmission,
        3,
        "refusals are free, where it claims to charge them",
    )
    .by(|name| LOG.store(name).profile(sliding_log().charges(Charges::All)).into()),
    broken("zoo:log-past-its-slack", NoFalseRefusal, 2, "a hit still counts 2 ms after its window")
        .by(|name| Parts { prune: |log, hit| log.keep(hit.window_ms + 3, hit), ..LOG }.store(name).into()),
    broken("zoo:log-ends-with-oldest", NoOverAdmission, 4, "the whole log expires with its oldest hit")
        .by(|name| Parts { prune: clear_with_oldest, ..LOG }.store(name).into()),
    broken("zoo:log-peek-unpruned", Agreement, 2, "a peek counts hits that have left the window").by(
        |name| LOG.store(name).peek(|(logs, _), call| logs.get(call.key()).map_or(0, |log| log.total)).into(),
    ),
    broken("zoo:log-leak", BoundedMemory, 3, "a key's log is kept when its hits have all left")
        .by(|name| LOG.store(name).size(|(logs, _)| logs.len()).into()),
];

fn add_to_set(log: &mut Log, hit: Hit) {
    if log.hits.back().is_none_or(|&(at, _)| at != hit.now) {
        log.push(hit.now, 1);
    }
}

fn push_and_trim(log: &mut Log, hit: Hit) {
    log.push(hit.now, 1);
    if log.hits.len() > 100 {
        log.pop();
    }
}

fn clear_with_oldest(log: &mut Log, hit: Hit) {
    if log.hits.front().is_some_and(|(at, _)| at + hit.window_ms <= hit.now) {
        *log = Log::default();
    }
}
