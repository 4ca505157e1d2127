//! Checks the zoo and the correct stores with many seeds, and prints the tables of `docs/zoo.md`.

use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Parser;
use ratetwin::{Algorithm, Campaign, Failure, Rule, Scenario, Subject, SubjectReport, Verdict};
use ratetwin_subjects::{BuiltIn, Kind};
use serde_json::Value;

/// Checks that each broken store is caught and shrunk as pinned, and that no correct one is blamed or misnamed.
#[derive(Parser)]
struct Arguments {
    /// Only the subjects whose names start with one of these
    names: Vec<String>,
    /// How many seeds each subject gets
    #[arg(long, default_value_t = 20, value_parser = clap::value_parser!(u32).range(1..))]
    seeds: u32,
    /// The first of them
    #[arg(long, default_value_t = 1)]
    first_seed: u32,
    /// Saves a shrunk scenario here for each broken store that has no file yet
    #[arg(long, value_name = "DIR")]
    corpus: Option<PathBuf>,
}

struct Survey {
    seeds: Range<u64>,
    corpus: Option<PathBuf>,
    misses: usize,
}

fn main() -> ExitCode {
    let Arguments { names, seeds, first_seed, corpus } = Arguments::parse();
    let known =
        || BuiltIn::all().filter(|subject| matches!(subject.kind(), Kind::Correct | Kind::Broken { .. }));
    if let Some(name) = names.iter().find(|name| !known().any(|subject| subject.name().starts_with(*name))) {
        eprintln!("no broken or correct store has a name that starts with {name:?}");
        return ExitCode::from(2);
    }
    let is_chosen =
        |subject: &BuiltIn| names.is_empty() || names.iter().any(|name| subject.name().starts_with(name));
    let (correct, broken): (Vec<_>, Vec<_>) =
        known().filter(is_chosen).partition(|subject| subject.kind() == Kind::Correct);
    let first_seed = u64::from(first_seed);
    let mut survey = Survey { seeds: first_seed..first_seed + u64::from(seeds), corpus, misses: 0 };

    if !broken.is_empty() {
        println!("| Subject | Planted fault | Rule | Calls | Median | Worst | Verdicts only |");
        println!("|---|---|---|--:|--:|--:|--:|");
    }
    for subject in broken {
        if let Kind::Broken { rule, calls } = subject.kind() {
            survey.broken(&subject, rule, calls);
        }
    }
    if !correct.is_empty() {
        println!("\n| Subject | Design | Cases passed | Identified as |\n|---|---|--:|---|");
    }
    correct.iter().for_each(|subject| survey.correct(subject));
    if survey.misses > 0 {
        eprintln!("misses: {}", survey.misses);
    }
    ExitCode::from(u8::from(survey.misses > 0))
}

fn row(subject: &BuiltIn, figures: &str) {
    println!("| `{}` | {} | {figures} |", subject.name(), subject.about().replace('|', "\\|"));
}

fn check(subject: &Subject, seed: u64) -> SubjectReport {
    Campaign::new().seed(seed).hints(false).check(subject)
}

impl Survey {
    fn miss(&mut self, subject: &BuiltIn, seed: u64, what: &str) {
        self.misses += 1;
        eprintln!("MISS {} with seed {seed}: {what}", subject.name());
    }

    /// The failure of each seed that finds one.
    fn failures(&mut self, built_in: &BuiltIn, subject: &Subject, form: &str) -> Vec<(u64, Failure)> {
        let mut failures = Vec::new();
        for seed in self.seeds.clone() {
            let report = check(subject, seed);
            match report.failures().first() {
                Some(failure) => failures.push((seed, failure.clone())),
                None => {
                    self.miss(built_in, seed, &format!("not caught{form} {}", report.problems().join("; ")))
                }
            }
        }
        failures.sort_by_key(|(_, failure)| failure.found_after());
        failures
    }

    fn broken(&mut self, subject: &BuiltIn, rule: Rule, calls: u64) {
        let is_as_pinned =
            |failure: &Failure| (failure.rule(), failure.calls()) == (rule, calls) && !failure.is_flaky();
        let failures = self.failures(subject, &subject.subject(), "");
        for (seed, failure) in failures.iter().filter(|(_, failure)| !is_as_pinned(failure)) {
            let flaky = if failure.is_flaky() { ", flaky" } else { "" };
            let found =
                format!("{} in {} calls{flaky}\n{}", failure.rule(), failure.calls(), failure.scenario());
            self.miss(subject, *seed, &found);
        }
        let terse =
            subject.showing_only_verdicts().map(|terse| self.failures(subject, &terse, " from verdicts"));
        let cases = |found: Option<&(u64, Failure)>| {
            found.map_or(String::new(), |(_, failure)| failure.found_after().to_string())
        };
        let (median, worst) = (cases(failures.get(failures.len() / 2)), cases(failures.last()));
        row(
            subject,
            &format!("{rule} | {calls} | {median} | {worst} | {}", cases(terse.unwrap_or_default().last())),
        );

        let pinned = failures.iter().filter(|(_, failure)| is_as_pinned(failure));
        if let Some(folder) = &self.corpus
            && let Some((seed, failure)) =
                pinned.min_by_key(|(_, failure)| failure.scenario().to_json().len())
            && let Err(error) = save(folder, subject, failure.scenario())
        {
            self.miss(subject, *seed, &format!("cannot save in {}: {error}", folder.display()));
        }
    }

    fn correct(&mut self, subject: &BuiltIn) {
        let mut cases = 0;
        for seed in self.seeds.clone() {
            let report = check(&subject.subject(), seed);
            if report.verdict() == Verdict::Pass {
                cases += report.cases();
                continue;
            }
            let failures = report
                .failures()
                .iter()
                .map(|failure| format!("{}\n{}", failure.sentence(), failure.scenario()));
            self.miss(subject, seed, &failures.chain(report.problems().iter().cloned()).collect::<String>());
        }
        let identified = subject.algorithm().map(|algorithm| self.identify(subject, algorithm));
        row(subject, &format!("{cases} | {}", identified.unwrap_or_default()));
    }

    /// What the first seed takes the store for.
    fn identify(&mut self, subject: &BuiltIn, algorithm: Algorithm) -> String {
        let found = Campaign::new().seed(self.seeds.start).identify(subject.subject());
        if found.algorithm() != Some(algorithm) {
            self.miss(subject, self.seeds.start, &format!("not identified as {algorithm:?}\n{found}"));
        }
        let json: Value = serde_json::from_str(&found.to_json()).expect("a report is JSON");
        json["profile"]["algorithm"].as_str().map_or("nothing".into(), |name| format!("`{name}`"))
    }
}

/// Writes the subject's file, unless it has one.
fn save(folder: &Path, subject: &BuiltIn, scenario: &Scenario) -> std::io::Result<()> {
    let path = folder.join(format!("{}.json", subject.name().trim_start_matches("zoo:")));
    if path.exists() {
        return Ok(());
    }
    let mut noted = serde_json::to_value(scenario)?;
    noted["note"] = format!("Catches this fault: {}.", subject.about()).into();
    fs::create_dir_all(folder)?;
    fs::write(path, serde_json::from_value::<Scenario>(noted)?.to_json())
}
