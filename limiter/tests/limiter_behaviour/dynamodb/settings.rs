//! What is refused at construction.

use std::time::Duration;

use ratetwin_limiter::ErrorKind;
use ratetwin_limiter::dynamodb::{DynamoDbLimiter, DynamoDbStore};

use super::rig::Scripted;

const DAY: Duration = Duration::from_secs(86_400);

#[test]
fn a_bad_setting_is_refused_by_name() {
    let limiter = || DynamoDbLimiter::builder("limits");
    let multipliers =
        [0.999, -2.0, f64::NAN, f64::INFINITY].map(|m| (limiter().ttl_multiplier(m), "multiplier"));
    let others = [
        (DynamoDbLimiter::builder(""), "table name"),
        (DynamoDbLimiter::builder(" \t"), "table name"),
        (limiter().prefix("p".repeat(2_048)), "prefix"),
        (limiter().deadline(Duration::ZERO), "deadline"),
        (limiter().deadline(DAY + Duration::from_nanos(1)), "deadline"),
    ];
    for (builder, setting) in multipliers.into_iter().chain(others) {
        let error = builder.build_on(Scripted::default()).unwrap_err();
        assert!(error.kind() == ErrorKind::InvalidConfig && error.to_string().contains(setting), "{error}");
    }
    assert!(limiter().region(" ").build().unwrap_err().to_string().contains("region"));
    for (table, window_ms) in [("limits", 0), ("", 1)] {
        let error = DynamoDbStore::builder(table, window_ms).build_on(Scripted::default()).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidConfig);
    }
    assert!(limiter().prefix("p".repeat(2_047)).deadline(DAY).build_on(Scripted::default()).is_ok());
}

/// Nothing is checked here, so no default client is built and nothing is resolved.
#[test]
fn only_the_dynamodb_feature_does_without_a_client() {
    let built = DynamoDbLimiter::builder("limits").region("eu-west-1").build();
    assert_eq!(built.is_ok(), cfg!(feature = "dynamodb"));
}

#[test]
fn debug_output_names_the_table() {
    let builder = DynamoDbLimiter::builder("limits");
    assert!(format!("{builder:?}").contains("\"limits\""));
    let limiter = builder.build_on(Scripted::default()).unwrap();
    let store = DynamoDbStore::builder("limits", 7).build_on(Scripted::default()).unwrap();
    assert_eq!(format!("{limiter:?}"), r#"DynamoDbLimiter { table_name: "limits", .. }"#);
    assert_eq!(format!("{store:?}"), r#"DynamoDbStore { table_name: "limits", window_ms: 7, .. }"#);
}
