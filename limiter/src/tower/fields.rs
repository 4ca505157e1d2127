//! The `RateLimit` and `RateLimit-Policy` fields, as in draft 10 of the IETF's "RateLimit header fields for HTTP".

use std::time::Duration;

use http::{HeaderMap, HeaderName, HeaderValue};

use super::scratch::with_text;
use crate::{Policy, Window};

const RATE_LIMIT: HeaderName = HeaderName::from_static("ratelimit");
const RATE_LIMIT_POLICY: HeaderName = HeaderName::from_static("ratelimit-policy");
/// The largest integer that a structured field can hold (RFC 9651).
const LARGEST: u64 = 999_999_999_999_999;

/// What a key has left.
#[derive(Clone, Copy)]
pub(super) struct Left {
    /// `None` for a store's one window.
    pub(super) window: Option<Window>,
    pub(super) remaining: u64,
    /// Until there is more. Rounded up, or a client that waits so long would be refused again.
    pub(super) seconds: u64,
}

impl Left {
    #[inline]
    pub(super) fn new(window: Option<Window>, remaining: u64, reset_after: Duration) -> Self {
        let seconds = reset_after.as_secs().saturating_add((reset_after.subsec_nanos() > 0).into());
        Self { window, remaining, seconds: seconds.min(LARGEST) }
    }
}

/// A route's limits, as its responses name them.
#[derive(Clone, Debug)]
pub(super) struct Limits {
    /// Holds only what is safe in a quoted string, and neither `:` nor `@`.
    pub(super) name: String,
    has_several: bool,
    policy: HeaderValue,
}

impl Limits {
    pub(super) fn of_policy(name: &str, policy: &Policy) -> Self {
        let caps: Vec<_> =
            policy.caps().map(|(window, cap)| (Some(window), cap, Some(window.length_ms()))).collect();
        Self::new(name, &caps)
    }

    pub(super) fn of_store(name: &str, limit: u64, window_ms: Option<u64>) -> Self {
        Self::new(name, &[(None, limit, window_ms)])
    }

    fn new(name: &str, caps: &[(Option<Window>, u64, Option<u64>)]) -> Self {
        let escape = |byte: u8| match byte.is_ascii_alphanumeric() || b"-._/".contains(&byte) {
            true => char::from(byte).to_string(),
            false => format!("%{byte:02X}"),
        };
        let name = name.bytes().map(escape).collect();
        let limits = Self { name, has_several: caps.len() > 1, policy: HeaderValue::from_static("") };
        let item = |&(window, cap, length_ms): &(_, u64, Option<u64>)| {
            let mut item = String::new();
            limits.write_name(&mut item, window);
            write_parameter(&mut item, ";q=", cap);
            // The field has no fractions of a second, and may leave the window out.
            if let Some(length_ms) = length_ms.filter(|ms| ms % 1_000 == 0) {
                write_parameter(&mut item, ";w=", length_ms / 1_000);
            }
            item
        };
        Self { policy: value(&caps.iter().map(item).collect::<Vec<_>>().join(", ")), ..limits }
    }

    /// Both fields are lists, so the items of another layer stay beside these.
    pub(super) fn append_to(&self, headers: &mut HeaderMap, left: Left) {
        headers.append(RATE_LIMIT_POLICY, self.policy.clone());
        with_text(|text| {
            self.write_name(text, left.window);
            write_parameter(text, ";r=", left.remaining);
            write_parameter(text, ";t=", left.seconds);
            headers.append(RATE_LIMIT, value(text));
        });
    }

    #[inline]
    fn write_name(&self, text: &mut String, window: Option<Window>) {
        text.push('"');
        text.push_str(&self.name);
        if let Some(window) = window.filter(|_| self.has_several) {
            text.extend(["/", window.name()]);
        }
        text.push('"');
    }
}

#[inline]
fn write_parameter(text: &mut String, start: &str, number: u64) {
    text.push_str(start);
    text.push_str(itoa::Buffer::new().format(number.min(LARGEST)));
}

#[inline]
fn value(text: &str) -> HeaderValue {
    HeaderValue::from_str(text).expect("a name is escaped, and the rest is fixed text and digits")
}
