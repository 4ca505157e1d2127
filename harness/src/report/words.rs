//! A subject's answers in a few words.

use crate::number::Number;
use crate::reply::{Answer, Outcome};
use crate::scenario::Op;
use crate::text::excerpt;

pub(super) fn number(value: f64) -> String {
    match value {
        _ if value.is_nan() => "null".into(),
        _ if value.abs() >= 1e21 => format!("{value:e}"),
        _ => value.to_string(),
    }
}

/// How a call ended, in the terms that the twin's possible answers use.
pub(super) fn said(op: Op, outcome: &Outcome) -> String {
    let message = message(outcome).map(|message| format!(": {}", excerpt(message, 80)));
    gist(op, outcome) + &message.unwrap_or_default()
}

/// What [`said`] gives, without the text of an error or a crash.
pub(super) fn gist(op: Op, outcome: &Outcome) -> String {
    match outcome {
        Outcome::Answered(answer) => answered(op, answer),
        Outcome::Failed { may_have_applied: true, .. } => "error, may have counted".into(),
        Outcome::Failed { .. } => "error, not counted".into(),
        Outcome::Crashed(_) => "crash".into(),
        Outcome::Hung => "no answer".into(),
        Outcome::Cancelled => "cancelled".into(),
    }
}

pub(super) fn message(outcome: &Outcome) -> Option<&str> {
    match outcome {
        Outcome::Failed { message, .. } | Outcome::Crashed(message) => Some(message),
        _ => None,
    }
}

fn answered(op: Op, answer: &Answer) -> String {
    let verdict = answer.allowed.map(|allowed| if allowed { "allowed" } else { "refused" }.to_owned());
    let wait = answer.wait_ms().map(|ms| format!("wait {} ms", number(ms)));
    let (parts, separator) = match op {
        Op::Refund | Op::Forget | Op::Reset => return "ok".into(),
        Op::Size => return format!("size {}", number(answer.count.map_or(f64::NAN, Number::get))),
        Op::Check => {
            let window = answer.refusal.map(|named| {
                let cap = named.limit.map(|limit| format!("={}", number(limit.get()))).unwrap_or_default();
                format!("by {}{cap}", named.window.map_or("an unknown window", |window| window.name()))
            });
            let until = answer
                .reset_at
                .filter(|_| answer.allowed == Some(false))
                .map(|reset_at| format!("until {}", number(reset_at.get())));
            ([verdict, window, until, wait.map(|wait| format!("({wait})")), None], " ")
        }
        Op::Hit | Op::Peek => {
            let count = answer.count.map(|count| format!("count {}", number(count.get())));
            let remaining = answer.remaining.map(|remaining| format!("{} left", number(remaining.get())));
            (
                [
                    verdict,
                    count,
                    remaining,
                    answer.reset_at.map(|reset_at| format!("reset {}", number(reset_at.get()))),
                    wait,
                ],
                ", ",
            )
        }
    };
    let words = parts.into_iter().flatten().collect::<Vec<_>>().join(separator);
    if words.is_empty() { "nothing".into() } else { words }
}
