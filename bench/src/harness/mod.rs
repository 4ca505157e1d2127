//! The harness beside the same test written by hand with other tools, and beside itself.

mod like_work;
mod peers;
mod state_machine;

use std::path::Path;

use ratetwin::{Campaign, Subject, SubjectReport};
use ratetwin_subjects::BuiltIn;

use crate::measure::{median, medians, print_head, print_row, time};

/// Whole cycles of the generator's schedule of large cases.
const CASES: u64 = 16 * 2_048;

pub(crate) fn built_in(name: &str) -> Subject {
    BuiltIn::named(name).expect("the subject is built in").subject()
}

/// What `count` finds in a passing campaign's report, for each second that the campaign took.
pub(crate) fn rate(campaign: &Campaign, subject: &Subject, count: fn(&SubjectReport) -> u64) -> f64 {
    let mut report = None;
    let spent = time(|| report = Some(campaign.check(subject)));
    let report = report.expect("the campaign ran");
    report.assert_passed();
    count(&report) as f64 / spent.as_secs_f64()
}

fn requests(report: &SubjectReport) -> u64 {
    report.reached().count("backend request")
}

pub(crate) fn a_second(rate: f64) -> String {
    match rate {
        1e6.. => format!("{:.2} million/s", rate / 1e6),
        _ => format!("{:.1} thousand/s", rate / 1e3),
    }
}

/// Prints the group's table.
pub fn run(quick: bool) {
    print_head();
    let rounds = if quick { 1 } else { 7 };
    beside_peers(rounds);
    on_dynamodb(rounds);
    through_an_adapter(rounds);
}

fn beside_peers(rounds: usize) {
    let (store, campaign) = (built_in("memory-store"), Campaign::new().seed(1).cases(CASES));
    let on_two = campaign.clone().jobs(2);
    let mut peers_finding = Vec::new();
    let [alike, state_machine, one, two, fast_check, finding] = medians(
        rounds,
        [
            &mut like_work::calls_a_second,
            &mut state_machine::calls_a_second,
            &mut || rate(&campaign, &store, SubjectReport::calls),
            &mut || rate(&on_two, &store, SubjectReport::calls),
            &mut || {
                let figures = peers::fast_check();
                peers_finding.push(figures.find_ms);
                figures.calls_a_second
            },
            &mut find_and_shrink_ms,
        ],
    );
    let hypothesis = peers::hypothesis();
    let fast_check_finding = median(peers_finding);

    let peers = [
        ("`proptest-state-machine`", state_machine),
        ("fast-check", fast_check),
        ("Hypothesis", hypothesis.calls_a_second),
    ];
    for (peer, theirs) in peers {
        let beside = format!("{peer} {}", a_second(theirs));
        print_row("checked calls on the peers' work", &a_second(alike), &beside, alike / theirs);
    }
    let beside = format!("on the peers' work {}", a_second(alike));
    print_row("checked calls, the whole mix", &a_second(one), &beside, one / alike);
    let beside = format!("one thread {}", a_second(one));
    print_row("checked calls with `--jobs 2`", &a_second(two), &beside, two / one);
    for (peer, theirs) in [("fast-check", fast_check_finding), ("Hypothesis", hypothesis.find_ms)] {
        print_row(
            "find and shrink `zoo:late-boundary`",
            &format!("{finding:.3} ms"),
            &format!("{peer} {theirs:.2} ms"),
            theirs / finding,
        );
    }
}

/// The peers look for no profile that would excuse the store, so nor does this.
fn find_and_shrink_ms() -> f64 {
    let subject = built_in("zoo:late-boundary");
    let with_seed = |seed| {
        let campaign = Campaign::new().seed(seed).hints(false);
        time(|| assert_eq!(campaign.check(&subject).failures()[0].calls(), 2)).as_secs_f64() * 1e3
    };
    median((1..=101).map(with_seed).collect())
}

fn on_dynamodb(rounds: usize) {
    let campaign = Campaign::new().seed(1).cases(600);
    let [on_wire, decisions] = ["dynamodb-limiter", "dynamodb-decisions"].map(built_in);
    let [ceiling, wire, fast] = medians(
        rounds,
        [
            &mut crate::mock::canned_requests_a_second,
            &mut || rate(&campaign, &on_wire, requests),
            &mut || rate(&campaign, &decisions, requests),
        ],
    );
    let beside = format!("a canned reply {}", a_second(ceiling));
    print_row("checked requests, `dynamodb-limiter`", &a_second(wire), &beside, wire / ceiling);
    let beside = format!("through the SDK {}", a_second(wire));
    print_row("checked requests, `dynamodb-decisions`", &a_second(fast), &beside, fast / wire);
}

fn through_an_adapter(rounds: usize) {
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("../adapters/examples/bare.py");
    let subject = Subject::command([Path::new("python3"), &script]);
    let [calls] =
        medians(rounds.min(3), [&mut || rate(&Campaign::new().seed(1), &subject, SubjectReport::calls)]);
    println!("| checked calls, a plain Python adapter | {} | | |", a_second(calls));
}
