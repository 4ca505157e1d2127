//! `ratetwin`.

use std::collections::HashMap;
use std::fmt::{Debug, Display};
use std::hash::Hash;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use proptest::strategy::{Strategy, ValueTree};
use proptest::test_runner::TestRunner;
use ratetwin::{
    Ability, Anchor, Async, Blocking, Boundary, Call, Campaign, Charges, Checker, Clock, Error, Failure,
    Focus, ManualClock, Numeric, Policy, Profile, Progress, Reached, Reply, Report, Rule, Saved, Scenario,
    ScenarioTree, Scenarios, Setup, Shard, Skip, Subject, SubjectBuilder, SubjectReport, Verdict, Window,
};
use ratetwin_limiter::dynamodb::DynamoDbStore;
use ratetwin_limiter::{AsyncStore, Limiter, MemoryLimiter, Store, Tally};
use ratetwin_mock::dynamodb::{Added, Stored};
use ratetwin_mock::redis::RedisServer;
use ratetwin_reference::{Counting, ProfileTwin};

use super::{implement, installed};

implement!([Clone + Debug + Send + Sync + Unpin + 'static]:
    Campaign, Failure, Reached, Reply, Report, Saved, Scenario, Scenarios, Setup, Skip, Subject, SubjectReport);
implement!([Copy + Debug + Eq + Send + Sync + UnwindSafe + RefUnwindSafe]:
    Ability, Focus, Profile, Rule, Shard, Verdict);
implement!([Copy + Debug + Send + Sync]: Call<'static>, Progress<'static>);
implement!([Eq + Hash]: Ability, Rule, Scenario);
implement!([Eq]: Error, Reached, Skip);
implement!([Ord]: Rule, Verdict);
implement!([Default]: Campaign, Profile, Reached, Reply);
implement!([Display]: Failure, Report, Rule, Scenario, SubjectReport);
implement!([Debug]: Checker, ScenarioTree, SubjectBuilder<Blocking<()>>);
implement!([std::error::Error + Clone + Send + Sync + 'static]: Error);
implement!([Numeric + Into<Reply>]: u8, u16, u32, u64, usize, i8, i16, i32, i64, isize, f32, f64);

const CONTRACT: Profile = Profile::new();
const ACROSS_A_BOUNDARY: &str = r#"{"format": 1, "subject": "late", "rule": "agreement", "window_ms": 10,
    "steps": [{"op": "hit", "key": "a", "at": 5}, {"op": "hit", "key": "a", "at": 10}]}"#;

/// A user's store, which keeps every window.
#[derive(Default)]
struct Counts(Mutex<HashMap<(u64, String), u64>>);

struct Handle {
    counts: Arc<Counts>,
    window_ms: u64,
}

impl Handle {
    fn open(setup: &Setup) -> Self {
        Self { counts: setup.shared(Counts::default), window_ms: setup.window_ms() }
    }

    fn change(&self, call: Call<'_>, change: impl FnOnce(u64) -> u64) -> u64 {
        let mut counts = self.counts.0.lock().unwrap();
        let count = counts.entry((call.now() / self.window_ms, call.key().into())).or_default();
        *count = change(*count);
        *count
    }

    fn hit(&self, call: Call<'_>) -> Reply {
        let count = self.change(call, |count| count + call.cost());
        let reply = Reply::new().count(count).allowed(count <= call.limit());
        let end = (call.now() / self.window_ms + 1) * self.window_ms;
        reply.remaining(call.limit().saturating_sub(count)).reset_at(end)
    }

    fn keep(&self, keeps: impl Fn(&str) -> bool) {
        self.counts.0.lock().unwrap().retain(|(_, key), _| keeps(key));
    }
}

fn blocking() -> SubjectBuilder<Blocking<Handle>> {
    Subject::new("blocking", Handle::open).hit(|store, call| store.hit(call)).largest_case(200)
}

fn asynchronous() -> SubjectBuilder<Async<Handle>> {
    Subject::new_async("asynchronous", async |setup| Handle::open(setup))
        .hit(async |store, call| store.hit(call))
        .peek(async |store, call| store.change(call, |count| count))
        .refund(async |store, call| _ = store.change(call, |count| count.saturating_sub(1)))
        .forget(async |store, call| store.keep(|key| key != call.key()))
        .reset(async |store| store.keep(|_| false))
        .size(async |store| store.counts.0.lock().unwrap().len())
        .cost()
        .clients()
        .largest_case(200)
}

fn counting(
    anchor: Anchor,
    boundary: Boundary,
    charges: Charges,
) -> SubjectBuilder<Blocking<ProfileTwin<String>>> {
    Subject::new("twin", move |setup| {
        ProfileTwin::new(Counting::new(setup.window_ms(), anchor, boundary, charges))
    })
    .hit(|twin, call| {
        let (counter, allowed) = twin.hit(call.key().into(), call.now(), call.cost(), call.limit());
        Reply::from((counter.count, counter.end)).allowed(allowed)
    })
    .largest_case(200)
}

/// It gives no verdicts, so the only rule that it can break is agreement.
fn late() -> SubjectBuilder<Blocking<ProfileTwin<String>>> {
    let counting = |window_ms| Counting::new(window_ms, Anchor::Epoch, Boundary::Old, Charges::All);
    Subject::new("twin", move |setup| ProfileTwin::new(counting(setup.window_ms())))
        .hit(|twin, call| twin.hit(call.key().into(), call.now(), 1, call.limit()).0.count)
        .largest_case(200)
}

fn brief() -> Campaign {
    Campaign::new().seed(1).cases(10).timeout(Duration::from_secs(60))
}

fn replay(subject: impl Into<Subject>, json: &str) -> SubjectReport {
    brief().hints(false).replay(subject, &[Scenario::from_json(json).unwrap().into()])
}

ratetwin::conformance!(
    written_out,
    ratetwin::Subject::new("written-out", Handle::open)
        .hit_shared(|store, call| store.hit(call))
        .peek(|store, call| store.change(call, |count| count))
        .refund(|store, call| _ = store.change(call, |count| count.saturating_sub(1)))
        .forget(|store, call| store.keep(|key| key != call.key()))
        .reset(|store| store.keep(|_| false))
        .size(|store| store.counts.0.lock().unwrap().len())
        .cost()
        .clients()
        .largest_case(200),
    brief().ignore(Rule::BoundedMemory),
);

ratetwin::conformance!(from_an_expression, asynchronous(), brief().ignore(Rule::BoundedMemory));

// With no campaign the seed is random, so these forms are compiled and not run.
#[allow(unnameable_test_items, dead_code)]
const _: () = {
    ratetwin::conformance!(written_out, Subject::new("a", Handle::open).hit(|store, call| store.hit(call)));
    ratetwin::conformance!(from_an_expression, blocking());
};

#[test]
fn the_macro_keeps_the_names_of_its_tests() {
    let listed = std::process::Command::new(std::env::current_exe().unwrap()).arg("--list").output().unwrap();
    let listed = String::from_utf8(listed.stdout).unwrap();
    for test in "clocks keys everything size peek refund forget reset cost burst clients".split(' ') {
        for module in ["written_out", "from_an_expression"] {
            assert!(listed.contains(&format!("v0_1_0::harness::{module}::{test}: test")), "{module}::{test}");
        }
    }
}

#[test]
fn rules_abilities_and_verdicts_keep_their_names() {
    for (rule, name) in [
        (Rule::Agreement, "agreement"),
        (Rule::NoOverAdmission, "no over-admission"),
        (Rule::NoFalseRefusal, "no false refusal"),
        (Rule::AtMostOnce, "at most once"),
        (Rule::NoUnprovokedError, "no unprovoked error"),
        (Rule::Recovery, "recovery"),
        (Rule::Expiry, "expiry"),
        (Rule::BoundedMemory, "bounded memory"),
        (Rule::FloodRefused, "flood refused"),
        (Rule::QuietWhenRemembered, "quiet when remembered"),
        (Rule::Deadline, "deadline"),
    ] {
        assert_eq!((rule.name(), rule.to_string()), (name, name.into()));
        assert!(Rule::ALL.contains(&rule) && !rule.statement().is_empty());
        for space in [" ", "-", "_"] {
            assert_eq!(name.replace(' ', space).parse(), Ok::<_, Error>(rule));
        }
    }
    for (ability, name) in [
        (Ability::Size, "size"),
        (Ability::Peek, "peek"),
        (Ability::Refund, "refund"),
        (Ability::Forget, "forget"),
        (Ability::Reset, "reset"),
        (Ability::Cost, "cost"),
        (Ability::Burst, "burst"),
        (Ability::Clients, "clients"),
        (Ability::Policy, "policy"),
    ] {
        assert_eq!((ability.name(), Ability::ALL.contains(&ability)), (name, true));
    }
    let verdicts = [Verdict::Pass, Verdict::Inconclusive, Verdict::Fail];
    assert!(verdicts.is_sorted());
    for verdict in verdicts {
        let name = match verdict {
            Verdict::Pass => "pass",
            Verdict::Inconclusive => "inconclusive",
            Verdict::Fail => "fail",
        };
        assert_eq!(verdict.name(), name);
    }
    assert_eq!(ratetwin::FAILURES_FOLDER, "ratetwin-failures");
}

#[test]
fn each_setter_changes_its_own_part_of_a_profile() {
    let profiles = [
        CONTRACT,
        CONTRACT.anchor(Anchor::FirstHit),
        CONTRACT.boundary(Boundary::Old),
        CONTRACT.charges(Charges::Admitted),
        CONTRACT.reset_slack_ms(7_u64),
        CONTRACT.window_min_ms(7_u64),
        CONTRACT.window_max_ms(7_u64),
        CONTRACT.window_step_ms(7_u64),
        CONTRACT.key_max_bytes(7_u64),
        CONTRACT.capacity(7_u64),
        CONTRACT.retain_ms(7_u64),
        CONTRACT.expiry_max_windows(7_u64),
        CONTRACT.backward(true),
        CONTRACT.skew_ms(7_u64),
        CONTRACT.late_ms(7_u64),
        CONTRACT.flood_aware(true),
        CONTRACT.hardened(true),
        CONTRACT.deadline_ms(7_u64),
        CONTRACT.cost_max(7_u64),
        CONTRACT.real_clock(true),
    ];
    for (nth, profile) in profiles.iter().enumerate() {
        assert!(!profiles[..nth].contains(profile), "{profile:?}");
    }
    let counting = Profile::default().anchor(Anchor::Epoch).boundary(Boundary::New).charges(Charges::All);
    let spelt_out =
        counting.reset_slack_ms(0).window_min_ms(1).window_step_ms(1).retain_ms(0).backward(false);
    assert_eq!(spelt_out.skew_ms(0).late_ms(0).expiry_max_windows(10).cost_max((1 << 31) - 1), CONTRACT);
    assert_eq!(profiles[1].anchor(Anchor::Epoch), CONTRACT);
}

#[test]
fn a_difference_fails_until_it_is_declared() {
    let scenario = r#"{"format": 1, "window_ms": 10, "limit": 1,
        "steps": [{"op": "hit", "key": "a", "at": 5, "times": 3}, {"op": "hit", "key": "a", "at": 10}]}"#;
    for (anchor, boundary, charges) in [
        (Anchor::FirstHit, Boundary::New, Charges::All),
        (Anchor::Epoch, Boundary::Old, Charges::All),
        (Anchor::Epoch, Boundary::New, Charges::Admitted),
        (Anchor::FirstHit, Boundary::Old, Charges::Admitted),
    ] {
        assert_eq!(replay(counting(anchor, boundary, charges), scenario).verdict(), Verdict::Fail);
        let profile = CONTRACT.anchor(anchor).boundary(boundary).charges(charges);
        brief().check(counting(anchor, boundary, charges).profile(profile)).assert_passed();
        replay(counting(anchor, boundary, charges).profile(profile), scenario).assert_passed();
    }
}

#[test]
fn a_pass_tells_what_it_did_and_repeats_with_its_seed() {
    let subject = Subject::from(blocking().default_cases(12));
    let report = Campaign::new().seed(1).check(&subject);
    assert_eq!((report.name(), report.verdict(), report.cases()), (subject.name(), Verdict::Pass, 12));
    assert!(report.calls() > 0 && report.failures().is_empty() && report.problems().is_empty());
    assert!(report.skipped().iter().any(|skip| skip.what() == "peek" && !skip.why().is_empty()));
    assert!(report.missed().iter().all(|label| report.reached().count(label) == 0));
    assert!(
        report.reached().counts().any(|(label, count)| count > 0 && report.reached().count(&label) == count)
    );
    assert_eq!(Campaign::new().seed(1).jobs(2).check(&subject).digest(), report.digest());

    assert_eq!("2/2".parse(), Shard::new(2, 2));
    assert!(Shard::new(0, 2).is_err());
    let shares = [1, 2].map(|number| brief().shard(Shard::new(number, 2).unwrap()).check(&subject).cases());
    assert_eq!(shares[0] + shares[1], 10);
    for focus in [Focus::Clocks, Focus::Keys, Focus::Ability(Ability::Cost)] {
        brief().focus(focus).time(Duration::from_secs(600)).check(blocking().cost()).assert_passed();
    }
    Campaign::new().seed(1).exhaustive(true).check(&subject).assert_passed();
    let stopped = brief().stop_on(Arc::new(AtomicBool::new(true))).check(&subject);
    assert_eq!(stopped.verdict(), Verdict::Inconclusive);
}

#[test]
fn a_failure_is_shrunk_saved_reported_and_replayed() {
    let folder = tempfile::tempdir().unwrap();
    let found = Arc::new(AtomicU64::new(0));
    let heard = Arc::clone(&found);
    let campaign =
        Campaign::new().seed(1).program("my-ratetwin").keep_going(false).on_progress(move |progress| {
            match progress {
                Progress::Found { subject: "twin", rule: _, cases, calls: 1.., .. } => {
                    heard.store(cases, Ordering::Relaxed)
                }
                Progress::Searching { subject: _, cases: _, calls: _, elapsed: _, spent, .. } => {
                    assert!(spent >= 0.0)
                }
                Progress::Shrinking { subject, calls: _, tries: _, .. } => assert_eq!(subject, "twin"),
                _ => {}
            }
        });
    let report = campaign.save_in(folder.path()).check(Subject::from(late()).built_in());
    let failure: &Failure = &report.failures()[0];
    assert_eq!(
        (report.verdict(), failure.rule(), failure.is_flaky()),
        (Verdict::Fail, Rule::Agreement, false)
    );
    assert_eq!(
        (failure.calls(), failure.found_after()),
        (failure.scenario().calls(), found.load(Ordering::Relaxed))
    );
    assert!(failure.hint().is_some() && !failure.sentence().is_empty());
    assert!(failure.to_string().contains("my-ratetwin replay"));
    assert!(std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| report.assert_passed())).is_err());

    let saved = Saved::load(folder.path()).unwrap();
    assert_eq!((saved[0].path(), saved[0].scenario()), (failure.file(), Some(failure.scenario())));
    assert_eq!(brief().replay(late(), &saved).verdict(), Verdict::Fail);
    assert_eq!(
        brief().replay_first(folder.path()).check(late()).failures()[0].scenario(),
        failure.scenario()
    );
    let passed = brief().replay(blocking(), &[saved[0].clone(), Saved::from_bytes(b"any bytes")]);

    assert!(report.to_ansi().contains("twin"));
    let both = Report::new([passed, report]);
    assert_eq!((both.verdict(), both.subjects()[0].verdict()), (Verdict::Fail, Verdict::Pass));
    assert!(both.to_string().contains("twin") && !both.summary_to_ansi().is_empty());
    assert_eq!(serde_json::from_str::<serde_json::Value>(&both.to_json()).unwrap()["verdict"], "fail");
    assert!(both.to_junit().contains("<failure") && both.to_html().contains("</html>"));
}

