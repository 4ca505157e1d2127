//! The saved scenarios of `corpus/`: production passes them all, and each still catches its subject.

use ratetwin::{Campaign, Saved, Scenario};
use ratetwin_subjects::{BuiltIn, Kind};

use crate::support::{available, only_failure};

fn corpus() -> Vec<Saved> {
    Saved::load(concat!(env!("CARGO_MANIFEST_DIR"), "/../corpus")).unwrap()
}

fn caught_by(saved: &Saved) -> Option<&str> {
    saved.scenario().and_then(Scenario::subject)
}

#[test]
fn every_production_subject_passes_the_scenarios_that_fit_it() {
    let corpus = corpus();
    for subject in available().filter(|subject| matches!(subject.kind(), Kind::Production | Kind::OnRequest))
    {
        Campaign::new().replay(subject.subject(), &corpus).assert_passed();
    }
}

#[test]
fn every_scenario_is_passed_by_some_store_that_is_right() {
    let right: Vec<BuiltIn> =
        available().filter(|subject| !matches!(subject.kind(), Kind::Broken { .. })).collect();
    let mut unrun = corpus();
    unrun.retain(|saved| available().any(|subject| Some(subject.name()) == caught_by(saved)));
    for subject in right {
        let report = Campaign::new().replay(subject.subject(), &unrun);
        assert!(report.failures().is_empty(), "{report}");
        let is_unfit = |saved: &Saved| {
            report.unfit().iter().any(|skip| saved.path().is_some_and(|path| path == skip.what()))
        };
        unrun.retain(is_unfit);
    }
    assert_eq!(unrun.iter().map(Saved::path).collect::<Vec<_>>(), []);
}

#[test]
fn every_scenario_still_catches_its_subject() {
    for saved in corpus() {
        let name = caught_by(&saved).unwrap_or_else(|| panic!("{:?} names no subject", saved.path()));
        assert!(BuiltIn::named(name).is_some(), "{name} is not built in");
        let Some(subject) = available().find(|subject| subject.name() == name) else { continue };
        let report = Campaign::new().replay(subject.subject(), std::slice::from_ref(&saved));
        assert_eq!(Some(only_failure(&report).rule().name()), saved.scenario().and_then(Scenario::rule));
    }
}

#[test]
fn every_broken_store_has_a_scenario() {
    let corpus = corpus();
    for subject in BuiltIn::all().filter(|subject| matches!(subject.kind(), Kind::Broken { .. })) {
        assert!(corpus.iter().any(|saved| caught_by(saved) == Some(subject.name())), "{}", subject.name());
    }
}
