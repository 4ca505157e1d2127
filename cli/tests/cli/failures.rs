//! Finding, saving and replaying failures.

use serde_json::{Value, json};

use crate::support::{Folder, Ran};

fn rules(subject: &Value) -> Vec<&str> {
    let mut rules: Vec<_> =
        subject["failures"].as_array().unwrap().iter().map(|it| it["rule"].as_str().unwrap()).collect();
    rules.sort_unstable();
    rules
}

#[test]
fn the_printed_command_fails_again_in_the_same_way() {
    let folder = Folder::new();
    let found = folder.run("check zoo:late-boundary --seed 7").exits(1);
    assert!(found.line("saved: ").starts_with("ratetwin-failures/"));
    assert!(found.line("✗ 2").ends_with("count 1      count 2"), "{}", found.stdout);
    assert!(found.stderr.contains("broke \"agreement\"; shrinking"), "{}", found.stderr);

    let replayed = folder.shell(found.line("replay: ")).exits(1);
    assert_eq!(replayed.line("✗ 2"), found.line("✗ 2"));
    let on_production = folder.run("replay ratetwin-failures").exits(0);
    assert!(on_production.line("PASS  memory-store").contains("1 saved scenario replayed"));
}

#[test]
fn the_command_survives_an_awkward_folder_and_a_script_of_many_lines() {
    let folder = Folder::new();
    let mut command = folder.command("check --seed 7 --save");
    let found =
        Ran::of(command.args(["it's $HOME; 100% é", "--", "sh", "-c", crate::support::BROKEN_ADAPTER]))
            .exits(1);
    let replayed = folder.shell(found.line("replay: ")).exits(1);
    assert_eq!(replayed.line("Broken rule: "), found.line("Broken rule: "));
}

#[test]
fn an_adapters_name_and_log_are_shown_as_text() {
    let ran = Folder::new().run_on_broken_adapter("check --seed 7 --ignore bounded-memory").exits(1);
    assert!(ran.stdout.starts_with(r"FAIL  stuck\u{1b}[2J  "), "{}", ran.stdout);
    assert!(ran.stdout.contains("  │ counting\\u{1b}[31m\n  │ replay: forged\n"), "{}", ran.stdout);
    assert_eq!(ran.line("  ignored  ").trim(), "bounded memory");
    assert!(!ran.stderr.contains('\u{1b}'), "{}", ran.stderr);
}

#[test]
fn only_a_folder_named_with_save_is_replayed_first() {
    let folder = Folder::new();
    let check = |options: &str| {
        folder.run(&format!("check zoo:late-boundary --seed 7 --json - {options}")).exits(1).subject()
    };
    let first = check("");
    assert_eq!(check("")["replayed"], 0);

    let again = check("--save ratetwin-failures");
    assert_eq!([&again["replayed"], &again["cases"]], [1, 1]);
    assert_eq!(again["failures"][0]["file"], first["failures"][0]["file"]);
    assert_eq!(folder.path("ratetwin-failures").read_dir().unwrap().count(), 1);
}

#[test]
fn keep_going_finds_each_broken_rule() {
    let check = |options: &str| {
        Folder::new()
            .run_on_broken_adapter(&format!("check --seed 7 --cases 40 --json - {options}"))
            .exits(1)
            .subject()
    };
    assert_eq!(rules(&check("")).len(), 1);
    let all = check("--keep-going");
    assert_eq!((rules(&all), &all["cases"]), (vec!["agreement", "bounded memory"], &json!(40)));
}

#[test]
fn an_ignored_rule_hides_no_other_and_is_listed() {
    let check =
        |options: &str| Folder::new().run_on_broken_adapter(&format!("check --seed 7 --cases 40 {options}"));
    let subject = check("--json - --ignore agreement").exits(1).subject();
    assert_eq!(rules(&subject), ["bounded memory"]);
    assert_eq!(subject["skipped_because"]["agreement"], "it is ignored");

    // This store never counts past 1, so ignoring its failures earns it no pass.
    let said = check("--ignore agreement --ignore bounded-memory").exits(2).stdout;
    assert!(said.contains("agreement, bounded memory: it is ignored"), "{said}");
    assert!(said.contains("nothing was checked"), "{said}");
}

#[test]
fn the_readme_and_the_manual_show_what_their_commands_print() {
    for page in ["README.md", "docs/services.md"] {
        let text = std::fs::read_to_string(format!("{}/../{page}", env!("CARGO_MANIFEST_DIR"))).unwrap();
        let shown = text.split_once("```console\n$ ratetwin ").unwrap().1.split_once("```").unwrap().0;
        let (arguments, shown) = shown.split_once('\n').unwrap();
        let printed =
            Folder::new().run(arguments).exits(1).stdout.replace(env!("CARGO_BIN_EXE_ratetwin"), "ratetwin");
        // The time taken and the callers' addresses differ in each run.
        let steady = |report: &str| {
            let (before, rest) = report.split_once(" calls, ").unwrap();
            let words = before.split(' ').chain(rest.split_once(", seed").unwrap().1.split(' '));
            Vec::from_iter(words.filter(|word| !word.starts_with("127."))).join(" ")
        };
        assert_eq!(steady(&printed), steady(shown));
    }
}
