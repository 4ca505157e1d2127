//! What a campaign makes of stores that crash, hang, flicker or break several rules.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use ratetwin::{Campaign, Profile, Reply, Rule, Scenario, Subject, Verdict};

use crate::support::{Plain, campaign, only_failure, plain};

#[test]
fn a_correct_store_passes_and_what_it_does_not_offer_is_skipped_with_a_reason() {
    let report = Campaign::new().seed(1).check(plain());
    report.assert_passed();
    assert_eq!(report.missed(), [""; 0]);
    let why = |what| report.skipped().iter().find(|skip| skip.what() == what).map(|skip| skip.why());
    assert_eq!(why("peek"), Some("it is not offered"));
    assert_eq!(why("bounded memory"), Some("it does not offer `size`"));
    assert_eq!(why("agreement"), None);
}

#[test]
fn a_run_that_checks_nothing_is_inconclusive() {
    let all_ignored = Rule::ALL.iter().copied().fold(campaign(), Campaign::ignore);
    let impossible = Profile::new().window_min_ms(10).window_max_ms(5);
    for (report, cause) in [
        (campaign().cases(0).check(plain()), "no case ran"),
        (all_ignored.check(plain()), "every rule that applies is ignored"),
        (campaign().check(Subject::new("mute", |_| ())), "neither `hit` nor `check`"),
        (campaign().check(plain().profile(impossible)), "allows no window length"),
        (
            campaign().check(Subject::new("shut", |_| -> u8 { panic!("no server") }).hit(|_, _| 1)),
            "no server",
        ),
    ] {
        assert_eq!(report.verdict(), Verdict::Inconclusive, "{report}");
        assert!(report.problems()[0].contains(cause), "{report}");
    }
}

#[test]
fn a_panic_is_a_failure_and_is_shrunk() {
    let report = campaign().check(plain().hit(|store, call| {
        let count = store.hit(call);
        assert!(count < 3, "the third hit");
        count
    }));
    let failure = only_failure(&report);
    assert_eq!((failure.rule(), failure.calls()), (Rule::NoUnprovokedError, 3));
    assert!(failure.sentence().contains("the third hit") && failure.sentence().contains(file!()), "{report}");
}

#[test]
fn a_store_that_cannot_open_with_some_window_fails() {
    let open = |setup: &ratetwin::Setup| Plain::new(setup.window_ms() + 1 / (setup.window_ms() / 1_000) / 2);
    let report = campaign().check(Subject::new("seconds", open).hit(Plain::hit));
    assert!(only_failure(&report).sentence().contains("while opening the store"), "{report}");
}

#[test]
fn a_blocked_thread_is_a_failure_and_is_shrunk() {
    let subject = plain().hit(|store, call| match store.hit(call) {
        1 => 1,
        _ => loop {
            std::thread::park();
        },
    });
    let report = campaign().timeout(Duration::from_millis(1_500)).check(subject);
    assert_eq!((only_failure(&report).rule(), only_failure(&report).calls()), (Rule::NoUnprovokedError, 2));
    assert!(only_failure(&report).sentence().contains("did not return"), "{report}");
}

#[test]
fn a_future_that_never_wakes_is_a_failure_and_is_shrunk() {
    let open = async |setup: &ratetwin::Setup| std::sync::Mutex::new(Plain::new(setup.window_ms()));
    let subject = Subject::new_async("sleeper", open).hit(async |store, call| {
        let count = store.lock().unwrap().hit(call);
        if count > 1 { std::future::pending().await } else { count }
    });
    let report = campaign().timeout(Duration::from_millis(1_500)).check(subject);
    assert_eq!((only_failure(&report).rule(), only_failure(&report).calls()), (Rule::NoUnprovokedError, 2));
}

#[test]
fn a_failure_that_does_not_repeat_is_reported_as_flaky_with_its_history() {
    let calls = AtomicU64::new(0);
    let once_wrong = plain()
        .hit(move |store, call| store.hit(call) + 70 * u64::from(calls.fetch_add(1, Ordering::Relaxed) == 0));
    let report = campaign().check(once_wrong);
    assert!(only_failure(&report).is_flaky());
    assert!(only_failure(&report).sentence().contains("count 71"), "{report}");
}

/// It never lets go of a window, and it fails on the empty key.
fn twice_broken() -> Subject {
    plain()
        .hit(
            |store, call| if call.key().is_empty() { Reply::error("no key") } else { store.hit(call).into() },
        )
        .size(|store| store.counts.len())
        .into()
}

#[test]
fn keep_going_reports_faults_that_break_different_rules() {
    let report = campaign().keep_going(true).check(twice_broken());
    let mut rules: Vec<Rule> = report.failures().iter().map(|failure| failure.rule()).collect();
    rules.sort();
    assert_eq!((rules, report.cases()), (vec![Rule::NoUnprovokedError, Rule::BoundedMemory], 300));
    only_failure(&campaign().check(twice_broken()));
}

#[test]
fn an_ignored_rule_hides_no_other_and_is_listed_as_skipped() {
    let report = campaign().ignore(Rule::BoundedMemory).check(twice_broken());
    assert_eq!(only_failure(&report).rule(), Rule::NoUnprovokedError);
    assert!(
        report.skipped().iter().any(|skip| (skip.what(), skip.why()) == ("bounded memory", "it is ignored"))
    );
}