#[test]
fn scenarios_are_read_written_and_fitted() {
    let scenario = Scenario::from_json(ACROSS_A_BOUNDARY).unwrap();
    assert_eq!((scenario.calls(), scenario.subject(), scenario.rule()), (2, Some("late"), Some("agreement")));
    assert_eq!(Scenario::from_json(&scenario.to_json()).as_ref(), Ok(&scenario));
    assert_eq!(
        serde_json::from_value::<Scenario>(serde_json::to_value(&scenario).unwrap()).unwrap(),
        scenario
    );
    let folder = tempfile::tempdir().unwrap();
    assert_eq!(Scenario::read(scenario.save_in(folder.path()).unwrap()), Ok(scenario));
    assert!(Scenario::from_json("{}").is_err() && Scenario::json_schema().contains("\"steps\""));

    let unfit = replay(blocking().profile(CONTRACT.window_min_ms(1_000)), ACROSS_A_BOUNDARY);
    assert_eq!((unfit.verdict(), unfit.unfit().len()), (Verdict::Inconclusive, 1));
}

#[test]
fn a_checker_serves_proptest_and_fuzzers() {
    let scenario = Scenario::from_json(ACROSS_A_BOUNDARY).unwrap();
    assert_eq!(Checker::new(late()).unwrap().check(&scenario).unwrap().unwrap().rule(), Rule::Agreement);

    let checker = Checker::new(blocking()).unwrap();
    let tree: ScenarioTree = checker.scenarios().new_tree(&mut TestRunner::deterministic()).unwrap();
    for scenario in [scenario, tree.current(), checker.decode(b"any bytes")] {
        assert!(checker.check(&scenario).unwrap().is_none());
    }
    assert!(checker.reached().count("boundary instant") > 0);

    static OPENED: AtomicBool = AtomicBool::new(false);
    ratetwin::fuzz(b"any bytes", || {
        OPENED.store(true, Ordering::Relaxed);
        blocking()
    });
    assert!(OPENED.load(Ordering::Relaxed));
}

