//! Faults found for the time spent: how many of the zoo's in-memory stores a campaign catches, beside a rival.
//!
//! The rival is a hand-written proptest suite, or else the fuzz target that `fuzz/compare.sh` names
//! in `RATETWIN_FUZZER`.

mod sides;
mod suite;

use std::path::Path;
use std::time::Duration;

use ratetwin::Subject;
use ratetwin_subjects::{BuiltIn, Kind};

use sides::Trial;
use suite::Suite;

/// The processor time for each store at which catches are counted.
const MARKS_MS: [u64; 4] = [1, 10, 100, 1_000];

/// A way of testing: its name, and its time to a first failure.
type Side<'a> = (&'a str, &'a dyn Fn(Trial<'_>) -> Option<Duration>);

/// Prints the group's table.
pub fn run(quick: bool) {
    let zoo = BuiltIn::all().filter(|store| matches!(store.kind(), Kind::Broken { .. }));
    let (mut stores, on_backends): (Vec<_>, Vec<_>) =
        zoo.map(|store| store.subject()).partition(|store| store.__bare().is_some());
    println!("Left out: {} stores of the zoo that need a backend.", on_backends.len());
    let (marks, rounds) = if quick { (&MARKS_MS[..2], 1) } else { (&MARKS_MS[..], 3) };
    let campaign = &|trial: Trial<'_>| trial.by_campaign();

    if let Some(target) = std::env::var_os("RATETWIN_FUZZER") {
        let fuzzer = &|trial: Trial<'_>| trial.by_fuzzer(Path::new(&target));
        let sides: [Side<'_>; 2] =
            [("blind campaign, ordinary build", campaign), ("libFuzzer, instrumented build", fuzzer)];
        // The fuzzer runs to its cap more often, which makes a round longer.
        return compare(&stores, sides, marks, rounds.min(2));
    }
    stores.retain(|store| {
        let lacks = store.__bare().and_then(|bare| Suite::new(bare, 0).err());
        lacks
            .inspect(|it| println!("Left out: `{}`, as the suite has no model for {it}.", store.name()))
            .is_none()
    });
    compare(&stores, [("ratetwin", campaign), ("proptest suite", &|trial| trial.by_suite())], marks, rounds);
}

fn compare(stores: &[Subject], sides: [Side<'_>; 2], marks_ms: &[u64], rounds: usize) {
    let marks = Vec::from_iter(marks_ms.iter().copied().map(Duration::from_millis));
    let cap = marks[marks.len() - 1];
    // Under one seed all stores would meet the same first cases, and the count would tell only of their luck.
    let mut seeds = 1..;
    let mut trial = |store| {
        let seed = seeds.next().expect("the range has no end");
        // The sides take turns, so that a noisy spell falls on both alike.
        sides.map(|(_, search)| search(Trial { store, seed, cap }))
    };
    let times = Vec::from_iter((0..rounds).map(|_| Vec::from_iter(stores.iter().map(&mut trial))));
    let is_caught = |time: Option<Duration>, mark| time.is_some_and(|time| time <= mark);

    let heads = String::from_iter(marks.iter().map(|mark| format!(" in {mark:?} |")));
    println!("\n| caught of {} |{heads}\n|---|{}", stores.len(), "--:|".repeat(marks.len()));
    for (side, (name, _)) in sides.iter().enumerate() {
        let cells = marks.iter().map(|&mark| {
            let caught = |stores: &Vec<[_; 2]>| stores.iter().filter(|it| is_caught(it[side], mark)).count();
            format!(" {} |", range(times.iter().map(caught).collect()))
        });
        println!("| {name} |{}", String::from_iter(cells));
    }

    println!(
        "\n| rounds, of {rounds}, that missed it in {cap:?} | {} | {} |\n|---|--:|--:|",
        sides[0].0, sides[1].0
    );
    for (nth, store) in stores.iter().enumerate() {
        let [ours, theirs] =
            [0, 1].map(|side| times.iter().filter(|stores| !is_caught(stores[nth][side], cap)).count());
        if ours + theirs > 0 {
            println!("| `{}` | {ours} | {theirs} |", store.name());
        }
    }
}

fn range(mut counts: Vec<usize>) -> String {
    counts.sort_unstable();
    let (least, most) = (counts[0], counts[counts.len() - 1]);
    if least == most { least.to_string() } else { format!("{least} to {most}") }
}
