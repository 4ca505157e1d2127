//! When a table's TTL setting may change.

use ratetwin_mock::dynamodb::{DynamoDb, Server};
use ratetwin_mock::{Moment, Settings};
use serde_json::{Value, json};

use crate::support::{TABLE, post};

const HOUR_MS: u64 = 3_600_000;
const TOO_SOON: &str = "Time to live has been modified multiple times within a fixed interval";
const ENABLED: &str = "TimeToLive is already enabled";

fn served(ttl_attribute: Option<&str>) -> (DynamoDb, Server) {
    let mock = DynamoDb::gated();
    mock.create_table(TABLE, "pk", None, ttl_attribute).unwrap();
    let server = mock.serve(0).unwrap();
    (mock, server)
}

/// Why the change is refused, or "done".
fn update(server: &Server, attribute: &str, enabled: bool) -> String {
    let ttl = json!({"AttributeName": attribute, "Enabled": enabled});
    let request = json!({"TableName": TABLE, "TimeToLiveSpecification": ttl});
    let (status, reply) = post(server.address(), "UpdateTimeToLive", &request.to_string());
    let reply: Value = serde_json::from_str(&reply).unwrap();
    assert!(status == 200 || reply["__type"].as_str().unwrap().ends_with("#ValidationException"), "{reply}");
    reply["message"].as_str().unwrap_or("done").to_owned()
}

#[test]
fn a_change_must_change_something_and_come_an_hour_after_the_last() {
    let (mock, server) = served(None);
    let other = "TimeToLive is active on a different AttributeName: current AttributeName is until";
    for (elapsed_ms, attribute, enabled, expected) in [
        (0, "until", false, "TimeToLive is already disabled"),
        (5, "until", true, "done"),
        (5, "until", true, ENABLED),
        (HOUR_MS + 4, "until", false, TOO_SOON),
        (HOUR_MS + 5, "until", true, ENABLED),
        (HOUR_MS + 5, "ends", true, other),
        (HOUR_MS + 5, "ends", false, other),
        (HOUR_MS + 5, "until", false, "done"),
        (2 * HOUR_MS, "ends", true, TOO_SOON),
        (3 * HOUR_MS, "ends", true, "done"),
    ] {
        mock.control().set_time(Moment { elapsed_ms, wall_ms: 0 });
        assert_eq!(update(&server, attribute, enabled), expected, "at {elapsed_ms}");
    }
}

#[test]
fn each_restart_lets_a_table_be_set_up_once_more() {
    let (mock, server) = served(Some("until"));
    assert_eq!(update(&server, "until", true), ENABLED);
    for creates_it_again in [false, false, true, false] {
        mock.control().restart(Settings::default(), Moment::default());
        if creates_it_again {
            mock.create_table(TABLE, "pk", None, None).unwrap();
        }
        assert_eq!([(); 2].map(|()| update(&server, "until", true)), ["done", ENABLED]);
    }
}