#[test]
fn a_saved_failure_is_replayed_first_until_the_store_is_fixed() {
    let folder = tempfile::tempdir().unwrap();
    let saving = campaign().save_in(folder.path()).replay_first(folder.path());
    let first = saving.check(twice_broken());
    let file = only_failure(&first).file().unwrap();
    assert_eq!(&Scenario::read(file).unwrap(), only_failure(&first).scenario());

    let again = saving.clone().seed(99).check(twice_broken());
    assert_eq!((again.cases(), only_failure(&again).file()), (1, Some(file)));
    assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 1);

    std::fs::write(folder.path().join("report.json"), ratetwin::Report::new([again]).to_json()).unwrap();
    let fixed = saving.check(plain().size(|_| 0));
    fixed.assert_passed();
    assert_eq!(fixed.cases(), 301);
}

#[test]
fn threads_change_neither_the_histories_nor_the_failure() {
    let [one, three] = [1, 3].map(|jobs| campaign().jobs(jobs).check(plain()));
    assert_eq!((one.digest(), one.reached()), (three.digest(), three.reached()));
    let [one, three] = [1, 3].map(|jobs| campaign().jobs(jobs).check(twice_broken()));
    assert_eq!(
        (one.cases(), only_failure(&one).scenario()),
        (three.cases(), only_failure(&three).scenario())
    );
}

#[test]
fn a_campaign_that_is_told_to_stop_keeps_its_counts() {
    let stop = Arc::new(AtomicBool::new(false));
    let (flag, opened) = (Arc::clone(&stop), AtomicU64::new(0));
    let open = move |setup: &ratetwin::Setup| {
        flag.store(opened.fetch_add(1, Ordering::Relaxed) >= 40, Ordering::Relaxed);
        Plain::new(setup.window_ms())
    };
    let report = campaign().cases(u64::MAX).stop_on(stop).check(Subject::new("plain", open).hit(Plain::hit));
    assert_eq!(report.cases(), 40);
}

#[test]
fn each_case_has_its_own_namespace_which_its_clients_share() {
    let server = Arc::new(std::sync::Mutex::new(std::collections::HashMap::<String, Plain>::new()));
    let subject = Subject::new("tenant", |setup| (setup.namespace().to_owned(), setup.window_ms()))
        .hit(move |(namespace, window_ms), call| {
            server
                .lock()
                .unwrap()
                .entry(namespace.clone())
                .or_insert_with(|| Plain::new(*window_ms))
                .hit(call)
        })
        .clients();
    let subject = Subject::from(subject);
    for _ in 0..2 {
        campaign().cases(100).check(&subject).assert_passed();
    }
}

#[tokio::test]
async fn a_campaign_runs_inside_another_runtime() {
    let open = async |setup: &ratetwin::Setup| std::sync::Mutex::new(Plain::new(setup.window_ms()));
    let subject = Subject::new_async("plain", open).hit(async |store, call| store.lock().unwrap().hit(call));
    campaign().cases(50).check(subject).assert_passed();
}

#[test]
fn a_store_on_the_real_clock_is_checked_in_real_time() {
    let wall = || ratetwin::Clock::now_ms(&ratetwin_limiter::SystemClock);
    let reading_the_wall = move |fold: fn(&str) -> String| {
        let hit = move |store: &mut Plain, call: ratetwin::Call<'_>| {
            let count = store.counts.entry((wall() / store.window_ms, fold(call.key()))).or_default();
            *count += 1;
            *count
        };
        plain().hit(hit).profile(Profile::new().real_clock(true))
    };
    let report = campaign().check(reading_the_wall(str::to_owned));
    report.assert_passed();
    assert!(report.skipped().iter().any(|skip| skip.what() == "clock moves"));
    assert_eq!(report.reached().count("window waited out in real time"), 1);
    assert_eq!(only_failure(&campaign().check(reading_the_wall(str::to_lowercase))).calls(), 2);
}

/// A store on the real clock whose first hit opens a window, which lasts as `length` makes it.
fn on_the_real_clock(length: fn(u64) -> u64, work: std::time::Duration) -> Subject {
    let wall = || ratetwin::Clock::now_ms(&ratetwin_limiter::SystemClock);
    let hit = move |(windows, window_ms): &mut (std::collections::HashMap<String, (u64, u64)>, u64),
                    call: ratetwin::Call<'_>| {
        // Only the cases that wait have such short windows.
        std::thread::sleep(if *window_ms < 60_000 { work } else { Default::default() });
        let (now, entry) = (wall(), windows.entry(call.key().into()).or_default());
        *entry = if now < entry.0 { (entry.0, entry.1 + 1) } else { (now + length(*window_ms), 1) };
        entry.1
    };
    let profile = Profile::new().anchor(ratetwin::Anchor::FirstHit).real_clock(true).clock_slack_ms(0);
    Subject::new("real", |setup| (Default::default(), setup.window_ms())).hit(hit).profile(profile).into()
}

#[test]
#[ignore = "waits half a minute of real time; .ci/run runs it"]
fn a_wrong_window_on_the_real_clock_is_caught_and_a_slow_store_is_not() {
    let check = |length, work_ms| {
        campaign()
            .cases(8)
            .hints(false)
            .check(on_the_real_clock(length, std::time::Duration::from_millis(work_ms)))
    };
    check(|ms| ms, 0).assert_passed();
    check(|ms| ms, 40).assert_passed();
    let wrong_lengths: [fn(u64) -> u64; 3] =
        [|_| 1 << 50, |ms| ms.max(1_250), |ms| if ms < 60_000 { ms * 3 / 4 } else { ms }];
    for length in wrong_lengths {
        let report = check(length, 0);
        assert!(only_failure(&report).calls() <= 3, "{report}");
    }
}
