//! A subject's answers in a few words.

use crate::reply::{Answer, Outcome};
use crate::scenario::Op;
use crate::text::excerpt;

pub(crate) fn number(value: f64) -> String {
    match value {
        _ if value.is_nan() => "null".into(),
        _ if value.abs() >= 1e21 => format!("{value:e}"),
        _ => value.to_string(),
    }
}

/// How a call ended, in the terms that the twin's possible answers use.
pub(crate) fn said(op: Op, outcome: &Outcome) -> String {
    match outcome {
        Outcome::Answered(answer) => answered(op, answer),
        Outcome::Failed { message, may_have_applied: true } => {
            format!("error, may have counted: {}", excerpt(message, 80))
        }
        Outcome::Failed { message, .. } => format!("error, not counted: {}", excerpt(message, 80)),
        Outcome::Crashed(message) => format!("crash: {}", excerpt(message, 80)),
        Outcome::Hung => "no answer".into(),
        Outcome::Cancelled => "cancelled".into(),
    }
}

fn answered(op: Op, answer: &Answer) -> String {
    let verdict = answer.allowed.map(|allowed| if allowed { "allowed" } else { "refused" }.to_owned());
    let (parts, separator) = match op {
        Op::Refund | Op::Forget | Op::Reset => return "ok".into(),
        Op::Size => return format!("size {}", number(answer.count.unwrap_or(f64::NAN))),
        Op::Check => {
            let window = answer.refusal.map(|named| {
                format!("by {}", named.window.map_or("an unknown window", |window| window.name()))
            });
            let until = answer
                .reset_at
                .filter(|_| answer.allowed == Some(false))
                .map(|reset_at| format!("until {}", number(reset_at)));
            ([verdict, window, answer.refusal.and_then(|named| named.limit).map(number), until], " ")
        }
        Op::Hit | Op::Peek => {
            let count = answer.count.map(|count| format!("count {}", number(count)));
            let remaining = answer.remaining.map(|remaining| format!("{} left", number(remaining)));
            (
                [
                    verdict,
                    count,
                    remaining,
                    answer.reset_at.map(|reset_at| format!("reset {}", number(reset_at))),
                ],
                ", ",
            )
        }
    };
    let words = parts.into_iter().flatten().collect::<Vec<_>>().join(separator);
    if words.is_empty() { "nothing".into() } else { words }
}
