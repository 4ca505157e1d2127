use super::*;

/// Sun, 06 Nov 1994 08:49:20.250 GMT.
const NOW_MS: u64 = 784_111_760_250;

/// A reply with these lines, under a limit of 40 a minute.
fn said_with(bucket_size: Option<u64>, is_refusal: bool, lines: &str) -> Said {
    let mut headers = HeaderMap::new();
    for (name, value) in lines.lines().filter_map(|line| line.split_once(':')) {
        headers.append(name.trim().parse::<http::HeaderName>().unwrap(), value.trim().parse().unwrap());
    }
    read(&headers, &Scenario { bucket_size, ..Scenario::new(60_000, 40, Vec::new()) }, is_refusal, NOW_MS)
}

fn said(lines: &str) -> Said {
    said_with(None, true, lines)
}

#[test]
fn every_form_gives_what_remains_under_the_limit_that_is_checked() {
    for lines in [
        "RateLimit-Limit: 40, 40;w=60\nRateLimit-Remaining: 12\nRateLimit-Reset: 17",
        "RateLimit-Limit: 40\nRateLimit-Policy: 40;w=60\nRateLimit-Remaining: 12",
        "RateLimit: limit=40, remaining=12, reset=17\nRateLimit-Policy: 40;w=60",
        "RateLimit: \"api\";r=12;t=17\nRateLimit-Policy: \"api\";q=40;w=60",
        "ratelimit: \"api\"; r=12; t=1.5; new=?1\nratelimit-policy: \"api\"; q=40; w=60; pk=:YQ==:",
        "RateLimit: \"api\";r=12",
        "RateLimit: \"day\";r=900\nRateLimit: \"min\";r=12\nRateLimit-Policy: \"day\";q=1000;w=86400, \"min\";q=40;w=60",
        "RateLimit: \"hour\";r=99, \"min\";r=12\nRateLimit-Policy: \"hour\";q=2400;w=3600, \"min\";q=40;w=60",
        "RateLimit: \"bytes\";r=99, \"api\";r=12\nRateLimit-Policy: \"bytes\";q=40;w=60;qu=\"content-bytes\", \"api\";q=40",
        "RateLimit: \"api\";r=12\nRateLimit-Policy: \"api\";q=20;w=30",
        "X-RateLimit-Limit: 40\nX-RateLimit-Remaining: 12\nX-RateLimit-Reset: soon\nX-RateLimit-Resource: core",
        "X-RateLimit-Limit: 40.0\nX-RateLimit-Remaining: 12.0",
        "X-RateLimit-Remaining: 12\nX-RateLimit-Remaining: 70",
        "RateLimit-Remaining: 11\nX-RateLimit-Remaining: 12\nRateLimit-Reset: 1800000000",
    ] {
        let said = said(lines);
        assert_eq!((said.remaining, said.defects), (Some(12), Vec::new()), "{lines}");
    }
    for lines in
        ["X-RateLimit-Limit: 7\nX-RateLimit-Remaining: 2", "RateLimit: a;r=2\nRateLimit-Policy: a;q=7;w=11"]
    {
        assert_eq!(said_with(Some(7), false, lines).remaining, Some(2), "{lines}");
    }
}

#[test]
fn another_policy_s_figures_are_not_judged() {
    for lines in [
        "",
        "RateLimit: limit=40, reset=17",
        "RateLimit-Limit: 1000, 40;w=60, 1000;w=86400\nRateLimit-Remaining: 900",
        "RateLimit: limit=1000, remaining=900\nRateLimit-Policy: 40;w=60, 1000;w=86400",
        "RateLimit-Remaining: 900\nRateLimit-Policy: 40;w=60, 1000;w=86400",
        "RateLimit: \"day\";r=900\nRateLimit-Policy: \"day\";q=1000;w=86400",
        "RateLimit: \"a\";r=900, \"b\";r=12",
        "X-RateLimit-Limit: 1000\nX-RateLimit-Limit: 40\nX-RateLimit-Remaining: 900",
        "X-RateLimit-Limit-Minute: many",
    ] {
        let said = said(lines);
        assert_eq!((said.remaining, said.defects), (None, Vec::new()), "{lines}");
    }
    assert!(said("RateLimit-Policy: 40;w=60000").has_only_other_policies);
}

#[test]
fn a_wrong_limit_is_named_with_its_field() {
    for (lines, field) in [
        ("X-RateLimit-Limit: 41", "X-RateLimit-Limit"),
        ("RateLimit-Limit: 41, 41;w=60", "RateLimit-Limit"),
        ("RateLimit-Limit: 41\nRateLimit-Policy: 40;w=60", "RateLimit-Limit"),
        ("RateLimit: limit=41, remaining=3", "RateLimit"),
        ("RateLimit-Policy: \"day\";q=900;w=86400, \"api\";q=41;w=60", "RateLimit-Policy"),
        ("RateLimit-Policy: \"api\";q=41", "RateLimit-Policy"),
    ] {
        assert_eq!(said(lines).defects, [Defect::OtherLimit { field, said: 41 }], "{lines}");
    }
}

#[test]
fn a_known_field_must_be_well_formed() {
    for line in [
        "Retry-After: 1.5",
        "Retry-After: -1",
        "Retry-After: +1",
        "Retry-After: 60s",
        "Retry-After:",
        "Retry-After: 2027-01-15T08:00:00Z",
        "RateLimit: \"api\";t=17",
        "RateLimit: \"api\";r=-1",
        "RateLimit: limit=40; remaining=NaN, Reset=3",
        "RateLimit: limit=40, remaining=1.5",
        "RateLimit-Policy: \"api\";w=60",
        "RateLimit-Policy: 40;w=1m",
        "RateLimit-Policy: 40 per minute",
        "RateLimit-Remaining: 4.0",
        "X-RateLimit-Remaining: -1",
        "X-RateLimit-Remaining: 0.5",
        "X-RateLimit-Remaining: undefined",
        "X-RateLimit-Limit:",
        "X-RateLimit-Limit: 40/minute",
    ] {
        let defects = said(line).defects;
        assert!(
            matches!(defects[..], [Defect::Malformed { field, .. }] if line.starts_with(field)),
            "{line}: {defects:?}"
        );
    }
}

#[test]
fn a_wait_is_seconds_or_a_date_in_any_of_three_formats_and_counts_only_on_a_refusal() {
    let wait = |value: &str| said(&format!("Retry-After: {value}")).wait_ms;
    assert_eq!(["17", "0", "017"].map(wait), [Some(17_000), Some(0), Some(17_000)]);
    assert_eq!(wait("99999999999999999999999"), Some(u64::MAX));
    for date in
        ["Sun, 06 Nov 1994 08:49:37 GMT", "Sunday, 06-Nov-94 08:49:37 GMT", "Sun Nov  6 08:49:37 1994"]
    {
        assert_eq!(wait(date), Some(16_750), "{date}");
    }
    assert_eq!(wait("Sun, 06 Nov 1994 08:49:20 GMT"), Some(0));
    assert_eq!(said_with(None, false, "Retry-After: never"), Said::default());
}
