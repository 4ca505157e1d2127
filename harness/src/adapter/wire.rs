//! Requests and replies of protocol version 1, as lines of JSON.

use std::io::Write;

use ratetwin_limiter::Window;
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use crate::Call;
use crate::reply::{Answer, Named, Outcome};
use crate::scenario::{Op, Scenario};
use crate::text::excerpt;

pub(super) const PROTOCOL: u8 = 1;
const INFALLIBLE: &str = "a vector takes every write";

pub(super) fn hello() -> Vec<u8> {
    format!("{{\"op\":\"hello\",\"protocol\":{PROTOCOL}}}\n").into_bytes()
}

pub(super) fn open(scenario: &Scenario, namespace: &str, now: u64, endpoint: Option<&str>) -> Vec<u8> {
    let (window_ms, limit, clients) = (scenario.window_ms, scenario.limit, scenario.clients());
    let endpoint = endpoint.map_or_else(String::new, |endpoint| format!(r#","endpoint":"{endpoint}""#));
    let fields = format!(
        r#""namespace":"{namespace}","window_ms":{window_ms},"limit":{limit},"clients":{clients},"now":{now}"#
    );
    format!("{{\"op\":\"open\",{fields}{endpoint}}}\n").into_bytes()
}

/// Writes one call, or several as a burst.
pub(super) fn write_request(line: &mut Vec<u8>, calls: &[Call<'_>]) {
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
    if let Some(caps) = &call.step.policy {
        line.extend(br#","policy":"#);
        serde_json::to_writer(line, caps).expect(INFALLIBLE);
    }
}

/// Fields stay raw, since any number is an answer, even one too large for a float.
#[derive(Deserialize)]
struct Fields<'a> {
    #[serde(borrow, default, deserialize_with = "null_included")]
    count: Option<&'a RawValue>,
    #[serde(borrow, default, deserialize_with = "null_included")]
    size: Option<&'a RawValue>,
    allowed: Option<&'a RawValue>,
    remaining: Option<&'a RawValue>,
    reset_at: Option<&'a RawValue>,
    window: Option<&'a RawValue>,
    limit: Option<&'a RawValue>,
    error: Option<&'a RawValue>,
    applied: Option<&'a RawValue>,
    replies: Option<&'a RawValue>,
}

fn null_included<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<&'de RawValue>, D::Error> {
    Deserialize::deserialize(deserializer).map(Some)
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
        // Serde would take a list for the fields in order.
        let is_object = line.trim_ascii_start().starts_with(b"{");
        serde_json::from_slice(line).ok().filter(|_| is_object).ok_or_else(|| not_json(op, line))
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
                    refusal: None,
                };
                require(answer, answer.shows_count(), "at least one of `count`, `allowed` and `remaining`")
            }
            Some(Op::Check) if allowed()? == Some(false) => {
                let name =
                    self.window.map(|raw| serde_json::from_str::<String>(raw.get()).unwrap_or_default());
                let limit = number("limit", self.limit)?;
                let refusal =
                    name.map(|name| Named { window: Window::from_name(&name), limit, retry_after_ms: None });
                Ok(Answer {
                    allowed: Some(false),
                    reset_at: number("reset_at", self.reset_at)?,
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
pub(crate) fn read_reply(op: Option<Op>, line: &[u8]) -> Result<Outcome, String> {
    let name = op.map_or("open", Op::name);
    let fields = Fields::read(name, line)?;
    fields.failure().map_or_else(|| fields.answer(op).map(Outcome::Answered), Ok).map_err(|cause| {
        format!("the reply to `{name}` was {}, but {cause}; answer each request with one line, and log to standard error", quote(line))
    })
}

pub(crate) fn read_burst(hits: usize, line: &[u8]) -> Result<Vec<Outcome>, String> {
    let fields = Fields::read("burst", line)?;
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
    replies.iter().map(|reply| read_reply(Some(Op::Hit), reply.get().as_bytes())).collect()
}
