//! Where reports go, and in what colours.

use std::process::Stdio;

use crate::support::{Folder, Ran};

const FAILING: &str = "check zoo:late-boundary --seed 7";

#[test]
fn a_report_that_takes_standard_output_has_it_alone() {
    for (option, start, end) in
        [("json", "{", "}\n"), ("junit", "<?xml", "</testsuites>\n"), ("html", "<!doctype", "</html>\n")]
    {
        let ran = Folder::new().run(&format!("{FAILING} --{option} -")).exits(1);
        assert!(ran.stdout.starts_with(start) && ran.stdout.ends_with(end), "{}", ran.stdout);
        assert!(ran.stderr.contains("\nBroken rule: agreement\n"), "{}", ran.stderr);
    }
}

#[test]
fn an_inconclusive_run_still_writes_its_reports() {
    let folder = Folder::new();
    let ran = folder.run("check --json r.json --junit r.xml --html r.html -- ./absent-adapter").exits(2);
    assert!(ran.line("  problem").contains("absent-adapter"));

    let json: serde_json::Value = serde_json::from_str(&folder.read("r.json")).unwrap();
    assert_eq!(json["verdict"], "inconclusive");
    let xml = folder.read("r.xml");
    assert_eq!(roxmltree::Document::parse(&xml).unwrap().root_element().attribute("errors"), Some("1"));
    assert!(folder.read("r.html").contains("<title>inconclusive"));
}

#[test]
fn a_refused_run_leaves_other_files_as_they_were() {
    let folder = Folder::new();
    folder.write("old.json", "kept");
    folder.run("check --json old.json --junit new.xml --html absent/r.html").exits(2);
    assert_eq!(folder.read("old.json"), "kept");
    assert!(!folder.path("new.xml").exists());
}

#[test]
fn a_report_may_go_in_the_folder_of_saved_scenarios() {
    let folder = Folder::new();
    for _ in 0..2 {
        folder.run(&format!("{FAILING} --save out --json out/report.json")).exits(1);
    }
    assert!(folder.read("out/report.json").contains("\"replayed\": 1"));
}

#[test]
#[cfg(target_os = "linux")]
fn a_full_disk_is_told_and_the_other_reports_are_written() {
    let folder = Folder::new();
    let ran = folder.run(&format!("{FAILING} --json /dev/full --junit r.xml")).exits(2);
    assert!(ran.stderr.contains("cannot write the --json report to /dev/full"), "{}", ran.stderr);
    assert!(folder.read("r.xml").contains("<failure"));
}

#[test]
fn colour_is_off_in_a_pipe_unless_forced_and_no_color_wins() {
    let has_colour = |variables: &[&str]| {
        let folder = Folder::new();
        let ran = Ran::of(folder.command(FAILING).envs(variables.iter().map(|name| (name, "1")))).exits(1);
        (ran.stdout + &ran.stderr).contains('\u{1b}')
    };
    assert!(!has_colour(&[]));
    assert!(has_colour(&["CLICOLOR_FORCE"]));
    assert!(!has_colour(&["CLICOLOR_FORCE", "NO_COLOR"]));
}

#[test]
fn a_reader_that_has_gone_changes_no_verdict() {
    let closed = || Stdio::from(std::io::pipe().unwrap().1);
    for (arguments, status) in
        [("list", 0), ("schema", 0), (FAILING, 1), ("check memory-store --cases 5 --html -", 0)]
    {
        let folder = Folder::new();
        let ran = Ran::of(folder.command(arguments).stdout(closed())).exits(status);
        assert!(!ran.stderr.contains("panicked"), "{arguments}: {}", ran.stderr);
        Ran::of(folder.command(arguments).stdout(closed()).stderr(closed())).exits(status);
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_report_that_cannot_be_printed_is_an_error() {
    let full = std::fs::File::create("/dev/full").unwrap();
    let ran = Ran::of(Folder::new().command("check memory-store --cases 5").stdout(full)).exits(2);
    assert!(ran.stderr.contains("cannot print the report: No space left"), "{ran:?}");
}

#[test]
fn a_pass_takes_a_few_lines_and_keeps_its_counts_for_verbose() {
    let printed =
        |options| Folder::new().run(&format!("check memory-store --seed 1 --cases 700 {options}")).exits(0);
    let (brief, verbose) = (printed(""), printed("--verbose"));
    let labels =
        Vec::from_iter(brief.stdout.lines().filter_map(|line| line.get(..9)?.split_whitespace().next()));
    assert_eq!(labels, ["PASS", "profile", "judged", "skipped"], "{brief:?}");
    assert!(brief.stdout.lines().count() <= 6, "{brief:?}");
    assert!(
        verbose.line("  reached").contains("same instant") && verbose.stdout.contains("it is not offered")
    );
}
