//! Faults in deciding over several windows.

use std::collections::HashMap;
use std::time::Duration;

use ratetwin::Rule::{Agreement, NoFalseRefusal, NoOverAdmission};
use ratetwin::{Call, PolicyCharges, Profile, Reply, Subject, Window};
use ratetwin_limiter::{Decision, Refusal};

use super::time::month_number;
use super::{broken, end_of_window, sound};
use crate::BuiltIn;

pub(super) const ALL: &[BuiltIn] = &[
    sound("correct:zoo-limiter", "the zoo's in-memory limiter with nothing planted")
        .by(|name| limiter(name, None)),
    broken(
        "zoo:windows-share-counter",
        NoFalseRefusal,
        1,
        "two windows that start together share one counter",
    )
    .by(|name| limiter(name, Some(Flaw::SharedCounter))),
    broken("zoo:largest-window-first", Agreement, 2, "windows are taken largest first")
        .by(|name| limiter(name, Some(Flaw::LargestFirst))),
    broken("zoo:refusing-window-counts", NoFalseRefusal, 3, "the window that refuses is incremented too")
        .by(|name| limiter(name, Some(Flaw::CountsRefusal))),
    broken(
        "zoo:later-windows-count",
        NoFalseRefusal,
        3,
        "windows after the one that refuses are incremented",
    )
    .by(|name| limiter(name, Some(Flaw::CountsLater))),
    broken(
        "zoo:refusal-rolls-back",
        NoOverAdmission,
        3,
        "a refusal takes back the earlier windows' increments",
    )
    .by(|name| limiter(name, Some(Flaw::RollsBack))),
    broken("zoo:counter-per-cap", NoOverAdmission, 2, "a change of cap starts a new counter")
        .by(|name| limiter(name, Some(Flaw::CounterPerCap))),
    broken(
        "zoo:calendar-month",
        NoOverAdmission,
        2,
        "a month's count starts again on the first of the month",
    )
    .by(|name| limiter(name, Some(Flaw::CalendarMonth))),
    broken("zoo:week-from-monday", NoOverAdmission, 2, "a week's count starts again on Monday")
        .by(|name| limiter(name, Some(Flaw::MondayWeek))),
    broken(
        "zoo:wait-in-whole-seconds",
        Agreement,
        2,
        "the wait is rounded down, so a caller comes back too soon",
    )
    .by(|name| limiter(name, Some(Flaw::ShortWait))),
    broken(
        "zoo:each-stops-at-refusal",
        NoOverAdmission,
        3,
        "it claims to charge each window, and stops at the first full one",
    )
    .by(|name| claiming(name, PolicyCharges::Each)),
    broken(
        "zoo:all-or-nothing-keeps-some",
        NoFalseRefusal,
        3,
        "it claims that a refusal is free, and charges the earlier windows",
    )
    .by(|name| claiming(name, PolicyCharges::AllOrNothing)),
];

#[derive(Clone, Copy, PartialEq)]
enum Flaw {
    SharedCounter,
    LargestFirst,
    CountsRefusal,
    CountsLater,
    RollsBack,
    CounterPerCap,
    CalendarMonth,
    MondayWeek,
    ShortWait,
}

/// A key, a window's start, its kind, and whatever else a flaw tells counters apart by.
type Name = (String, u64, Option<Window>, u64);

fn limiter(name: &str, flaw: Option<Flaw>) -> Subject {
    Subject::new(name, |_| HashMap::new())
        .check(move |counts, call| {
            let decision = check(counts, call, flaw);
            // Naming the window would show that flaw in two ways, under two rules.
            if flaw == Some(Flaw::RollsBack) { Reply::from(decision.is_allowed()) } else { decision.into() }
        })
        .into()
}

/// The sound limiter, which charges in order, under a profile that says otherwise.
fn claiming(name: &str, charges: PolicyCharges) -> Subject {
    Subject::new(name, |_| HashMap::new())
        .check(|counts, call| check(counts, call, None).is_allowed())
        .profile(Profile::new().policy_charges(charges))
        .into()
}

fn counter_name(call: Call<'_>, window: Window, cap: u64, flaw: Option<Flaw>) -> Name {
    const THURSDAY_MS: u64 = 3 * Window::PerDay.length_ms();
    let extra = match (flaw, window) {
        (Some(Flaw::CounterPerCap), _) => cap,
        (Some(Flaw::CalendarMonth), Window::PerMonth) => month_number(call.now()),
        (Some(Flaw::MondayWeek), Window::PerWeek) => (call.now() + THURSDAY_MS) / window.length_ms(),
        _ => 0,
    };
    let start = call.now() - call.now() % window.length_ms();
    (call.key().into(), start, (flaw != Some(Flaw::SharedCounter)).then_some(window), extra)
}

fn check(counts: &mut HashMap<Name, u64>, call: Call<'_>, flaw: Option<Flaw>) -> Decision {
    let mut caps: Vec<(Window, u64)> = call.policy().caps().collect();
    if flaw == Some(Flaw::LargestFirst) {
        caps.reverse();
    }
    let name = |&(window, cap): &(Window, u64)| counter_name(call, window, cap, flaw);
    for (index, capped @ &(window, cap)) in caps.iter().enumerate() {
        let count = counts.entry(name(capped)).or_default();
        if *count < cap {
            *count += 1;
            continue;
        }
        let end = end_of_window(call.now(), window.length_ms());
        let mut wait = Duration::from_millis(end - call.now());
        match flaw {
            Some(Flaw::CountsRefusal) => *count += 1,
            Some(Flaw::CountsLater) => {
                caps[index + 1..].iter().for_each(|later| *counts.entry(name(later)).or_default() += 1)
            }
            Some(Flaw::RollsBack) => {
                caps[..index].iter().for_each(|earlier| *counts.entry(name(earlier)).or_default() -= 1)
            }
            Some(Flaw::ShortWait) => wait = Duration::from_secs(wait.as_secs()),
            _ => {}
        }
        return Decision::Refused(Refusal::new(window, cap, end, wait));
    }
    Decision::Allowed
}
