//! Settings for the production stores and limiters. Each must refuse the ones that its documentation
//! refuses, and count rightly under any others.
//!
//! An input has one setting a line, such as `window_ms 60000` or `cap perMin 5`. The rest keep their defaults.

mod limiters;
mod sqlite;
mod stores;

use std::fmt::Debug;
use std::str::FromStr;
use std::time::Duration;

use ratetwin_limiter::{Error, ErrorKind};
use ratetwin_mock::dynamodb::DynamoDb;

/// Part of every key and password. No setting can hold it, since none has a space.
const SECRET: &str = "a secret";
const TABLE: &str = "limits";
/// Enough to pass a small limit.
const ATTEMPTS: u64 = 4;

/// Builds every store and limiter with these settings, and tries those that take them.
pub fn settings(text: &str) {
    let settings = Settings(text.lines().map(|line| line.split_whitespace().collect()).collect());
    stores::memory(&settings);
    sqlite::check(&settings);
    limiters::memory(&settings);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().start_paused(true).build();
    runtime.unwrap().block_on(async {
        stores::redis(&settings).await;
        stores::dynamodb(&settings).await;
        limiters::dynamodb(&settings).await;
    });
}

/// The words of each line.
struct Settings<'a>(Vec<Vec<&'a str>>);

impl Settings<'_> {
    /// A name alone on its line stands for the empty text.
    fn get<T: FromStr>(&self, name: &str) -> Option<T> {
        self.0.iter().find(|words| words.first() == Some(&name))?.get(1).unwrap_or(&"").parse().ok()
    }

    fn caps(&self) -> Vec<(&str, u64)> {
        let caps = self.0.iter().filter_map(|words| match words[..] {
            ["cap", window, cap] => Some((window, cap.parse().ok()?)),
            _ => None,
        });
        caps.collect()
    }

    /// A text, as many times over as `NAME_repeats` says.
    fn repeated(&self, name: &str, default: &str) -> String {
        let text = self.get(name).unwrap_or_else(|| default.to_owned());
        let times = self.get(&format!("{name}_repeats")).unwrap_or(1);
        text.repeat(usize::min(times, 2_100 / text.len().max(1)))
    }

    fn key(&self) -> String {
        self.repeated("key", "alice") + SECRET
    }

    fn prefix(&self) -> String {
        self.repeated("prefix", "RL")
    }

    fn window_ms(&self) -> u64 {
        self.get("window_ms").unwrap_or(60_000)
    }

    fn now(&self) -> u64 {
        self.get("now").unwrap_or(1_700_000_000_000)
    }

    fn grace(&self) -> Duration {
        Duration::from_millis(self.get("grace_ms").unwrap_or(30_000))
    }

    fn timeout(&self) -> Duration {
        Duration::from_millis(self.get("timeout_ms").unwrap_or(2_000))
    }

    /// Not an ARN, which could name the same table.
    fn table(&self) -> String {
        self.get("table")
            .filter(|table: &String| !table.starts_with("arn:"))
            .unwrap_or_else(|| TABLE.to_owned())
    }

    /// One that the SDK can sign with.
    fn region(&self) -> String {
        let is_name =
            |region: &String| region.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
        self.get("region").filter(is_name).unwrap_or_else(|| "eu-west-1".to_owned())
    }

    fn ceiling(&self) -> usize {
        self.get("ceiling").unwrap_or(1 << 20)
    }

    /// The end of the window that holds `now`, if it fits.
    fn end_of(&self, window_ms: u64) -> Option<u64> {
        (self.now() - self.now() % window_ms).checked_add(window_ms)
    }

    fn suit_dynamodb(&self) -> bool {
        let deadlines = Duration::from_millis(1)..=Duration::from_secs(86_400);
        !self.table().is_empty()
            && !self.region().is_empty()
            && self.prefix().len() < 2_048
            && deadlines.contains(&self.timeout())
    }

    /// How every call to DynamoDB must fail, if it must, where its windows' ends do or do not fit.
    fn dynamodb_failure(&self, ends_fit: bool) -> Option<ErrorKind> {
        if self.partition_key().len() > 2_048 {
            Some(ErrorKind::KeyTooLong)
        } else if !ends_fit {
            Some(ErrorKind::TimeOutOfRange)
        } else {
            (self.table() != TABLE).then_some(ErrorKind::Backend)
        }
    }

    fn partition_key(&self) -> String {
        format!("{}#{}", self.prefix(), self.key())
    }
}

fn dynamodb_with_table() -> DynamoDb {
    let mock = DynamoDb::new();
    mock.create_table(TABLE, "pk", Some("sk"), None).unwrap();
    mock
}

/// Each item's partition key and expiry.
fn items(mock: &DynamoDb) -> Vec<(String, u64)> {
    let items = mock.items(TABLE).into_iter().map(|item| {
        let expires_at = item["expiresAt"]["N"].as_str().unwrap().parse().unwrap();
        (item["pk"]["S"].as_str().unwrap().to_owned(), expires_at)
    });
    items.collect()
}

/// What was built, if the settings are valid.
#[track_caller]
fn built<T: Debug>(result: Result<T, Error>, is_valid: bool) -> Option<T> {
    if is_valid {
        return Some(result.expect("the settings are valid"));
    }
    assert_fails(result, ErrorKind::InvalidConfig);
    None
}

#[track_caller]
fn assert_fails<T: Debug>(result: Result<T, Error>, kind: ErrorKind) {
    let error = result.expect_err("it must fail");
    assert_eq!((error.kind(), error.may_have_counted()), (kind, false), "{error:?}");
    assert_discreet(&error);
}

/// Whatever can be printed ends up in a log.
#[track_caller]
fn assert_discreet(value: &impl Debug) {
    let text = format!("{value:?}");
    assert!(!text.contains(SECRET), "{text}");
}
