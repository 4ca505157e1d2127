//! Requests and replies of protocol version 1, as lines of JSON.

use std::collections::BTreeSet;
use std::fmt;
use std::io::Write;

use ratetwin_limiter::Window;
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use crate::info::SubjectInfo;
use crate::profile::Named as _;
use crate::reply::{Answer, Named, Outcome};
use crate::scenario::{Op, Scenario};
use crate::text::excerpt;
use crate::{Ability, Algorithm, Call};

pub(super) const PROTOCOL: u8 = 1;
const INFALLIBLE: &str = "a vector takes every write";
/// A reply whose field names are data would have no end of them.
pub(crate) const MOST_UNKNOWN_FIELDS: usize = 16;

pub(super) fn hello() -> Vec<u8> {
    let algorithms = serde_json::Value::from_iter(Algorithm::NAMES.iter().map(|&(name, _)| name));
    format!("{{\"op\":\"hello\",\"protocol\":{PROTOCOL},\"algorithms\":{algorithms}}}\n").into_bytes()
}

pub(super) fn open(
    scenario: &Scenario,
    info: &SubjectInfo,
    namespace: &str,
    now: u64,
    endpoint: Option<&str>,
) -> Vec<u8> {
    let (window_ms, limit, clients) = (scenario.window_ms, scenario.limit, scenario.clients());
    let endpoint = endpoint.map_or_else(String::new, |endpoint| format!(r#","endpoint":"{endpoint}""#));
    let offered = [
        (Ability::BucketSize, "bucket_size", scenario.bucket_size()),
        (Ability::Block, "block_ms", scenario.block_ms()),
    ];
    let offered = offered.into_iter().filter(|&(ability, ..)| info.can(ability));
    let more = String::from_iter(offered.map(|(_, name, value)| format!(r#","{name}":{value}"#)));
    let fields = format!(
        r#""namespace":"{namespace}","window_ms":{window_ms},"limit":{limit},"clients":{clients},"now":{now}"#
    );
    format!("{{\"op\":\"open\",{fields}{more}{endpoint}}}\n").into_bytes()
}

/// Writes one call, or several as a burst, which under `overlap` names the op of each.
pub(super) fn write_request(line: &mut Vec<u8>, calls: &[Call<'_>], names_ops: bool) {
    if let &[call] = calls {
        write!(line, r#"{{"op":"{}""#, call.op().name()).expect(INFALLIBLE);
        if call.op().takes_key() {
            line.push(b',');
            write_arguments(line, call);
        }
        return line.extend(b"}\n");
    }
    line.extend(br#"{"op":"burst","hits":["#);
    for (index, &call) in calls.iter().enumerate() {
        line.extend(if index == 0 { "{" } else { ",{" }.bytes());
        if names_ops {
            write!(line, r#""op":"{}","#, call.op().name()).expect(INFALLIBLE);
        }
        write_arguments(line, call);
        line.push(b'}');
    }
    line.extend(b"]}\n");
}

fn write_arguments(line: &mut Vec<u8>, call: Call<'_>) {
    line.extend(br#""key":"#);
    // Escapes keep a key whole through any line splitter and any locale's decoder.
    crate::scenario::write_ascii_string(line, call.key);
    write!(line, r#","now":{}"#, call.now).expect(INFALLIBLE);
    if call.client() > 0 || call.op() == Op::Hit {
        write!(line, r#","client":{}"#, call.client()).expect(INFALLIBLE);
    }
    if call.cost() > 1 {
        write!(line, r#","cost":{}"#, call.cost()).expect(INFALLIBLE);
    }
    if call.step.late_timers {
        line.extend(br#","late_timers":true"#);
    }
    if call.step.task_turns > 0 {
        write!(line, r#","task_turns":{}"#, call.step.task_turns).expect(INFALLIBLE);
    }
    if let Some(caps) = &call.step.policy {
        line.extend(br#","policy":"#);
        serde_json::to_writer(line, caps).expect(INFALLIBLE);
    }
}

macro_rules! fields {
    ($($field:ident)*) => {
        /// Fields stay raw, since any number is an answer, even one too large for a float.
        #[derive(Default)]
        struct Fields<'a> {
            $($field: Option<&'a RawValue>,)*
            unknown: Vec<String>,
        }

        pub(crate) const REPLY_FIELDS: &[&str] = &[$(stringify!($field),)*];

        #[derive(Deserialize)]
        #[serde(field_identifier)]
        #[allow(non_camel_case_types, reason = "they are the names on the wire")]
        enum Field { $($field,)* Unknown(String) }

        impl<'a> Visitor<'a> for Fields<'a> {
            type Value = Self;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("an object")
            }

            fn visit_map<A: MapAccess<'a>>(mut self, mut map: A) -> Result<Self, A::Error> {
                while let Some((field, value)) = map.next_entry::<Field, &RawValue>()? {
                    // For a count, `null` is a wrong answer. Elsewhere it is no answer.
                    let is_given = value.get() != "null" || matches!(field, Field::count | Field::size);
                    match field {
                        $(Field::$field => self.$field = is_given.then_some(value),)*
                        Field::Unknown(name) => self.unknown.push(name),
                    }
                }
                Ok(self)
            }
        }
    };
}

fields!(count size allowed remaining reset_at retry_after_ms window limit error applied replies);

impl<'a> Deserialize<'a> for Fields<'a> {
    fn deserialize<D: Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

pub(super) fn quote(line: &[u8]) -> String {
    let start = String::from_utf8_lossy(&line[..line.len().min(1_000)]);
    if start.trim().is_empty() { "an empty line".into() } else { format!("`{}`", excerpt(&start, 200)) }
}

pub(super) fn not_json(op: &str, line: &[u8]) -> String {
    format!(
        "the reply to `{op}` is not a JSON object: {}; standard output is for replies alone, one a line, \
         so write logs to standard error",
        quote(line)
    )
}

pub(super) fn surplus(line: &[u8]) -> String {
    format!(
        "the adapter wrote more lines than it had requests, and {} was left over; answer each request \
         with exactly one line, and write logs to standard error",
        quote(line)
    )
}

/// Tells a reply from whatever else a program may print as it exits.
pub(super) fn looks_like_reply(line: &[u8]) -> bool {
    let has_field = |Fields { count, size, allowed, remaining, error, replies, .. }| {
        [count, size, allowed, remaining, error, replies].iter().any(Option::is_some)
    };
    line.trim_ascii() == b"{}" || Fields::read("", line).is_ok_and(has_field)
}

impl<'a> Fields<'a> {
    fn read(op: &str, line: &'a [u8]) -> Result<Self, String> {
        serde_json::from_slice(line).map_err(|_| not_json(op, line))
    }

    fn failure(&self) -> Option<Outcome> {
        let error = self.error?.get();
        let message = serde_json::from_str::<String>(error).unwrap_or_else(|_| error.into());
        let may_have_applied = self.applied.is_none_or(|applied| applied.get() != "false");
        Some(Outcome::Failed { message: message.chars().take(2_000).collect(), may_have_applied })
    }

    fn answer(&self, op: Option<Op>) -> Result<Answer, String> {
        let number = |name: &str, raw: Option<&RawValue>| match raw.map(RawValue::get) {
            None => Ok(None),
            Some("null") => Ok(Some(f64::NAN.into())),
            Some(text) => text
                .parse()
                .map(|number: f64| Some(number.into()))
                .map_err(|_| format!("`{name}` must be a number")),
        };
        let allowed = || {
            self.allowed
                .map(|raw| raw.get().parse().map_err(|_| "`allowed` must be true or false"))
                .transpose()
        };
        let require = |answer: Answer, present: bool, what: &str| {
            if present { Ok(answer) } else { Err(format!("it must show {what}")) }
        };
        let nothing = Answer::default();
        match op {
            Some(Op::Hit) => {
                let answer = Answer {
                    count: number("count", self.count)?,
                    allowed: allowed()?,
                    remaining: number("remaining", self.remaining)?,
                    reset_at: number("reset_at", self.reset_at)?,
                    retry_after_ms: number("retry_after_ms", self.retry_after_ms)?,
                    refusal: None,
                };
                require(answer, answer.shows_count(), "at least one of `count`, `allowed` and `remaining`")
            }
            Some(Op::Check) if allowed()? == Some(false) => {
                let name =
                    self.window.map(|raw| serde_json::from_str::<String>(raw.get()).unwrap_or_default());
                let limit = number("limit", self.limit)?;
                let refusal =
                    name.map(|name| Named { window: Window::from_name(&name), limit, reset_in_ms: None });
                Ok(Answer {
                    allowed: Some(false),
                    reset_at: number("reset_at", self.reset_at)?,
                    retry_after_ms: number("retry_after_ms", self.retry_after_ms)?,
                    refusal,
                    ..nothing
                })
            }
            Some(Op::Check) => {
                require(Answer { allowed: allowed()?, ..nothing }, self.allowed.is_some(), "`allowed`")
            }
            Some(Op::Peek) => require(
                Answer { count: number("count", self.count)?, ..nothing },
                self.count.is_some(),
                "`count`",
            ),
            Some(Op::Size) => require(
                Answer { count: number("size", self.size)?, ..nothing },
                self.size.is_some(),
                "`size`",
            ),
            Some(Op::Refund | Op::Forget | Op::Reset) | None => Ok(nothing),
        }
    }
}

/// Reads the reply to a call, or with no `op` to `open`. An error is a breach of the protocol.
pub(crate) fn read_reply(
    op: Option<Op>,
    line: &[u8],
    unknown: &mut BTreeSet<String>,
) -> Result<Outcome, String> {
    let name = op.map_or("open", Op::name);
    let mut fields = Fields::read(name, line)?;
    unknown.extend(fields.unknown.drain(..).take(MOST_UNKNOWN_FIELDS.saturating_sub(unknown.len())));
    fields.failure().map_or_else(|| fields.answer(op).map(Outcome::Answered), Ok).map_err(|cause| {
        format!("the reply to `{name}` was {}, but {cause}; answer each request with one line, and log to standard error", quote(line))
    })
}

pub(crate) fn read_burst(
    ops: &[Op],
    line: &[u8],
    unknown: &mut BTreeSet<String>,
) -> Result<Vec<Outcome>, String> {
    let (fields, hits) = (Fields::read("burst", line)?, ops.len());
    if let Some(failure) = fields.failure() {
        return Ok(vec![failure; hits]);
    }
    let replies =
        fields.replies.and_then(|replies| serde_json::from_str::<Vec<&RawValue>>(replies.get()).ok());
    let replies = replies.filter(|replies| replies.len() == hits).ok_or_else(|| {
        format!(
            "the reply to a `burst` of {hits} hits must list {hits} `replies`, and it was {}",
            quote(line)
        )
    })?;
    replies
        .iter()
        .zip(ops)
        .map(|(reply, &op)| read_reply(Some(op), reply.get().as_bytes(), unknown))
        .collect()
}
