//! An error's causes reach the reply.

use std::error::Error;
use std::sync::Arc;
use std::{fmt, io};

use aws_sdk_dynamodb::error::SdkError;
use aws_sdk_dynamodb::operation::update_item::UpdateItemError;
use ratetwin::Reply;
use ratetwin_limiter::ErrorKind;

#[derive(Debug)]
struct Layer(&'static str, Option<Box<Layer>>);

impl fmt::Display for Layer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }
}

impl Error for Layer {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        Some(self.1.as_deref()?)
    }
}

fn layers(messages: &[&'static str]) -> Layer {
    Layer(messages[0], (messages.len() > 1).then(|| Box::new(layers(&messages[1..]))))
}

/// No `Error`, with one text for `{}` and one for `{:#}`.
struct Alternate(&'static str, &'static str);

impl fmt::Display for Alternate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if f.alternate() { self.1 } else { self.0 })
    }
}

fn reply(error: impl fmt::Display + 'static) -> Reply {
    Err::<u64, _>(error).into()
}

#[test]
fn errors_of_known_types_show_their_causes() {
    let error = || layers(&["db error", "deadlock", "on row 7"]);
    for reply in [
        reply(Box::<dyn Error>::from(error())),
        reply(Box::new(error()) as Box<dyn Error + Send>),
        reply(Box::<dyn Error + Send + Sync>::from(error())),
        reply(Arc::new(error()) as Arc<dyn Error + Send + Sync>),
        reply(io::Error::other(error())),
        reply(Alternate("db error", "db error: deadlock: on row 7")),
        Reply::error_with_causes(&error()),
    ] {
        assert_eq!(reply, Reply::error("db error: deadlock: on row 7"));
    }
    assert_eq!(
        reply(SdkError::<UpdateItemError>::timeout_error(error())),
        Reply::error("request has timed out: db error: deadlock: on row 7")
    );
    assert_eq!(
        reply(ratetwin_limiter::Error::not_counted(ErrorKind::Backend, "down").with_source(error())),
        Reply::error_not_applied("down: db error: deadlock: on row 7")
    );
}

#[test]
fn other_errors_show_their_own_line() {
    assert_eq!(reply(layers(&["db error", "deadlock"])), Reply::error("db error"));
    assert_eq!(reply(Alternate("[1]", "[\n  1\n]")), Reply::error("[1]"));
    assert_ne!(reply("no: no".to_owned()), Reply::error("no"));
}

#[test]
fn a_cause_that_is_already_quoted_is_not_repeated() {
    for (messages, expected) in [
        (&["query failed: timed out", "timed out", "after 2 s"][..], "query failed: timed out: after 2 s"),
        (&["failed (no route)", "", "no route"], "failed (no route)"),
        (&["port 5432", "54"], "port 5432: 54"),
    ] {
        assert_eq!(Reply::error_with_causes(&layers(messages)), Reply::error(expected));
    }
    assert_eq!(reply(Alternate("a", "a: b: c: c")), Reply::error("a: b: c"));
}

#[test]
fn a_chain_that_loops_ends() {
    #[derive(Debug)]
    struct Loop;

    impl fmt::Display for Loop {
        fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("again")
        }
    }

    impl Error for Loop {
        fn source(&self) -> Option<&(dyn Error + 'static)> {
            Some(self)
        }
    }

    assert_eq!(Reply::error_with_causes(&Loop), Reply::error("again"));
}
