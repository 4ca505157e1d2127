//! Buckets, logs and models of one's own, from Rust: how they are declared, judged and identified.

use std::collections::HashMap;
use std::ops::RangeInclusive;

use ratetwin::{
    Algorithm, Anchor, Blocking, Boundary, Campaign, Charges, KeyKind, PolicyCharges, Profile, Refill, Reply,
    Rule, Starts, Subject, SubjectBuilder, Usage, Verdict,
};

use crate::support::{built_in, campaign, only_failure, plain, scenario};

type Keyed<State, Settings> = SubjectBuilder<Blocking<(HashMap<String, State>, Settings)>>;

fn of(algorithm: Algorithm) -> Profile {
    Profile::new().algorithm(algorithm)
}

/// An exact GCRA, in units of 1 / limit ms. `wait` is given the true wait.
fn gcra(wait: fn(u64) -> u64) -> Keyed<u128, [u128; 2]> {
    Subject::new("gcra", |setup| (HashMap::new(), [setup.window_ms(), setup.bucket_size()].map(u128::from)))
        .hit(move |(due, [token, size]), call| {
            let (limit, due) = (u128::from(call.limit()), due.entry(call.key().into()).or_insert(0));
            let now = u128::from(call.now()) * limit;
            let next = now.max(*due) + *token;
            let early = next.saturating_sub(now + *size * *token);
            if early > 0 {
                return Reply::from(false).retry_after_ms(wait(early.div_ceil(limit) as u64));
            }
            *due = next;
            true.into()
        })
        .bucket_size()
}

/// A log that holds each hit for `windows` windows.
fn log(windows: u64) -> Keyed<Vec<u64>, u64> {
    Subject::new("log", |setup| (HashMap::<_, Vec<u64>>::new(), setup.window_ms())).hit(
        move |(logs, window_ms), call| {
            let log = logs.entry(call.key().into()).or_default();
            let recent = log.len() - log.partition_point(|at| at + windows * *window_ms <= call.now());
            ((recent as u64) < call.limit()).then(|| log.push(call.now())).is_some()
        },
    )
}

fn hint(subject: impl Into<Subject>) -> String {
    only_failure(&campaign().check(subject)).hint().unwrap_or_default().into()
}

