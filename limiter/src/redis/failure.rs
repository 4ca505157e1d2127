//! Why a command got no answer, and whether it may have run.

use redis::{RedisError, ServerError};

use crate::{Error, ErrorKind};

/// Redis gives these in place of running a command. A bare `ERR` is not among them: it can also come
/// from a proxy that lost the reply.
const REFUSALS: &[&str] = &[
    "ASK",
    "BUSY",
    "CLUSTERDOWN",
    "LOADING",
    "MASTERDOWN",
    "MISCONF",
    "MOVED",
    "NOAUTH",
    "NOPERM",
    "NOREPLICAS",
    "NOSCRIPT",
    "OOM",
    "READONLY",
    "TRYAGAIN",
];

/// How the ACL's refusal of a script's command begins, up to Redis 7.0 and after it. It has no code of its own.
const DENIED: [&str; 2] = ["The user executing the script", "ACL failure in script"];

pub(super) enum Failure {
    Closed,
    Unreachable(RedisError),
    TimedOut { sent: bool },
    Broken(RedisError),
    Answered(ServerError),
    Unexpected,
}

impl Failure {
    pub(super) fn has_code(&self, code: &str) -> bool {
        matches!(self, Self::Answered(error) if code_of(error) == code)
    }

    pub(super) fn is_from_replica(&self) -> bool {
        self.has_code("READONLY") || self.has_code("MASTERDOWN")
    }

    /// The error of a hit. What Redis wrote is left out but for its code, as it can quote the key.
    pub(super) fn of_hit(self) -> Error {
        match self {
            Self::Answered(error) if is_not_a_count(&error) => {
                Error::not_counted(ErrorKind::Malformed, "the Redis key holds something that is not a count")
            }
            failure => failure.into_error(true),
        }
    }

    /// The error of a command that counts nothing.
    pub(super) fn of_upkeep(self) -> Error {
        self.into_error(false)
    }

    fn into_error(self, counts: bool) -> Error {
        let error = |may_have_run: bool, kind, message: &str| match counts && may_have_run {
            true => Error::maybe_counted(kind, message.to_owned()),
            false => Error::not_counted(kind, message.to_owned()),
        };
        match self {
            Self::Closed => error(false, ErrorKind::Closed, "the Redis store is closed"),
            Self::Unreachable(cause) => {
                error(false, ErrorKind::Backend, "could not connect to Redis").with_source(cause)
            }
            Self::TimedOut { sent } => {
                error(sent, ErrorKind::DeadlineExceeded, "Redis did not answer in time")
            }
            Self::Broken(cause) if cause.is_io_error() => {
                error(true, ErrorKind::Backend, "the connection to Redis broke").with_source(cause)
            }
            Self::Broken(_) | Self::Unexpected => {
                error(true, ErrorKind::Backend, "Redis gave a reply of an unexpected kind")
            }
            Self::Answered(answer) => {
                let code = code_of(&answer);
                let shown = if code.bytes().all(|byte| byte.is_ascii_uppercase()) { code } else { "ERR" };
                error(!REFUSALS.contains(&code), ErrorKind::Backend, &format!("Redis answered with {shown}"))
            }
        }
    }
}

/// Before version 7, Redis wraps the error of a script's command in an `ERR` of its own:
/// `ERR Error running script (call to f_…): @user_script:1: @user_script: 1: -READONLY You can't…`.
fn code_of(error: &ServerError) -> &str {
    let details = error.details().unwrap_or_default();
    let wrapped =
        details.strip_prefix("Error running script").and_then(|rest| rest.split_once("@user_script: 1: "));
    let inner = wrapped.map(|(_, inner)| inner);
    if DENIED.iter().any(|start| inner.unwrap_or(details).starts_with(start)) {
        return "NOPERM";
    }
    inner.and_then(|inner| inner.strip_prefix('-')?.split(' ').next()).unwrap_or(error.code())
}

fn is_not_a_count(error: &ServerError) -> bool {
    let details = error.details().unwrap_or_default();
    error.code() == "WRONGTYPE"
        || ["WRONGTYPE", "not an integer", "would overflow"].iter().any(|sign| details.contains(sign))
}
