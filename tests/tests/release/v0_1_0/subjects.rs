//! `ratetwin-subjects`.

use ratetwin::{Campaign, Rule, Subject, Verdict};
use ratetwin_subjects::{BuiltIn, Kind};

use super::implement;

implement!([Copy + std::fmt::Debug + Send + Sync]: BuiltIn, Kind);
implement!([Eq]: Kind);

#[test]
fn every_subject_keeps_its_name_and_its_kind() {
    for line in include_str!("subjects.txt").lines() {
        let (kind, name) = line.split_once(' ').unwrap();
        let built_in = BuiltIn::named(name).unwrap_or_else(|| panic!("{name} is gone"));
        let kind_now = match built_in.kind() {
            Kind::Production => "production",
            Kind::OnRequest => "on-request",
            Kind::Correct => "correct",
            Kind::Broken { .. } => "broken",
            _ => "other",
        };
        assert_eq!((built_in.name(), built_in.subject().name(), kind_now), (name, name, kind));
        assert!(BuiltIn::all().any(|listed| listed.name() == name), "{name} is not listed");
    }
    assert!(BuiltIn::named("no such subject").is_none());
}

#[test]
fn a_built_in_subject_can_be_checked() {
    let campaign = Campaign::new().seed(1).hints(false);
    let memory = BuiltIn::named("memory-store").unwrap();
    campaign.clone().cases(10).check(memory.subject()).assert_passed();
    assert!(!memory.needs_redis() && !memory.about().is_empty());
    assert!(BuiltIn::named("redis-store").unwrap().needs_redis());

    let broken = BuiltIn::named("zoo:late-boundary").unwrap();
    let Kind::Broken { rule, calls } = broken.kind() else { panic!("it is in the zoo") };
    assert_eq!((rule, calls), (Rule::Agreement, 2_u64));
    assert_eq!(campaign.check(broken.subject()).failures()[0].rule(), rule);
    let terse: Subject = broken.showing_only_verdicts().unwrap();
    assert_eq!(campaign.check(terse).verdict(), Verdict::Fail);
}
