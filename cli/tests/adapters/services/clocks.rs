//! A started service runs on ratetwin's clock, or is said not to.

use super::{FEW, URL, service, started};
use crate::support::{check, needs};

#[test]
fn a_day_s_window_passes_on_either_clock_and_the_twin_that_fits_is_named() {
    needs!("python3");
    for habit in ["plain", "monotonic", "one-thread"] {
        let checked = check(&format!("{URL} --limit 3 --window 1d {FEW}"), &service(habit, "86400")).passes();
        assert_eq!(checked.subject["clock"], "virtual");
        assert_eq!(checked.subject["warnings"].as_array().unwrap().len(), 0, "{}", checked.printed);
        let fits = checked.subject["fits"].to_string();
        assert!(fits.contains("fixed-window") && fits.contains("first-hit"), "{fits}");
        check(&format!("{URL} --limit 3 --window 1d {FEW} --profile {fits}"), &service(habit, "86400"))
            .passes();
    }
}

#[test]
fn a_declared_algorithm_catches_a_window_that_any_would_not() {
    needs!("python3");
    let options = format!("{URL} --limit 3 --window 1m {FEW} --ignore honest-wait");
    check(&options, &service("plain", "70")).passes().says("no narrower twin");
    let declared = format!(r#"{options} --profile {{"algorithm":"fixed-window","anchor":"first-hit"}}"#);
    check(&declared, &service("plain", "70")).breaks("no false refusal");
}

#[test]
fn a_clock_of_whole_seconds_fits_its_own_twin_with_that_slack() {
    needs!("python3");
    let fits =
        check(&format!("{URL} --limit 3 --window 1m --largest-case 20"), &service("whole-seconds", "60"))
            .passes()
            .subject["fits"]
            .to_string();
    assert!(fits.contains("first-hit") && fits.contains(r#""clock_slack_ms":1000"#), "{fits}");
}

#[test]
fn faults_that_need_a_day_s_silence_or_none_at_all_are_caught() {
    needs!("python3");
    for habit in ["wraps-daily", "renews"] {
        started(habit, "--ignore honest-wait").breaks("no false refusal");
    }
}

#[test]
fn a_window_that_only_a_sleeping_thread_ends_is_not_blamed() {
    needs!("python3");
    assert_eq!(started("sleeper", "").passes().subject["clock"], "virtual");
}

/// The bucket gains one token at each tick, and a timer ticks only once however far the clock jumps.
#[test]
fn nor_is_a_bucket_that_a_timer_fills() {
    needs!("node");
    let source = r#"
        const spent = new Map();
        setInterval(() => spent.forEach((count, key) => count > 1 ? spent.set(key, count - 1) : spent.delete(key)), 20_000);
        require("http").createServer(({ socket: { remoteAddress: key } }, response) => {
            const count = spent.get(key) ?? 0;
            if (count < 3) spent.set(key, count + 1);
            response.writeHead(count < 3 ? 200 : 429).end();
        }).listen(process.env.PORT, "127.0.0.1");"#;
    let checked =
        check(&format!("{URL} --limit 3 --window 1m {FEW}"), &["node", "-e", source].map(String::from));
    assert_eq!(checked.passes().subject["clock"], "virtual");
}

#[test]
fn a_service_that_sleeps_as_it_answers_gets_a_clock_that_runs() {
    needs!("python3");
    let options = format!("{URL} --limit 3 --window 1h --cases 6");
    check(&options, &service("slow", "3600")).passes().says("left running");
}

#[test]
fn one_that_holds_a_request_until_its_turn_is_inconclusive() {
    needs!("python3");
    started("holds", "--timeout 2s").ends_inconclusive().says("holds a request until its turn");
}

#[test]
fn a_clock_that_did_not_take_hold_gives_no_pass_on_a_long_window() {
    needs!("python3");
    let options = format!("{URL} --limit 3 --window 1h --largest-case 20");
    let cleared = [&["env", "-u", "LD_PRELOAD"].map(String::from)[..], &service("plain", "3600")].concat();
    for command in [service("own-clock", "3600"), service("never-resets", "3600"), cleared] {
        let checked = check(&options, &command).ends_inconclusive();
        assert_eq!(
            checked.says("clock did not take hold").says("no window was waited out").subject["clock"],
            "real"
        );
    }
    check(&format!(r#"{options} --profile {{"span_max_ms":1000}}"#), &service("own-clock", "3600")).passes();
}

#[test]
fn a_window_in_the_wrong_unit_still_shows_that_the_clock_took_hold() {
    needs!("python3");
    let checked =
        check(&format!("{URL} --limit 3 --window 1m --ignore honest-wait"), &service("plain", "60000"));
    assert_eq!(checked.breaks("no false refusal").says("in the wrong unit").subject["clock"], "virtual");
}