#[test]
fn replies_come_from_what_a_store_returns() {
    #[derive(Clone, Copy)]
    struct Dozen;

    impl Numeric for Dozen {
        fn to_f64(self) -> f64 {
            12.0
        }
    }

    assert_eq!(Reply::from(12_u8), Reply::new().count(Dozen));
    assert_eq!(Reply::from(()), Reply::new());
    assert_eq!(Reply::from(false), Reply::new().allowed(false));
    assert_eq!(Reply::from(Tally::new(1, 10)), Reply::new().count(1).reset_at(10));
    assert_eq!(Reply::from(Ok::<_, String>((1, 10.0))), Reply::new().count(1).reset_at(10));
    assert_eq!(Reply::from(Err::<u64, _>("down")), Reply::error("down"));
    assert_ne!(Reply::error("down"), Reply::error_not_applied("down"));
    let failing = Subject::new("failing", |_| ()).hit(|(), _| Reply::error_not_applied("down"));
    assert_eq!(replay(failing, ACROSS_A_BOUNDARY).failures()[0].rule(), Rule::NoUnprovokedError);
}

#[test]
fn a_limiter_is_checked_under_policies() {
    fn open(setup: &Setup) -> MemoryLimiter<ManualClock> {
        MemoryLimiter::with_clock(setup.clock())
    }

    fn decide(limiter: &MemoryLimiter<ManualClock>, call: Call<'_>) -> Reply {
        let policy: Policy = call.policy();
        limiter.check(call.key(), &policy).unwrap().refusal().map_or(true.into(), |refusal| {
            let window: Window = refusal.window();
            Reply::new().refused_by(window, refusal.limit()).reset_at(refusal.reset_at())
        })
    }

    let subjects: [Subject; 3] = [
        Subject::new("own", open).check(|limiter, call| decide(limiter, call)).largest_case(200).into(),
        Subject::new("shared", open)
            .check_shared(|it, call| it.check(call.key(), &call.policy()))
            .largest_case(200)
            .into(),
        Subject::new_async("async", async |setup| open(setup))
            .check(async |it, call| decide(it, call))
            .largest_case(200)
            .into(),
    ];
    for subject in subjects {
        brief().check(subject).assert_passed();
    }
}

