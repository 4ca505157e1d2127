use fastrand::Rng;

use super::*;
use crate::info::{Backend, Driver, ServiceClock, ServiceInfo};
use crate::{Anchor, Boundary, KeyKind, Profile};

fn any_info(rng: &mut Rng) -> SubjectInfo {
    let mut info =
        SubjectInfo::new("test", [Driver::Blocking, Driver::Futures, Driver::Adapter][rng.usize(..3)]);
    Ability::ALL.iter().filter(|_| rng.bool()).for_each(|&ability| info.offer(ability));
    info.backend = [None, Some(Backend::DynamoDb), Some(Backend::Redis), Some(Backend::Tcp)][rng.usize(..4)];
    let mut amount = || [0, 1, 2, 1_000, 30_000, 1 << 31, u64::MAX][rng.usize(..7)];
    let mut profile =
        Profile::new().skew_ms(amount()).late_ms(amount()).retain_ms(amount()).cost_max(amount());
    (profile.capacity, profile.key_max_bytes) =
        (Some(amount()).filter(|&n| n != 1_000), Some(amount()).filter(|&n| n != 1));
    profile.window_max_ms = Some(amount()).filter(|&most| most > 30_000);
    info.profile = profile
        .window_step_ms([1, 7, 1_000][rng.usize(..3)])
        .window_min_ms([1, 60_000][rng.usize(..2)])
        .anchor(if rng.bool() { Anchor::Epoch } else { Anchor::FirstHit })
        .boundary(if rng.bool() { Boundary::New } else { Boundary::Old })
        .backward(rng.bool())
        .flood_aware(rng.bool())
        .real_clock(rng.u8(..8) == 0);
    let others = (0..20).map(|_| with_design_and_ranges(rng, info.clone())).find(|it| it.validate().is_ok());
    others.filter(|_| rng.u8(..3) > 0).unwrap_or(info)
}

fn with_design_and_ranges(rng: &mut Rng, mut info: SubjectInfo) -> SubjectInfo {
    let mut profile = rng.choice(info.profile.flood_aware(false).designs(info.can(Ability::Policy))).unwrap();
    type Declare = fn(Profile, u64) -> Profile;
    let ranges: [(Declare, &[u64]); 9] = [
        (Profile::limit_min, &[2, 2, 5, 5, 20, 20, 100, 1 << 20]),
        (Profile::limit_max, &[1, 100, u64::MAX]),
        (Profile::bucket_size_max, &[1, 3, 1_000]),
        (Profile::fill_max_ms, &[1_000, 60_000, u64::MAX]),
        (Profile::time_min_ms, &[1, 1_700_000_000_000]),
        (Profile::time_max_ms, &[0, 100_000, 1_700_000_100_000, u64::MAX]),
        (Profile::span_max_ms, &[0, 1_000, 86_400_000, u64::MAX]),
        (Profile::clock_slack_ms, &[0, 1_000, 86_400_000]),
        (Profile::retry_slack_ms, &[1_000]),
    ];
    for (declare, values) in ranges {
        profile = if rng.u8(..4) == 0 { declare(profile, *rng.choice(values).unwrap()) } else { profile };
    }
    info.profile = profile.keys([KeyKind::Any, KeyKind::Any, KeyKind::Plain, KeyKind::One][rng.usize(..4)]);
    info
}

#[test]
fn every_scenario_is_valid_fits_its_subject_and_survives_a_file() {
    for seed in 0..crate::sweep(80, 400) {
        let rng = &mut Rng::with_seed(seed);
        let info = any_info(rng);
        let generator = Generator::new(info.clone(), None);
        for round in 0..120 {
            let bytes: Vec<u8> =
                (0..rng.usize(..1_500)).map(|_| [rng.u8(..), 255][usize::from(rng.u8(..4) == 0)]).collect();
            let scenario = if round % 2 == 0 {
                generator.case(seed, if round == 2 { 7 } else { rng.u64(..4_096) })
            } else {
                generator.decode(&bytes)
            };
            assert_eq!(scenario.validate(), Ok(()), "{info:?}\n{scenario}");
            assert_eq!(scenario.fits(&info), Ok(()), "{info:?}\n{scenario}");
            if round < 4 {
                assert_eq!(Scenario::from_json(&scenario.to_json()), Ok(scenario));
            }
        }
    }
}

