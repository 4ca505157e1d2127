//! Stores that differ from the contract on purpose: each passes under its own profile and no other.

use ratetwin::{Anchor, Boundary, Charges, Profile, Reply, Subject};

use crate::support::{campaign, only_failure};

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
    let report = campaign().check(crate::support::plain().hit(|store, call| store.hit(call) + 1));
    assert_eq!(only_failure(&report).hint(), None);
}