#[test]
fn a_setting_that_makes_no_sense_is_refused_with_its_name_and_what_it_takes() {
    let (log, bucket) = (of(Algorithm::SlidingLog), of(Algorithm::GCRA));
    for (profile, words) in [
        (log.refill(Refill::Continuous), r#"`refill` is only for the `algorithm` "token-bucket""#),
        (Profile::new().starts(Starts::Empty), r#"`starts` is only for the `algorithm` "token-bucket""#),
        (
            log.anchor(Anchor::FirstHit),
            r#"`anchor` is only for the `algorithm` "fixed-window" or "sliding-counter""#,
        ),
        (
            of(Algorithm::SlidingCounter).anchor(Anchor::PerKey),
            r#""per-key" is only for the `algorithm` "fixed-window""#,
        ),
        (bucket.boundary(Boundary::Old), r#"`boundary` is only for the `algorithm` "fixed-window""#),
        (bucket.charges(Charges::All), r#"`charges` is "all", and for a token bucket it must be "admitted""#),
        (bucket, "a hit was answered without `allowed`, which its profile needs"),
        (bucket.bucket_size_max(0), "`bucket_size_max` is 0, and must be 1 or more"),
        (bucket.limit_min(5).limit_max(4), "`limit_max` is 4, and must be 5 or more"),
        (bucket.fill_max_ms(0), "`fill_max_ms` is 0, and must be 1 or more"),
        (bucket.time_min_ms(9).time_max_ms(8), "`time_max_ms` is 8, and must be 9 or more"),
        (bucket.clock_slack_ms(u64::MAX), "must be from 0 to 86400000"),
        (bucket.window_min_ms(60_000).fill_max_ms(1_000), "longer to fill than its `fill_max_ms`"),
    ] {
        let report = campaign().check(plain().profile(profile));
        assert!(
            report.verdict() == Verdict::Inconclusive && report.problems()[0].contains(words),
            "{report}"
        );
    }
    let empty = ratetwin::Scenario::from_json(
        r#"{"format": 1, "bucket_size": 0, "steps": [{"op": "size", "at": 0}]}"#,
    );
    assert!(empty.unwrap_err().to_string().contains("`bucket_size` is 0, and must be from 1 to"));
}

#[test]
fn a_subject_with_one_setting_is_given_no_other_and_is_still_taken_to_its_limit() {
    const START: u64 = 1_700_000_000_000;
    let pinned =
        of(Algorithm::SlidingLog).limit_min(100).limit_max(100).window_min_ms(1_000).window_max_ms(1_000);
    let pinned = pinned.time_min_ms(START).time_max_ms(START + 60_000).span_max_ms(10_000).keys(KeyKind::One);
    let with_room_for = |most: usize| {
        Subject::new("pinned", |setup| (setup.window_ms(), Vec::<u64>::new())).profile(pinned).hit(
            move |(window_ms, log), call| {
                assert_eq!((*window_ms, call.limit(), call.key()), (1_000, 100, "a"));
                assert!((START..=START + 60_000).contains(&call.now()));
                assert!(log.first().is_none_or(|first| call.now() - first <= 10_000));
                let recent = log.len() - log.partition_point(|at| at + 1_000 <= call.now());
                (recent < most).then(|| log.push(call.now())).is_some()
            },
        )
    };
    campaign().check(with_room_for(100)).assert_passed();
    for (most, rule, calls) in [(101, Rule::NoOverAdmission, 101), (99, Rule::NoFalseRefusal, 100)] {
        let report = campaign().check(with_room_for(most));
        assert_eq!((only_failure(&report).rule(), only_failure(&report).calls()), (rule, calls));
    }
}

#[test]
fn a_wait_must_be_long_enough_and_no_longer() {
    let bucket = of(Algorithm::TokenBucket);
    campaign().check(gcra(|ms| ms).profile(bucket)).assert_passed();
    let wrong: [fn(u64) -> u64; 3] = [|_| 0, |ms| ms / 1_000 * 1_000, |ms| ms + 5];
    for wait in wrong {
        let report = campaign().check(gcra(wait).profile(bucket));
        assert_eq!((only_failure(&report).rule(), only_failure(&report).hint()), (Rule::HonestWait, None));
        campaign().ignore(Rule::HonestWait).check(gcra(wait).profile(bucket)).assert_passed();
    }
    let in_seconds = |ms: u64| ms.next_multiple_of(1_000);
    assert!(hint(gcra(in_seconds).profile(bucket)).contains(".retry_slack_ms(1000) (it then passes"));
    campaign().check(gcra(in_seconds).profile(bucket.retry_slack_ms(1_000))).assert_passed();
}

/// Hits that a log frees together are all ties at the instant when they are a window old, and at no other.
#[test]
fn what_remains_is_a_promise_but_for_ties() {
    let is_kept = |at: u64| {
        let answers = Subject::new("scripted", |_| [(true, 2), (false, 2), (false, 2)].into_iter()).hit(
            |answers, call| {
                let (allowed, left) = answers.next().unwrap();
                Reply::from(allowed).remaining(if call.now() == 0 { 0 } else { left })
            },
        );
        let steps = format!(
            r#"{{"op": "hit", "key": "a", "at": 0, "cost": 2}}, {{"op": "hit", "key": "a", "at": {at}, "times": 2}}"#
        );
        let saved = [scenario(&format!(r#""limit": 2, "steps": [{steps}]"#)).into()];
        let report = Campaign::new().replay(answers.cost().profile(of(Algorithm::Any)), &saved);
        report.failures().first().map(|failure| failure.rule())
    };
    assert_eq!([60_000, 60_010].map(is_kept), [None, Some(Rule::HonestRemaining)]);
}

#[test]
fn a_bucket_that_starts_empty_earns_no_pass_by_staying_so() {
    let empty = of(Algorithm::TokenBucket).starts(Starts::Empty);
    let shut = |profile| campaign().check(Subject::new("shut", |_| ()).hit(|(), _| false).profile(profile));
    assert_eq!(only_failure(&shut(empty)).rule(), Rule::NoFalseRefusal);
    let report = shut(empty.refill(Refill::Window));
    assert!(report.problems()[0].contains("no call was allowed"), "{report}");
}

#[test]
fn a_model_of_one_s_own_judges_in_place_of_the_twin() {
    fn over_two_windows(usage: &Usage<'_>) -> RangeInclusive<u64> {
        let recent = usage.attempts().take_while(|it| it.at() + 2 * usage.window_ms() > usage.now());
        let left =
            usage.limit().saturating_sub(recent.filter(|it| it.is_allowed()).map(|it| it.cost()).sum());
        left..=left
    }
    let own = Profile::new().model(over_two_windows);
    campaign().check(log(2).profile(own)).assert_passed();
    for (windows, rule) in [(1, Rule::NoOverAdmission), (3, Rule::NoFalseRefusal)] {
        let report = campaign().check(log(windows).profile(own));
        assert_eq!((only_failure(&report).rule(), only_failure(&report).calls()), (rule, 2));
    }
}

#[test]
fn a_hint_names_the_profile_that_fits_and_what_must_go() {
    assert!(hint(gcra(|ms| ms)).contains("with .algorithm(Algorithm::TokenBucket) (it then passes 2,048"));
    let first_hit = Profile::new().anchor(Anchor::FirstHit);
    assert!(
        hint(log(1).profile(first_hit))
            .contains("with .algorithm(Algorithm::SlidingLog), without `anchor` (")
    );
    let forgetful = Subject::new("forgetful", |setup| crate::support::Plain::new(setup.window_ms()))
        .hit(|store, call| store.hit(call) <= call.limit());
    assert!(
        hint(forgetful.profile(of(Algorithm::SlidingCounter)))
            .contains("with .algorithm(Algorithm::FixedWindow) (")
    );
    assert_eq!(hint(log(2).profile(of(Algorithm::SlidingLog))), "", "only `any` fits it");

    for name in ["zoo:faster-clock-sweeps", "zoo:ttl-without-grace"] {
        let report = Campaign::new().seed(5).check(built_in(name));
        assert_eq!(only_failure(&report).hint(), None, "a per-key grid excuses it, and is not its design");
    }

    for (name, charges) in [("each", PolicyCharges::Each), ("all-or-nothing", PolicyCharges::AllOrNothing)] {
        let undeclared =
            built_in(&format!("correct:policy-{name}")).overriding(r#"{"policy_charges": null}"#);
        assert!(
            hint(undeclared.unwrap())
                .contains(&format!("with .policy_charges(PolicyCharges::{charges:?}) ("))
        );
    }
}

#[test]
fn identify_disregards_the_declared_design_and_keeps_the_rest() {
    let ranges = Profile::new().window_max_ms(60_000).retry_slack_ms(1_000);
    let wrongly = ranges.algorithm(Algorithm::SlidingLog).refill(Refill::Token).boundary(Boundary::Old);
    let found = campaign().identify(gcra(|_| 0).profile(wrongly));
    assert_eq!(found.profile(), Some(ranges.algorithm(Algorithm::GCRA)), "{found}");
    assert!(found.verdict() == Verdict::Pass && found.nearest().is_none() && found.difference().is_none());
    assert_eq!(campaign().identify(log(1)).profile(), Some(of(Algorithm::SlidingLog)));
    assert_eq!(campaign().identify(plain()).profile(), Some(Profile::new()));
}

#[test]
fn where_only_any_fits_identify_shows_how_the_nearest_twin_differs() {
    let found = campaign().identify(log(2));
    assert_eq!((found.verdict(), found.algorithm()), (Verdict::Pass, Some(Algorithm::Any)), "{found}");
    let (nearest, difference) = (found.nearest().unwrap(), found.difference().unwrap());
    assert!(difference.rule() == Rule::NoFalseRefusal && difference.calls() <= 3, "{found}");
    let saved = [difference.scenario().clone().into()];
    assert_eq!(Campaign::new().replay(log(2).profile(nearest), &saved).verdict(), Verdict::Fail);
}

#[test]
fn identify_names_nothing_for_a_subject_that_limits_nothing_or_cannot_be_run() {
    for (allowed, rule) in [(true, Rule::NoOverAdmission), (false, Rule::NoFalseRefusal)] {
        let found = campaign().identify(Subject::new("constant", |_| ()).hit(move |(), _| allowed));
        assert_eq!((found.verdict(), found.profile()), (Verdict::Fail, None), "{found}");
        assert_eq!(found.difference().unwrap().rule(), rule);
    }
    let found = campaign().identify(Subject::new("idle", |_| ()));
    assert_eq!((found.verdict(), found.profile(), found.problems().len()), (Verdict::Inconclusive, None, 1));
}
