//! A service as the `ratetwin` command names it.

use super::secrets::{Secrets, is_secret_body, is_secret_header};
use super::{DEFAULT_REFUSAL, Launch, Service};
use crate::text::{shell_word, span};

/// Words for a shell. Each secret is a variable, and the shell refuses the command until that is set.
pub(super) fn arguments(service: &Service, secrets: &Secrets) -> Option<Vec<String>> {
    let variable = |name: &str| {
        let name = name.trim().to_ascii_uppercase().replace(|it: char| !it.is_ascii_alphanumeric(), "_");
        format!("\"${{RATETWIN_{name}:?}}\"")
    };
    let word = |text: &str, name: &str| if secrets.are_in(text) { variable(name) } else { shell_word(text) };
    let time = |time: std::time::Duration| span(time.as_millis() as u64).replace([' ', ','], "");
    let list = |statuses: &[u16]| Vec::from_iter(statuses.iter().map(u16::to_string)).join(",");
    let options = [
        ("--url", Some(word(&service.url, "url"))),
        ("--limit", Some(service.limit.to_string())),
        ("--window", Some(time(service.window))),
        ("--bucket-size", service.bucket_size.map(|size| size.to_string())),
        ("--block", service.block.map(time)),
        ("--key", service.key.as_deref().map(shell_word)),
        ("--method", service.method.as_deref().map(shell_word)),
        (
            "--body",
            service
                .body
                .as_deref()
                .map(|it| if is_secret_body(it) { variable("body") } else { word(it, "body") }),
        ),
        ("--refused-status", (service.refused != [DEFAULT_REFUSAL]).then(|| list(&service.refused))),
        ("--admitted-status", (!service.admitted.is_empty()).then(|| list(&service.admitted))),
    ];
    let headers =
        service.headers.iter().map(|(name, value)| match is_secret_header(name) || secrets.are_in(value) {
            true => ("--header", Some(shell_word(&format!("{name}: ")) + &variable(name))),
            false => ("--header", Some(shell_word(&format!("{name}: {}", value.trim())))),
        });
    let given =
        options.into_iter().chain(headers).filter_map(|(option, value)| Some([option.into(), value?]));
    let mut words = Vec::from_iter(given.flatten());
    match &service.launch {
        Launch::AlreadyRunning => {}
        Launch::InProcess(_) => return None,
        Launch::Command(command) => {
            words.push("--".into());
            words.extend(
                (0..).zip(command).map(|(nth, it)| word(&it.to_string_lossy(), &format!("argument_{nth}"))),
            );
        }
    }
    Some(words)
}