#[test]
fn changing_one_step_s_bytes_keeps_the_steps_before_it_and_the_keys_after_it() {
    let generator = Generator::new(SubjectInfo::new("test", Driver::Blocking), None);
    for seed in 0..200 {
        let rng = &mut Rng::with_seed(seed);
        let mut bytes = vec![0; HEADER_BYTES + 20 * STEP_BYTES];
        rng.fill(&mut bytes);
        let before = generator.decode(&bytes).steps;
        // The bytes after a step's first eight choose its time and its size, not its key.
        bytes[HEADER_BYTES + 10 * STEP_BYTES + rng.usize(8..STEP_BYTES)] ^= 0xa5;
        let after = generator.decode(&bytes).steps;

        let changed = before.len() - 10;
        assert_eq!(before[..changed], after[..changed]);
        assert!(before.iter().map(|step| &step.key).eq(after.iter().map(|step| &step.key)));
    }
}

/// A choice that is made from no bytes is always the same one, which silently narrows the search.
#[test]
fn a_campaign_s_case_has_bytes_for_every_choice() {
    for seed in 0..crate::sweep(80, 400) {
        let info = any_info(&mut Rng::with_seed(seed));
        let generator = Generator::new(info.clone(), None);
        for index in 0..128 {
            let scenario = generator.case(seed, index);
            assert_eq!(dice::STARVED.take(), 0, "{info:?}\n{scenario}");
        }
    }
}

#[test]
fn every_case_for_a_service_is_valid_and_fits_it_whatever_its_settings() {
    for seed in 0..crate::sweep(120, 2_000) {
        let (rng, mut info) = (&mut Rng::with_seed(seed), SubjectInfo::new("test", Driver::Http));
        let mut length_ms = || rng.choice([1, 7, 500, 1_500, 60_000, 86_400_000, 366 * 86_400_000]).unwrap();
        let (window_ms, block_ms) = (length_ms(), length_ms());
        let limit = rng.choice([1, 2, 5, 5, 100, 3_000, 50_000]).unwrap();
        let bucket_size = rng.choice([None, None, Some(1), Some(limit.min(25_000) * 2)]).unwrap();
        let block_ms = (rng.u8(..4) == 0).then_some(block_ms);
        let offered = [(bucket_size.is_some(), Ability::BucketSize), (block_ms.is_some(), Ability::Block)];
        let offered = offered.into_iter().filter_map(|(is_given, ability)| is_given.then_some(ability));
        offered.chain([Ability::Burst, Ability::Clients]).for_each(|ability| info.offer(ability));
        let design = rng.choice(Profile::new().designs(false)).filter(|_| rng.bool());
        info.profile = (design.unwrap_or(Profile::new().algorithm(crate::Algorithm::Any)))
            .keys(rng.choice([KeyKind::Plain, KeyKind::One, KeyKind::Any]).unwrap())
            .clock_slack_ms(rng.choice([0, 1, 10, 1_000]).unwrap())
            .span_max_ms(rng.choice([0, 1_000, u64::MAX, u64::MAX, u64::MAX]).unwrap());
        info.largest_case = rng.choice([None, None, Some(0), Some(20)]).unwrap();
        info.pin(&Scenario { bucket_size, block_ms, ..Scenario::new(window_ms, limit, Vec::new()) });
        let clock = rng.choice([ServiceClock::Stopped, ServiceClock::Running, ServiceClock::Real]).unwrap();
        info.service = Some(ServiceInfo { clock, may_lag: false, is_shared: false, key: String::new() });
        assert_eq!(info.validate(), Ok(()), "{info:?}");
        let generator = Generator::new(info.clone(), None);
        for index in (0..22).chain([60, 2_108]) {
            let scenario = generator.case(seed, index);
            let checked = (scenario.validate(), scenario.fits(&info));
            assert_eq!(checked, (Ok(()), Ok(())), "case {index} of {info:?}\n{scenario}");
        }
    }
}