#[test]
fn the_setup_describes_the_case() {
    let subject = Subject::new("curious", |setup| {
        assert_eq!((setup.window_ms(), setup.limit(), setup.client()), (10, 1, 0));
        assert!(!setup.namespace().is_empty() && setup.scratch_dir().is_dir());
        (setup.clock(), ratetwin_limiter::MemoryStore::new(setup.window_ms()).unwrap())
    });
    replay(subject.hit(|(clock, store), call| store.hit(call.key(), clock.now_ms())), ACROSS_A_BOUNDARY)
        .assert_passed();
    assert_eq!(brief().check(Subject::command(["/no/such/adapter"])).verdict(), Verdict::Inconclusive);
}

#[test]
fn subjects_run_on_the_supplied_dynamodb() {
    let on_the_wire = Subject::new_async("wire", async |setup| {
        setup.dynamodb().create_table("limits", "pk", Some("sk"), Some("expiresAt")).unwrap();
        DynamoDbStore::builder("limits", setup.window_ms()).client(setup.dynamodb_client()).build().unwrap()
    });
    let on_the_wire =
        on_the_wire.hit(async |store, call| store.hit(call.key(), call.now()).await).on_dynamodb();
    let on_counters = Subject::new_async("counters", async |setup| setup.dynamodb_counters())
        .hit(async |counters, call| {
            match counters.add(call.key(), &(call.now() / 10).to_string(), 99, 31).await {
                Ok(Added::Yes(Stored::Count(count))) => Reply::new().count(count),
                other => Reply::error(format!("{other:?}")),
            }
        })
        .on_dynamodb_counters();
    for report in [replay(on_the_wire, ACROSS_A_BOUNDARY), replay(on_counters, ACROSS_A_BOUNDARY)] {
        report.assert_passed();
        assert_eq!(report.reached().count("backend request"), 2);
    }
}

#[test]
fn a_subject_runs_on_the_supplied_redis() {
    const HIT: &str = "redis.call('SET', KEYS[1], 0, 'NX', 'PX', 30000) return redis.call('INCR', KEYS[1])";
    let Some(_) = installed(RedisServer::start()) else { return };
    let subject =
        Subject::new("redis", |setup| redis::Client::open(setup.redis_url()).unwrap()).hit(|client, call| {
            redis::cmd("EVAL")
                .arg(HIT)
                .arg(1)
                .arg(format!("{}:{}", call.now() / 10, call.key()))
                .query::<u64>(client)
        });
    let report = replay(subject.on_redis(), ACROSS_A_BOUNDARY);
    report.assert_passed();
    assert_eq!(report.reached().count("backend request"), 2);
}
