//! The DynamoDB limiter and store through the real SDK, on the mock.

use std::collections::BTreeMap;
use std::error::Error as _;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use aws_credential_types::provider::error::CredentialsError;
use aws_credential_types::provider::{ProvideCredentials, future};
use aws_sdk_dynamodb::Client;
use aws_sdk_dynamodb::config::interceptors::BeforeTransmitInterceptorContextRef;
use aws_sdk_dynamodb::config::{ConfigBag, Credentials, IdentityCache, Intercept, RuntimeComponents};
use aws_sdk_dynamodb::error::BoxError;
use aws_sdk_dynamodb::types::AttributeValue::{N, S};
use ratetwin_limiter::Window::{PerDay, PerHour, PerMin};
use ratetwin_limiter::dynamodb::{DynamoDbLimiter, DynamoDbLimiterBuilder, DynamoDbStore, SdkTable};
use ratetwin_limiter::{AsyncLimiter, AsyncStore, Error, ErrorKind, ManualClock, Policy};
use ratetwin_mock::dynamodb::{DynamoDb, Rule};
use ratetwin_mock::{Access, Exception, Fault, Reason, Shortage, Status};
use serde_json::Value;

/// Ten seconds into the minute that starts at 1,700,000,040.
const NOW: u64 = 1_700_000_050_000;
const ONE_A_MINUTE: Policy = Policy::new().with(PerMin, 1);

fn mock() -> DynamoDb {
    let mock = DynamoDb::new();
    mock.set_wall_clock(NOW);
    mock.create_table("limits", "pk", Some("sk"), Some("expiresAt")).unwrap();
    mock.record_wire();
    mock
}

fn builder(mock: &DynamoDb) -> DynamoDbLimiterBuilder {
    DynamoDbLimiter::builder("limits").client(mock.client()).clock(ManualClock::new(NOW))
}

fn limiter(mock: &DynamoDb) -> DynamoDbLimiter {
    builder(mock).build().unwrap()
}

fn store(mock: &DynamoDb, window_ms: u64) -> DynamoDbStore {
    DynamoDbStore::builder("limits", window_ms).client(mock.client()).build().unwrap()
}

/// Each item as its keys, count and expiry.
fn items(mock: &DynamoDb) -> Vec<String> {
    let line = |item: BTreeMap<String, Value>| {
        assert_eq!(item.len(), 4);
        let fields = [&item["pk"]["S"], &item["sk"]["S"], &item["count"]["N"], &item["expiresAt"]["N"]];
        fields.map(|field| field.as_str().unwrap()).join(" ")
    };
    mock.items("limits").into_iter().map(line).collect()
}

/// Each request, with its members sorted, and its reply's status.
fn requests(mock: &DynamoDb) -> String {
    let describe = |exchange: ratetwin_mock::dynamodb::WireExchange| {
        let mut body: Value = serde_json::from_str(&exchange.request).unwrap();
        body.sort_all_objects();
        let members = body.as_object().unwrap().iter().map(|(name, value)| format!("  {name}: {value}\n"));
        format!("{} -> {}\n{}", exchange.operation, exchange.reply.unwrap().0, members.collect::<String>())
    };
    mock.wire_log().into_iter().map(describe).collect()
}

/// An error's kind, whether it may have counted, and its cause. It also checks that no key shows.
fn parts(error: &Error) -> (ErrorKind, bool, String) {
    assert!(!format!("{error} {error:?}").contains("secret"), "{error:?}");
    (error.kind(), error.may_have_counted(), error.source().map(ToString::to_string).unwrap_or_default())
}

#[tokio::test(start_paused = true)]
async fn requests_of_an_allowed_and_a_refused_check() {
    let (mock, policy) = (mock(), ONE_A_MINUTE.with(PerDay, 100));
    let limiter = limiter(&mock);
    for allowed in [true, false, false] {
        assert_eq!(limiter.check("alice", &policy).await.unwrap().is_allowed(), allowed);
    }
    insta::assert_snapshot!(requests(&mock));
}

#[tokio::test(start_paused = true)]
async fn requests_of_a_check_on_a_hot_partition() {
    let mock = mock();
    mock.add_rule(Rule::new(Fault::key_range_throttle(Access::Write)).access(Access::Write).skip(1));
    let error = limiter(&mock).check("secret", &ONE_A_MINUTE.with(PerHour, 10).with(PerDay, 100)).await;
    let cause = "HTTP 400, ThrottlingException, TableWriteKeyRangeThroughputExceeded";
    assert_eq!(parts(&error.unwrap_err()), (ErrorKind::Throttled, true, cause.to_owned()));
    insta::assert_snapshot!(requests(&mock));
}

