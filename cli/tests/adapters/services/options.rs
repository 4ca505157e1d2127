//! Keys, statuses and requests, and what a report shows of them.

use std::net::TcpListener;
use std::process::Command;

use tempfile::TempDir;

use super::{FEW, URL, service, started};
use crate::support::{check, command, needs};

#[test]
fn each_kind_of_key_passes_its_own_service_and_is_doubted_on_another() {
    needs!("python3");
    for (habit, key) in [
        ("by-header", "header:X-Api-Key"),
        ("by-proxy", "forwarded-for"),
        ("by-query", "query:user"),
        ("one-count", "none"),
    ] {
        started(habit, &format!("--key {key}")).passes();
    }
    started("by-header", "").breaks("no false refusal").says("`--key address` may name the wrong thing");
    started("by-header", r#"--key header:X-Api-Key --profile {"keys":"any","key_max_bytes":1000}"#).passes();
}

#[test]
fn a_login_route_takes_a_body_and_counts_its_401s() {
    needs!("python3");
    let options = r#"--key template --body {"user":"{key}"}"#;
    started("login", options).breaks("no unprovoked error").says("--admitted-status 401");
    started("login", &format!("{options} --admitted-status 401")).passes();
    started("login", &format!("{options} --method put")).fails().says("check the URL and --method");
}

#[test]
fn another_way_of_refusing_gets_a_hint_that_works() {
    needs!("python3");
    for (habit, status) in [("unavailable", 503), ("closes", 444)] {
        let option = format!("--refused-status {status}");
        started(habit, "").breaks("no unprovoked error").in_calls(4).says(&option);
        started(habit, &format!("{option},429")).passes();
    }
}

#[test]
fn a_wrong_limit_is_shown_with_each_request_and_replays() {
    needs!("python3");
    let told = |limit: u8| format!("{URL} --limit {limit} --window 1m");
    let checked = check(&told(2), &service("plain", "60")).breaks("no over-admission").in_calls(3);
    let requests = checked.subject["failures"][0]["requests"].as_array().unwrap();
    assert_eq!(Vec::from_iter(requests.iter().map(|request| request["status"].as_u64())), [Some(200); 3]);
    let checked = checked.says("GET /login from 127.").says("it allows 3 requests at once");
    checked.replay(&told(2)).breaks("no over-admission").replay(&told(3)).ends_inconclusive();
    check(&told(4), &service("plain", "60")).breaks("no false refusal").says("--bucket-size 3");
    check(&format!("{} --bucket-size 3 {FEW}", told(4)), &service("plain", "60")).passes();
}

#[test]
fn a_race_a_short_wait_and_a_low_remainder_are_each_named() {
    needs!("python3");
    started("races", "").breaks("no over-admission").says("reads a count and then writes it");
    started("rounds-down", "").breaks("honest wait").says("Retry-After: 0").says("--ignore honest-wait");
    started("rounds-down", "--ignore honest-wait").passes();
    started("modest", "").passes().says("fewer requests remain than it then allows");
}

#[test]
fn a_block_is_doubted_until_it_is_declared() {
    needs!("python3");
    started("blocks", "--ignore honest-wait").breaks("no false refusal").says("--block");
    started("blocks", "--block 5m").passes();
    started("blocks", "--block 10m").fails();
}

#[test]
fn identify_names_a_service_s_algorithm() {
    needs!("python3");
    let folder = TempDir::new().unwrap();
    let arguments = format!("identify {URL} --limit 3 --window 1m {FEW}");
    assert!(command(folder.path(), &arguments, &service("plain", "60")).output().unwrap().status.success());
    let found: serde_json::Value =
        serde_json::from_slice(&std::fs::read(folder.path().join("report.json")).unwrap()).unwrap();
    assert_eq!([&found["profile"]["algorithm"], &found["profile"]["anchor"]], ["fixed-window", "first-hit"]);
}

#[test]
fn no_secret_reaches_a_report_or_a_file_and_a_reply_stays_text() {
    needs!("python3");
    let folder = TempDir::new().unwrap();
    let secrets =
        [("AUTHORIZATION", "Bearer s3cr3t-t0ken"), ("COOKIE", "id=c00k1e"), ("BODY", "password=hunter2")];
    let mut check = Command::new(env!("CARGO_BIN_EXE_ratetwin"));
    check.args(
        format!("check {URL} --limit 3 --window 1m --json r.json --junit r.xml --html r.html --save .")
            .split(' '),
    );
    check.args([
        "--header",
        &format!("Authorization: {}", secrets[0].1),
        "--header",
        &format!("Cookie: {}", secrets[1].1),
    ]);
    let output = check
        .args(["--body", secrets[2].1, "--"])
        .args(service("echoes", "60"))
        .current_dir(&folder)
        .output()
        .unwrap();
    let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    let files = std::fs::read_dir(&folder)
        .unwrap()
        .map(|file| std::fs::read_to_string(file.unwrap().path()).unwrap());
    let texts = Vec::from_iter(files.chain([printed.clone()]));
    assert_eq!((output.status.code(), texts.len()), (Some(1), 5), "{printed}");
    for text in &texts {
        assert!(
            !["s3cr3t", "c00k1e", "hunter2", "\x1b", "\u{202e}"].iter().any(|bad| text.contains(bad)),
            "{text}"
        );
    }
    assert!(
        printed.contains("got [hidden]")
            && !std::fs::read_to_string(folder.path().join("r.html")).unwrap().contains("<b>\\u")
    );

    let replay = printed.lines().find_map(|line| line.strip_prefix("replay: ")).unwrap();
    let mut shell = Command::new("sh");
    let unset = shell.args(["-c", replay]).current_dir(&folder).output().unwrap();
    assert!(String::from_utf8_lossy(&unset.stderr).contains("RATETWIN_BODY"));
    let set = shell.envs(secrets.map(|(name, value)| (format!("RATETWIN_{name}"), value))).output().unwrap();
    assert!(String::from_utf8_lossy(&set.stdout).contains("Broken rule: honest remaining"));
}

#[test]
fn neither_a_redirect_nor_a_proxy_variable_leads_elsewhere() {
    needs!("python3");
    let (elsewhere, folder) = (TcpListener::bind("127.0.0.1:0").unwrap(), TempDir::new().unwrap());
    let url = format!("http://{}/", elsewhere.local_addr().unwrap());
    let mut check =
        command(folder.path(), &format!("check {URL} --limit 3 --window 1m"), &service("redirects", "60"));
    let variables = ["ELSEWHERE", "http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY"];
    let output = check
        .envs(variables.map(|name| (name, &url)))
        .env_remove("no_proxy")
        .env_remove("NO_PROXY")
        .output()
        .unwrap();
    assert_eq!(output.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&output.stdout).contains("every reply was a redirect"));
    elsewhere.set_nonblocking(true).unwrap();
    assert!(elsewhere.accept().is_err());
}
