//! Stores that differ from the contract on purpose: each passes under its own profile and no other.

use ratetwin::{Anchor, Boundary, Campaign, Charges, Profile, Reply, Subject};

use crate::support::{built_in, campaign, has_redis, only_failure, plain};

#[derive(Clone, Copy, Debug, PartialEq)]
struct Ways(Anchor, Boundary, Charges);

impl Ways {
    fn all() -> Vec<Self> {
        let anchor = [Anchor::Epoch, Anchor::FirstHit];
        let (boundary, charges) = ([Boundary::New, Boundary::Old], [Charges::All, Charges::Admitted]);
        (0..8).map(|bits| Self(anchor[bits & 1], boundary[bits >> 1 & 1], charges[bits >> 2])).collect()
    }

    fn profile(self) -> Profile {
        Profile::new().anchor(self.0).boundary(self.1).charges(self.2)
    }

    fn store(self, declared: Profile) -> Subject {
        let Self(anchor, boundary, charges) = self;
        Subject::new("store", |setup| {
            (setup.window_ms(), std::collections::HashMap::<String, (u64, u64)>::new())
        })
        .hit(move |(window_ms, counts), call| {
            let (now, old) = (call.now(), boundary == Boundary::Old);
            let new_end = match anchor {
                Anchor::Epoch if old => now.div_ceil(*window_ms) * *window_ms,
                Anchor::Epoch => (now / *window_ms + 1) * *window_ms,
                _ => now + *window_ms,
            };
            let (end, count) = counts.entry(call.key().into()).or_insert((new_end, 0));
            if now >= *end + u64::from(old) {
                (*end, *count) = (new_end, 0);
            }
            let allowed = *count < call.limit();
            *count += u64::from(allowed || charges == Charges::All);
            Reply::new().count(*count).allowed(allowed)
        })
        .profile(declared)
        .into()
    }
}

#[test]
fn a_store_passes_under_its_own_profile_and_fails_under_each_other() {
    for actual in Ways::all() {
        for declared in Ways::all() {
            let report = campaign().hints(false).check(actual.store(declared.profile()));
            assert_eq!(
                report.failures().is_empty(),
                actual == declared,
                "{actual:?} as {declared:?}\n{report}"
            );
        }
    }
}

#[test]
fn an_undeclared_difference_fails_with_a_hint_that_names_it() {
    for Ways(anchor, boundary, charges) in Ways::all().into_iter().skip(1) {
        let report = campaign().check(Ways(anchor, boundary, charges).store(Profile::new()));
        let hint = only_failure(&report).hint().unwrap_or_else(|| panic!("no hint\n{report}"));
        let named =
            ["Anchor::FirstHit", "Boundary::Old", "Charges::Admitted"].map(|name| hint.contains(name));
        let differs = [anchor == Anchor::FirstHit, boundary == Boundary::Old, charges == Charges::Admitted];
        assert_eq!(named, differs, "{hint}");
    }
}

#[test]
fn a_plain_bug_gets_no_hint() {
    let report = campaign().check(plain().hit(|store, call| store.hit(call) + 1));
    assert_eq!(only_failure(&report).hint(), None);
}

#[test]
fn a_setting_is_hinted_though_a_second_fault_remains() {
    let twice_wrong = plain().hit(|store, call| {
        let entry = (call.now().div_ceil(store.window_ms), call.key().to_lowercase());
        *store.counts.entry(entry).and_modify(|count| *count += 1).or_insert(1)
    });
    let report = campaign().keep_going(true).check(twice_wrong);
    let hints = Vec::from_iter(report.failures().iter().filter_map(|failure| failure.hint()));
    assert!(
        matches!(hints[..], [hint] if hint.contains("Boundary::Old") && hint.contains("a different failure")),
        "{report}"
    );
}

#[test]
fn a_capacity_is_hinted_only_for_a_store_that_has_one() {
    let report = campaign().check(built_in("zoo:hidden-lru"));
    assert!(only_failure(&report).hint().unwrap().contains(".capacity(500)"), "{report}");
    for seed in 1..=6 {
        let report = Campaign::new().seed(seed).check(built_in("zoo:sweeps-a-ms-early"));
        assert_eq!(only_failure(&report).hint(), None);
        assert!(
            report.to_string().contains("window 1 min") && report.to_string().contains("last ms"),
            "{report}"
        );
    }
}

#[test]
fn a_store_that_reads_the_real_clock_is_told_so() {
    let report = campaign().check(plain().hit(|store, call| {
        let window = ratetwin::Clock::now_ms(&ratetwin_limiter::SystemClock) / store.window_ms;
        (store.hit(call), (window + 1) * store.window_ms)
    }));
    assert!(only_failure(&report).hint().unwrap().contains("clock has escaped"), "{report}");
}

/// A correct store on Redis, with a total of its own or a breaker that opens at the first failure.
fn on_redis(keeps_total: bool, open_ms: u64) -> Subject {
    Subject::new("redis", |setup| (redis::Client::open(setup.redis_url()).unwrap(), setup.window_ms(), 0))
        .hit(move |(client, window_ms, closed_at), call| {
            if call.now() < *closed_at {
                return Reply::error_not_applied("open");
            }
            let (end, mut all) = ((call.now() / *window_ms + 1) * *window_ms, redis::pipe());
            let name = format!("{end}:{}", call.key());
            all.atomic().incr(&name, 1).pexpire_at(&name, end as i64 + 1_000).ignore();
            if keeps_total {
                all.incr("total", 1).ignore();
            }
            all.query(client)
                .map(|(count,): (u64,)| count)
                .inspect_err(|_| *closed_at = call.now() + open_ms)
                .into()
        })
        .on_redis()
        .largest_case(30)
        .default_cases(40)
        .into()
}

#[test]
fn a_breaker_and_an_entry_that_is_no_counter_are_hinted() {
    for (store, setting) in [
        (on_redis(true, 0), r#".other_prefixes(&["total"])"#),
        (on_redis(false, 2_000), ".cooldown_ms(2000)"),
    ] {
        if has_redis() {
            let report = campaign().check(store);
            let hint = only_failure(&report).hint().unwrap_or_else(|| panic!("no hint\n{report}"));
            assert!(hint.contains(setting) && hint.contains("it then passes"), "{report}");
        }
    }
}
