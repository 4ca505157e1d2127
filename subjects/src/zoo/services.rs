//! HTTP services whose middleware is set up wrongly. Each is checked from its URL, under the default `any`.

use std::time::{Duration, SystemTime};

use ratetwin::Algorithm::{FixedWindow, TokenBucket};
use ratetwin::Rule::{
    Agreement, HonestRemaining, HonestWait, NoFalseRefusal, NoOverAdmission, NoUnprovokedError,
};

use super::service_parts::{Asked, Decided, Entry, LIMIT, Parts, SERVICE, WINDOW_MS, header, in_window};
use super::{broken, sound};
use crate::BuiltIn;

fn x_fields(limit: u64, remaining: i64) -> Vec<(&'static str, String)> {
    vec![("X-RateLimit-Limit", limit.to_string()), ("X-RateLimit-Remaining", remaining.to_string())]
}

fn date(seconds: u64) -> String {
    httpdate::fmt_http_date(SystemTime::UNIX_EPOCH + Duration::from_secs(seconds))
}

/// GCRA, whose entry is the time at which the bucket is full again.
fn in_bucket(entry: &mut Entry, now: u64) -> Decided {
    let token_ms = WINDOW_MS / LIMIT;
    let full_at = entry.0.max(now) + token_ms;
    let wait_ms = (full_at - now).saturating_sub(WINDOW_MS);
    entry.0 = if wait_ms == 0 { full_at } else { entry.0 };
    let remaining = ((WINDOW_MS - (entry.0 - now)) / token_ms) as i64;
    Decided { is_allowed: wait_ms == 0, remaining, wait_ms, now }
}

