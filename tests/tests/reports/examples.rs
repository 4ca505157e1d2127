//! Small broken subjects, each with the report on the scenario that catches it.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};

use aws_sdk_dynamodb::Client;
use aws_sdk_dynamodb::types::AttributeValue::{N, S};
use ratetwin::{
    Anchor, Blocking, Call, Campaign, Profile, Saved, Setup, Subject, SubjectBuilder, SubjectReport,
};
use ratetwin_limiter::AsyncLimiter;
use ratetwin_limiter::dynamodb::DynamoDbLimiter;

pub(crate) const HOSTILE_NAME: &str = "<b>store</b>\u{1b}]0;title\u{7}\u{ffff}";

/// Counts by key and window.
type Counts = HashMap<(String, u64), u64>;

pub(crate) fn scenario(name: &str) -> Vec<Saved> {
    Saved::load(format!("tests/reports/scenarios/{name}.json")).unwrap()
}

fn replay(name: &str, subject: impl Into<Subject>) -> SubjectReport {
    Campaign::new().seed(7).replay(subject.into().built_in(), &scenario(name))
}

/// A store that is right unless `place` puts a call with the wrong key or in the wrong window.
fn store(
    name: &str,
    place: fn(&mut Counts, &str, u64) -> (String, u64),
) -> SubjectBuilder<Blocking<(u64, Counts)>> {
    Subject::new(name, |setup| (setup.window_ms(), Counts::new())).hit(move |(window_ms, counts), call| {
        let (key, time) = place(counts, call.key(), call.now());
        *counts.entry((key, time / *window_ms)).and_modify(|count| *count += 1).or_insert(1)
    })
}

pub(crate) fn correct() -> Subject {
    store("correct", |_, key, now| (key.into(), now)).into()
}

pub(crate) fn late() -> Subject {
    store("late", |_, key, now| (key.into(), now.saturating_sub(1))).into()
}

pub(crate) fn boundary() -> SubjectReport {
    replay("boundary", late())
}

pub(crate) fn first_hit() -> SubjectReport {
    let endless = store("endless", |_, key, _| (key.into(), 0));
    replay("first-hit", endless.profile(Profile::new().anchor(Anchor::FirstHit)))
}

/// A bucket that drops the part of a token that it had earned whenever it gains a whole one.
pub(crate) fn bucket() -> SubjectReport {
    let lossy = Subject::new("lossy", |setup| (setup.window_ms(), setup.bucket_size(), 0)).hit(
        |(window_ms, tokens, since), call| {
            let earned = (call.now() - *since) * call.limit() / *window_ms;
            (*tokens, *since) = (*tokens + earned, if earned > 0 { call.now() } else { *since });
            tokens.checked_sub(1).map(|left| *tokens = left).is_some()
        },
    );
    replay("bucket", lossy.bucket_size().profile(Profile::new().algorithm(ratetwin::Algorithm::TokenBucket)))
}

pub(crate) fn flood() -> SubjectReport {
    let forgetful = store("forgetful", |counts, key, now| {
        if counts.len() > 5_000 {
            counts.clear();
        }
        (key.into(), now)
    });
    replay("flood", forgetful)
}

pub(crate) fn long_keys() -> SubjectReport {
    replay("long-keys", store("truncating", |_, key, now| (key.chars().take(255).collect(), now)))
}

pub(crate) fn look_alike_keys() -> SubjectReport {
    replay("look-alike-keys", store("tidy", |_, key, now| (key.replace('\u{200b}', ""), now)))
}

pub(crate) fn panic() -> SubjectReport {
    let fragile = store(HOSTILE_NAME, |_, key, now| {
        assert!(!key.contains('\0'), "bad key <{key}>");
        (key.into(), now)
    });
    replay("hostile-text", fragile)
}

pub(crate) fn flaky() -> SubjectReport {
    let has_run = AtomicBool::new(false);
    replay("one-hit", Subject::new("moody", |_| ()).hit(move |(), _| has_run.swap(true, Ordering::Relaxed)))
}

fn table(setup: &Setup, range_key: Option<&str>) -> Client {
    if setup.client() == 0 {
        setup.dynamodb().create_table("limits", "pk", range_key, Some("expiresAt")).unwrap();
    }
    setup.dynamodb_client()
}

/// Reads a count and then writes it back one higher, to expire `life_s` after its minute began.
async fn read_then_write(
    client: &Client,
    call: Call<'_>,
    life_s: u64,
) -> Result<u64, aws_sdk_dynamodb::Error> {
    let start_s = call.now() / 60_000 * 60;
    let key = S(format!("{}#{start_s}", call.key()));
    let read =
        client.get_item().table_name("limits").key("pk", key.clone()).consistent_read(true).send().await?;
    let count = read.item.map_or(0, |item| item["count"].as_n().unwrap().parse().unwrap()) + 1;
    let write = client.put_item().table_name("limits").item("pk", key).item("count", N(format!("{count}")));
    write.item("expiresAt", N((start_s + life_s).to_string())).send().await?;
    Ok(count)
}

fn on_table(name: &str, life_s: u64) -> Subject {
    let without_retries = |client: Client| {
        let once = aws_sdk_dynamodb::config::retry::RetryConfig::disabled();
        Client::from_conf(client.config().to_builder().retry_config(once).build())
    };
    Subject::new_async(name, async move |setup| without_retries(table(setup, None)))
        .hit(async move |client, call| read_then_write(client, call, life_s).await.map_err(|_| "no reply"))
        .clients()
        .on_dynamodb()
        .profile(Profile::new().late_ms(5_000))
        .into()
}

pub(crate) fn race() -> SubjectReport {
    replay("race", on_table("read-then-write", 120))
}

pub(crate) fn late_write() -> SubjectReport {
    replay("late-write", on_table("read-then-write", 120))
}

pub(crate) fn expiry() -> SubjectReport {
    replay("one-hit", on_table("short-lived", 30))
}

pub(crate) fn lost_reply() -> SubjectReport {
    let open = async |setup: &Setup| {
        let builder = DynamoDbLimiter::builder("limits").client(table(setup, Some("sk")));
        builder.clock(setup.clock()).sdk_retries(true).build().unwrap()
    };
    let retrying = Subject::new_async("retrying", open)
        .check(async |limiter, call| limiter.check(call.key(), &call.policy()).await)
        .clients()
        .on_dynamodb();
    replay("lost-reply", retrying)
}

/// One scenario fits, and one is for a limiter.
pub(crate) fn pass() -> SubjectReport {
    Campaign::new().seed(7).replay(correct(), &[scenario("boundary"), scenario("lost-reply")].concat())
}

pub(crate) fn inconclusive() -> SubjectReport {
    replay("lost-reply", correct())
}

type Example = fn() -> SubjectReport;

pub(crate) const ALL: &[(&str, Example)] = &[
    ("boundary", boundary),
    ("first_hit", first_hit),
    ("bucket", bucket),
    ("flood", flood),
    ("long_keys", long_keys),
    ("look_alike_keys", look_alike_keys),
    ("panic", panic),
    ("flaky", flaky),
    ("race", race),
    ("late_write", late_write),
    ("expiry", expiry),
    ("lost_reply", lost_reply),
    ("pass", pass),
    ("inconclusive", inconclusive),
];