#[tokio::test(start_paused = true)]
async fn request_of_a_hit_on_the_store() {
    let mock = mock();
    assert_eq!(store(&mock, 1_500).hit("alice", NOW).await.unwrap().count(), 1);
    insta::assert_snapshot!(requests(&mock));
}

#[tokio::test(start_paused = true)]
async fn only_the_first_write_sets_the_expiry() {
    let mock = mock();
    for now in [NOW, NOW + 30_000] {
        let limiter = builder(&mock).clock(ManualClock::new(now)).build().unwrap();
        assert!(limiter.check("alice", &Policy::new().with(PerMin, 2)).await.unwrap().is_allowed());
    }
    assert_eq!(items(&mock), ["RL#alice perMin#1700000040 2 1700000170"]);
}

#[tokio::test(start_paused = true)]
async fn a_key_that_imitates_a_prefix_or_a_window_gets_its_own_item() {
    let mock = mock();
    let (limiter, minute, half) = (limiter(&mock), store(&mock, 60_000), store(&mock, 30_000));
    let keys = ["a", "RL#a", "a#perMin#1700000040", "perMin#1700000040#a", "60000ms#1700000040000", "", "#"];
    for key in keys {
        assert!(limiter.check(key, &ONE_A_MINUTE).await.unwrap().is_allowed(), "{key}");
        assert_eq!(minute.hit(key, NOW).await.unwrap().count(), 1, "{key}");
        assert_eq!(half.hit(key, NOW).await.unwrap().count(), 1, "{key}");
    }
    assert_eq!(items(&mock).len(), 3 * keys.len());
}

#[tokio::test(start_paused = true)]
async fn the_table_takes_the_longest_key_that_the_limiter_does() {
    let limiter = limiter(&mock());
    assert!(limiter.check(&"k".repeat(2_045), &ONE_A_MINUTE).await.unwrap().is_allowed());
    let error = limiter.check(&"k".repeat(2_046), &ONE_A_MINUTE).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::KeyTooLong);
}

