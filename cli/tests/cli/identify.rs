//! `identify`, and `--profile`.

use serde_json::{Value, json};

use crate::support::{Folder, Ran};

fn with_profile(folder: &Folder, arguments: &str, profile: &str) -> Ran {
    Ran::of(folder.command(arguments).args(["--profile", profile]))
}

#[test]
fn the_profile_that_is_printed_can_be_pasted() {
    let folder = Folder::new();
    let arguments = "identify correct:nanosecond-gcra --seed 1 --cases 100 --json found.json";
    let ran = with_profile(&folder, arguments, r#"{"algorithm":"sliding-log","limit_max":50}"#).exits(0);
    let (printed, found) = (ran.line("  profile").trim(), folder.read("found.json"));
    let found: Value = serde_json::from_str(&found).unwrap();
    assert_eq!(serde_json::from_str::<Value>(printed).unwrap(), found["profile"]);
    let fields = ["algorithm", "refill", "starts", "limit_max"].map(|field| &found["profile"][field]);
    assert_eq!(json!([found["format"], fields]), json!([1, ["token-bucket", "continuous", "full", 50]]));
    with_profile(&folder, "check correct:nanosecond-gcra --seed 2 --cases 100", printed).exits(0);
}

#[test]
fn when_nothing_fits_the_profile_is_null_and_nothing_is_saved() {
    let folder = Folder::new();
    let ran = folder.run_on_broken_adapter("identify --seed 1 --json -").exits(1);
    let found: Value = serde_json::from_str(&ran.stdout).unwrap();
    assert_eq!((found.get("profile"), &found["difference"]["calls"]), (Some(&Value::Null), &json!(1)));
    assert!(ran.stderr.contains("NOTHING FITS") && !ran.stderr.contains('\u{1b}'), "{}", ran.stderr);
    assert!(!folder.path("ratetwin-failures").exists());

    assert!(folder.run("identify -- ./absent").exits(2).stdout.contains("cannot start"));
    folder.run("identify").exits(2);
}

#[test]
fn a_failure_under_another_profile_replays_under_it() {
    let folder = Folder::new();
    let ran = with_profile(&folder, "check correct:open-log --seed 1", r#"{"algorithm":"gcra"}"#).exits(1);
    folder.shell(ran.line("replay: ")).exits(1);
    folder.run("replay ratetwin-failures --subject correct:open-log").exits(0);
}

#[test]
fn a_bad_profile_is_refused_with_the_field_and_what_it_takes() {
    for (profile, words) in [
        (
            r#"{"algorithm":"bucket"}"#,
            r#"`algorithm` is "bucket", and must be "fixed-window", "token-bucket", "gcra""#,
        ),
        (r#"{"clock_slack_ms":-1}"#, "`clock_slack_ms` is -1, and must be a whole number, 0 or more"),
        (
            r#"{"algorithm":"sliding-log","refill":"token"}"#,
            r#"`refill` is only for the `algorithm` "token-bucket""#,
        ),
        ("gcra", "a profile is a JSON object"),
    ] {
        let ran = with_profile(&Folder::new(), "check memory-store", profile).exits(2);
        assert!(ran.stdout.contains(words) || ran.stderr.contains(words), "{ran:?}");
    }
}
