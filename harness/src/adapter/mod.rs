//! Stores in any language: a child process that speaks JSON lines.

mod greeting;
mod process;
mod session;
mod wire;

pub(crate) use session::connect;

/// A message followed by the end of the adapter's standard error, if it wrote any.
pub(crate) fn with_log(message: String, log: &str) -> String {
    if log.trim().is_empty() {
        return message;
    }
    let lines = log.lines().map(|line| format!("\n  | {}", crate::text::excerpt(line, 300)));
    format!("{message}\nIts standard error ends with:{}", lines.collect::<String>())
}