#[tokio::test(start_paused = true)]
async fn a_flood_is_refused_under_exactly_the_throttles_with_a_key_range_reason() {
    let mock = mock();
    assert!(limiter(&mock).check("secret", &ONE_A_MINUTE).await.unwrap().is_allowed());
    let several = [Shortage::Provisioned, Shortage::KeyRange].map(|why| Reason::table(Access::Write, why));
    let lists: Vec<_> = Reason::all().map(|reason| vec![reason]).chain([vec![], several.to_vec()]).collect();
    for &exception in Exception::ALL {
        for reasons in &lists {
            mock.clear_rules();
            mock.add_rule(
                Rule::new(Fault::Throttle { exception, reasons: reasons.clone() }).access(Access::Write),
            );
            let answer = limiter(&mock).check("secret", &ONE_A_MINUTE).await;
            if reasons.iter().any(|reason| reason.shortage() == Shortage::KeyRange) {
                assert_eq!(answer.unwrap().refusal().unwrap().reset_at(), NOW + 5_000);
            } else {
                let (kind, maybe, cause) = parts(&answer.unwrap_err());
                assert!(
                    kind == ErrorKind::Throttled && !maybe && cause.contains(exception.name()),
                    "{cause}"
                );
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_read_throttled_without_reasons_marks_the_window_unreadable() {
    for &exception in Exception::ALL {
        let mock = mock();
        mock.add_rule(Rule::new(Fault::key_range_throttle(Access::Write)).access(Access::Write));
        mock.add_rule(Rule::new(Fault::Throttle { exception, reasons: vec![] }));
        let limiter = limiter(&mock);
        for _ in 0..2 {
            assert_eq!(limiter.check("a", &ONE_A_MINUTE).await.unwrap_err().kind(), ErrorKind::Throttled);
        }
        assert_eq!(mock.log().iter().filter(|exchange| exchange.access == Access::Read).count(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_lost_reply_counts_once_unless_the_sdk_retries() {
    let server_error = |status| Fault::ServerError { status, applied: true };
    for (fault, cause) in [
        (server_error(Status::Internal), "HTTP 500"),
        (server_error(Status::Unavailable), "HTTP 503"),
        (Fault::Dropped { applied: true }, "connection reset"),
        (Fault::Timeout { ms: 100, applied: true }, "timed out"),
    ] {
        let (mock, policy) = (mock(), Policy::new().with(PerMin, 9));
        mock.add_rule(Rule::new(fault.clone()).count(2));
        let errors = [
            limiter(&mock).check("secret", &policy).await.unwrap_err(),
            store(&mock, 1_000).hit("secret", NOW).await.unwrap_err(),
        ];
        for (kind, maybe, text) in errors.iter().map(parts) {
            assert!(kind == ErrorKind::Backend && maybe && text.contains(cause), "{text}");
        }
        mock.add_rule(Rule::new(fault).count(1));
        let retrying = builder(&mock).sdk_retries(true).build().unwrap();
        assert!(retrying.check("twice", &policy).await.unwrap().is_allowed());
        let expected = [
            "RL#secret 1000ms#1700000050000 1 1700000081",
            "RL#secret perMin#1700000040 1 1700000170",
            "RL#twice perMin#1700000040 2 1700000170",
        ];
        assert_eq!(items(&mock), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_missing_or_misshapen_table_counts_nothing_and_says_why() {
    let mock = mock();
    mock.create_table("misshapen", "id", None, None).unwrap();
    for (table, what, code) in [
        ("missing", "there is no such table", "ResourceNotFound"),
        ("misshapen", "the write was rejected", "Validation"),
    ] {
        let on_sdk = SdkTable::new(mock.client(), table);
        assert_eq!(format!("{on_sdk:?}"), format!("SdkTable {{ name: {table:?}, .. }}"));
        let limiter = DynamoDbLimiter::builder(table).build_on(on_sdk).unwrap();
        let error = limiter.check("secret", &ONE_A_MINUTE).await.unwrap_err();
        assert_eq!(error.to_string(), format!("DynamoDB table `{table}`: {what}"));
        assert_eq!(parts(&error), (ErrorKind::Backend, false, format!("HTTP 400, {code}Exception")));
    }
}

#[tokio::test(start_paused = true)]
async fn a_request_that_was_never_built_counts_nothing() {
    use aws_sdk_dynamodb::config::interceptors::BeforeSerializationInterceptorContextRef;
    use aws_sdk_dynamodb::config::{ConfigBag, Intercept};

    #[derive(Debug)]
    struct Veto;
    impl Intercept for Veto {
        fn name(&self) -> &'static str {
            "veto"
        }

        fn read_before_execution(
            &self,
            _: &BeforeSerializationInterceptorContextRef<'_>,
            _: &mut ConfigBag,
        ) -> Result<(), aws_sdk_dynamodb::error::BoxError> {
            Err("vetoed".into())
        }
    }
    let mock = mock();
    let client =
        aws_sdk_dynamodb::Client::from_conf(mock.client().config().to_builder().interceptor(Veto).build());
    let limiter = builder(&mock).client(client).build().unwrap();
    let (kind, maybe, cause) = parts(&limiter.check("secret", &ONE_A_MINUTE).await.unwrap_err());
    assert!(kind == ErrorKind::Backend && !maybe && cause.contains("vetoed"), "{cause}");
    assert_eq!(items(&mock), [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn a_malformed_count_is_an_error_on_success_on_a_failed_condition_and_on_a_read() {
    let numbers = ["-1", "-3", "0.5", "1.5"].map(|number| N(number.to_owned()));
    for count in numbers.into_iter().chain([S("secret".to_owned())]) {
        for fault in [None, Some(Fault::ConditionFails), Some(Fault::key_range_throttle(Access::Write))] {
            let mock = mock();
            let put = mock.client().put_item().table_name("limits").item("pk", S("RL#secret".to_owned()));
            put.item("sk", S("perMin#1700000040".to_owned()))
                .item("count", count.clone())
                .send()
                .await
                .unwrap();
            if let Some(fault) = fault {
                mock.add_rule(Rule::new(fault).access(Access::Write));
            }
            let error = limiter(&mock).check("secret", &ONE_A_MINUTE).await.unwrap_err();
            assert_eq!(parts(&error), (ErrorKind::Malformed, true, String::new()), "{count:?}");
        }
    }
}

/// Stops each request with an error that quotes its region and its body.
#[derive(Debug)]
struct Quoting;

#[derive(Debug)]
struct Quote(String, std::io::Error);

impl std::fmt::Display for Quote {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Quote {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(&self.1)
    }
}

impl Intercept for Quoting {
    fn name(&self) -> &'static str {
        "Quoting"
    }

    fn read_before_transmit(
        &self,
        context: &BeforeTransmitInterceptorContextRef<'_>,
        _: &RuntimeComponents,
        _: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        let region = context.request().headers().get("authorization").unwrap().split('/').nth(2).unwrap();
        let body = String::from_utf8_lossy(context.request().body().bytes().unwrap());
        Err(Quote(region.to_owned(), std::io::Error::other(body)).into())
    }
}

#[tokio::test(start_paused = true)]
async fn a_client_keeps_its_own_settings_but_for_the_region_and_cannot_leak_the_key() {
    let mock = mock();
    let client = Client::from_conf(mock.client_config().interceptor(Quoting).build());
    let limiter = builder(&mock).client(client).region("eu-north-1").build().unwrap();
    let (_, _, cause) = parts(&limiter.check("secret", &ONE_A_MINUTE).await.unwrap_err());
    assert!(cause.ends_with("eu-north-1"), "{cause}");
}

/// Dummy credentials that take so many seconds to come, or for `None` fail at once.
#[derive(Clone, Debug)]
struct Provider(Option<u64>, Arc<AtomicU32>);

impl ProvideCredentials for Provider {
    fn provide_credentials<'a>(&'a self) -> future::ProvideCredentials<'a>
    where
        Self: 'a,
    {
        self.1.fetch_add(1, Relaxed);
        future::ProvideCredentials::new(async {
            let seconds = self.0.ok_or_else(|| CredentialsError::not_loaded("there are none"))?;
            tokio::time::sleep(Duration::from_secs(seconds)).await;
            Ok(Credentials::new("dummy", "dummy", None, None, "test"))
        })
    }
}

/// A limiter whose credentials come from a [`Provider`], and how often that has been asked.
fn limiter_with_provider(mock: &DynamoDb, seconds: Option<u64>) -> (DynamoDbLimiter, Arc<AtomicU32>) {
    let provider = Provider(seconds, Arc::default());
    let config = mock
        .client_config()
        .credentials_provider(provider.clone())
        .identity_cache(IdentityCache::lazy().build());
    (builder(mock).client(Client::from_conf(config.build())).build().unwrap(), provider.1)
}

#[tokio::test(start_paused = true)]
async fn a_refresh_of_credentials_outlives_the_check_that_began_it_and_then_sends_nothing() {
    let mock = mock();
    let (limiter, asked) = limiter_with_provider(&mock, Some(5));
    for _ in 0..2 {
        let error = limiter.check("secret", &ONE_A_MINUTE).await.unwrap_err();
        assert_eq!(parts(&error), (ErrorKind::DeadlineExceeded, false, String::new()));
    }
    assert!(limiter.check("secret", &ONE_A_MINUTE).await.unwrap().is_allowed());
    tokio::time::sleep(Duration::from_secs(60)).await;
    assert_eq!((asked.load(Relaxed), mock.wire_log().len()), (1, 1));
}

#[tokio::test(start_paused = true)]
async fn a_refresh_outlives_a_dropped_check_too() {
    let mock = mock();
    let (limiter, asked) = limiter_with_provider(&mock, Some(3));
    tokio::time::timeout(Duration::from_millis(1), limiter.check("a", &ONE_A_MINUTE)).await.unwrap_err();
    tokio::time::sleep(Duration::from_secs(3)).await;
    assert!(limiter.check("a", &ONE_A_MINUTE).await.unwrap().is_allowed());
    assert_eq!((asked.load(Relaxed), mock.wire_log().len()), (1, 1));
}

#[tokio::test(start_paused = true)]
async fn checks_that_wait_for_a_hung_provider_leave_one_task_behind_them() {
    let (limiter, _) = limiter_with_provider(&mock(), Some(3_600));
    for _ in 0..100 {
        tokio::time::timeout(Duration::from_millis(1), limiter.check("a", &ONE_A_MINUTE)).await.unwrap_err();
    }
    assert_eq!(tokio::runtime::Handle::current().metrics().num_alive_tasks(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_check_without_credentials_has_counted_nothing() {
    let (limiter, _) = limiter_with_provider(&mock(), None);
    let (kind, may_have_counted, cause) = parts(&limiter.check("secret", &ONE_A_MINUTE).await.unwrap_err());
    assert_eq!((kind, may_have_counted), (ErrorKind::Backend, false));
    assert!(cause.contains("there are none"), "{cause}");
}
