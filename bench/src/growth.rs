//! How the harness's time and memory grow with ten times the work.

use ratetwin::{Campaign, Checker, Scenario};

use crate::harness::built_in;
use crate::heap;
use crate::measure::{medians, print_head, print_row, time};

/// Prints the group's table.
pub fn run(quick: bool) {
    let rounds = if quick { 1 } else { 9 };
    print_head();
    let hit = |nth: usize| format!(r#"{{"op": "hit", "key": "k{}", "at": {}}}"#, nth % 7, nth * 500);
    tenfold(rounds, "steps in a scenario", "memory-store", 10_000, |count| (0..count).map(hit).collect());
    tenfold(rounds, "keys in a flood", "memory-store", 10_000, |keys| {
        vec![format!(r#"{{"op": "hit", "key": "k", "at": 0, "flood": {{"keys": {keys}}}}}"#)]
    });
    tenfold(rounds, "steps with faults", "dynamodb-decisions", 1_000, |count| {
        (0..count).map(|nth| check(nth * 5_000, false, nth % 5 == 0)).collect()
    });

    let subject = built_in("memory-store");
    let campaign = |cases| Campaign::new().seed(1).cases(cases).check(&subject).assert_passed();
    let seconds = |cases| time(|| campaign(cases)).as_secs_f64();
    let [short, long] = medians(rounds, [&mut || seconds(4_096), &mut || seconds(40_960)]);
    print_row("40,960 cases in a campaign, beside a tenth", &ms(long), &ms(short), long / short);
    let [short, long] =
        [4_096, 40_960].map(|cases| heap::used_by(|| campaign(cases)).peak_bytes as f64 / 1e6);
    let megabytes = |figure: f64| format!("{figure:.1} MB");
    print_row("its peak heap", &megabytes(long), &megabytes(short), long / short);

    let checker = Checker::new(built_in("dynamodb-decisions")).expect("the subject opens");
    let [together, apart] = [true, false].map(|overlap| {
        scenario(&(0..16).map(|nth| check(0, overlap && nth > 0, nth % 2 == 0)).collect::<Vec<_>>())
    });
    let [together, apart] =
        medians(rounds, [&mut || judged(&checker, &together), &mut || judged(&checker, &apart)]);
    let beside = format!("one at a time {}", ms(apart));
    print_row("16 overlapping calls, half with lost replies", &ms(together), &beside, together / apart);
}

fn check(at: usize, overlap: bool, loses_reply: bool) -> String {
    let faults = if loses_reply { r#"{"count": 1, "fault": {"dropped": {"applied": true}}}"# } else { "" };
    format!(
        r#"{{"op": "check", "key": "a", "at": {at}, "policy": {{"perMin": 10, "per10Min": 60}},
            "overlap": {overlap}, "schedule": [3, 1], "faults": [{faults}]}}"#
    )
}

fn scenario(steps: &[String]) -> Scenario {
    Scenario::from_json(&format!(r#"{{"format": 1, "steps": [{}]}}"#, steps.join(",")))
        .expect("it is well formed")
}

/// The seconds that running and judging take.
pub(crate) fn judged(checker: &Checker, scenario: &Scenario) -> f64 {
    time(|| assert!(checker.check(scenario).expect("there is a verdict").is_none())).as_secs_f64()
}

pub(crate) fn ms(seconds: f64) -> String {
    format!("{:.2} ms", seconds * 1e3)
}

fn tenfold(rounds: usize, what: &str, subject: &str, size: usize, steps: impl Fn(usize) -> Vec<String>) {
    let checker = Checker::new(built_in(subject)).expect("the subject opens");
    let [small, large] = [size, 10 * size].map(|size| scenario(&steps(size)));
    let [small, large] =
        medians(rounds, [&mut || judged(&checker, &small), &mut || judged(&checker, &large)]);
    print_row(&format!("{},000 {what}, beside a tenth", size / 100), &ms(large), &ms(small), large / small);
}
