//! The terminal report.

use ratetwin::{Campaign, Checker, Report, Rule, Saved, Scenario, Subject};
use ratetwin_subjects::{BuiltIn, Kind};

use crate::examples;

/// Without the time that the run took, and without the line of a panic in the examples' source.
fn steady(report: &str) -> String {
    let (heading, rest) = report.split_once('\n').unwrap();
    let (heading, _elapsed) = heading.rsplit_once(", ").unwrap();
    let mut parts = rest.split("examples.rs:");
    let first = parts.next().unwrap().to_owned();
    let mask = |part: &str| {
        let place = part.find(|character: char| !character.is_ascii_digit() && character != ':').unwrap();
        format!("examples.rs:LINE:{}", &part[place..])
    };
    format!("{heading}\n{first}{}", parts.map(mask).collect::<String>())
}

fn without_colour(ansi: &str) -> String {
    let mut parts = ansi.split('\u{1b}');
    parts.next().unwrap().to_owned() + &parts.map(|part| part.split_once('m').unwrap().1).collect::<String>()
}

#[test]
fn each_example_reads_as_its_snapshot() {
    for (name, example) in examples::ALL {
        insta::assert_snapshot!(*name, steady(&example().to_string()));
    }
}

#[test]
fn the_manual_shows_real_reports() {
    let pages = [include_str!("../../../docs/command-line.md"), include_str!("../../../docs/algorithms.md")];
    let blocks = pages.iter().flat_map(|page| page.split("```text\n").skip(1));
    let shown: Vec<String> = blocks.map(|block| steady(block.split_once("```").unwrap().0)).collect();
    assert_eq!(
        shown,
        [examples::race(), examples::pass(), examples::bucket()].map(|report| steady(&report.to_string()))
    );
}

#[test]
fn colour_changes_nothing_else_and_every_line_fits() {
    for (name, example) in examples::ALL {
        let report = example();
        let plain = report.to_string();
        assert_ne!(report.to_ansi(), plain, "{name}");
        assert_eq!(without_colour(&report.to_ansi()), plain, "{name}");
        for line in plain.lines().filter(|line| !line.starts_with("replay: ")) {
            assert!(line.chars().count() <= 110, "{name}: {line}");
        }
        assert!(plain.chars().all(|character| character == '\n' || !character.is_control()), "{name}");
    }
}

#[test]
fn a_search_says_what_it_did_not_reach() {
    let report = Campaign::new().seed(7).cases(1).check(examples::correct());
    assert!(report.to_string().contains(&format!("and {} more", report.missed().len() - 4)), "{report}");
    let text = format!("{report:#}");
    let (_, not_reached) = text.split_once("\n  not reached  ").expect(&text);
    assert!(report.missed().iter().all(|missed| not_reached.contains(missed)), "{text}");
}

#[test]
fn several_subjects_end_with_a_summary() {
    let text = Report::new([examples::pass(), examples::boundary(), examples::inconclusive()]).to_string();
    let summary = "FAIL  3 subjects: 1 passed, 1 failed (late), 1 inconclusive (correct)";
    assert_eq!(text.lines().last(), Some(summary));
}

#[test]
fn a_failure_that_was_not_saved_prints_a_scenario_that_fails_again() {
    let checker = Checker::new(examples::late()).unwrap();
    let text =
        checker.check(examples::scenario("boundary")[0].scenario().unwrap()).unwrap().unwrap().to_string();
    let printed = Scenario::from_json(text.split_once("scenario:\n").unwrap().1).unwrap();
    assert!(checker.check(&printed).unwrap().is_some());
}

#[test]
fn a_scenario_of_many_steps_is_folded_around_the_wrong_call() {
    let step = |nth: u32| format!(r#"{{"op": "hit", "key": "k{nth}", "at": {nth}}}"#);
    let steps: Vec<String> = (0..2_000).map(step).collect();
    let scenario =
        Scenario::from_json(&format!(r#"{{"format": 1, "steps": [{}]}}"#, steps.join(","))).unwrap();
    let subject = Subject::new("odd", |_| ()).hit(|(), call| if call.key() == "k1000" { 2 } else { 1 });
    let text = Campaign::new().replay(subject, &[Saved::from(scenario)]).to_string();
    assert!(text.lines().count() < 45, "{text}");
    assert!(text.lines().any(|line| line.starts_with("✗ 1001") && line.contains("\"k1000\"")), "{text}");
}

/// Unshrunk cases have every kind of step at once, which no fixed example does.
#[test]
fn whatever_fails_can_be_shown_in_every_form() {
    let mut random = fastrand::Rng::with_seed(7);
    let mut shown = 0;
    // A subject that hangs would cost a time-out for each scenario.
    let answers_wrongly = |built_in: &BuiltIn| matches!(built_in.kind(), Kind::Broken { rule, .. } if rule != Rule::NoUnprovokedError);
    for built_in in BuiltIn::all().filter(|built_in| answers_wrongly(built_in) && !built_in.needs_redis()) {
        let checker = Checker::new(built_in.subject()).unwrap();
        let mut scenario =
            || checker.decode(&std::iter::repeat_with(|| random.u8(..)).take(300).collect::<Vec<_>>());
        let scenarios: Vec<Saved> =
            (0..12).map(|_| scenario()).filter(|it| it.calls() < 300).map(Saved::from).collect();
        drop(checker);

        let report = Report::new([Campaign::new().replay(built_in.subject(), &scenarios)]);
        let failures = report.subjects()[0].failures().len();
        assert_eq!(report.to_string().matches("\n✗ ").count(), failures, "{report}");
        assert_eq!(report.to_html().matches("class=\"bar wrong\"").count(), failures, "{report}");
        roxmltree::Document::parse(&report.to_junit()).unwrap();
        shown += failures;
    }
    assert!(shown > 50, "only {shown} failures");
}