pub(super) const ALL: &[BuiltIn] = &[
    sound(
        "correct:service-window",
        "a service with a fixed window for each address, and `X-RateLimit` fields",
    )
    .by(|name| Parts { fields: |it| x_fields(LIMIT, it.remaining.max(0)), ..SERVICE }.subject(name))
    .known_as(FixedWindow),
    sound(
        "correct:service-bucket",
        "a service with a bucket for each API key, the draft's fields, and waits as dates",
    )
    .by(|name| {
        let parts = Parts {
            key_kind: "header:X-Api-Key",
            key: |asked| header(asked, "x-api-key"),
            decide: in_bucket,
            retry_after: |it| Some(date((it.now + it.wait_ms).div_ceil(1_000))),
            fields: |it| {
                let policy = format!("\"api\";q={LIMIT};w={}", WINDOW_MS / 1_000);
                vec![("RateLimit-Policy", policy), ("RateLimit", format!("\"api\";r={}", it.remaining))]
            },
            ..SERVICE
        };
        parts.subject(name)
    })
    .known_as(TokenBucket),
    broken("zoo:service-wait-in-ms", HonestWait, 3, "`Retry-After` is in milliseconds")
        .by(|name| Parts { retry_after: |it| Some(it.wait_ms.to_string()), ..SERVICE }.subject(name)),
    broken(
        "zoo:service-wait-is-unix-time",
        HonestWait,
        3,
        "`Retry-After` is the Unix time at which the window ends",
    )
    .by(|name| {
        Parts { retry_after: |it| Some((it.now + it.wait_ms).div_ceil(1_000).to_string()), ..SERVICE }
            .subject(name)
    }),
    broken("zoo:service-wait-rounded-down", HonestWait, 4, "`Retry-After` is rounded down").by(|name| {
        Parts { retry_after: |it| Some((it.wait_ms / 1_000).to_string()), ..SERVICE }.subject(name)
    }),
    broken(
        "zoo:service-date-rounded-down",
        HonestWait,
        4,
        "`Retry-After` is a date, which drops the part of a second",
    )
    .by(|name| {
        Parts { retry_after: |it| Some(date((it.now + it.wait_ms) / 1_000)), ..SERVICE }.subject(name)
    }),
    broken(
        "zoo:service-wait-has-fraction",
        HonestWait,
        3,
        "`Retry-After` has decimals, which HTTP does not allow",
    )
    .by(|name| {
        Parts { retry_after: |it| Some(format!("{:.3}", it.wait_ms as f64 / 1e3)), ..SERVICE }.subject(name)
    }),
    broken(
        "zoo:service-remaining-too-high",
        HonestRemaining,
        3,
        "what remains is worked out before the request is counted",
    )
    .by(|name| Parts { fields: |it| x_fields(LIMIT, (it.remaining + 1).max(0)), ..SERVICE }.subject(name)),
    broken("zoo:service-remaining-negative", HonestRemaining, 3, "what remains goes below zero")
        .by(|name| Parts { fields: |it| x_fields(LIMIT, it.remaining), ..SERVICE }.subject(name)),
    broken("zoo:service-stale-limit-field", Agreement, 1, "its fields give another limit than it enforces")
        .by(|name| Parts { fields: |it| x_fields(100, it.remaining.max(0)), ..SERVICE }.subject(name)),
    broken("zoo:service-key-has-port", NoOverAdmission, 3, "the caller's source port is part of its key")
        .by(|name| Parts { key: |asked| Some(asked.peer.to_string()), ..SERVICE }.subject(name)),
    broken(
        "zoo:service-counts-connections",
        NoOverAdmission,
        3,
        "only a connection's first request is limited",
    )
    .by(|name| {
        Parts { key: |asked| asked.is_first_on_connection.then(|| asked.peer.ip().to_string()), ..SERVICE }
            .subject(name)
    }),
    broken(
        "zoo:service-keys-by-proxy",
        NoFalseRefusal,
        3,
        "it ignores `X-Forwarded-For`, so all callers share the proxy's count",
    )
    .by(|name| Parts { key_kind: "forwarded-for", ..SERVICE }.subject(name)),
    broken(
        "zoo:service-key-prefix",
        NoFalseRefusal,
        3,
        "only the first 16 bytes of an API key name its count",
    )
    .by(|name| {
        let key = |asked: &Asked<'_>| Some(header(asked, "x-api-key")?.chars().take(16).collect());
        Parts { key_kind: "header:X-Api-Key", key, ..SERVICE }.subject(name)
    }),
    broken("zoo:service-one-too-many", NoOverAdmission, 3, "it allows one request more than its limit").by(
        |name| {
            Parts { decide: |entry, now| in_window(entry, now, LIMIT + 1, WINDOW_MS), ..SERVICE }
                .subject(name)
        },
    ),
    broken("zoo:service-one-too-few", NoFalseRefusal, 2, "it refuses the request that reaches its limit").by(
        |name| {
            Parts { decide: |entry, now| in_window(entry, now, LIMIT - 1, WINDOW_MS), ..SERVICE }
                .subject(name)
        },
    ),
    broken(
        "zoo:service-window-in-seconds",
        NoOverAdmission,
        5,
        "its window is given in seconds and read as milliseconds",
    )
    .by(|name| {
        Parts {
            decide: |entry, now| in_window(entry, now, LIMIT, WINDOW_MS / 1_000),
            retry_after: |_| None,
            ..SERVICE
        }
        .subject(name)
    }),
    broken("zoo:service-never-resets", NoFalseRefusal, 3, "a key's count never ends").by(|name| {
        let decide = |entry: &mut Entry, now| in_window(entry, now, LIMIT, 1 << 50);
        Parts { decide, retry_after: |_| None, ..SERVICE }.subject(name)
    }),
    broken(
        "zoo:service-table-emptied",
        NoOverAdmission,
        103,
        "its table is emptied when it holds 100 live keys",
    )
    .by(|name| Parts { most_keys: 100, ..SERVICE }.subject(name)),
    broken("zoo:service-refuses-with-500", NoUnprovokedError, 3, "the limiter's exception is not handled")
        .by(|name| Parts { refusal_status: 500, ..SERVICE }.subject(name)),
];
