//! The profile's `ceiling` and `cooldown_ms` excuse the production safeguards, and no more than them.

use std::cell::Cell;
use std::collections::HashMap;

use ratetwin::{Profile, Reply, Rule, Subject, Verdict};

use crate::support::{built_in, campaign, only_failure, scenario};

const ROOM: usize = 20;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Flaw {
    None,
    FullEarly,
    TurnsHeldKeysAway,
    StaysFull,
    Evicts,
    CountsWhatItTurnsAway,
}

fn bounded(flaw: Flaw, profile: Profile) -> Subject {
    Subject::new("bounded", |setup| (setup.window_ms(), HashMap::<String, (u64, u64)>::new()))
        .hit(move |(window_ms, counts), call| {
            let end = (call.now() / *window_ms + 1) * *window_ms;
            let was_full = counts.len() >= ROOM - usize::from(flaw == Flaw::FullEarly);
            if flaw != Flaw::StaysFull && counts.values().any(|&(_, ends_at)| ends_at != end) {
                counts.clear();
            }
            let is_new = !counts.contains_key(call.key()) || flaw == Flaw::TurnsHeldKeysAway;
            let is_full = was_full && !counts.is_empty() && is_new;
            match flaw {
                Flaw::Evicts if is_full => counts.clear(),
                Flaw::CountsWhatItTurnsAway => {}
                _ if is_full => return Reply::error_not_applied("full"),
                _ => {}
            }
            let (count, ends_at) = counts.entry(call.key().to_owned()).or_default();
            (*count, *ends_at) = (if *ends_at == end { *count + 1 } else { 1 }, end);
            if is_full && flaw != Flaw::Evicts {
                Reply::error_not_applied("full")
            } else {
                (*count, end).into()
            }
        })
        .profile(profile)
        .into()
}

fn broken_rule(subject: Subject) -> Option<Rule> {
    let report = campaign().cases(2_000).hints(false).check(subject);
    (report.verdict() != Verdict::Pass).then(|| only_failure(&report).rule())
}

#[test]
fn a_ceiling_excuses_only_new_keys_while_the_store_is_full() {
    let declared = Profile::new().ceiling(ROOM as u64);
    let cases = [
        (Flaw::None, None),
        (Flaw::FullEarly, Some(Rule::NoUnprovokedError)),
        (Flaw::TurnsHeldKeysAway, Some(Rule::NoUnprovokedError)),
        (Flaw::StaysFull, Some(Rule::NoUnprovokedError)),
        (Flaw::Evicts, Some(Rule::Agreement)),
        (Flaw::CountsWhatItTurnsAway, Some(Rule::Agreement)),
    ];
    for (flaw, rule) in cases {
        assert_eq!(broken_rule(bounded(flaw, declared)), rule, "{flaw:?}");
    }
    assert_eq!(broken_rule(bounded(Flaw::None, Profile::new())), Some(Rule::NoUnprovokedError));
}

#[test]
fn campaigns_fill_the_ceilings_and_open_the_breaker() {
    let undeclared = [
        ("ceiling-store", r#"{"ceiling": null}"#, "no room for a new key"),
        ("ceiling-limiter", r#"{"ceiling": null}"#, "no room for a new key"),
        ("breaker", r#"{"cooldown_ms": 0}"#, "was not asked"),
        ("breaker", r#"{"cooldown_ms": 400}"#, "was not asked"),
    ];
    for (name, profile, error) in undeclared {
        let report = campaign().cases(5_000).hints(false).check(built_in(name).overriding(profile).unwrap());
        assert_eq!(only_failure(&report).rule(), Rule::NoUnprovokedError);
        assert!(report.to_string().contains(error), "{report}");
    }
}

/// After its first failure it lets one call through at a time: until one is answered, or else for ever.
fn half_open(closes: bool) -> Subject {
    let open = async |setup: &ratetwin::Setup| {
        (setup.dynamodb_counters(), setup.window_ms(), Cell::new(false), Cell::new(0))
    };
    Subject::new_async("half-open", open)
        .hit(async move |(table, window_ms, has_failed, in_flight), call| {
            if has_failed.get() && in_flight.get() > 0 {
                return Reply::error_not_applied("half open");
            }
            in_flight.set(in_flight.get() + 1);
            let added = table.add(call.key(), &(call.now() / *window_ms).to_string(), u64::MAX, 120).await;
            in_flight.set(in_flight.get() - 1);
            has_failed.set(added.is_err() || (has_failed.get() && !closes));
            added.map(|_| true).into()
        })
        .on_dynamodb_counters()
        .profile(Profile::new().cooldown_ms(1_000))
        .into()
}

#[test]
fn a_breaker_may_fail_the_calls_beside_its_probe_and_none_after_it() {
    let steps = r#""window_ms": 60000, "limit": 100, "steps": [
        {"op": "hit", "key": "a", "at": 0, "faults": [{"fault": {"dropped": {"applied": false}}}]},
        {"op": "hit", "key": "a", "at": 2000}, {"op": "hit", "key": "a", "at": 2000, "overlap": true},
        {"op": "hit", "key": "a", "at": 2000}, {"op": "hit", "key": "a", "at": 2000, "overlap": true}]"#;
    let replay = |closes| campaign().replay(half_open(closes), &[scenario(steps).into()]);
    replay(true).assert_passed();
    let report = replay(false);
    assert!(report.to_string().contains(r#"Call 5 failed with "half open""#), "{report}");
}
