//! Starting an adapter, and what it says of itself in its reply to `hello`.

use std::ffi::OsString;

use serde_json::{Map, Value};

use super::connection::start_up_timeout;
use super::lines::{Silence, line_too_long};
use super::process::Process;
use super::wire::{self, MOST_UNKNOWN_FIELDS, PROTOCOL, not_json, quote};
use crate::Ability;
use crate::info::{Driver, SubjectInfo};
use crate::run::Timeouts;
use crate::text::{excerpt, unknown, with_log};

const GREETING_FIELDS: [&str; 6] = ["protocol", "name", "can", "profile", "cleans_up", "error"];

pub(super) async fn greet(
    command: &[OsString],
    timeouts: &Timeouts,
) -> Result<(Process, SubjectInfo), String> {
    let program = command.first().map(|program| program.to_string_lossy()).unwrap_or_default();
    let mut process = Process::spawn(command).map_err(|error| {
        format!("cannot start `{}`: {error}; check the command after `--`", excerpt(&program, 200))
    })?;
    process.send(wire::hello());
    let timeout = start_up_timeout(timeouts);
    let silence = match process.line(|| timeout, timeouts).await.map(|line| read_greeting(&line, &program)) {
        Ok(Ok(info)) => {
            process.cleans_up = info.cleans_up;
            return Ok((process, info));
        }
        Ok(Err(problem)) => return Err(with_log(problem, &process.terminate(None).1)),
        Err(silence) => silence,
    };
    let (end, log) = process.terminate(Some(silence));
    let cause = match silence {
        _ if timeouts.is_stopped() => "it was interrupted before the adapter answered `hello`".into(),
        Silence::Ended => {
            format!("the adapter {end} before it answered `hello`; run the command by itself to see why")
        }
        Silence::TimedOut => format!(
            "the adapter did not answer `hello` within {timeout:?}; it must write one line for each request, \
             end it with a newline and flush it (if it is only slow to start, raise --timeout)"
        ),
        Silence::LineTooLong => line_too_long(),
    };
    Err(with_log(cause, &log))
}

pub(crate) fn read_greeting(line: &[u8], fallback_name: &str) -> Result<SubjectInfo, String> {
    let greeting: Map<String, Value> = serde_json::from_slice(line).map_err(|_| not_json("hello", line))?;
    let field = |name: &str| greeting.get(name).filter(|value| !value.is_null());
    if let Some(error) = field("error") {
        return Err(format!(
            "the adapter answered `hello` with the error {}",
            excerpt(&error.to_string(), 400)
        ));
    }
    match field("protocol").and_then(Value::as_f64) {
        Some(version) if version == f64::from(PROTOCOL) => {}
        Some(version) => {
            return Err(format!(
                "the adapter speaks protocol {version}, and this ratetwin speaks protocol {PROTOCOL}; \
                 upgrade ratetwin, or have the adapter answer with \"protocol\":{PROTOCOL}"
            ));
        }
        None => {
            return Err(format!(
                "the reply to `hello` must be like {{\"protocol\":1,\"name\":\"my-store\"}}, and it was {}; \
                 if that is a log line, write it to standard error",
                quote(line)
            ));
        }
    }

    let name = field("name").and_then(Value::as_str).filter(|name| !name.is_empty()).unwrap_or(fallback_name);
    let mut info = SubjectInfo::new(name.chars().take(200).collect::<String>(), Driver::Adapter);
    info.cleans_up = field("cleans_up") == Some(&Value::Bool(true));
    for name in greeting.keys().filter(|name| !GREETING_FIELDS.contains(&name.as_str())) {
        info.warnings.push(if SubjectInfo::fields().any(|known| known == name) {
            format!("`{name}` was ignored; it belongs inside `profile`")
        } else {
            unknown(name, "a field of the reply to `hello`", GREETING_FIELDS)
        });
    }
    if let Some(can) = field("can") {
        let names = can.as_array().ok_or("`can` must be a list of abilities, such as [\"peek\"]")?;
        for name in names {
            let name = name.as_str().map_or_else(|| name.to_string(), String::from);
            match Ability::ALL.iter().find(|ability| name == ability.name()) {
                Some(&ability) => info.offer(ability),
                None if name == "hit" => {}
                None => {
                    info.warnings.push(unknown(&name, "an ability", Ability::ALL.iter().map(|it| it.name())))
                }
            }
        }
    }
    if let Some(profile) = field("profile") {
        let fields =
            profile.as_object().ok_or("`profile` must be an object, such as {\"anchor\":\"first-hit\"}")?;
        info.declare(fields)?;
    }
    info.warnings.truncate(MOST_UNKNOWN_FIELDS);
    Ok(info)
}
