//! The JUnit report, as an XML parser reads it.

use ratetwin::{Campaign, Report, Subject};
use roxmltree::{Document, Node};

use crate::examples;

fn named<'a>(parent: Node<'a, 'a>, tag: &'a str) -> Vec<Node<'a, 'a>> {
    parent.descendants().filter(|node| node.has_tag_name(tag)).collect()
}

#[test]
fn each_verdict_has_its_own_element() {
    let xml = Report::new([examples::boundary(), examples::pass(), examples::inconclusive()]).to_junit();
    let document = Document::parse(&xml).unwrap();
    let suites = named(document.root(), "testsuite");
    let totals =
        |suite: &Node<'_, '_>| ["failures", "errors"].map(|name| suite.attribute(name).unwrap().to_owned());
    assert_eq!(suites.iter().map(totals).collect::<Vec<_>>(), [["1", "0"], ["0", "0"], ["0", "1"]]);

    let failure = named(suites[0], "failure")[0];
    assert_eq!(failure.parent().unwrap().attribute("name"), Some("agreement"));
    assert_eq!(failure.text().unwrap(), examples::boundary().failures()[0].to_string());

    let held = |suite| named(suite, "testcase").iter().filter(|case| !case.has_children()).count();
    assert_eq!([held(suites[1]), held(suites[2])], [2, 0], "only a rule that applied has held");
    let skipped = named(suites[1], "skipped");
    assert!(skipped.iter().any(|skip| skip.parent().unwrap().attribute("name") == Some("expiry")));
}

#[test]
fn two_files_that_break_one_rule_are_two_test_cases() {
    let saved = [examples::scenario("boundary"), examples::scenario("one-hit")].concat();
    let report = Campaign::new().replay(Subject::new("nine", |_| ()).hit(|(), _| 9), &saved);
    let xml = Report::new([report]).to_junit();
    let document = Document::parse(&xml).unwrap();
    let failures = named(document.root(), "failure");
    let names: Vec<_> =
        failures.iter().map(|failure| failure.parent().unwrap().attribute("name").unwrap()).collect();
    assert_eq!(
        names,
        ["boundary", "one-hit"].map(|file| format!("agreement: tests/reports/scenarios/{file}.json"))
    );
}

#[test]
fn it_is_well_formed_whatever_a_subject_says() {
    let awkward: String = ('\0'..='\u{a0}').chain(['\u{2028}', '\u{fffe}', '\u{ffff}']).collect();
    let message = awkward.clone();
    let subject = Subject::new(awkward, |_| ()).hit(move |(), _| Err::<u64, _>(message.clone()));
    let report = Campaign::new().replay(Subject::from(subject), &examples::scenario("hostile-text"));
    let xml = Report::new([report, examples::panic()]).to_junit();
    let document = Document::parse(&xml).unwrap();
    let suite = named(document.root(), "testsuite")[1];
    assert_eq!(suite.attribute("name"), Some(r"<b>store</b>\u{1b}]0;title\u{7}\u{ffff}"));
    assert!(named(suite, "failure")[0].text().unwrap().contains("\"</title></svg><script>\""));
}
