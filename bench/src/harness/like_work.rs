//! The peers' own work, as a user would ask ratetwin for it: single hits on the memory store, on a few
//! one-letter keys, under a clock that aims at boundaries and never steps back.

use ratetwin::{Campaign, Focus, Subject, SubjectReport};
use ratetwin_limiter::{MemoryStore, Store};

use super::{rate, state_machine};

pub(super) fn calls_a_second() -> f64 {
    let open =
        |setup: &ratetwin::Setup| MemoryStore::new(setup.window_ms()).expect("the window has a length");
    let subject = Subject::new("memory", open).hit(|store, call| store.hit(call.key(), call.now()));
    let campaign = Campaign::new().seed(1).cases(state_machine::CASES.into()).focus(Focus::Clocks);
    rate(&campaign, &subject.into(), calls_of_like_work)
}

/// Bulk or long cases would flatter the figure, so a campaign that has them gives none.
fn calls_of_like_work(report: &SubjectReport) -> u64 {
    for unlike in ["flood of keys", "long run on one key", "long key", "clock stepped back"] {
        assert_eq!(report.reached().count(unlike), 0, "the peers' work has no {unlike}");
    }
    assert!(report.calls() <= report.cases() * state_machine::LENGTH as u64, "the peers' cases are shorter");
    report.calls()
}
