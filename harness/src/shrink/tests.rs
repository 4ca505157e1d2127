use super::*;
use crate::generate::Generator;
use crate::info::{Backend, Driver};
use crate::{Ability, Algorithm, Profile};

/// The smallest scenario found, and how many were tried.
fn shrink(
    failing: Scenario,
    info: &SubjectInfo,
    mut fails: impl FnMut(&Scenario) -> bool,
) -> (Arc<Scenario>, u32) {
    let (mut shrinker, mut tries) = (Shrinker::new(Arc::new(failing), None), 0);
    while let Some(candidate) = shrinker.candidate(info) {
        assert_eq!(shrinker.candidate(info).as_ref(), Some(&candidate), "it changed before it was answered");
        tries += 1;
        if fails(&candidate) { shrinker.accept(Arc::new(candidate), None) } else { shrinker.reject() }
    }
    (Arc::clone(shrinker.best()), tries)
}

#[test]
fn a_threshold_is_found_exactly_and_in_few_tries() {
    let json = r#"{"format": 1, "steps": [{"op": "hit", "key": "a", "at": 987654321, "times": 60000}]}"#;
    let fails = |scenario: &Scenario| scenario.calls() >= 4_321 && scenario.start() >= 123_456;
    let (shrunk, tries) =
        shrink(Scenario::from_json(json).unwrap(), &SubjectInfo::new("test", Driver::Blocking), fails);
    assert_eq!((shrunk.calls(), shrunk.start()), (4_321, 123_456));
    assert!(tries < 1_200, "{tries} tries, of which 1,024 are fresh cases");
}

#[test]
fn a_limit_and_a_size_that_depend_on_each_other_come_down_together() {
    let json = r#"{"format": 1, "limit": 900000, "bucket_size": 4500, "steps": [{"op": "hit", "key": "a", "at": 0}]}"#;
    let mut info = SubjectInfo::new("test", Driver::Blocking);
    info.profile = Profile::new().algorithm(Algorithm::TokenBucket);
    info.offer(Ability::BucketSize);
    let fails = |scenario: &Scenario| scenario.limit.div_ceil(200) == scenario.bucket_size();
    let (shrunk, tries) = shrink(Scenario::from_json(json).unwrap(), &info, fails);
    assert_eq!((shrunk.limit, shrunk.bucket_size()), (1, 1));
    assert!(tries < 200, "{tries} tries");
}

#[test]
fn on_a_backend_a_dropped_call_is_told_by_its_requests_and_not_its_waits() {
    let json = r#"{"format": 1, "steps": [{"op": "hit", "key": "a", "at": 0, "cancel_at_wait": 5}]}"#;
    let mut info = SubjectInfo::new("test", Driver::Futures);
    info.backend = Some(Backend::Redis);
    let is_dropped =
        |step: &crate::scenario::Step| step.cancel_at_wait == Some(5) || step.cancel_after == Some(2);
    let (shrunk, _) =
        shrink(Scenario::from_json(json).unwrap(), &info, |scenario| scenario.steps.iter().any(is_dropped));
    assert_eq!((shrunk.steps[0].cancel_after, shrunk.steps[0].cancel_at_wait), (Some(2), None));
}

#[test]
fn no_edit_panics_or_goes_on_for_ever_whatever_is_accepted() {
    for seed in 0..120 {
        let rng = &mut fastrand::Rng::with_seed(seed);
        let mut info = SubjectInfo::new("test", Driver::Futures);
        Ability::ALL.iter().filter(|_| rng.bool()).for_each(|&ability| info.offer(ability));
        info.backend =
            [None, Some(Backend::DynamoDb), Some(Backend::Redis), Some(Backend::Tcp)][rng.usize(..4)];
        info.profile = Profile::new().backward(true).skew_ms(1_000).late_ms(9_000).flood_aware(rng.bool());
        (info.default_cases, info.largest_case) = (Some(20), Some(20));
        let failing = Generator::new(info.clone(), None).case(seed, rng.u64(..256));
        let (fewest, before) = (rng.u64(..=failing.calls()), Weight::of(&failing));
        let (shrunk, _) = shrink(failing, &info, |scenario| scenario.calls() >= fewest && rng.u8(..4) == 0);
        assert!(
            Weight::of(&shrunk) <= before && shrunk.validate().is_ok() && shrunk.fits(&info).is_ok(),
            "{shrunk}"
        );
    }
}
