//! Help, and what bad usage is told.

use ratetwin::Rule;
use ratetwin_subjects::BuiltIn;

use crate::support::Folder;

#[test]
fn it_tells_its_version() {
    assert_eq!(
        Folder::new().run("--version").exits(0).stdout,
        format!("ratetwin {}\n", env!("CARGO_PKG_VERSION"))
    );
}

#[test]
fn help_has_examples_and_the_manual_has_every_option() {
    let manual = include_str!("../../../docs/command-line.md");
    for command in ["", "check", "replay", "mock", "completions"] {
        let help = Folder::new().run(&format!("{command} --help")).exits(0).stdout;
        assert!(help.contains(&format!("Examples:\n  ratetwin {command}")), "{help}");
        let words = help.split(|character: char| !character.is_ascii_lowercase() && character != '-');
        for option in words.filter(|word| word.len() > 2 && word.starts_with("--")) {
            assert!(manual.contains(option), "{option}");
        }
    }
}

#[test]
fn completions_offer_options_subjects_and_rules() {
    for shell in ["bash", "zsh", "fish"] {
        let script = Folder::new().run(&format!("completions {shell}")).exits(0).stdout;
        assert!(
            ["keep-going", "memory-limiter", "no-over-admission"].iter().all(|word| script.contains(word))
        );
    }
}

#[test]
fn the_list_has_each_subject_and_rule_once_and_fits_a_terminal() {
    let list = Folder::new().run("list").exits(0);
    for name in BuiltIn::all().map(|built_in| built_in.name()).chain(Rule::ALL.iter().map(|rule| rule.name()))
    {
        assert!(!list.line(&format!("  {name}  ")).trim().is_empty());
    }
    assert!(list.stdout.lines().all(|line| line.chars().count() <= 110));
}

#[test]
fn bad_usage_names_its_cause_and_exits_2() {
    let folder = Folder::new();
    folder.write("corrupt.json", "{\"format\": 1,\n \"steps\": [{\"op\": ");
    folder.write("newer.json", r#"{"format": 2, "steps": [], "novelty": true}"#);
    folder.write("misspelt.json", r#"{"format": 1, "stepz": []}"#);
    std::fs::create_dir(folder.path("empty")).unwrap();
    for (arguments, causes) in [
        ("replay corrupt.json", &["corrupt.json", "2"][..]),
        ("replay newer.json", &["newer.json", "format 2"]),
        ("replay misspelt.json", &["misspelt.json", "stepz"]),
        ("replay absent.json", &["absent.json"]),
        ("replay empty", &["empty holds no scenario"]),
        ("check memory-stor", &["unknown subject", "did you mean memory-store"]),
        ("check late-boundary", &["did you mean zoo:late-boundary"]),
        ("check --sede 1", &["--sede"]),
        ("check --seed x", &["--seed"]),
        ("check --time 30", &["--time", "unit"]),
        ("check --timeout 0s", &["--timeout", "above zero"]),
        ("check --shard 0/2", &["numbered from 1"]),
        ("check --ignore agreemen", &["unknown rule", "agreement"]),
        ("check --", &["the adapter's command"]),
        ("check memory-store -- true", &["cannot be used with"]),
        ("check --json - --html -", &["--json and --html", "standard output"]),
        ("check --json out --junit ./out", &["--json and --junit", "out"]),
        ("check --html absent/report.html", &["--html", "absent/report.html"]),
        ("check --junit empty", &["--junit", "empty"]),
        ("check --limit 5", &["--url"]),
        ("check --url http://localhost:{port}/", &["--limit", "--window"]),
        ("check --url http://localhost:{port}/ --limit 5 --window 1m", &["{port} needs a command"]),
        ("check --url localhost:{port} --limit 5 --window 1m -- true", &["must start with http://"]),
        ("check --url https://localhost:{port} --limit 5 --window 1m -- true", &["plain http"]),
        ("check --url http://localhost:{port} --limit 0 --window 1m -- true", &["the limit is 0"]),
        (
            "check --url http://localhost:{port} --limit 5 --window 1us -- true",
            &["whole number of milliseconds"],
        ),
        (
            "check --url http://localhost:{port} --limit 5 --window 1m --key cookie -- true",
            &["cookie", "header:NAME"],
        ),
        (
            "check --url http://localhost:{port} --limit 5 --window 1m --key template -- true",
            &["needs {key}"],
        ),
        (
            "check --url http://localhost:{port} --limit 5 --window 1m --header token -- true",
            &["'Name: value'"],
        ),
        (
            "check --url http://localhost:{port} --limit 5 --window 1m --refused-status 42 -- true",
            &["200 to 599"],
        ),
        ("check --url http://[::1]:{port} --limit 5 --window 1m -- true", &["needs an IPv4 URL"]),
        ("mock --faults misspelt.json", &["misspelt.json", "stepz"]),
    ] {
        let ran = folder.run(arguments).exits(2);
        assert!(causes.iter().all(|cause| ran.stderr.contains(cause)), "{arguments}: {}", ran.stderr);
        assert_eq!(ran.stdout, "", "{arguments} is refused before anything runs");
    }
}
